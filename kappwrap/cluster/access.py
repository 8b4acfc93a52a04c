"""From the caller's credentials to the identity that an app names. Connections are shared, never across identities."""

import base64
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from kappwrap.cluster.api import SECRETS, SERVICE_ACCOUNTS
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.connection import Connection
from kappwrap.cluster.kubeconfig import Context, caller_context, untrusted_context
from kappwrap.errors import Forbidden, KappwrapError, Unauthenticated
from kappwrap.process.budget import Budget
from kappwrap.process.folder import PrivateFolder

_MOST_IDLE = 16  # each holds a kubectl process


class Identity(Struct, frozen=True):
    """Each step is taken with the credentials of the one before: caller, kubeconfig Secret, service account."""

    secret: tuple[str, str] | None = None  # namespace, and NAME or NAME:KEY
    account: tuple[str, str] | None = None  # namespace and name


class Access:
    """A pool of connections. They close when the last user leaves, so `with access:` keeps them between runs."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders = 0
        self._folder: PrivateFolder | None = None
        self._open: dict[bytes, Connection] = {}
        self._users: Counter[Connection] = Counter()

    def __enter__(self) -> "Access":
        with self._lock:
            self._holders += 1
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._open.clear()
                self._close_unused()
                if self._folder:
                    self._folder.close()
                self._folder = None

    def scratch(self) -> Path:
        """A new private folder. It lasts until its user removes it, or else as long as the pool is held."""
        with self._lock:
            self._folder = self._folder or PrivateFolder()
            return self._folder.subfolder()

    def warm_up(self, kubeconfig: str | None, context: str | None) -> None:
        """Starts the caller's proxy, which makes no request yet. Any fault comes up again when it is needed."""
        if kubeconfig is None or Path(kubeconfig).is_file():  # a pipe can be read only once
            with suppress(KappwrapError), self.connect(caller_context(kubeconfig, context), Identity(), Budget()):
                pass

    @contextmanager
    def connect(self, caller: Context, identity: Identity, budget: Budget) -> Iterator[Connection]:
        with self, ExitStack() as held:
            key = msgspec.json.encode(caller)
            connection = held.enter_context(self._shared(key, partial(self._new, caller, scoped=False)))
            if identity.secret:
                # Read each time, and part of the key, so that a rotated Secret takes effect at once.
                context = _from_secret(connection, *identity.secret, budget)
                key = b"secret" + msgspec.json.encode(context)
                connection = held.enter_context(self._shared(key, partial(self._new, context, scoped=True)))
            if identity.account:
                key += msgspec.json.encode(identity.account)
                mint = partial(self._mint, caller, identity)
                # Asked for each time: it proves that the account exists and that the caller may still use it.
                token, uid = _request_token(connection, *identity.account, budget)
                make = partial(self._new, connection.context, scoped=True, token=token, mint=mint)
                connection = held.enter_context(self._shared(key + uid.encode(), make))
                connection.require_user("system:serviceaccount:{}:{}".format(*identity.account), budget)
            yield connection

    def _new(
        self, context: Context, *, scoped: bool, token: str = "", mint: Callable[[Budget], str] | None = None
    ) -> Connection:
        if scoped and not context.server.lower().startswith("https://"):
            raise Unauthenticated(
                f"{context.server} is not an https address, so the app's credentials would not be sent to it",
                hint="name the API server itself, and not a proxy such as `kubectl proxy`",
            )
        return Connection(context, self.scratch(), scoped=scoped, token=token, mint=mint)

    def _mint(self, caller: Context, identity: Identity, budget: Budget) -> str:
        assert identity.account
        with self.connect(caller, Identity(identity.secret), budget) as issuer:
            return _request_token(issuer, *identity.account, budget)[0]

    @contextmanager
    def _shared(self, key: bytes, make: Callable[[], Connection]) -> Iterator[Connection]:
        with self._lock:
            connection = self._open.pop(key) if key in self._open else make()
            self._open[key] = connection  # last in the dict is last used
            self._users[connection] += 1
        try:
            yield connection
        finally:
            with self._lock:
                self._users[connection] -= 1
                for idle in [key for key, each in self._open.items() if not self._users[each]][:-_MOST_IDLE]:
                    del self._open[idle]
                self._close_unused()

    def _close_unused(self) -> None:
        for connection in [
            each for each, users in self._users.items() if not users and each not in self._open.values()
        ]:
            del self._users[connection]
            connection.close()


def _from_secret(connection: Connection, namespace: str, reference: str, budget: Budget) -> Context:
    name, _, key = reference.partition(":")
    secret = connection.api(budget).get(SECRETS, namespace, name)
    if secret is None:
        raise Unauthenticated(f"the kubeconfig Secret {namespace}/{name} does not exist", hint="check its name and -n")
    data, key = secret.get("data") or {}, key or "value"
    if key not in data:
        hint = f"name one of its keys ({', '.join(data) or 'it has none'}) as {name}:KEY"
        raise Unauthenticated(f"the kubeconfig Secret {namespace}/{name} has no key {key}", hint=hint)
    return untrusted_context(base64.b64decode(data[key]), f"the kubeconfig in Secret {namespace}/{name}")


def _request_token(connection: Connection, namespace: str, name: str, budget: Budget) -> tuple[str, str]:
    """A token, and the UID of the account that it is for."""
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 3600}}
    try:
        answer = connection.api(budget).request("POST", f"{SERVICE_ACCOUNTS.path(namespace, name)}/token", request)
    except Forbidden as error:
        raise Forbidden(error.message, hint="the caller needs `create` on serviceaccounts/token for it") from None
    except ApiError as error:
        if error.status != 404:
            raise
        raise Unauthenticated(
            f"the service account {namespace}/{name} does not exist",
            hint="create it; `kappwrap rbac` prints it with the roles that the app needs",
        ) from None
    token: str = answer["status"]["token"]
    claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return token, str(claims["kubernetes.io"]["serviceaccount"]["uid"])
