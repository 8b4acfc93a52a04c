"""A revision around an engine's work: the intent before it, and the outcome after it, however it ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from kappwrap.engines.registry import unclaimed
from kappwrap.errors import Cancelled, KappwrapError
from kappwrap.health.survey import survey
from kappwrap.manifest.objects import by_ref
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal
from kappwrap.operations.job import Job
from kappwrap.planning.model import Plan
from kappwrap.state.actor import actor, timestamp
from kappwrap.state.revision import Content, Revision


def stack_name(job: Job) -> str | None:
    """With the cluster's name, since two entries under `clusters` may lead to the same one."""
    return job.run.stack.name and "/".join(filter(None, (job.run.stack.name, job.entry.cluster_name)))


def is_member(job: Job, revision: Revision) -> bool:
    """One that was deployed before the file had `clusters` counts too."""
    return revision.stack in (stack_name(job), job.run.stack.name)


def as_member(job: Job, revision: Revision) -> Revision:
    """With what `cleanup` needs to know of the file that deployed it."""
    stack = stack_name(job)
    is_placed_by_run = bool(stack and (job.run.stack.namespace or not job.app.namespace))
    return replace(revision, stack=stack, placed_by_run=is_placed_by_run)


def engine_content(job: Job, estate: Estate) -> Content:
    """What a bare engine deployed, by its own account."""
    content = (estate.owner.retiring or estate.engine).content()
    return estate.learned(
        replace(content, objects=[unclaimed(obj) for obj in content.objects], readiness=job.app.readiness)
    )


def learn_secrets(job: Job, estate: Estate) -> None:
    """Before the deployed hooks run, whose logs may hold any of them."""
    estate.learned(estate.recorded if estate.is_as_left else engine_content(job, estate))


def record_baseline(job: Job, estate: Estate) -> None:
    """What a bare engine deployed becomes a revision, so that there is something to go back to."""
    engine = estate.owner.retiring or estate.engine
    if not (engine.record and engine.record.status == "deployed") or (estate.current and not estate.is_changed_outside):
        return
    content = engine_content(job, estate)
    declared = by_ref(content.objects)
    is_ready = survey(job.api, declared, job.api.read(declared), content.readiness, lambda _: None).all_ready
    found = replace(
        _next(job, estate, "import", f"deployed by {engine.name} itself"),
        engine=engine.name,
        retiring=None,
        status="deployed",
        good=is_ready,
        engine_record=engine.record.fingerprint,
        engine_revision=engine.record.number,
        description="",
    )
    estate.store.write(found, replace(content, leftovers=sorted(estate.inventory() - declared.keys())))


@contextmanager
def recorded(job: Job, estate: Estate, goal: Goal, plan: Plan) -> Iterator[Revision]:
    """Writes the intent, and a failure. The caller writes a success, with `conclude`."""
    leftovers = sorted({*plan.doomed, *plan.spared})
    revision = estate.store.write(
        replace(_next(job, estate, goal.command, goal.source), target=goal.target),
        replace(goal.content, leftovers=leftovers),
    )
    estate.note_history()
    try:
        yield revision
    except KappwrapError as error:
        estate.within(job.tidy)
        with suppress(KappwrapError):  # what cannot be written now, the next run repairs
            status = "interrupted" if isinstance(error, Cancelled) else "failed"
            conclude(job, estate, status=status, message=job.masker.text(error.message)[:1000])
            estate.engine.load()
            estate.engine.repair(revision.engine_revision, recover=False)
        raise


def conclude(job: Job, estate: Estate, **outcome: object) -> None:
    store, record, retiring = estate.store, estate.engine.record, estate.owner.retiring
    assert store.newest
    left = {
        "engine_record": record.fingerprint if record else "",
        "retiring": retiring.name if retiring and retiring.record else None,
    }
    store.update(replace(store.newest, finished_at=timestamp(), **left, **outcome))
    estate.note_history()
    store.trim(job.app.history_max)
    estate.engine.trim([each.engine_revision for each in store.revisions], job.app.history_max)
    estate.note_history()


def _next(job: Job, estate: Estate, command: str, source: str) -> Revision:
    newest, retiring = estate.store.newest, estate.owner.retiring
    revision = Revision(
        number=newest.number + 1 if newest else 1,
        command=command,
        engine=estate.engine.name,
        retiring=retiring.name if retiring else None,
        engine_revision=estate.engine.next_number(),
        stack=newest.stack if newest else None,
        placed_by_run=bool(newest and newest.placed_by_run),
        started_at=timestamp(),
        actor=actor(),
        source=source[:500],
        description=job.masker.text(job.options.description)[:1000],
        key=os.urandom(16).hex(),
    )
    return as_member(job, revision) if command == "deploy" else revision
