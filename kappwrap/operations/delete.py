"""`delete`: remove an app's objects, wait until they have gone, and only then its records."""

from contextlib import suppress

from kappwrap.engines import execution
from kappwrap.engines.base import Work
from kappwrap.engines.registry import ENGINES
from kappwrap.errors import Forbidden, KappwrapError, TimedOut
from kappwrap.health.gone import StillThere, await_gone, holding_back, pods_of
from kappwrap.manifest.objects import ref_of
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal
from kappwrap.operations.home import NoNamespace
from kappwrap.operations.job import Job
from kappwrap.operations.locking import locked, persistently
from kappwrap.operations.prepare import due_hooks, plan_for
from kappwrap.operations.recording import conclude, is_member, learn_secrets, record_baseline, recorded
from kappwrap.operations.rollout import ask, explained, tracker_for, vet
from kappwrap.planning.model import Plan
from kappwrap.state.revision import Content

_NOTHING = Goal(command="delete", source="", content=Content())


def delete(job: Job) -> None:

    def attempt(estate: Estate) -> None:
        newest, options = estate.store.newest, job.options
        has_moved_on = job.run.command == "cleanup" and not (newest and is_member(job, newest))
        if has_moved_on or not (estate.exists or ((newest or estate.engine.record) and not options.keep_history)):
            return job.note(status="unchanged")
        estate.require_own_stack()
        plan = plan_for(job, estate, _NOTHING)
        if options.orphan:
            plan = plan.sparing(plan.doomed)
        vet(job, estate, _NOTHING, plan)
        if options.dry_run:
            return None
        ask(job)
        return take_down(job, estate, plan, keep_history=options.keep_history)

    if job.options.dry_run:
        return attempt(Estate(job))
    try:
        with locked(job):
            return persistently(job, attempt)
    except NoNamespace:
        return job.note(status="unchanged")


def take_down(job: Job, estate: Estate, plan: Plan, *, keep_history: bool) -> None:
    if keep_history:
        record_baseline(job, estate)
    pods = pods_of(job.api, plan.doomed) if job.app.wait else {}
    with recorded(job, estate, _NOTHING, plan):
        with job.phase("delete"):
            if job.options.orphan:
                estate.owner.hand_over(plan, reserve=False)
            else:
                _remove(job, estate, plan)
        if job.app.wait:
            with job.phase("wait"):
                await_gone(job.api, {**plan.doomed, **pods}, job.emit)
        for engine in estate.owner.engines:
            engine.retire(keep_history=keep_history and engine is estate.engine and not job.options.orphan)
        if keep_history:
            conclude(job, estate, status="deleted")
        else:
            _forget_earlier_engines(job, estate)
            estate.store.erase()
            estate.note_history()


def _forget_earlier_engines(job: Job, estate: Estate) -> None:
    """After --keep-history the app may have come back on another engine, and the first still holds its values."""
    for name in {each.engine for each in estate.store.revisions if each.engine in ENGINES} - {estate.engine.name}:
        with suppress(Forbidden):
            engine = job.engine(ENGINES[name])
            engine.load()
            if engine.record and engine.record.status == "deleted":
                engine.retire()


def _remove(job: Job, estate: Estate, plan: Plan) -> None:
    hooks = [ref_of(hook) for hook in due_hooks(job, estate, _NOTHING)]
    if hooks:
        learn_secrets(job, estate)
    tracker = tracker_for(job, {}, plan, _NOTHING)
    try:
        tracker.start(hooks, job.budget.stop)
        execution.remove(estate.owner, Work(plan=plan, skip_hooks=job.app.skip_hooks))
    except KappwrapError as error:
        findings = tracker.finish(job.tidy)
        if type(error) is TimedOut and not findings.blockers:
            with suppress(TimedOut):  # an engine that waits by itself does not say what for
                left = job.api.within(job.tidy).read(plan.doomed, metadata_only=True)
                error = StillThere(error, holding_back(left))
        raise explained(job, error, findings) from None
    tracker.finish(job.budget)
