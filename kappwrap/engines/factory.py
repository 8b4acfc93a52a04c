"""The Factory: where runs get their connections, and where programs get a bare deployer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from os import PathLike, fspath
from typing import Self

from kappwrap.cluster.access import Access, Identity
from kappwrap.cluster.connection import Connection
from kappwrap.cluster.kubeconfig import Context, caller_context
from kappwrap.engines.base import Engine
from kappwrap.engines.deployer import Deployer, EngineDeployer
from kappwrap.engines.output import Console
from kappwrap.engines.registry import ENGINES, default_engine, engine_named
from kappwrap.errors import BadInput
from kappwrap.process.budget import Budget, CancelToken
from kappwrap.spec.app import App
from kappwrap.spec.durations import seconds
from kappwrap.spec.stack import Cluster
from kappwrap.spec.validate import validated


class Factory:
    """Builds deployers that act as an app's own identity. It may be used from many threads.

    Inside `with factory:` connections and discovery are kept from one call to the next.
    """

    def __init__(
        self,
        kubeconfig: str | PathLike[str] | None = None,
        context: str | None = None,
        raw_options: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        for name, options in (raw_options or {}).items():
            engine_named(name).check_options(options)
        self._site = Site(None if kubeconfig is None else fspath(kubeconfig), context, dict(raw_options or {}))

    def __enter__(self) -> Self:
        self._site.access.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._site.access.__exit__()

    def new_kapp(self, app: App, *, cancel: CancelToken | None = None) -> AbstractContextManager[Deployer]:
        return self._scoped("kapp", app, cancel)

    def new_helm(self, app: App, *, cancel: CancelToken | None = None) -> AbstractContextManager[Deployer]:
        return self._scoped("helm", app, cancel)

    def new_kubectl(self, app: App, *, cancel: CancelToken | None = None) -> AbstractContextManager[Deployer]:
        return self._scoped("kubectl", app, cancel)

    def new_privileged(self, app: App, *, cancel: CancelToken | None = None) -> AbstractContextManager[Deployer]:
        """A deployer that acts as the caller, on `app.engine` or else the default."""
        if app.service_account or app.kubeconfig_secret:
            raise BadInput(f"{app.name} names an identity of its own", hint="use new_kapp, new_helm or new_kubectl")
        return self._deployer(default_engine(app), app, cancel)

    def _scoped(self, engine: str, app: App, cancel: CancelToken | None) -> AbstractContextManager[Deployer]:
        if not (app.service_account or app.kubeconfig_secret):
            raise BadInput(
                f"{app.name} names neither a service account nor a kubeconfig Secret",
                hint="set one, or use new_privileged to act as the caller",
            )
        return self._deployer(ENGINES[engine], app, cancel)

    def _deployer(self, kind: type[Engine], given: App, cancel: CancelToken | None) -> AbstractContextManager[Deployer]:
        app, site = validated(given), self._site
        kind.check_options(app.raw_options)

        @contextmanager
        def opened() -> Iterator[Deployer]:
            namespace = app.namespace or site.caller().namespace
            with site.connect(app, namespace, Cluster(), Budget(seconds(app.timeout), cancel)) as connection:

                def build(budget: Budget, console: Console) -> Engine:
                    return kind(
                        app.name, namespace, connection, connection.api(budget), console, site.options(kind, app)
                    )

                yield EngineDeployer(app, build, cancel)

        return opened()


class Site:
    """A Factory's inner workings, for kappwrap's own use."""

    def __init__(self, kubeconfig: str | None, context: str | None, options: Mapping[str, Sequence[str]]) -> None:
        self._kubeconfig, self._context, self._options = kubeconfig, context, options
        self._piped: dict[str | None, Context] = {}
        self.access = Access()

    def caller(self, context: str | None = None) -> Context:
        name = context or self._context
        found = self._piped.get(name) or caller_context(self._kubeconfig, name)
        if self._kubeconfig and not found.files:  # a pipe cannot be read again
            self._piped[name] = found
        return found

    def options(self, kind: type[Engine], app: App) -> list[str]:
        return [*self._options.get(kind.name, ()), *app.raw_options]

    def connect(self, app: App, namespace: str, cluster: Cluster, budget: Budget) -> AbstractContextManager[Connection]:
        if cluster.kubeconfig_secret and app.kubeconfig_secret:
            raise BadInput(f"{app.name} and its cluster both name a kubeconfig Secret", hint="keep one of them")
        secret = cluster.kubeconfig_secret or app.kubeconfig_secret
        identity = Identity(
            (cluster.namespace or namespace, secret) if secret else None,
            (namespace, app.service_account) if app.service_account else None,
        )
        return self.access.connect(self.caller(cluster.context), identity, budget)


def site_of(factory: Factory) -> Site:
    return factory._site
