"""One identity on one cluster: the API client that kappwrap reads with, and the environment that engines get."""

import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kappwrap.cluster.api import Api
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.discovery import Discovery
from kappwrap.cluster.kubeconfig import Context
from kappwrap.cluster.proxy import Proxy
from kappwrap.cluster.transport import Transport
from kappwrap.errors import Forbidden, KappwrapError, Unauthenticated
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.process.programs import caller_environment, scoped_environment

Mint = Callable[[Budget], str]

# Tokens are asked for an hour and may be cut to ten minutes; engines reread the file every minute.
_RENEW_EVERY = 240.0


class Connection:
    def __init__(self, context: Context, folder: Path, *, scoped: bool, token: str = "", mint: Mint | None = None):
        self.context, self.scoped, self.folder = context, scoped, folder
        self.env = scoped_environment(str(folder)) if scoped else caller_environment()
        self.env.setdefault("HOME", str(folder))  # without one, engines write a cache into the working folder
        self._closed = threading.Event()
        self._renewal = Budget()
        if mint:
            self._store_token(token)
            context = Context(context.cluster, {"tokenFile": str(folder / "token")})
            threading.Thread(target=self._renew, args=(mint,), daemon=True).start()
        if not context.files:
            _write_private(folder / "kubeconfig", json_text(context.as_kubeconfig()))
        self.env["KUBECONFIG"] = os.pathsep.join(context.files) or str(folder / "kubeconfig")
        self.context_name = context.name
        self._proxy = Proxy([f"--context={context.name}"], self.env, folder)
        self._transport = Transport(self._proxy)
        self._discovery = Discovery()
        self._user: str | None = None

    def api(self, budget: Budget) -> Api:
        return Api(self._transport, self.context.server, budget, self._discovery)

    def require_user(self, name: str, budget: Budget) -> None:
        """A gateway in front of the cluster may put an identity of its own in place of the token's."""
        if self._user is None:
            try:
                self._user = self.api(budget).whoami()
            except (Forbidden, ApiError):  # a server before 1.28 cannot say
                self._user = name
        if self._user != name:
            raise Unauthenticated(
                f"{self.context.server} takes the token of {name} for {self._user}",
                hint="name the API server itself, and not a gateway that logs in for its users",
            )

    def close(self) -> None:
        self._closed.set()
        self._renewal.stop(KappwrapError("the connection was closed"))
        self._transport.close()
        self._proxy.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _renew(self, mint: Mint) -> None:
        interval = float(os.environ.get("KAPPWRAP_TOKEN_RENEW_SECONDS", _RENEW_EVERY))
        pause = interval
        while not self._closed.wait(pause):
            pause = min(interval, 10)
            with suppress(KappwrapError, OSError):  # the old token still works for a while; then the server says so
                self._store_token(mint(self._renewal.child(30)))
                pause = interval

    def _store_token(self, token: str) -> None:
        _write_private(self.folder / "token.new", token)
        os.replace(self.folder / "token.new", self.folder / "token")


def _write_private(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
