"""Running an engine: its output is handed on as it arrives, and a spent budget stops its whole tree."""

import os
import selectors
import threading
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from kappwrap.process.budget import TICK, Budget, now
from kappwrap.process.guarded import Guarded

GRACE = 5.0  # seconds between SIGTERM and SIGKILL

Sink = Callable[[bytes], object]


class Captured(Struct, frozen=True):
    exit_code: int
    stdout: bytes
    stderr: str


def stream(
    argv: Sequence[str], *, env: Mapping[str, str], budget: Budget, on_stdout: Sink, on_stderr: Sink, stdin: bytes = b""
) -> int:
    """Run a program to its end and return its exit status, or stop it and raise the budget's reason."""
    budget.check()
    readable, writable = os.pipe()
    try:
        child = Guarded(argv, env, stdin=readable, fence=budget.fence)
    except BaseException:
        os.close(writable)
        raise
    finally:
        os.close(readable)
    threading.Thread(target=_feed, args=(writable, stdin), daemon=True).start()
    try:
        stopped = _drain(child, budget, on_stdout, on_stderr)
    finally:
        status = child.close()
    if stopped or status:
        budget.check()
    return status


def collect(argv: Sequence[str], *, env: Mapping[str, str], budget: Budget, stdin: bytes = b"") -> Captured:
    """Like `stream`, for an engine whose output is the answer."""
    out: list[bytes] = []
    err: list[bytes] = []
    status = stream(argv, env=env, budget=budget, stdin=stdin, on_stdout=out.append, on_stderr=err.append)
    return Captured(status, b"".join(out), b"".join(err).decode(errors="replace"))


def _feed(descriptor: int, data: bytes) -> None:
    try:
        view = memoryview(data)
        while view:
            view = view[os.write(descriptor, view) :]
    except BrokenPipeError:
        pass  # the program stopped reading; its exit status tells why
    finally:
        os.close(descriptor)


def _drain(child: Guarded, budget: Budget, on_stdout: Sink, on_stderr: Sink) -> bool:
    """Read until the program has ended or its grace is over. Returns whether it was told to stop."""
    kill_at: float | None = None
    exited = False
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, on_stdout)
        pipes.register(child.stderr, selectors.EVENT_READ, on_stderr)
        while pipes.get_map() or child.poll(TICK) is None:
            ready = pipes.select(TICK) if pipes.get_map() else []
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data(chunk)
                else:
                    pipes.unregister(key.fd)
            if kill_at is None and budget.reason:
                child.terminate()
                kill_at = now() + GRACE
            if kill_at is not None and (now() >= kill_at or budget.urgent):
                break
            # A helper that outlives the program may hold the pipes open; it must not hold the run up.
            if exited and not ready:
                break
            exited = child.poll() is not None
    return kill_at is not None
