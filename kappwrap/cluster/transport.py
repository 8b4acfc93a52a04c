"""HTTP to a `kubectl proxy` on a Unix socket, with reused connections and waits that obey a budget."""

import http.client
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from kappwrap.process.budget import TICK, Budget, now


class Endpoint(Protocol):
    def socket_path(self, budget: Budget) -> str: ...


class _PatientSocket(socket.socket):
    """Blocks in short slices, so that a frozen server never outlasts the budget."""

    budget: Budget
    silence: float

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        give_up = now() + self.silence
        while True:
            try:
                return super().recv_into(buffer, nbytes, flags)
            except TimeoutError:
                self._check(give_up)

    def sendall(self, data: Any, flags: int = 0) -> None:
        view, give_up = memoryview(data), now() + self.silence
        while view:
            try:
                view = view[self.send(view) :]
            except TimeoutError:
                self._check(give_up)

    def _check(self, give_up: float) -> None:
        self.budget.check()
        if now() > give_up:
            raise ConnectionError(f"no answer for {self.silence:g}s")


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: list[http.client.HTTPConnection] = []
        self._lock = threading.Lock()
        self.has_answered = False  # until then a connection error means a wrong address, not a passing fault

    @contextmanager
    def exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], budget: Budget, silence: float
    ) -> Iterator[http.client.HTTPResponse]:
        connection = self._take(budget)
        patient = connection.sock
        assert isinstance(patient, _PatientSocket)
        patient.budget, patient.silence = budget, silence
        response = None
        try:
            connection.request(method, url, body, dict(headers))
            response = connection.getresponse()
            yield response
        except BaseException:
            connection.close()
            raise
        finally:
            finished = response is not None and response.isclosed()
            if response is not None:
                response.close()
            if finished and connection.sock:
                with self._lock:
                    self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _take(self, budget: Budget) -> http.client.HTTPConnection:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        path = self._endpoint.socket_path(budget)
        connection = http.client.HTTPConnection("localhost")  # the only Host that the proxy accepts
        connection.sock = _PatientSocket(socket.AF_UNIX)
        try:
            connection.sock.connect(path)
        except OSError:
            connection.close()
            raise
        connection.sock.settimeout(TICK)
        return connection
