"""What ready means, kind by kind. docs/readiness.md says it in words."""

from collections.abc import Callable

from msgspec import Struct

from kappwrap.manifest.objects import BUILT_IN_GROUPS, Object, annotations_of, dig, ref_of, uid_of
from kappwrap.manifest.paths import parse_path, values_at
from kappwrap.results import Readiness
from kappwrap.spec.app import Match, ReadinessRule

STATUS_GRACE = 2.0  # seconds for a controller to give a new custom resource its first status


class Verdict(Struct, frozen=True):
    status: Readiness
    message: str = ""
    reason: str = "NotReady"
    warning: bool = False  # ready, but the message should not be missed


class Facts(Struct, frozen=True):
    """What a rule cannot read off the object."""

    before: Object | None = None  # the object before this run changed it
    is_new: bool = False  # it changed less than STATUS_GRACE ago
    awaits_consumer: bool = False  # a claim that binds only for a pod, and no pod uses it
    rule: ReadinessRule | None = None


READY = Verdict("ready")


def is_opted_out(obj: Object) -> bool:
    return str(annotations_of(obj).get("kappwrap.dev/wait")).strip().lower() == "false"


def needs_judging(obj: Object, rule: ReadinessRule | None) -> bool:
    """False for an object that is ready as soon as it exists."""
    ref = ref_of(obj)
    if is_opted_out(obj):
        return False
    if ref.group_kind == ("", "Service") and not rule:
        return bool(dig(obj, "spec", "type") == "LoadBalancer")
    return rule is not None or ref.group_kind in RULES or ref.group not in BUILT_IN_GROUPS


def judge(obj: Object, facts: Facts) -> Verdict:
    if obj["metadata"].get("deletionTimestamp"):
        return Verdict("progressing", "is being deleted", "Terminating")
    observed = dig(obj, "status", "observedGeneration")
    if isinstance(observed, int) and observed < obj["metadata"].get("generation", 0) and obj["kind"] != "Pod":
        return UNSEEN
    return (_by_user_rule if facts.rule else RULES.get(ref_of(obj).group_kind, _by_conditions))(obj, facts)


def condition(obj: Object | None, name: str, status: str | None = None) -> Object | None:
    listed = dig(obj, "status", "conditions")
    found = (each for each in (listed if isinstance(listed, list) else ()) if dig(each, "type") == name)
    return next((each for each in found if status in (None, str(each.get("status")))), None)


UNSEEN = Verdict("progressing", "its controller has not yet seen this version")
_UNREPORTED = Verdict("progressing", "waiting for its controller to report")


def _from(found: Object, status: Readiness) -> Verdict:
    said = found.get("message") or f"{found['type']} is {found.get('status')}"
    return Verdict(status, str(said), str(found.get("reason") or found["type"]))


def _count(obj: Object, field: str) -> int:
    return int(dig(obj, "status", field) or 0)


def _short(obj: Object, wanted: int, **fields: str) -> Verdict | None:
    """The first of these status counts that is below `wanted`."""
    if dig(obj, "status", "observedGeneration") is None:
        return UNSEEN
    for word, field in fields.items():
        if _count(obj, field) < wanted:
            return Verdict("progressing", f"{_count(obj, field)} of {wanted} pods {word}")
    return None


def _replicas(obj: Object) -> int:
    return int(obj["spec"].get("replicas", 1))


def _leaving(obj: Object) -> Verdict | None:
    extra = _count(obj, "replicas") - _replicas(obj)
    return Verdict("progressing", f"old pods still to go: {extra}") if extra > 0 else None


def _deployment(obj: Object, facts: Facts) -> Verdict:
    short = _short(obj, _replicas(obj), updated="updatedReplicas", available="availableReplicas") or _leaving(obj)
    if obj["spec"].get("paused"):
        return Verdict("ready", "is paused, so nothing rolled out", warning=True) if short else READY
    stalled = condition(obj, "Progressing", "False")
    # A return to an older template keeps the condition of the failed rollout for a moment.
    inherited = stalled == condition(facts.before, "Progressing") and dig(facts.before, "spec") != obj["spec"]
    if short and stalled and stalled.get("reason") == "ProgressDeadlineExceeded" and not inherited:
        return _from(stalled, "failed")
    return short or READY


def _on_delete(obj: Object, old: int) -> Verdict | None:
    if dig(obj, "spec", "updateStrategy", "type") != "OnDelete":
        return None
    warning = f"updates only on delete, so nothing rolled out: {old} pods run an older version"
    return Verdict("ready", warning, warning=True) if old > 0 else READY


def _stateful_set(obj: Object, _: Facts) -> Verdict:
    wanted, updated = _replicas(obj), _count(obj, "updatedReplicas")
    held = min(wanted, dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)
    if (
        verdict := _short(obj, wanted, available="availableReplicas")
        or _leaving(obj)
        or _on_delete(obj, wanted - updated)
    ):
        return verdict
    partial = Verdict("ready", f"its partition holds {wanted - updated} pods at an older version", warning=True)
    return _short(obj, wanted - held, updated="updatedReplicas") or (partial if updated < wanted else READY)


def _daemon_set(obj: Object, _: Facts) -> Verdict:
    wanted = _count(obj, "desiredNumberScheduled")
    return (
        _short(obj, wanted, available="numberAvailable")
        or _on_delete(obj, wanted - _count(obj, "updatedNumberScheduled"))
        or _short(obj, wanted, updated="updatedNumberScheduled")
        or READY
    )


