"""Follows a rollout from before the engine starts, and gives the verdict as soon as there is one."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from kappwrap.cluster.api import JOBS, Api
from kappwrap.errors import KappwrapError, NotReady
from kappwrap.events import Message, Payload
from kappwrap.health.assess import Assessment, World, assess
from kappwrap.health.blockers import Logs, blockers
from kappwrap.health.board import Board
from kappwrap.health.clock import GRACES, Clock
from kappwrap.health.feeds import context_feeds, own_feeds
from kappwrap.health.mirror import Feed, Mirror
from kappwrap.health.rules import READY, STATUS_GRACE, Facts, Verdict, judge, needs_judging
from kappwrap.health.survey import (
    MISSING,
    Findings,
    awaits_consumer,
    removes_itself,
    resources_of,
    rule_for,
    warn_of_hidden,
    warn_of_notes,
)
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.objects import Object, Ref, dig, uid_of
from kappwrap.process.budget import TICK, Budget, now
from kappwrap.spec.app import ReadinessRule

_HOOK_CLEAN_UP = 3.0  # seconds for the engine to notice a failed hook by itself and honour its delete policy
_HOOK_START = 5.0  # seconds for the engine to start a hook, which may be what cures an error
_UNEXPLAINED = 0.2  # seconds
_WATCH_LAG = 2.0
_RECHECK = 0.1
_WAITING = Assessment(Verdict("pending", "waiting for the engine", "NotApplied"))


class Listener(Protocol):
    masker: Masker

    def emit(self, payload: Payload) -> None: ...
    def warn(self, text: str) -> None: ...
    def set_phase(self, name: str, *, active: bool) -> None: ...


class Tracker:
    def __init__(
        self,
        api: Api,
        declared: Mapping[Ref, Object],
        before: Mapping[Ref, Object | None],  # each as it is now
        changing: Collection[Ref],
        rules: Sequence[ReadinessRule],
        fail_after: float | None,
        listener: Listener,
    ) -> None:
        self._api, self._declared, self._before, self._rules, self._listener = api, declared, before, rules, listener
        self._changing = changing
        self._graces = GRACES if fail_after is None else dict.fromkeys(GRACES, fail_after)
        self._judged = {ref for ref, obj in declared.items() if needs_judging(obj, rule_for(ref, rules))}
        self._mirror, self._board, self._logs = Mirror(api), Board(listener.emit), Logs(listener.warn)
        self._hooks: set[Ref] = set()
        self.hook_logs: dict[Ref, tuple[str, ...]] = {}
        self._older: set[str] = set()  # UIDs from before the run: a hook of that name is a leftover
        self._clocks: dict[Ref, Clock] = defaultdict(lambda: Clock(self._graces))
        self._is_in_hook = self._follows_pods = False
        self._unready_since: float | None = None
        self._unwritten, self._asked_at = list(changing), 0.0
        self._moved_at: dict[Ref, float] = {}
        self._told: set[tuple[str, ...]] = set()
        self._applied_at: float | None = None
        self._failure: KappwrapError | None = None
        self._judging = threading.Lock()
        self._all_ready, self._closed = threading.Event(), threading.Event()

    def start(self, hooks: Iterable[Ref], on_failure: Callable[[KappwrapError], None]) -> None:
        self._mirror.add(own_feeds(self._judged, self._api.catalog()), follow=True)
        if any(ref.kind in ("Job", "Pod") for ref in self._judged):  # their pods may be gone in an instant
            self._follow_pods()
        self.expect_hooks(hooks)
        threading.Thread(target=self._run, args=(on_failure,), daemon=True).start()

    def expect_hooks(self, hooks: Iterable[Ref]) -> None:
        """The first call that names any must come before they run. Later ones only correct their names."""
        runners = {ref for ref in hooks if ref.kind in ("Job", "Pod")}
        self._mirror.add(
            [*context_feeds(runners), *(Feed(JOBS, ref.namespace) for ref in runners if ref.kind == "Job")], follow=True
        )
        if not self._hooks:
            self._older = {uid_of(obj) for obj in self._mirror.snapshot()[0].values()}
        self._hooks = self._hooks | runners

    def wait(self) -> None:
        """Call it once the engine has ended. Returns when all is ready; raises NotReady or the budget's reason."""
        catalog = self._api.catalog()
        if not all(catalog.find(*group_kind) for group_kind in {ref.group_kind for ref in self._judged}):
            catalog = self._api.catalog(refresh=True)
        feeds = list(own_feeds(self._judged, catalog))
        self._mirror.add(feeds, follow=True)
        changed = {(ref.kind, ref.namespace) for ref in self._changing}
        self._mirror.catch_up(feed for feed in feeds if (feed.kind.kind, feed.namespace) in changed)
        with self._judging:
            self._applied_at = now()
        self._mirror.changed.set()
        while not self._all_ready.wait(TICK / 2):
            if self._failure:
                raise self._failure
            self._api.budget.check()

    def finish(self, budget: Budget) -> Findings:
        """Stops following, and says how things stand."""
        self._closed.set()
        self._mirror.close()
        with self._judging:
            found, world = self._last if self._all_ready.is_set() else self._assess()
            self._board.show(resources := resources_of(found))
            self._api = self._api.within(budget)
            self._keep_hook_logs(found, world)
        self._listener.set_phase("hooks", active=False)
        warn_of_notes(found, self._listener.warn)
        if not self._all_ready.is_set():
            warn_of_hidden(self._mirror, self._listener.warn)
        return Findings(resources, blockers(found, world, self._api, self._logs))

    def _run(self, on_failure: Callable[[KappwrapError], None]) -> None:
        while not self._closed.is_set() and not self._all_ready.is_set():
            self._mirror.changed.clear()
            started = now()
            try:
                self._judge()
            except KappwrapError as error:
                self._failure = error
            except Exception as error:  # an object that no rule foresaw must not pass for a timeout
                self._failure = KappwrapError(f"readiness could not be judged: {error!r}", hint="please report this")
            if self._failure and not self._closed.is_set():  # closing breaks off a read that is under way
                return on_failure(self._failure)
            self._closed.wait(min(4 * (now() - started), 0.15))  # a large app must leave the processor to its engine
            self._mirror.changed.wait(_RECHECK)
        return None

    def _judge(self) -> None:
        with self._judging:
            if self._closed.is_set():
                return
            found, world = self._last = self._assess()
            if not self._follows_pods and self._needs_explaining(found):
                self._follow_pods()
                found, world = self._last = self._assess()
            self._board.show(resources_of(found))
            self._report_causes(found, world)
            self._keep_hook_logs(found, world)
            hooks = [found[ref].verdict.status for ref in self._hooks if ref in found]
            if "progressing" in hooks or (hooks and self._is_news("hooks", str(len(hooks)))):
                self._listener.set_phase("hooks", active=True)
            self._listener.set_phase("hooks", active="progressing" in hooks)
            if self._mirror.error:
                raise self._mirror.error
            for ref, each in found.items():
                patience = _HOOK_CLEAN_UP * (ref in self._hooks)
                if each.verdict.status == "failed" and self._clocks[ref].has_lasted("failure", patience):
                    raise NotReady(f"{ref}: {each.message}", hint="see the blockers; mend the cause and deploy again")
            if self._applied_at and all(found[ref].verdict.status == "ready" for ref in self._declared):
                self._all_ready.set()

    def _needs_explaining(self, found: Mapping[Ref, Assessment]) -> bool:
        """Pods, ReplicaSets and events are most of what is watched, and only say why something is not ready."""
        unready = {each.verdict.status for each in found.values() if each.live} - {"ready"}
        self._unready_since = (self._unready_since or now()) if unready else None
        return "failed" in unready or now() > (self._unready_since or math.inf) + _UNEXPLAINED

    def _follow_pods(self) -> None:
        self._follows_pods = True
        self._mirror.add(context_feeds(self._judged, self._declared), follow=True)

    def _assess(self) -> tuple[dict[Ref, Assessment], World]:
        world, hooks = World(*self._mirror.snapshot(), self._mirror.fresh), {}
        for ref in self._hooks:
            hook = world.objects.get(ref) or world.removed.get(ref)
            if hook and uid_of(hook) not in self._older:
                hooks[ref] = self._clocks[ref].timed(assess(_as_it_ended(hook), Facts(), world))
        self._is_in_hook = any(each.verdict.status != "ready" for each in hooks.values())
        return {ref: self._assess_one(ref, world) for ref in self._declared} | hooks, world

    def _assess_one(self, ref: Ref, world: World) -> Assessment:
        applied_at, before = self._applied_at, self._before.get(ref)
        if ref not in self._judged:
            return Assessment(READY) if applied_at or ref not in self._changing else _WAITING
        obj = world.objects.get(ref)
        if removes_itself(self._declared[ref]):
            obj = obj or world.removed.get(ref)
            if obj is None and applied_at and now() > applied_at + _WATCH_LAG:
                return Assessment(READY)
            obj = obj and _as_it_ended(obj)
        if obj is None:
            return MISSING if applied_at else _WAITING
        moved = ref in self._changing and _version(obj) != _version(before)
        if ref in self._changing and not (moved or applied_at):
            return _WAITING  # until the engine has touched it, it is the old revision's
        kind = self._api.catalog().find(ref.group, ref.kind)
        is_new = (
            moved and bool(kind and kind.has_status) and now() < self._moved_at.setdefault(ref, now()) + STATUS_GRACE
        )
        facts = Facts(before, is_new, awaits_consumer(obj, world, self._mirror), rule_for(ref, self._rules))
        found, clock = assess(obj, facts, world), self._clocks[ref]
        if moved or applied_at:
            return clock.timed(found, is_inherited=_is_inherited(found, facts))
        # The engine may be yet to write what cures it. Or it waits for this very object, to run a hook after it.
        is_ready = found.verdict.status == "ready"
        if self._hooks and not (is_ready or self._is_in_hook) and self._has_all_landed():
            return clock.timed(found, is_inherited=True, least=_HOOK_START)
        clock.reset()
        return found if is_ready else _WAITING

    def _has_all_landed(self) -> bool:
        """Whether the engine has written every change. Most kinds are not watched, so it asks now and then."""
        if self._unwritten and now() > self._asked_at + _WATCH_LAG and not self._closed.is_set():
            self._asked_at, live = now(), self._api.read(self._unwritten, metadata_only=True)
            self._unwritten = [ref for ref in self._unwritten if _stamp(live.get(ref)) == _stamp(self._before.get(ref))]
        return not self._unwritten

    def _report_causes(self, found: Mapping[Ref, Assessment], world: World) -> None:
        for ref, each in found.items():
            for cause in each.causes[:1]:
                for event in world.warnings(cause.pod or each.live):
                    if self._is_news(str(ref), event.get("reason", "")):
                        said = f"{event.get('reason')}: {event.get('message')}"
                        self._listener.emit(Message(said, "warning", "kubernetes", str(ref)))
            # A Job's pods are soon deleted, so their logs are read at once.
            for cause in each.causes if ref.kind == "Job" or ref in self._hooks else ():
                if cause.pod and cause.family == "crash" and self._is_news(uid_of(cause.pod), cause.message):
                    log = self._logs.of(self._api, cause.pod, cause.container, previous=cause.previous)
                    for line in self._listener.masker.lines(log):
                        self._listener.emit(Message(line, "info", "log", str(ref)))

    def _keep_hook_logs(self, found: Mapping[Ref, Assessment], world: World) -> None:
        for ref in self._hooks & found.keys():
            hook = found[ref].live
            if hook and found[ref].verdict.status != "progressing" and self._is_news(uid_of(hook), "ended"):
                pods = [hook] if ref.kind == "Pod" else world.children(hook)
                self.hook_logs[ref] = tuple(
                    line
                    for pod in pods[-1:]
                    for container in pod["spec"]["containers"]
                    for line in self._logs.of(self._api, pod, container["name"])
                )

    def _is_news(self, *key: str) -> bool:
        is_news = key not in self._told
        self._told.add(key)
        return is_news


def _version(obj: Object | None) -> tuple[str, object]:
    return uid_of(obj), dig(obj, "metadata", "generation") or dig(obj, "spec")  # a Service has no generation


def _stamp(obj: Object | None) -> object:
    return dig(obj, "metadata", "resourceVersion")


def _is_inherited(found: Assessment, facts: Facts) -> bool:
    """It had failed in just this way before the run, and its controller has not reported since. A Job never heals."""
    before, obj = facts.before, found.live
    return bool(
        found.verdict.status == "failed"
        and before
        and before["kind"] not in ("Job", "Pod")
        and dig(before, "status", "observedGeneration") == dig(obj, "status", "observedGeneration")
        and judge(before, Facts(rule=facts.rule)) == found.verdict
    )


def _as_it_ended(obj: Object) -> Object:
    """A Job or a hook is judged by how it ran, not by its being cleaned up."""
    return {**obj, "metadata": {**obj["metadata"], "deletionTimestamp": None}}
