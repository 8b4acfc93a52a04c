"""From declared objects and an inventory to a plan."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from kappwrap.cluster.api import Api
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.objects import CRD, NAMESPACE, Object, Ref, annotations_of, defined_kinds, dig
from kappwrap.manifest.order import rank
from kappwrap.planning.likeness import covers
from kappwrap.planning.model import Objects, Ownership, Plan, Step, Style
from kappwrap.planning.predict import Predictor, is_contested
from kappwrap.planning.yielding import yielded
from kappwrap.process.threads import parallel_map
from kappwrap.results import Change
from kappwrap.spec.app import App

KEEP = {"kappwrap.dev/keep": "true", "helm.sh/resource-policy": "keep", "kapp.k14s.io/delete-strategy": "orphan"}
# Those who deployed an object before. Taking it takes their fields, so that one dropped later does not linger.
DEPLOYERS = ("kapp", "helm", "kappwrap", "kubectl", "kubectl-create", "kubectl-client-side-apply")
SHARED = Style(("kappwrap",), lambda: True, "patch", lambda obj: obj)


def is_kept(obj: Object) -> bool:
    return any(str(annotations_of(obj).get(key)).strip().lower() == value for key, value in KEEP.items())


class Wish(Struct, frozen=True, kw_only=True):
    declared: Objects = {}  # in install order
    inventory: Collection[Ref] = ()  # all that the app may have on the cluster
    settled: Objects = {}  # as they were last applied, where nothing has been applied over them since
    shared: Objects = {}
    others_may_provide: bool = False  # a hook or an earlier app may yet make what is lacking


class Planner(Struct, frozen=True):
    api: Api
    app: App
    home: str
    style: Style
    ownership: Ownership
    masker: Masker

    def plan(self, wish: Wish, *, ask_server: bool = True) -> Plan:
        everything = {**wish.shared, **wish.declared}
        if not all(map(self.api.kind_of, everything.values())):
            self.api.catalog(refresh=True)
        live = self.api.read(everything, {ref: obj["apiVersion"].rpartition("/")[2] for ref, obj in everything.items()})
        dropped = self.api.read(ref for ref in wish.inventory if ref not in everything)
        self.masker.learn((*everything.values(), *live.values(), *dropped.values()))
        dying = {ref: live.pop(ref) for ref in list(live) if live[ref]["metadata"].get("deletionTimestamp")}

        taken = {ref: live[ref] for ref in wish.declared if ref in live and not self.ownership.is_marked(live[ref])}
        foreign = {ref: why for ref, obj in taken.items() if (why := self.ownership.objection(obj))}
        # The home namespace has to exist beforehand, so one that no app has is joined: its makers keep their fields.
        joined = {ref for ref in foreign if self._is_home(ref) and not self.ownership.is_claimed(taken[ref])}
        objections = {ref: why for ref, why in foreign.items() if ref not in joined}
        inherited = (*self.style.managers, *DEPLOYERS)
        steps = [
            Step(ref, obj, live.get(ref), inherited if ref in taken and ref not in joined else self.style.managers)
            for ref, obj in self.desired(wish.declared, live).items()
        ]
        shared = [Step(ref, obj, live.get(ref), (*SHARED.managers, *DEPLOYERS)) for ref, obj in wish.shared.items()]
        shared = self._judged(shared, SHARED, wish, ask_server)
        steps = self._judged(steps, self.style, wish, ask_server)
        steps = [_as_taken(step, objections.get(step.ref)) if step.ref in taken else step for step in steps]
        steps = [*map(self._as_carried_out, steps)]
        coming = [step for step in (*shared, *steps) if step.change]
        steps = [self._unless_curable(step, coming, wish) for step in steps]

        plan = self._removals(dropped, wish.declared)
        changes = [step.change for step in (*shared, *steps) if step.change]
        changes += [Change(*astuple(ref), action="destroy") for ref in plan.doomed]
        return replace(
            plan, steps=steps, shared=shared, taken=taken, objections=objections, dying=dying, changes=changes
        )

    def desired(self, declared: Objects, live: Objects) -> Objects:
        managers = (*self.style.managers, *DEPLOYERS)
        return yielded(self.ownership.continued(declared, live), live, self.app.ignore, managers)

    def _judged(self, steps: Sequence[Step], style: Style, wish: Wish, ask_server: bool) -> list[Step]:
        predictor = Predictor(self.api, style, self.ownership, self.masker, self.app.force_conflicts)

        def is_as_left(step: Step) -> bool:
            unchanged = step.ref in wish.settled and wish.settled[step.ref] == wish.declared[step.ref]
            return unchanged and not is_contested(step) and covers(step.live or {}, style.mark(step.desired))

        def judge(step: Step) -> Step:
            kind = self.api.kind_of(step.desired)
            if not ask_server:
                return replace(step, change=Change(*astuple(step.ref), action="change" if step.live else "add"))
            if kind is None:
                said = f"the cluster has no {step.ref.kind} in {step.desired['apiVersion']}"
                return predictor.rejected(step, "api_mapping_missing", said)
            return predictor.predict(step, kind)

        doubtful = {step.ref: step for step in parallel_map(judge, [step for step in steps if not is_as_left(step)])}
        return [doubtful.get(step.ref, step) for step in steps]

    def _as_carried_out(self, step: Step) -> Step:
        if step.change and step.action == "change" and (why := self.style.replaces(step)):
            return replace(step, change=replace(step.change, action="replace", message=why))
        return step

    def _unless_curable(self, step: Step, coming: Sequence[Step], wish: Wish) -> Step:
        change = step.change
        if change is None or change.error_class in (None, "field_ownership_conflict"):
            return step
        cure = _cure(step, change, coming)
        if change.error_class == "namespace_missing" and self.app.create_namespace and change.namespace == self.home:
            cure = "its namespace"
        lacks = change.error_class in ("api_mapping_missing", "namespace_missing") or "not found" in change.message
        if cure is None and lacks and wish.others_may_provide:
            cure = f"what it lacks ({change.message})"
        if cure is None:
            return step
        return replace(
            step, change=replace(change, error_class=None, checked=False, message=f"not checked: {cure} comes first")
        )

    def _removals(self, dropped: Objects, declared: Objects) -> Plan:
        ours = {
            ref: dropped[ref] for ref in sorted(dropped, key=rank, reverse=True) if self.ownership.owns(dropped[ref])
        }
        heirs = {ref: heir for ref in ours if (heir := self.ownership.heir(ref))}
        spared = {ref: obj for ref, obj in ours.items() if ref in heirs or is_kept(obj) or self._is_home(ref)}
        if self.app.allow_data_loss:  # that consents to losing what was dropped, not what stays
            staying = [*declared, *spared]
            spared |= {ref: obj for ref, obj in ours.items() if _holds_any(ref, obj, staying)}
        doomed = {ref: obj for ref, obj in ours.items() if ref not in spared}
        return Plan(doomed=doomed, spared=spared, heirs=heirs, lost=[ref for ref in dropped if ref not in ours])

    def _is_home(self, ref: Ref) -> bool:
        return ref.group_kind == NAMESPACE and ref.name == self.home


def _as_taken(step: Step, objection: str | None) -> Step:
    change = step.change or Change(*astuple(step.ref), action="change")
    said = f"to adopt: it {objection}" if objection else "taken over in place"
    return replace(step, change=replace(change, message=change.message or said))


def _cure(step: Step, change: Change, coming: Sequence[Step]) -> str | None:
    """The earlier object of the same deploy that may be what this one lacks."""
    for other in coming:
        if rank(other.ref) >= rank(step.ref):
            continue
        is_definition = other.ref.group_kind == CRD and step.ref.group_kind in defined_kinds([other.desired])
        named = (
            f'"{other.ref.name}" not found' in change.message or f"name {other.ref.name} was found" in change.message
        )
        terminating = f"namespace {other.ref.name} because it is being terminated" in change.message
        if is_definition or ((named or terminating) and other.action == "add"):
            return str(other.ref)
    return None


def _holds_any(ref: Ref, obj: Object, others: Iterable[Ref]) -> bool:
    if ref.group_kind == NAMESPACE:
        return any(other.namespace == ref.name for other in others)
    defined = dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind")
    return ref.group_kind == CRD and any(other.group_kind == defined for other in others)