def _replica_set(obj: Object, _: Facts) -> Verdict:
    return _short(obj, _replicas(obj), available="availableReplicas") or READY


def _runs_old_image(pod: Object, before: Object | None) -> bool:
    """A pod's image can change in place, and its status tells of the old container until the kubelet has acted."""

    def by_name(obj: Object | None, *path: str) -> dict[str, Object]:
        return {each["name"]: each for each in dig(obj, *path) or ()}

    old, new = (by_name(each, "spec", "containers") for each in (before, pod))
    was, now = (by_name(each, "status", "containerStatuses") for each in (before, pod))
    changed = (name for name in old.keys() & now.keys() if old[name].get("image") != dig(new, name, "image"))
    is_same_pod = uid_of(before) == uid_of(pod) and dig(pod, "status", "phase") not in ("Succeeded", "Failed")
    return is_same_pod and any(was.get(name) == now[name] for name in changed)


def _pod(obj: Object, facts: Facts) -> Verdict:
    if _runs_old_image(obj, facts.before):
        return UNSEEN
    phase = dig(obj, "status", "phase")
    if phase == "Failed":
        return Verdict(
            "failed", dig(obj, "status", "message") or "has failed", dig(obj, "status", "reason") or "Failed"
        )
    # A pod that is never restarted is a task, and its being ready says nothing of how it ends.
    serves = dig(obj, "spec", "restartPolicy") == "Always" and condition(obj, "Ready", "True")
    return READY if phase == "Succeeded" or serves else Verdict("progressing", f"is {str(phase).lower()}, not ready")


def _job(obj: Object, _: Facts) -> Verdict:
    if failed := condition(obj, "Failed", "True") or condition(obj, "FailureTarget", "True"):
        return _from(failed, "failed")
    if condition(obj, "Complete", "True"):
        return READY
    if obj["spec"].get("suspend"):
        return Verdict("ready", "is suspended, so it did not run", warning=True)
    return Verdict("progressing", "has not completed")


def _claim(obj: Object, facts: Facts) -> Verdict:
    phase = dig(obj, "status", "phase")
    if phase == "Lost":
        return Verdict("failed", "has lost its volume", "Lost")
    if phase != "Bound" and facts.awaits_consumer:
        return Verdict("ready", "is not bound yet: it waits for the first pod that uses it", warning=True)
    return READY if phase == "Bound" else Verdict("progressing", "is not bound to a volume", "Unbound")


def _service(obj: Object, _: Facts) -> Verdict:
    if dig(obj, "spec", "type") != "LoadBalancer" or dig(obj, "status", "loadBalancer", "ingress"):
        return READY
    lacking = 'its load balancer has no address; annotate it kappwrap.dev/wait: "false" not to wait for one'
    return Verdict("progressing", lacking, "NoAddress")


def _definition(obj: Object, _: Facts) -> Verdict:
    if refused := condition(obj, "NamesAccepted", "False"):
        return _from(refused, "failed")
    return READY if condition(obj, "Established", "True") else Verdict("progressing", "is not established")


def _api_service(obj: Object, _: Facts) -> Verdict:
    available = condition(obj, "Available") or {"type": "Available", "status": "Unknown"}
    return READY if available["status"] == "True" else _from(available, "progressing")


def _is_stale(obj: Object, found: Object | None) -> bool:
    observed = dig(found, "observedGeneration")
    return isinstance(observed, int) and observed < obj["metadata"].get("generation", 0)


def _is_unreported(obj: Object, facts: Facts, found: Object | None = None) -> bool:
    """A status that names no generation may still be that of the version before."""
    dated = dig(obj, "status", "observedGeneration") or dig(found, "observedGeneration")
    return facts.is_new and not dated and (obj.get("status") or None) == (dig(facts.before, "status") or None)


def _by_conditions(obj: Object, facts: Facts) -> Verdict:
    ready = condition(obj, "Ready") or condition(obj, "Available")
    stalled = condition(obj, "Stalled", "True")
    if _is_stale(obj, ready) or _is_stale(obj, stalled):
        return UNSEEN
    if _is_unreported(obj, facts, ready or stalled):
        return _UNREPORTED
    if stalled:
        return _from(stalled, "failed")
    if busy := condition(obj, "Reconciling", "True") or (
        ready if ready and str(ready.get("status")) != "True" else None
    ):
        return _from(busy, "progressing")
    return READY if ready else Verdict("ready", "unchecked: it reports no readiness")


def _by_user_rule(obj: Object, facts: Facts) -> Verdict:
    assert facts.rule
    if _is_unreported(obj, facts):
        return _UNREPORTED

    def holds(match: Match) -> bool:
        if match.path:
            return any(value in match.values for value in values_at(obj, parse_path(match.path)))
        found = condition(obj, str(match.condition), str(match.status))
        return found is not None and not _is_stale(obj, found)

    def said(match: Match) -> str:
        wanted = " or ".join(map(str, match.values)) if match.path else match.status
        return f"{match.path or f'condition {match.condition}'} is {wanted}"

    if failure := next(filter(holds, facts.rule.failed), None):
        return Verdict("failed", said(failure), "RuleFailed")
    unmet = next((match for match in facts.rule.ready if not holds(match)), None)
    return Verdict("progressing", f"waiting until {said(unmet)}") if unmet else READY


RULES: dict[tuple[str, str], Callable[[Object, Facts], Verdict]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("", "Pod"): _pod,
    ("batch", "Job"): _job,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apiregistration.k8s.io", "APIService"): _api_service,
}
