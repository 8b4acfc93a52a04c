"""A deployer runs its engine, under the guards, and nothing else: no lock, no revision, no wait."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from kappwrap.engines import execution
from kappwrap.engines.base import Engine, Work
from kappwrap.engines.output import CmdRunResult, CmdRunResultBuffer, Console, Stream
from kappwrap.engines.ownership import Owner
from kappwrap.errors import KappwrapError, NotFound
from kappwrap.health.gone import await_gone
from kappwrap.health.survey import survey
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.objects import by_ref
from kappwrap.planning.guards import enforce
from kappwrap.planning.planner import Planner, Wish
from kappwrap.process.budget import Budget, CancelToken
from kappwrap.results import InternalAppMeta
from kappwrap.sources.load import load
from kappwrap.spec.app import App
from kappwrap.spec.durations import seconds

Started = Callable[[], object]
Changed = Callable[[CmdRunResult], object]


class Deployer(Protocol):
    """A failure is in the result's `error`. `changed` gets a snapshot whenever output arrives, and the last result."""

    def deploy(
        self, manifests: str, started_applying: Started | None = None, changed: Changed | None = None
    ) -> CmdRunResult: ...

    def delete(self, started_applying: Started | None = None, changed: Changed | None = None) -> CmdRunResult: ...

    def inspect(self) -> CmdRunResult:
        """A line for each object in `stdout`: its kind, its name and its readiness."""

    def internal_app_meta(self) -> InternalAppMeta:
        """Raises KappwrapError if the app is not deployed."""


class EngineDeployer:
    def __init__(self, app: App, build: Callable[[Budget, Console], Engine], cancel: CancelToken | None) -> None:
        self._app, self._build, self._cancel = app, build, cancel

    def deploy(
        self, manifests: str, started_applying: Started | None = None, changed: Changed | None = None
    ) -> CmdRunResult:
        def deploy(engine: Engine) -> None:
            api, own = engine.api, {"files": (), "kustomize": None, "chart": None, "config_files": (), "transforms": ()}
            app = replace(self._app, manifests=manifests, **own)
            sources = load(app, ".", engine.console.masker, Path, api.budget, restricted=False)
            documents = sources.finish([], engine.namespace, api.is_namespaced, api.budget, lambda _: None)
            directives = [each.object for each in documents if engine.is_directive(each)]
            declared = by_ref(each.object for each in documents if not engine.is_directive(each))
            work = self._work(engine, Wish(declared=declared), expects_objects=True)
            engine.check(work)
            (started_applying or bool)()
            if app.create_namespace and not app.service_account:  # an account's own namespace exists
                api.create_namespace(engine.namespace)
            execution.apply(Owner(engine), replace(work, directives=directives))

        return self._run(deploy, changed)

    def delete(self, started_applying: Started | None = None, changed: Changed | None = None) -> CmdRunResult:
        def delete(engine: Engine) -> None:
            work = self._work(engine, Wish(), expects_objects=False)
            (started_applying or bool)()
            execution.remove(Owner(engine), work)
            await_gone(engine.api, work.plan.doomed)
            engine.retire()

        return self._run(delete, changed)

    def inspect(self) -> CmdRunResult:
        def inspect(engine: Engine) -> None:
            live = {ref: obj for ref, obj in engine.api.read(_deployed(engine).inventory()).items() if engine.owns(obj)}
            findings = survey(engine.api, live, live, self._app.readiness, lambda _: None)
            lines = (
                f"{ref}\t{each.status}\t{each.message}".rstrip()
                for ref, each in zip(live, findings.resources, strict=True)
            )
            engine.console.show("stdout", engine.console.masker.text("".join(f"{line}\n" for line in sorted(lines))))

        return self._run(inspect, None)

    def internal_app_meta(self) -> InternalAppMeta:
        engine = _deployed(self._loaded(Console(Masker(), lambda *_: None)))
        return engine.meta(engine.inventory())

    def _loaded(self, console: Console) -> Engine:
        engine = self._build(Budget(seconds(self._app.timeout), self._cancel or CancelToken()), console)
        engine.load()
        return engine

    def _work(self, engine: Engine, wish: Wish, *, expects_objects: bool) -> Work:
        planner = Planner(engine.api, self._app, engine.namespace, engine.style, Owner(engine), engine.console.masker)
        # Only the server knows what has to be replaced.
        plan = planner.plan(replace(wish, inventory=engine.inventory()), ask_server=self._app.allow_replace)
        enforce(plan, self._app, expects_objects=expects_objects)
        return Work(plan=plan, skip_hooks=self._app.skip_hooks)

    def _run(self, action: Callable[[Engine], None], changed: Changed | None) -> CmdRunResult:
        buffer, masker, error = CmdRunResultBuffer(), Masker(), None

        def show(stream: Stream, text: str) -> None:
            (buffer.write_stdout if stream == "stdout" else buffer.write_stderr)(text)
            if changed:
                changed(buffer.copy())

        try:
            action(self._loaded(Console(masker, show)))
        except KappwrapError as caught:
            error = caught
            error.message = masker.text(error.message)
            error.args = (error.message,)
        result = replace(buffer.copy(), exit_code=error.exit_code if error else 0, error=error, finished=True)
        if changed:
            changed(result)
        return result


def _deployed(engine: Engine) -> Engine:
    if engine.record is None or engine.record.status == "deleted":
        raise NotFound(f"there is no app {engine.app} in {engine.namespace}", hint="deploy it first")
    return engine
