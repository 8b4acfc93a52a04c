"""`migrate`: a deploy of what is there on another engine, which then retires the old engine's record."""

from msgspec.structs import replace

from kappwrap.engines.registry import engine_named
from kappwrap.errors import Guarded
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal
from kappwrap.operations.job import Job
from kappwrap.operations.locking import locked, persistently
from kappwrap.operations.prepare import plan_for, without_spent
from kappwrap.operations.recording import engine_content
from kappwrap.operations.rollout import ask, roll_out, vet
from kappwrap.state.revision import Content


def migrate(job: Job) -> None:
    kind = engine_named(str(job.options.to_engine))

    def attempt(estate: Estate) -> None:
        estate.require()
        old, unfinished = estate.engine, estate.owner.retiring
        if isinstance(old, kind) and not unfinished:
            return job.note(status="unchanged")
        if unfinished and not isinstance(old, kind) and not isinstance(unfinished, kind):
            raise Guarded(
                f"the move of {job.app.name} from {unfinished.name} to {old.name} is unfinished",
                hint=f"finish it first with --to {old.name}",
            )
        content = _deployed(job, estate)
        if not isinstance(old, kind):
            new = job.engine(kind)
            new.load()
            estate.use(new, old)
        if content.hooks:
            job.warn(f"these hooks will no longer run: {', '.join(content.hooks)}")
        if content.directives:
            job.warn(f"{old.name}'s own configuration documents will no longer apply")
        job.app = replace(job.app, ignore=job.app.ignore or content.ignore)
        kept = replace(content, inputs={}, hooks=(), directives=())
        goal = Goal(command="migrate", source=f"moved from {(estate.owner.retiring or old).name}", content=kept)
        work = vet(job, estate, goal, without_spent(estate, plan_for(job, estate, goal)))
        if job.options.dry_run:
            return None
        ask(job)
        return roll_out(job, estate, goal, work)

    if job.options.dry_run:
        return attempt(Estate(job))
    with locked(job):
        return persistently(job, attempt)


def _deployed(job: Job, estate: Estate) -> Content:
    current = estate.current
    if current is None or estate.is_changed_outside:
        record = estate.engine.record
        if record and record.status == "deployed":
            return engine_content(job, estate)
        state = f"{estate.engine.name}'s record of {job.app.name} is {record.status if record else 'gone'}"
    elif current.is_applied or (estate.owner.retiring and current.command != "delete"):
        return estate.recorded
    else:
        state = f"revision {current.number} of {job.app.name} is {current.status}"
    raise Guarded(f"{state}, so it is not known what is deployed", hint="deploy or roll back first")
