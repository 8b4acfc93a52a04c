"""Short helpers whose output is just captured: kustomize, sops, oras and transforms."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from kappwrap.errors import BadInput, ToolMissing
from kappwrap.manifest.reader import MAX_BYTES
from kappwrap.process.budget import Budget
from kappwrap.process.stream import Captured

_GUARD = 'read -r _; kill -s KILL -- "-$1"'  # the read ends when kappwrap closes the pipe, or dies
_POLL = 0.005


def capture(
    argv: Sequence[str], *, env: Mapping[str, str], budget: Budget, stdin: bytes = b"", cwd: str | None = None
) -> Captured:
    import sh

    budget.check()
    # Files without a name: sh is many times slower through its own pipes, and can lose output.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        streams: dict[str, Any] = {"_in": given, "_out": out, "_err": err, "_tty_out": False}
        try:
            running = sh.Command(argv[0])(
                *argv[1:], **streams, _env=dict(env), _cwd=cwd, _bg=True, _bg_exc=False, _new_session=True
            )
        except (sh.CommandNotFound, sh.ForkException):
            raise ToolMissing(f"{argv[0]} could not be started", hint="check its path and mode") from None
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "kappwrap-guard", str(running.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            while running.process.is_alive()[0]:
                if max(os.fstat(file.fileno()).st_size for file in (out, err)) > MAX_BYTES:
                    raise BadInput(f"{argv[0]} printed more than {MAX_BYTES >> 20} MB", hint="run it by hand")
                budget.sleep(_POLL)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(running.pid, signal.SIGKILL)
            guard.kill()
            guard.communicate()
            status = running.process.wait()
        out.seek(0)
        err.seek(max(0, err.seek(0, os.SEEK_END) - 8000))
        return Captured(status, out.read(), err.read().decode(errors="replace"))
