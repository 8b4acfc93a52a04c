"""What an app has on a cluster: its revisions, the engine that owns it, and from those its inventory."""

from contextlib import suppress

from kappwrap.engines.base import Engine
from kappwrap.engines.ownership import Owner
from kappwrap.engines.registry import ENGINES, default_engine, engine_named
from kappwrap.errors import BadInput, Forbidden, Guarded, NotFound
from kappwrap.manifest.objects import Object, Ref, by_ref
from kappwrap.operations.job import Job
from kappwrap.operations.once import once
from kappwrap.operations.siblings import Siblings
from kappwrap.planning.planner import Planner
from kappwrap.process.budget import Budget
from kappwrap.process.threads import in_background, parallel_map
from kappwrap.state.revision import Content, Revision
from kappwrap.state.store import Store


class Estate:
    def __init__(self, job: Job) -> None:
        self._job, api = job, job.api
        catalog = in_background(api.recent_catalog)
        self.store = Store(api, job.namespace, job.app.name)
        engine, retiring = self._find_engines()
        catalog(job.budget)
        self.use(engine, retiring)

    def use(self, engine: Engine, retiring: Engine | None) -> None:
        siblings = Siblings(self._job)
        self.engine, self.owner = engine, Owner(engine, retiring, siblings.heir, siblings.has_handed_over)
        self._job.note(engine=engine.name)
        self.note_history()

    def note_history(self) -> None:
        history = tuple(revision.summary() for revision in self.store.revisions)
        self._job.note(history=history, revision=history[0].revision if history else None)

    def within(self, budget: Budget) -> None:
        self.store.api = self.store.api.within(budget)
        for engine in self.owner.engines:
            engine.api = self.store.api

    @property
    def current(self) -> Revision | None:
        """The newest revision, unless the app has been deleted."""
        newest = self.store.newest
        return newest if newest and newest.status != "deleted" else None

    @property
    def exists(self) -> bool:
        return self.current is not None or _is_live(self.engine)

    def require(self) -> None:
        if not self.exists:
            job = self._job
            raise NotFound(
                f"there is no app {job.app.name} in namespace {job.namespace}",
                hint="`kappwrap list -A` shows those there are",
            )

    def require_own_stack(self) -> None:
        """Two files that happen to use one name would otherwise prune each other's objects."""
        job, theirs = self._job, ((self.current and self.current.stack) or "").partition("/")[0]
        if theirs and job.run.stack.name not in (None, theirs) and not job.app.adopt:
            raise Guarded(
                f"{job.app.name} in {job.namespace} belongs to the stack {theirs}, so nothing was changed",
                hint="if it has moved to this one, add --adopt",
            )

    @property
    def is_as_left(self) -> bool:
        """The newest revision was applied whole, and the engine's record has not been touched since."""
        current, record = self.current, self.engine.record
        return bool(
            current
            and current.is_applied
            and record
            and record.fingerprint == current.engine_record
            and not self.owner.retiring
        )

    @property
    def was_ready(self) -> bool:
        """As far as is known: what a bare engine deployed gets the benefit of the doubt."""
        return self.current is None or self.current.good

    @property
    def is_changed_outside(self) -> bool:
        return bool(self.current and self.current.is_applied and not self.is_as_left and not self.owner.retiring)

    def warn_if_changed_outside(self) -> None:
        if self.is_changed_outside:
            number = self._job.result.revision
            self._job.warn(f"{self.engine.name} has been run on this app since revision {number}, outside kappwrap")

    @property
    def with_objects(self) -> list[Revision]:
        """The revisions that are no delete, newest first."""
        return [revision for revision in self.store.revisions if revision.command != "delete"]

    @once
    def recorded(self) -> Content:
        return self.content(self.current) if self.current else Content()

    def content(self, revision: Revision) -> Content:
        return self.learned(self.store.content(revision))

    def learned(self, content: Content) -> Content:
        self._job.masker.add_resolved(content.secrets.values())
        self._job.masker.learn((*content.objects, *content.hook_secrets))
        return content

    def settled(self) -> dict[Ref, Object]:
        return by_ref(self.recorded.objects) if self.is_as_left else {}

    def inventory(self) -> set[Ref]:
        if self.is_as_left:
            return set(self.settled())
        return self.recorded.inventory.union(*(engine.inventory() for engine in self.owner.engines))

    def planner(self) -> Planner:
        job = self._job
        return Planner(job.api, job.app, job.namespace, self.engine.style, self.owner, job.masker)

    def _find_engines(self) -> tuple[Engine, Engine | None]:
        job, newest = self._job, self.store.newest
        asked = engine_named(job.app.engine) if job.app.engine is not None and job.run.command != "migrate" else None
        if current := self.current:
            engine, *retiring = parallel_map(self._loaded, filter(None, (current.engine, current.retiring)))
            if engine.record or retiring or not current.is_applied:
                return self._checked(engine, asked, is_real=bool(engine.record or retiring)), next(iter(retiring), None)

        def probe(name: str) -> Engine | None:
            with suppress(*([Forbidden] if asked and name != asked.name else [])):
                return self._loaded(name)
            return None

        found = {engine.name: engine for engine in parallel_map(probe, ENGINES) if engine}
        live = [engine for engine in found.values() if _is_live(engine)]
        if asked and found[asked.name] in live:
            return found[asked.name], None
        if len(live) > 1:
            names = " and ".join(engine.name for engine in live)
            raise BadInput(f"{names} each have an app named {job.app.name}", hint="say which is meant with --engine")
        if live:
            return self._checked(live[0], asked, is_real=True), None
        return found[(asked or (engine_named(newest.engine) if newest else default_engine(job.app))).name], None

    def _checked(self, engine: Engine, asked: type[Engine] | None, *, is_real: bool) -> Engine:
        if asked is None or isinstance(engine, asked):
            return engine
        if not is_real:  # an earlier attempt never got as far as its engine
            return self._loaded(asked.name)
        job = self._job
        raise Guarded(
            f"{job.app.name} runs on {engine.name}, not on {asked.name}; nothing was changed",
            hint=f"run `kappwrap migrate -a {job.app.name} -n {job.namespace} --to {asked.name}`, or drop --engine",
        )

    def _loaded(self, name: str) -> Engine:
        engine = self._job.engine(engine_named(name))
        engine.load()
        return engine


def _is_live(engine: Engine) -> bool:
    return engine.record is not None and engine.record.status != "deleted"
