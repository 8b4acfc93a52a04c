"""The readiness of an app's objects as they are, for commands that change nothing."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from kappwrap.cluster.api import Api
from kappwrap.health.assess import Assessment, World, assess, tree
from kappwrap.health.blockers import Logs, blockers
from kappwrap.health.feeds import context_feeds
from kappwrap.health.mirror import Mirror
from kappwrap.health.rules import READY, Facts, Verdict, judge, needs_judging
from kappwrap.manifest.objects import Object, Ref, dig
from kappwrap.results import Blocker, Resource
from kappwrap.spec.app import ReadinessRule

MISSING = Assessment(Verdict("pending", "does not exist", "Missing"))


class Findings(Struct, frozen=True):
    resources: tuple[Resource, ...]
    blockers: tuple[Blocker, ...] = ()

    @property
    def all_ready(self) -> bool:
        return all(resource.status == "ready" for resource in self.resources)


def rule_for(ref: Ref, rules: Sequence[ReadinessRule]) -> ReadinessRule | None:
    return next((rule for rule in reversed(rules) if rule.kind == ref.kind and rule.group in (None, ref.group)), None)


def removes_itself(obj: Object) -> bool:
    return obj["kind"] == "Job" and dig(obj, "spec", "ttlSecondsAfterFinished") is not None


def warn_of_hidden(mirror: Mirror, warn: Callable[[str], None]) -> None:
    if mirror.hidden:
        warn(f"RBAC hides {', '.join(sorted(mirror.hidden))}, so a cause may be missed; grant `list` and `watch`")


def awaits_consumer(claim: Object, world: World, mirror: Mirror) -> bool:
    """Without events to say so, a claim that no provisioner has been asked for is taken to wait for a pod."""
    if claim["kind"] != "PersistentVolumeClaim":
        return False
    if f"events in namespace {claim['metadata']['namespace']}" not in mirror.hidden:
        return world.awaits_consumer(claim)
    return bool(dig(claim, "spec", "storageClassName")) and not claim["metadata"].get("annotations", {}).get(
        "volume.kubernetes.io/storage-provisioner"
    )


def survey(
    api: Api,
    declared: Mapping[Ref, Object],
    live: Mapping[Ref, Object],
    rules: Sequence[ReadinessRule],
    warn: Callable[[str], None],
    *,
    with_children: bool = False,
    was_ready: bool = True,
) -> Findings:
    """Pods and events are read only if the children are wanted or something is not ready."""
    judged = [ref for ref, obj in declared.items() if ref in live and needs_judging(obj, rule_for(ref, rules))]
    unready = [ref for ref in judged if judge(live[ref], Facts(rule=rule_for(ref, rules))).status != "ready"]
    mirror = Mirror(api)
    mirror.add(context_feeds(judged if with_children else unready, live), follow=False)
    world = World({**mirror.snapshot()[0], **live}, {}, ())
    found = assess_all(declared, rules, world, mirror, was_ready=was_ready)
    warn_of_hidden(mirror, warn)
    warn_of_notes(found, warn)
    return Findings(resources_of(found, world if with_children else None), blockers(found, world, api, Logs(warn)))


def assess_all(
    declared: Mapping[Ref, Object], rules: Sequence[ReadinessRule], world: World, mirror: Mirror, *, was_ready: bool
) -> dict[Ref, Assessment]:
    """A Job removes itself however it ended, so its absence is good news only if the app has been seen ready."""

    def assessed(ref: Ref, obj: Object) -> Assessment:
        live, rule = world.objects.get(ref), rule_for(ref, rules)
        if live is None:
            return Assessment(READY) if was_ready and removes_itself(obj) else MISSING
        if not needs_judging(obj, rule):
            return Assessment(READY)
        return assess(live, Facts(awaits_consumer=awaits_consumer(live, world, mirror), rule=rule), world)

    return {ref: assessed(ref, obj) for ref, obj in declared.items()}


def resources_of(found: Mapping[Ref, Assessment], children_from: World | None = None) -> tuple[Resource, ...]:
    return tuple(
        Resource(
            *astuple(ref),
            status=each.verdict.status,
            message=each.message,
            children=tree(each.live, children_from) if children_from and each.live else (),
        )
        for ref, each in found.items()
    )


def warn_of_notes(found: Mapping[Ref, Assessment], warn: Callable[[str], None]) -> None:
    for ref, each in found.items():
        if each.verdict.warning:
            warn(f"{ref} {each.verdict.message}")
