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
) -> Findings:
    """Pods and events are read only if the children are wanted or something is not ready."""
    judged = {ref: live[ref] for ref, obj in declared.items() if ref in live and needs_judging(obj, rule_for(ref, rules))}
    unready = [ref for ref, obj in judged.items() if judge(obj, Facts(rule=rule_for(ref, rules))).status != "ready"]
    mirror = Mirror(api)
    mirror.add(context_feeds(judged if with_children else unready), follow=False)
    world = World(*mirror.snapshot(), ())
    warn_of_hidden(mirror, warn)

    def assessed(ref: Ref) -> Assessment:
        if ref in judged:
            facts = Facts(awaits_consumer=awaits_consumer(live[ref], world, mirror), rule=rule_for(ref, rules))
            return assess(live[ref], facts, world)
        return Assessment(READY) if ref in live or removes_itself(declared[ref]) else MISSING

    found = {ref: assessed(ref) for ref in declared}
    resources = tuple(
        Resource(
            *astuple(ref),
            status=each.verdict.status,
            message=each.message,
            children=tree(each.live, world) if with_children and each.live else (),
        )
        for ref, each in found.items()
    )
    for ref, each in found.items():
        if each.verdict.warning:
            warn(f"{ref} {each.verdict.message}")
    return Findings(resources, blockers(found, world, api, Logs(warn)))
