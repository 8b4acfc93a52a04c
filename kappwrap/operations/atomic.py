"""`--atomic`: after a failure, go back to the last good revision, or remove what a first install made."""

from collections.abc import Iterator
from contextlib import contextmanager

from kappwrap.engines import execution
from kappwrap.errors import Cancelled, KappwrapError, LockLost, Unauthenticated
from kappwrap.health.gone import await_gone
from kappwrap.manifest.objects import Ref
from kappwrap.operations.delete import take_down
from kappwrap.operations.estate import Estate
from kappwrap.operations.job import Job
from kappwrap.operations.locking import persistently
from kappwrap.operations.rollback import go_back
from kappwrap.planning.guards import data_in
from kappwrap.planning.model import Plan
from kappwrap.planning.planner import Wish


class Undo:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._created: set[Ref] = set()
        self._adopted: set[Ref] = set()
        self.is_first_install: bool | None = None  # None until the run has started to write

    def started(self, estate: Estate, plan: Plan) -> None:
        self._created |= {step.ref for step in plan.changed if step.action == "add"}
        self._adopted |= {ref for ref, live in plan.taken.items() if not estate.owner.owns(live)}
        if self.is_first_install is None:
            self.is_first_install = not estate.exists

    def run(self, estate: Estate) -> None:
        job = self._job
        earlier = [] if self.is_first_install else [each for each in estate.store.revisions if each.is_applied]
        if target := next((each for each in earlier if each.good), earlier[0] if earlier else None):
            go_back(job, estate, target, lambda plan: self._losing_nothing(plan).sparing(self._adopted))
            job.warn(f"rolled back to revision {target.number}")
            return
        plan = estate.planner().plan(Wish(inventory=estate.inventory()))
        plan = self._losing_nothing(plan.sparing(plan.doomed.keys() - self._created))
        if self.is_first_install:
            take_down(job, estate, plan, keep_history=len(estate.store.revisions) > 1)
        else:
            execution.sweep(estate.owner, plan.doomed)
            await_gone(job.api, plan.doomed)
        job.warn(f"removed the {len(plan.doomed)} objects that this run created")

    def _losing_nothing(self, plan: Plan) -> Plan:
        """A guard would refuse the whole undoing for these, and leave the failed revision running."""
        job = self._job
        holding = [ref for ref, obj in plan.doomed.items() if data_in(ref, obj) and not job.app.allow_data_loss]
        for ref in holding:
            job.warn(f"{ref} may hold data, so it is not deleted")
        return plan.sparing(holding)


@contextmanager
def atomically(job: Job) -> Iterator[Undo]:
    undo = Undo(job)
    try:
        yield undo
    except (Cancelled, LockLost, Unauthenticated):
        raise
    except KappwrapError as error:
        if not job.app.atomic or undo.is_first_install is None:
            raise
        failed = job.result
        job.start_clock(job.budget.fence)
        try:
            with job.phase("rollback"):
                persistently(job, undo.run)
            job.note(status="rolled_back")
            error.hint = "the deploy has been undone; mend the cause and deploy again"
        except Cancelled:
            raise
        except KappwrapError as second:
            error.message += f"\nThe rollback failed too: {second.message}"
            error.hint = second.hint
        # The result tells of the deploy that failed; the history tells of the rollback.
        job.note(
            changes=failed.changes,
            resources=failed.resources,
            health=failed.health,
            blockers=failed.blockers,
            notes=None,
        )
        raise
