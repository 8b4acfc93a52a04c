"""Requests to the API server: passing faults are retried, and refusals become kappwrap's own errors."""

import http.client
import itertools
import math
import random
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from kappwrap.cluster.transport import Transport
from kappwrap.errors import Forbidden, KappwrapError, Rejected, TimedOut, Unauthenticated, Unreachable
from kappwrap.process.budget import Budget

Query = Mapping[str, str | int | None]

_SILENCE = 70.0  # the server itself gives up on a request after 60 s
_FIRST_CONTACT_SILENCE = 20.0
_TRIES_BEFORE_CONTACT = 4  # about a second: enough for a blip, and a wrong address still fails promptly
_TRIES_ON_SERVER_ERROR = 7  # about ten seconds: a broken webhook or API group would answer so for ever
_PROXY_AUTH_FAULTS = ("getting credentials", "failed to read token file")


class ApiError(Rejected):
    """The server's refusal, with its HTTP status, its reason (such as AlreadyExists) and the fields it blames."""

    def __init__(self, status: int, body: Mapping[str, Any]) -> None:
        super().__init__(str(body.get("message") or f"the API server answered {status}"))
        self.status = status
        self.reason = str(body.get("reason") or "")
        self.details: Mapping[str, Any] = body.get("details") or {}


class Client:
    def __init__(self, transport: Transport, server: str, budget: Budget) -> None:
        self.transport = transport
        self.server = server
        self.budget = budget

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        retry: bool = True,
    ) -> Any:
        """The decoded answer. Raises Forbidden, Unauthenticated, Unreachable, ApiError or the budget's reason."""
        data = body if isinstance(body, bytes | None) else msgspec.json.encode(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        return msgspec.json.decode(self._send(method, _url(path, query), data, headers, retry) or b"null")

    def text(self, path: str, query: Query | None = None) -> str:
        """A plain-text answer, such as a pod's log. It is tried once."""
        return self._send("GET", _url(path, query), None, {"Accept": "*/*"}, False).decode(errors="replace")

    def lines(self, path: str, query: Query, accept: str = "application/json") -> Iterator[bytes]:
        """The lines of a streamed answer. It ends quietly when the connection drops."""
        try:
            headers = {"Accept": accept}
            with self.transport.exchange("GET", _url(path, query), None, headers, self.budget, math.inf) as response:
                if response.status >= 300:
                    raise self._refusal(response.status, response.read())
                rest = b""
                while chunk := response.read1(1 << 16):
                    *whole, rest = (rest + chunk).split(b"\n")
                    yield from whole
                    self.budget.check()
        except (OSError, http.client.HTTPException):
            return

    def _send(self, method: str, url: str, data: bytes | None, headers: Mapping[str, str], retry: bool) -> bytes:
        server_errors = 0
        for attempt in itertools.count(1):
            self.budget.check()
            pause = random.uniform(0.5, 1) * min(0.1 * 2**attempt, 3)
            silence = _SILENCE if self.transport.has_answered else _FIRST_CONTACT_SILENCE
            try:
                with self.transport.exchange(method, url, data, headers, self.budget, silence) as response:
                    status, answer = response.status, response.read()
                    asked_pause = response.getheader("Retry-After", "")
            except (OSError, http.client.HTTPException) as fault:
                if not self.transport.has_answered and "no answer" in str(fault):
                    raise self._unreachable(str(fault)) from None
                status, answer, asked_pause = 502, str(fault).encode(), ""
            error = self._refusal(status, answer) if status >= 300 else None
            self.transport.has_answered |= not isinstance(error, Unreachable)
            if error is None:
                return answer
            if isinstance(error, Unreachable):
                passing = self.transport.has_answered or attempt < _TRIES_BEFORE_CONTACT
            else:
                server_errors += status >= 500
                passing = status == 429 or (status >= 500 and server_errors < _TRIES_ON_SERVER_ERROR)
            if not (retry and passing) or isinstance(error, Unauthenticated):
                raise error
            try:
                self.budget.sleep(pause + (int(asked_pause) if asked_pause.isdigit() else 0))
            except TimedOut as late:
                raise TimedOut(f"{late.message}: {error.message}", hint=error.hint or late.hint) from None
        raise AssertionError("count() never ends")

    def _refusal(self, status: int, answer: bytes) -> KappwrapError:
        try:
            body = msgspec.json.decode(answer, type=dict[str, Any])
        except msgspec.DecodeError:
            body = {"message": answer.decode(errors="replace").strip()[:1000]}
        error = ApiError(status, body)
        from_proxy = "kind" not in body
        if status == 401 or (from_proxy and any(fault in error.message for fault in _PROXY_AUTH_FAULTS)):
            return Unauthenticated(
                f"{self.server} did not accept the credentials: {error.message}",
                hint="log in again, or check that the service account still exists",
            )
        # Admission answers 403 too, but only the authorizer speaks of the user.
        if status == 403 and (from_proxy or 'User "' in error.message or 'user "' in error.message):
            return Forbidden(error.message, hint="grant that right; `kappwrap rbac` prints all that the app needs")
        if from_proxy and status in (500, 502):
            return self._unreachable(error.message)
        return error

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f"cannot reach {self.server}: {cause or 'the connection failed'}",
            hint="check the network, --kubeconfig and --context; `kappwrap doctor` shows what is used",
        )


def _url(path: str, query: Query | None) -> str:
    given = {name: value for name, value in (query or {}).items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path
