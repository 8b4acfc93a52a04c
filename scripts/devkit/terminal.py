"""Runs kappwrap on a pseudo-terminal, as a person would."""

import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
from contextlib import suppress

from devkit.waiting import wait_until


class Terminal:
    def __init__(self, args, env, cwd, columns=100, rows=30):
        self._near, far = os.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        env = {name: str(value) for name, value in env.items() if name not in ("COLUMNS", "LINES")}
        argv = [sys.executable, "-m", "kappwrap", *map(str, args)]
        self.process = subprocess.Popen(
            argv, env=env | {"TERM": "xterm-256color"}, cwd=cwd, stdin=far, stdout=far, stderr=far
        )
        os.close(far)
        self._seen = b""

    @property
    def raw(self):
        """All that it has printed so far, control sequences included."""
        with suppress(OSError):  # the far end has closed
            while select.select([self._near], [], [], 0)[0]:
                self._seen += os.read(self._near, 1 << 16)
        return self._seen.decode(errors="replace")

    def until(self, text):
        wait_until(lambda: text in self.raw, repr(text))

    def type(self, text):
        os.write(self._near, text.encode())

    def wait(self):
        wait_until(lambda: self.raw is not None and self.process.poll() is not None, "the run's end", 240)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._seen = self.raw.encode()
        os.close(self._near)
