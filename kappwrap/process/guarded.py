"""A child process whose whole tree dies with kappwrap, however kappwrap dies."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kappwrap.errors import ToolMissing
from kappwrap.process.budget import Fence, now

if TYPE_CHECKING:
    from psutil import Process

# The guard leads a process group that the child then joins, so the child is never unguarded. It reads lines:
# a number is how long the child may live without another line, and "end" says that the child has exited.
# End of input means that kappwrap died. It holds the read ends of the child's pipes, because Helm leaves a
# release pending when it gets SIGPIPE while it handles SIGTERM.
_GUARD = """
trap '' TERM HUP INT
stop() { kill -s TERM 0; sleep 0.7; kill -s KILL 0; }
while read -r line; do
  [ -z "$timer" ] || { kill -s USR1 "$timer"; wait "$timer"; }
  [ "$line" != end ] || kill -s KILL 0
  (trap 'kill -s KILL $!; wait; exit' USR1; sleep "$line" & wait; trap '' USR1; stop) &
  timer=$!
done
stop
"""


class Guarded:
    """A running program. `stdout` and `stderr` are descriptors to read; `close` ends all that it started."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        stdin: int = subprocess.DEVNULL,
        fence: Fence | None = None,
    ) -> None:
        self.stdout, out = os.pipe()
        self.stderr, err = os.pipe()
        self._fence = fence
        self._telling = threading.Lock()
        self._strays: list[Process] = []
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "kappwrap-guard", fence.name if fence else "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": f"{os.environ.get('PATH', '')}:{os.defpath}", "TMPDIR": os.environ.get("TMPDIR", "")},
            pass_fds=(self.stdout, self.stderr),
            process_group=0,
            bufsize=0,
        )
        try:
            if fence:
                fence.guards.add(self._heartbeat)
                self._heartbeat()
            self._child = subprocess.Popen(
                argv, stdin=stdin, stdout=out, stderr=err, env=env, process_group=self._guard.pid
            )
        except OSError as error:
            self._dismiss_guard()
            raise ToolMissing(
                f"{argv[0]} could not be started: {error.strerror}", hint="check that it is built for this machine"
            ) from None
        finally:
            os.close(out)
            os.close(err)

    def poll(self, seconds: float = 0) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds)
        return None

    def terminate(self) -> None:
        """Ask the tree to stop. Descendants that left the group are found first, while their parents live."""
        import psutil

        with contextlib.suppress(psutil.Error):
            self._strays = psutil.Process(self._child.pid).children(recursive=True)
        self._signal_group(signal.SIGTERM)
        for stray in self._strays:
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(stray.pid) != self._guard.pid:
                    stray.terminate()

    def close(self) -> int:
        """Kill whatever still runs, and return the program's exit status."""
        self._child.kill()
        status = self._child.wait()
        for stray in self._strays:
            with contextlib.suppress(Exception):  # it has usually gone already
                stray.kill()
        self._dismiss_guard()
        return status

    def _heartbeat(self) -> None:
        """Runs on the thread that renews the lock, so a slow reader of the output cannot starve the guard."""
        if self._fence:
            self._tell_guard(f"{max(0.0, self._fence.until - now()):.2f}")

    def _dismiss_guard(self) -> None:
        if self._fence:
            self._fence.guards.discard(self._heartbeat)
        self._tell_guard("end")
        try:
            self._guard.communicate(timeout=1)
        except subprocess.TimeoutExpired:
            self._signal_group(signal.SIGKILL)
            self._guard.wait()
        os.close(self.stdout)
        os.close(self.stderr)

    def _tell_guard(self, line: str) -> None:
        assert self._guard.stdin
        with self._telling, contextlib.suppress(OSError, ValueError):  # it has fired, or was dismissed
            self._guard.stdin.write(f"{line}\n".encode())

    def _signal_group(self, signum: int) -> None:
        # The guard is not yet reaped, so its id cannot have passed to another group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signum)
