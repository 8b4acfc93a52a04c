"""Carrying a plan out: the steps that are the same on every engine, around the engine's own."""

from kappwrap.engines.base import Work
from kappwrap.engines.ownership import Owner
from kappwrap.health.gone import await_gone
from kappwrap.manifest.objects import uid_of
from kappwrap.planning.model import Objects
from kappwrap.planning.planner import SHARED


def apply(owner: Owner, work: Work) -> None:
    engine, plan = owner.engine, work.plan
    owner.hand_over(plan)
    owner.claim_stranded(plan)
    owner.engine.kubectl.apply([step.desired for step in plan.shared if step.change], SHARED.managers[0])
    if plan.replaced:
        owner.engine.kubectl.delete(plan.replaced)
        await_gone(engine.api, plan.replaced)
    engine.apply(work)
    sweep(owner, plan.doomed)
    if owner.retiring:
        owner.retiring.retire()


def remove(owner: Owner, work: Work) -> None:
    owner.hand_over(work.plan)
    owner.engine.remove(work)
    sweep(owner, work.plan.doomed)


def sweep(owner: Owner, doomed: Objects) -> None:
    """Deletes what the engine's own record had lost sight of, such as the objects of a failed upgrade."""
    live = owner.engine.api.read(doomed, metadata_only=True)
    left = {ref: obj for ref, obj in live.items() if uid_of(obj) == uid_of(doomed[ref]) and owner.owns(obj)}
    owner.engine.kubectl.delete({ref: obj for ref, obj in left.items() if not obj["metadata"].get("deletionTimestamp")})
