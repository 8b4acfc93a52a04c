"""The whole walk as functions. They print nothing, install no signal handler, and put any failure in the result."""

from kappwrap.engines.factory import Factory
from kappwrap.errors import KappwrapError
from kappwrap.events import Event, OnEvent
from kappwrap.operations.execute import execute
from kappwrap.operations.options import Options
from kappwrap.process.budget import CancelToken
from kappwrap.results import Result
from kappwrap.spec.app import App
from kappwrap.spec.stack import Stack
from kappwrap.spec.validate import validated


def deploy(
    app: App,
    *,
    factory: Factory | None = None,
    on_event: OnEvent | None = None,
    cancel: CancelToken | None = None,
    redeploy: bool = False,
    upgrade_only: bool = False,
    recover: bool = False,
    description: str = "",
) -> Result:
    """Install or upgrade the app, prune what it has dropped, and wait until it is ready."""
    options = Options(redeploy=redeploy, upgrade_only=upgrade_only, recover=recover, description=description)
    return _run("deploy", app, options, factory, on_event, cancel)


def plan(
    app: App, *, factory: Factory | None = None, on_event: OnEvent | None = None, cancel: CancelToken | None = None
) -> Result:
    """What `deploy` would change, as the server predicts it. It writes nothing."""
    return _run("plan", app, Options(), factory, on_event, cancel)


def inspect(
    app: App, *, factory: Factory | None = None, on_event: OnEvent | None = None, cancel: CancelToken | None = None
) -> Result:
    """The app's objects, their readiness and their drift."""
    return _run("inspect", app, Options(), factory, on_event, cancel)


def rollback(
    app: App,
    *,
    factory: Factory | None = None,
    on_event: OnEvent | None = None,
    cancel: CancelToken | None = None,
    to: int | None = None,
    recover: bool = False,
) -> Result:
    """Deploy revision `to` again; by default the last good one before the newest."""
    return _run("rollback", app, Options(revision=to, recover=recover), factory, on_event, cancel)


def delete(
    app: App,
    *,
    factory: Factory | None = None,
    on_event: OnEvent | None = None,
    cancel: CancelToken | None = None,
    keep_history: bool = False,
    orphan: bool = False,
    recover: bool = False,
) -> Result:
    """Remove the app and wait until it has gone. An absent app is a success."""
    options = Options(keep_history=keep_history, orphan=orphan, recover=recover)
    return _run("delete", app, options, factory, on_event, cancel)


def _run(
    command: str,
    app: App,
    options: Options,
    factory: Factory | None,
    on_event: OnEvent | None,
    cancel: CancelToken | None,
) -> Result:
    faults: list[Exception] = []

    def deliver(event: Event) -> None:
        # A callback's fault must not abandon a deploy halfway. It is raised once the run has ended.
        try:
            if on_event and not faults:
                on_event(event)
        except Exception as fault:
            faults.append(fault)

    try:
        stack = Stack.of(validated(app))
    except KappwrapError as error:
        result = Result.failed(command, error)
        deliver(Event(result))
    else:
        result = execute(command, stack, options, factory or Factory(), deliver, cancel or CancelToken())
    if faults:
        raise faults[0]
    return result
