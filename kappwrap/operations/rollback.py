"""`rollback`: the same walk as a deploy, with a stored revision as its source."""

from collections.abc import Callable

from msgspec.structs import replace

from kappwrap.errors import NotFound
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal
from kappwrap.operations.job import Job
from kappwrap.operations.locking import locked, persistently
from kappwrap.operations.prepare import plan_for
from kappwrap.operations.rollout import ask, roll_out, vet
from kappwrap.planning.model import Plan
from kappwrap.state.revision import Revision


def rollback(job: Job) -> None:
    target: Revision | None = None  # chosen once: a retry must not go one further back

    def attempt(estate: Estate) -> None:
        nonlocal target
        target = target or _target(job, estate)
        if target:
            go_back(job, estate, target)
        else:
            job.note(status="unchanged")

    if job.options.dry_run:
        return attempt(Estate(job))
    with locked(job):
        return persistently(job, attempt)


def go_back(job: Job, estate: Estate, target: Revision, amend: Callable[[Plan], Plan] = lambda plan: plan) -> None:
    content = estate.content(target)
    # Rules say who owns a field today, so the newest ones hold.
    rules = {"ignore": job.app.ignore or estate.recorded.ignore, "readiness": job.app.readiness or content.readiness}
    job.app = replace(job.app, ignore=rules["ignore"])
    goal = Goal(
        command="rollback",
        source=f"revision {target.number}",
        content=replace(content, **rules),
        target=target.number,
        restores=target.engine_record if target.engine == estate.engine.name else "",
    )
    work = vet(job, estate, goal, amend(plan_for(job, estate, goal)))
    if not work.plan.changes and job.run.command == "rollback" and job.options.revision is None:
        job.warn(f"revision {target.number} holds what is deployed already; --to picks an earlier one")
    if job.options.dry_run:
        return
    ask(job)
    roll_out(job, estate, goal, work)


def revision_numbered(job: Job, estate: Estate, number: int) -> Revision:
    kept = {revision.number: revision for revision in estate.with_objects}
    if number not in kept:
        hint = f"it has {', '.join(map(str, sorted(kept)))}" if kept else "kappwrap has not deployed it yet"
        raise NotFound(f"{job.app.name} has no revision {number!r} with objects", hint=hint)
    return kept[number]


def _target(job: Job, estate: Estate) -> Revision | None:
    if not estate.store.revisions:
        estate.require()
        raise NotFound(
            f"{job.app.name} has no revision here, since only {estate.engine.name} has deployed it",
            hint="its history starts with kappwrap's first deploy of it",
        )
    if job.options.revision is not None:
        return revision_numbered(job, estate, job.options.revision)
    # To count back from a rollback that did not succeed would lead to the very revision that it was leaving.
    if (newest := estate.current) and newest.target and not newest.is_applied:
        return next((each for each in estate.store.revisions if each.number == newest.target), newest)
    # After a run of the bare engine, that run is the newest, and the last revision is the one before it.
    earlier = estate.store.revisions[0 if estate.is_changed_outside else 1 :]
    if good := next((revision for revision in earlier if revision.good), None):
        return good
    if len(job.run.stack.entries) > 1 and estate.was_ready:  # it must not hold up the apps that need it
        job.warn("it has no earlier revision, and is left as it is")
        return None
    raise NotFound(
        f"{job.app.name} has no earlier revision that was seen ready", hint="pick one from `kappwrap history` with --to"
    )
