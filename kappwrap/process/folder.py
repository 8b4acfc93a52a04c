"""A private folder for credentials and scratch files, removed even when kappwrap is killed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

# The second removal takes what a dying engine wrote after the first.
_GUARD = """trap '' TERM HUP INT; read -r _; rm -rf -- "$1"; sleep 1; rm -rf -- "$1" """
_LONGEST_BASE = 60  # the path of a Unix socket inside must stay under about 100 bytes


class PrivateFolder:
    def __init__(self) -> None:
        base = tempfile.gettempdir()
        self.path = Path(base if len(base) <= _LONGEST_BASE else "/tmp", f"kappwrap-{os.urandom(6).hex()}")
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "kappwrap-guard", self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.path.mkdir(mode=0o700)

    def subfolder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.path))

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._guard.kill()
        self._guard.communicate()
