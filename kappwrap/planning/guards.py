"""What stops a plan before its first write."""

from collections.abc import Iterator, Sequence

from kappwrap.errors import Guarded, Rejected
from kappwrap.manifest.objects import CRD, NAMESPACE, Object, Ref, dig
from kappwrap.planning.model import Plan
from kappwrap.planning.planner import is_kept
from kappwrap.spec.app import App

_MOST_NAMED = 8
_HINTS = {
    "api_mapping_missing": "install its CRD, or correct its apiVersion",
    "namespace_missing": "create the namespace; --create-namespace does that for the app's own",
    "field_ownership_conflict": "list the field under `ignore`, or drop --no-force-conflicts to take it back",
}


def listed(lines: Sequence[str]) -> str:
    """One finding on the same line; several below it."""
    more = [f"and {len(lines) - _MOST_NAMED} more"] if len(lines) > _MOST_NAMED else []
    return f" {lines[0]}" if len(lines) == 1 else "".join(f"\n  {line}" for line in (*lines[:_MOST_NAMED], *more))


def enforce(plan: Plan, app: App, *, expects_objects: bool) -> None:
    steps = (*plan.shared, *plan.steps)
    if forbidden := next((step.forbidden for step in steps if step.forbidden), None):
        raise forbidden
    if refusals := list(_refusals(plan, app, expects_objects)):
        ways = " and ".join(dict.fromkeys(way for _, way in refusals))
        raise Guarded(
            f"refused, and nothing was changed:{listed([why for why, _ in refusals])}", hint=f"if that is meant, {ways}"
        )
    if rejected := [(step.ref, step.change) for step in steps if step.change and step.change.error_class]:
        causes = listed([f"{ref}: {each.message}" for ref, each in rejected])
        raise Rejected(
            f"the cluster would reject it, so nothing was changed:{causes}",
            hint=_HINTS.get(str(rejected[0][1].error_class), "correct the source and deploy again"),
        )


def data_in(ref: Ref, obj: Object) -> str | None:
    """What is lost for good along with this object."""
    if ref.group_kind == NAMESPACE:
        return "everything in it"
    if ref.group_kind == CRD:
        return f"every {dig(obj, 'spec', 'names', 'kind')} on the cluster"
    if ref.group_kind in (("", "PersistentVolume"), ("", "PersistentVolumeClaim")):
        return "the data on its volume"
    if dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
        return "its pods' volume claims and their data"
    return None


def _refusals(plan: Plan, app: App, expects_objects: bool) -> Iterator[tuple[str, str]]:
    if expects_objects and not plan.steps and not app.allow_empty:
        loss = f", which would delete all {len(plan.doomed)} that the app has" if plan.doomed else ""
        yield f"the source holds no objects{loss}", "add --allow-empty"
    for ref, objection in plan.objections.items() if not app.adopt else ():
        yield f"{ref} {objection}", "add --adopt"
    for step in plan.steps:
        if step.change and step.live and step.action == "replace":
            if is_kept(step.live):
                yield f"{step.ref} would have to be replaced, but is marked to be kept", "remove its keep annotation"
            if not app.allow_replace:
                yield f"{step.ref} would have to be replaced: {step.change.message}", "add --allow-replace"
    for ref, obj in {**plan.displaced, **plan.replaced, **plan.doomed}.items() if not app.allow_data_loss else ():
        if data := data_in(ref, obj):
            yield f"{ref} would be deleted, and with it {data}", "add --allow-data-loss"
