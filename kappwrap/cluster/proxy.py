"""One `kubectl proxy` on a private Unix socket. kubectl keeps the work of TLS, proxies and credential plugins."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from kappwrap.errors import BadInput
from kappwrap.process.budget import TICK, Budget
from kappwrap.process.guarded import Guarded
from kappwrap.process.programs import find_program


class Proxy:
    """Starts at once and is waited for at first use, so that its start overlaps other work."""

    def __init__(self, flags: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self._socket = folder / "api"
        # The filter refuses any path that holds "exec" or "attach" after "pods", such as the log of "executor-0".
        self._argv = [find_program("kubectl"), "proxy", *flags, f"--unix-socket={self._socket}", "--reject-paths=^$"]
        self._env = env
        self._lock = threading.Lock()
        self._closed = False
        self._start()

    def socket_path(self, budget: Budget) -> str:
        with self._lock:
            if self._serving and not self._closed and self._child.poll() is not None:
                self._stop()
                self._start()
        while not self._announced.wait(TICK):
            budget.check()
        if not self._serving:
            self._readers[1].join(1)
            raise BadInput(
                f"kubectl cannot use the kubeconfig: {self._complaint.decode(errors='replace').strip()}",
                hint="check it with `kubectl config view`",
            )
        return str(self._socket)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._stop()

    def _start(self) -> None:
        self._socket.unlink(missing_ok=True)
        self._serving, self._complaint = False, b""
        self._announced = threading.Event()
        self._child = Guarded(self._argv, self._env)
        self._readers = [
            threading.Thread(target=read, args=(os.dup(descriptor),), daemon=True)
            for read, descriptor in ((self._await_start, self._child.stdout), (self._keep_errors, self._child.stderr))
        ]
        for reader in self._readers:
            reader.start()

    def _stop(self) -> None:
        self._child.close()
        for reader in self._readers:
            reader.join(1)

    def _await_start(self, descriptor: int) -> None:
        with open(descriptor, "rb") as lines:
            self._serving = any(line.startswith(b"Starting to serve") for line in lines)
        self._announced.set()

    def _keep_errors(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                self._complaint = (self._complaint + chunk)[-2000:]
