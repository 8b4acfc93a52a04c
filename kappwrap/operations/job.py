"""One verb for one app: its budget, its connection, its events, and the result that it builds up."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kappwrap.cluster.api import Api
from kappwrap.cluster.connection import Connection
from kappwrap.engines.base import Engine
from kappwrap.engines.factory import Site
from kappwrap.engines.output import Console
from kappwrap.errors import Cancelled, KappwrapError, Superseded
from kappwrap.events import Event, Message, OnEvent, Output, Payload, Phase
from kappwrap.health.board import health_of
from kappwrap.health.gone import StillThere
from kappwrap.health.survey import Findings
from kappwrap.manifest.masking import Masker
from kappwrap.operations.once import once
from kappwrap.operations.options import Options
from kappwrap.process.budget import Budget, CancelToken, Fence, now
from kappwrap.results import AppResult, Failure
from kappwrap.sources.load import Sources, load
from kappwrap.spec.app import App
from kappwrap.spec.durations import seconds
from kappwrap.spec.stack import Entry, Stack

T = TypeVar("T")

TIDY = 5.0  # seconds to diagnose, record and unlock once a run has had to stop
_FREE_TEXT = frozenset({"message", "hint", "warnings", "events", "logs", "description", "text"})


class Run(Struct, frozen=True):
    """One command."""

    command: str
    stack: Stack
    site: Site
    options: Options
    on_event: OnEvent
    cancel: CancelToken
    shared: dict[Any, Any] = {}  # what its jobs find out for each other


class Job:
    def __init__(self, run: Run, entry: Entry) -> None:
        self.run, self.entry, self.app, self.options = run, entry, entry.app, run.options
        self.masker = Masker()
        self.result = AppResult(
            name=self.app.name, namespace=self.app.namespace, cluster=entry.cluster_name, needs=tuple(entry.needs)
        )
        self.instead: list[AppResult] | None = None  # for a verb that finds apps, such as `list`
        self.is_approved = self.options.plan_in is not None  # a plan file has had its review
        self._held = ExitStack()
        self._open_phases: dict[str, float] = {}
        self._phases: dict[str, float] = {}
        self._warnings: dict[str, None] = {}
        self.start_clock()

    def start_clock(self, fence: Fence | None = None) -> None:
        self.budget = Budget(seconds(self.app.timeout), self.run.cancel, fence=fence)
        self.forget_tidying()

    def forget_tidying(self) -> None:
        self._tidy: Budget | None = None

    @property
    def tidy(self) -> Budget:
        """All the steps after a failure share this, so that together they end within the grace period."""
        self._tidy = self._tidy or self.budget.afterwards(TIDY)
        return self._tidy

    # Reaching the cluster

    @once
    def namespace(self) -> str:
        found = self.app.namespace or self.run.site.caller(self.entry.cluster.context).namespace
        self.note(namespace=found)
        return found

    @once
    def connection(self) -> Connection:
        return self._held.enter_context(
            self.run.site.connect(self.app, self.namespace, self.entry.cluster, self.budget)
        )

    @property
    def api(self) -> Api:
        return self.connection.api(self.budget)

    def engine(self, kind: type[Engine], app: App | None = None) -> Engine:
        app = app or self.app
        console = Console(self.masker, lambda stream, text: self._send(Output(stream, text)))
        options = [each for each in self.run.site.options(kind, app) if each.partition("=")[0] in kind.allowed_options]
        return kind(app.name, app.namespace or self.namespace, self.connection, self.api, console, options)

    # Its sources

    @once
    def sources(self) -> Sources:
        with self.phase("load"):
            # Whoever grants an app's rights need not hold its secrets.
            sources = self.load(self.app, self.masker, needs_secrets=self.run.command != "rbac")
        self.note(secrets=tuple(sources.secrets))
        for warning in sources.warnings:
            self.warn(warning)
        return sources

    def load(self, app: App, masker: Masker, *, needs_secrets: bool = True) -> Sources:
        restricted = self.options.restricted is not None
        return load(
            app,
            self.run.stack.folder,
            masker,
            self.scratch,
            self.budget,
            restricted=restricted,
            needs_secrets=needs_secrets,
        )

    def scratch(self) -> Path:
        folder = self.run.site.access.scratch()
        self._held.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    # Reporting

    def emit(self, payload: Payload) -> None:
        self._send(_masked(payload, self.masker))

    def say(self, text: str) -> None:
        self.emit(Message(text))

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings[text] = None
            self.emit(Message(text, "warning"))

    def note(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def note_findings(self, findings: Findings) -> None:
        self.note(resources=findings.resources, health=health_of(findings.resources), blockers=findings.blockers)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.set_phase(name, active=True)
        try:
            yield
        except BaseException:
            self.set_phase(name, active=False, failed=True)
            raise
        self.set_phase(name, active=False)

    def set_phase(self, name: str, *, active: bool, failed: bool = False) -> None:
        if active and name not in self._open_phases:
            self._open_phases[name] = now()
            self._phases.setdefault(name, 0.0)
            self._send(Phase(name, "started"))
        elif not active and name in self._open_phases:
            took = now() - self._open_phases.pop(name)
            self._phases[name] = round(self._phases[name] + took, 3)
            self._send(Phase(name, "failed" if failed else "finished", round(took, 3)))

    def fail(self, error: KappwrapError) -> None:
        ended = (
            "superseded" if isinstance(error, Superseded) else "cancelled" if isinstance(error, Cancelled) else "failed"
        )
        if isinstance(error, StillThere) and self.result.status != "rolled_back":
            self.note_findings(error.findings)
        status = "rolled_back" if self.result.status == "rolled_back" else ended
        self.note(status=status, error=Failure.of(error), exit_code=error.exit_code)

    def finish(self) -> list[AppResult]:
        self._held.close()
        self.note(phases=self._phases, warnings=tuple(self._warnings))
        results = [_masked(self.result, self.masker)] if self.instead is None or self.result.error else self.instead
        if results is self.instead:
            self.run.shared.setdefault("warnings", []).extend(self._warnings)
        for result in results:
            self.run.on_event(Event(result, result.name, result.namespace, result.cluster))
        return results

    def _send(self, payload: Payload) -> None:
        self.run.on_event(Event(payload, self.app.name, self.result.namespace, self.entry.cluster_name))


def _masked(value: T, masker: Masker, *, is_text: bool = False) -> T:
    """Only free text is masked: a Secret that holds an app's name must not garble the result's own fields."""
    hidden: Any = value
    if isinstance(value, Struct):
        fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
        changes = {
            name: masker.lines(item) if name == "logs" else _masked(item, masker, is_text=name in _FREE_TEXT)
            for name, item in fields
            if item and (name in _FREE_TEXT or isinstance(item, Struct | tuple))
        }
        hidden = replace(value, **changes) if changes else value
    elif isinstance(value, tuple):
        hidden = tuple(_masked(item, masker, is_text=is_text) for item in value)
    elif is_text and isinstance(value, str):
        hidden = masker.text(value)
    return hidden  # type: ignore[no-any-return]
