"""An engine's output: masked as it arrives, handed on at once, and kept within a bound."""

import re
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from kappwrap.errors import EngineFailed, EngineInterrupted, Forbidden, KappwrapError, Unauthenticated
from kappwrap.manifest.masking import MaskedStream, Masker
from kappwrap.process.budget import Budget
from kappwrap.process.stream import stream

Stream = Literal["stdout", "stderr"]

_KEPT = 2**20  # characters of each stream
_UNAUTHENTICATED = re.compile(r"\bUnauthorized\b|must be logged in|asked for the client to provide credentials")
_FORBIDDEN = re.compile(r'is forbidden: [Uu]ser \\?"')
_PASSING = re.compile(
    r"connection refused|was refused|connection reset|broken pipe|\bEOF\b|i/o timeout|TLS handshake timeout|GOAWAY"
    r"|connection lost|[Tt]oo many requests|currently unable to handle|an error on the server|etcdserver: "
    r"|cluster unreachable|has been modified|resource conflict|unable to return a response|is shutting down"
    r"|failed to delete release"  # all that Helm says of any fault in an uninstall
)


class CmdRunResult(Struct, frozen=True):
    """An engine's run so far. `exit_code` and `error` are final once it has `finished`."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    error: KappwrapError | None = None
    finished: bool = False


class CmdRunResultBuffer:
    """Collects output from any thread. Of each stream it keeps the last million characters."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chunks: dict[Stream, deque[str]] = {"stdout": deque(), "stderr": deque()}
        self._sizes = {"stdout": 0, "stderr": 0}

    def write_stdout(self, text: str | bytes) -> None:
        self._write("stdout", text)

    def write_stderr(self, text: str | bytes) -> None:
        self._write("stderr", text)

    def copy(self) -> CmdRunResult:
        with self._lock:
            stdout, stderr = ("".join(chunks)[-_KEPT:] for chunks in self._chunks.values())
        return CmdRunResult(stdout, stderr)

    def _write(self, name: Stream, text: str | bytes) -> None:
        with self._lock:
            chunks = self._chunks[name]
            chunks.append(text if isinstance(text, str) else text.decode(errors="replace"))
            self._sizes[name] += len(chunks[-1])
            while self._sizes[name] - len(chunks[0]) >= _KEPT:
                self._sizes[name] -= len(chunks.popleft())


class Console(Struct, frozen=True):
    """Runs engines, and sends what they print to `show`."""

    masker: Masker
    show: Callable[[Stream, str], None]

    def run(self, argv: Sequence[str], env: Mapping[str, str], budget: Budget, stdin: bytes = b"") -> CmdRunResult:
        buffer = CmdRunResultBuffer()
        out, err = MaskedStream(self.masker), MaskedStream(self.masker)

        def pass_on(name: Stream, text: str) -> None:
            if text:
                buffer._write(name, text)
                self.show(name, text)

        try:
            status = stream(
                argv,
                env=env,
                budget=budget,
                stdin=stdin,
                on_stdout=lambda chunk: pass_on("stdout", out.feed(chunk)),
                on_stderr=lambda chunk: pass_on("stderr", err.feed(chunk)),
            )
        finally:
            pass_on("stdout", out.finish())
            pass_on("stderr", err.finish())
        kept = buffer.copy()
        return CmdRunResult(kept.stdout, kept.stderr, status, finished=True)


def failure(engine: str, said: str, status: int) -> KappwrapError:
    """The error for an engine's last words."""
    said = " ".join(said[-4000:].split())
    message = f"{engine} failed: {said or f'exit status {status}'}"
    if _UNAUTHENTICATED.search(said):
        return Unauthenticated(message, hint="log in again, or check that the service account still exists")
    if _FORBIDDEN.search(said):
        return Forbidden(message, hint="grant that right; `kappwrap rbac` prints all that the app needs")
    kind = EngineInterrupted if _PASSING.search(said) else EngineFailed
    return kind(message, hint="mend the cause and run it again; the next run repairs what this one left")
