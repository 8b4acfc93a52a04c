"""One object's verdict together with its pods' causes, from a snapshot of the cluster."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from kappwrap.health.causes import Cause, Outlook, creation_cause, pod_cause
from kappwrap.health.rules import UNSEEN, Facts, Verdict, judge
from kappwrap.manifest.objects import Object, Ref, annotations_of, dig, labels_of, ref_of, uid_of
from kappwrap.results import Resource

_REVISION = "deployment.kubernetes.io/revision"


class World:
    """A snapshot, indexed."""

    def __init__(self, objects: Mapping[Ref, Object], removed: Mapping[Ref, Object], fresh: Collection[str]) -> None:
        self.objects, self.removed, self.fresh = objects, removed, fresh
        self._children: dict[str, list[Object]] = defaultdict(list)
        self._events: dict[str, list[Object]] = defaultdict(list)
        self.claim_warnings: dict[tuple[str, str], Object] = {}  # by name: a StatefulSet's claims are not read
        # A Job's failed pod tells why the Job failed, even once it has been deleted.
        of_jobs = (pod for pod in removed.values() if dig(pod, "metadata", "ownerReferences", 0, "kind") == "Job")
        for obj in (*of_jobs, *objects.values()):
            if obj["kind"] == "Event":
                self._events[dig(obj, "involvedObject", "uid")].append(obj)
                if dig(obj, "involvedObject", "kind") == "PersistentVolumeClaim" and obj.get("type") == "Warning":
                    self.claim_warnings[ref_of(obj).namespace, dig(obj, "involvedObject", "name")] = obj
            for owner in obj["metadata"].get("ownerReferences", ()):
                self._children[owner["uid"]].append(obj)

    def children(self, obj: Object) -> list[Object]:
        return [child for child in self._children.get(uid_of(obj), ()) if child["kind"] in ("ReplicaSet", "Pod")]

    def warnings(self, obj: Object | None) -> list[Object]:
        """Oldest first."""
        events = (event for event in self._events.get(uid_of(obj), ()) if event.get("type") == "Warning")
        return sorted(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")

    def awaits_consumer(self, claim: Object) -> bool:
        deferred = any(event.get("reason") == "WaitForFirstConsumer" for event in self._events.get(uid_of(claim), ()))
        ref = ref_of(claim)
        return deferred and not any(
            dig(volume, "persistentVolumeClaim", "claimName") == ref.name
            for other, pod in self.objects.items()
            if other.kind == "Pod" and other.namespace == ref.namespace
            for volume in dig(pod, "spec", "volumes") or ()
        )


class Assessment(Struct, frozen=True):
    verdict: Verdict
    causes: Sequence[Cause] = ()  # worst first
    live: Object | None = None

    @property
    def message(self) -> str:
        worst = self.causes[0] if self.causes else None
        return f"{worst.reason}: {worst.message}" if worst else self.verdict.message


def assess(obj: Object, facts: Facts, world: World) -> Assessment:
    verdict = judge(obj, facts)
    observed = dig(obj, "status", "observedGeneration")
    unseen = obj["kind"] not in ("Job", "Pod") and observed != obj["metadata"].get("generation")
    if verdict.status == "ready" or verdict == UNSEEN or unseen:
        return Assessment(verdict, live=obj)
    return Assessment(verdict, sorted(_causes(obj, world), key=lambda cause: cause.outlook), obj)


def tree(obj: Object, world: World) -> tuple[Resource, ...]:
    """The ReplicaSets and pods below an object. Old ReplicaSets without pods are left out."""
    nodes = []
    for child in sorted(world.children(obj), key=lambda child: child["metadata"]["name"]):
        below = tree(child, world)
        if below or child["kind"] == "Pod" or dig(child, "spec", "replicas"):
            found = assess(child, Facts(), world)
            nodes.append(
                Resource(*astuple(ref_of(child)), status=found.verdict.status, message=found.message, children=below)
            )
    return tuple(nodes)


def _causes(obj: Object, world: World) -> Iterator[Cause]:
    maker = _current_replica_set(obj, world) if obj["kind"] == "Deployment" else obj
    if maker is None:
        return
    is_job = obj["kind"] == "Job"
    for pod in [obj] if obj["kind"] == "Pod" else world.children(maker):
        is_replaced = pod is not obj and dig(pod, "status", "phase") == "Failed"  # such as an evicted one
        cause = pod_cause(pod, world.warnings(pod), retried=is_job or is_replaced)
        if cause is None or (pod["metadata"].get("deletionTimestamp") and not (is_job and cause.family == "crash")):
            continue
        if _is_current(pod, obj):
            yield _with_claims(cause, pod, world) if cause.reason == "Unschedulable" else cause
        elif obj["kind"] == "StatefulSet":
            stuck = "this pod of an older revision is not ready, and the StatefulSet does not replace it; delete it"
            yield Cause(Outlook.WAIT, "OldPodNotReady", stuck, pod=pod)
    refusals = [event for event in world.warnings(maker) if event.get("reason") == "FailedCreate"]
    active = [pod for pod in world.children(maker) if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    if refusals and len(active) < _pods_wanted(maker):
        yield creation_cause(refusals[-1], is_fresh=uid_of(refusals[-1]) in world.fresh)


def _pods_wanted(maker: Object) -> int:
    if maker["kind"] != "Job":
        return int(dig(maker, "status", "desiredNumberScheduled") or dig(maker, "spec", "replicas") or 1)
    at_once = dig(maker, "spec", "parallelism") or 1
    return int(min(at_once, (dig(maker, "spec", "completions") or at_once) - (dig(maker, "status", "succeeded") or 0)))


def _with_claims(cause: Cause, pod: Object, world: World) -> Cause:
    """The scheduler says only that some claim is unbound."""
    names = (dig(volume, "persistentVolumeClaim", "claimName") for volume in dig(pod, "spec", "volumes") or ())
    said = (
        f"claim {name}: {event.get('message')}"
        for name in names
        if "unbound" in cause.message and (event := world.claim_warnings.get((ref_of(pod).namespace, name)))
    )
    return replace(cause, message="; ".join([cause.message, *said]))


def _current_replica_set(deployment: Object, world: World) -> Object | None:
    revision = annotations_of(deployment).get(_REVISION)
    return next((each for each in world.children(deployment) if annotations_of(each).get(_REVISION) == revision), None)


def _is_current(pod: Object, owner: Object) -> bool:
    if owner["kind"] == "StatefulSet":
        return bool(labels_of(pod).get("controller-revision-hash") == dig(owner, "status", "updateRevision"))
    if owner["kind"] == "DaemonSet":
        generation = annotations_of(owner).get("deprecated.daemonset.template.generation")
        return labels_of(pod).get("pod-template-generation") == generation
    return True
