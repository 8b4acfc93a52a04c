"""The engines by name, and what holds for all of their marks together."""

from collections.abc import Iterable

from kappwrap.engines.base import Engine
from kappwrap.engines.helm import HelmEngine
from kappwrap.engines.kapp import KappEngine
from kappwrap.engines.kubectl import KubectlEngine
from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, without_metadata
from kappwrap.spec.app import App
from kappwrap.spec.decoding import nearest

ENGINES: dict[str, type[Engine]] = {each.name: each for each in (KappEngine, HelmEngine, KubectlEngine)}
# Each names an app as NAMESPACE/APP, on an object that bears no engine's mark. That app needs no --adopt for it.
RESERVED = "kappwrap.dev/kept-for"  # it has left the app, and is never deleted
PASSING = "kappwrap.dev/passing-to"  # it is the app's already, and only waits for the engine's mark


def engine_named(name: str) -> type[Engine]:
    if name not in ENGINES:
        raise BadInput(f"there is no engine named {name}", hint=nearest(name, ENGINES))
    return ENGINES[name]


def default_engine(app: App) -> type[Engine]:
    """For an app that no engine owns yet."""
    return engine_named(app.engine) if app.engine is not None else HelmEngine if app.chart else KappEngine


def check_options(engine: str | None, options: Iterable[str]) -> None:
    """Before the engine is known, an option that none allows can already be refused."""
    for option in options:
        fitting = (each for each in ENGINES.values() if option.partition("=")[0] in each.allowed_options)
        (engine_named(engine) if engine else next(fitting, KappEngine)).check_options([option])


def unmarked(obj: Object) -> Object:
    return without_metadata(
        obj, lambda key, value: key in (RESERVED, PASSING) or any(each.is_mark(key, value) for each in ENGINES.values())
    )


def unclaimed(obj: Object) -> Object:
    """A manifest saved from a cluster may still bear the mark of the app that it came from."""
    return unmarked(obj) if claim_on(obj) else obj


def claim_on(live: Object) -> str | None:
    return next(filter(None, (engine.claim(live) for engine in ENGINES.values())), None)
