"""Waiting until deleted objects have gone, and saying what holds one back."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import astuple

from kappwrap.cluster.api import PODS, REPLICA_SETS, Api
from kappwrap.errors import Forbidden, TimedOut
from kappwrap.events import Emit
from kappwrap.health.blockers import MOST, headline
from kappwrap.health.board import Board
from kappwrap.health.feeds import WORKLOADS, own_feeds
from kappwrap.health.mirror import Mirror
from kappwrap.health.survey import Findings
from kappwrap.manifest.objects import Object, Ref, by_ref, dig, uid_of
from kappwrap.process.budget import TICK
from kappwrap.results import Blocker, Resource


class StillThere(TimedOut):
    """The time ran out while objects remained."""

    def __init__(self, late: TimedOut, findings: Findings) -> None:
        cause = f": {headline(findings.blockers[0])}" if findings.blockers else ""
        hint = "mend the controller behind the finalizer, or raise --timeout, and run it again"
        super().__init__(late.message + cause, hint=hint)
        self.findings = findings


def pods_of(api: Api, objects: Mapping[Ref, Object]) -> dict[Ref, Object]:
    """The pods below these workloads, where RBAC shows them. Once the workloads are deleted the trail is cold."""
    owners = {uid_of(obj) for obj in objects.values()}
    pods: dict[Ref, Object] = {}

    def is_owned(obj: Object) -> bool:
        return any(owner["uid"] in owners for owner in obj["metadata"].get("ownerReferences", ()))

    for namespace in {ref.namespace for ref in objects if ref.kind in WORKLOADS}:
        with suppress(Forbidden):
            owners |= {
                uid_of(each) for each in api.list(REPLICA_SETS, namespace, metadata_only=True, keep=is_owned).items
            }
        with suppress(Forbidden):
            pods |= by_ref(api.list(PODS, namespace, metadata_only=True, keep=is_owned).items)
    return pods


def await_gone(api: Api, objects: Mapping[Ref, Object], emit: Emit = lambda _: None) -> None:
    """An object of the same name but another UID counts as gone. Raises StillThere."""
    mirror, board, left = Mirror(api), Board(emit), dict(objects)
    try:
        mirror.add(own_feeds(objects, api.catalog(), metadata_only=True), follow=True)
        while True:
            live = mirror.snapshot()[0]
            gone = [ref for ref, obj in left.items() if uid_of(live.get(ref)) != uid_of(obj)]
            left = {ref: live[ref] for ref in left.keys() - gone}
            board.show([*(Resource(*astuple(ref), status="ready", message="deleted") for ref in gone), *_shown(left)])
            if not left:
                return
            api.budget.sleep(TICK if len(left) > 100 else TICK / 5)
            while not mirror.changed.wait(TICK):
                api.budget.check()
            mirror.changed.clear()
            if mirror.error:
                raise mirror.error
    except TimedOut as late:
        raise StillThere(late, holding_back(left)) from None
    finally:
        mirror.close()


def holding_back(left: Mapping[Ref, Object]) -> Findings:
    resources = _shown(dict(sorted(left.items(), key=lambda item: not dig(item[1], "metadata", "finalizers"))))
    held = (
        Blocker(each.group, each.kind, each.namespace, each.name, reason="Terminating", message=each.message)
        for each in resources[:MOST]
    )
    return Findings(resources, tuple(held))


def _shown(left: Mapping[Ref, Object]) -> tuple[Resource, ...]:
    def why(obj: Object) -> str:
        finalizers = dig(obj, "metadata", "finalizers")
        if finalizers and obj["metadata"].get("deletionTimestamp"):
            return f"held by the finalizer {', '.join(finalizers)}"
        return "its content is still being deleted" if obj["kind"] == "Namespace" else "has not gone yet"

    return tuple(Resource(*astuple(ref), status="progressing", message=why(obj)) for ref, obj in left.items())
