"""Deploy Kubernetes apps with kapp, helm or kubectl. Only the names in `__all__` are public."""

TYPE_CHECKING = False  # importing `typing` would slow `kappwrap --help`

if TYPE_CHECKING:
    from kappwrap.engines.deployer import Deployer
    from kappwrap.engines.factory import Factory
    from kappwrap.engines.output import CmdRunResult, CmdRunResultBuffer
    from kappwrap.errors import KappwrapError
    from kappwrap.events import Event
    from kappwrap.operations.library import delete, deploy, inspect, plan, rollback
    from kappwrap.process.budget import CancelToken
    from kappwrap.results import InternalAppMeta, Result
    from kappwrap.spec.app import App

__all__ = [
    "App",
    "CancelToken",
    "CmdRunResult",
    "CmdRunResultBuffer",
    "Deployer",
    "Event",
    "Factory",
    "InternalAppMeta",
    "KappwrapError",
    "Result",
    "delete",
    "deploy",
    "inspect",
    "plan",
    "rollback",
]

_HOMES = {
    "App": "spec.app",
    "CancelToken": "process.budget",
    "CmdRunResult": "engines.output",
    "CmdRunResultBuffer": "engines.output",
    "Deployer": "engines.deployer",
    "Event": "events",
    "Factory": "engines.factory",
    "InternalAppMeta": "results",
    "KappwrapError": "errors",
    "Result": "results",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'kappwrap' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"kappwrap.{_HOMES.get(name, 'operations.library')}"), name)


def __dir__() -> list[str]:
    return __all__
