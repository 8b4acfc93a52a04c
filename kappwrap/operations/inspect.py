"""`inspect`: an app's objects and their children, their readiness, and how they have drifted."""

import math

from msgspec.structs import astuple, replace

from kappwrap.cluster.api import SECRETS
from kappwrap.errors import EXIT_DIFFERS
from kappwrap.health.assess import World
from kappwrap.health.board import Board
from kappwrap.health.feeds import context_feeds, own_feeds
from kappwrap.health.mirror import Feed, Mirror
from kappwrap.health.survey import Findings, assess_all, removes_itself, resources_of, survey
from kappwrap.manifest.objects import by_ref
from kappwrap.operations.estate import Estate
from kappwrap.operations.job import Job
from kappwrap.operations.recording import engine_content
from kappwrap.planning.likeness import covers
from kappwrap.planning.model import Step
from kappwrap.planning.planner import Wish
from kappwrap.process.budget import Budget
from kappwrap.results import Drift
from kappwrap.state.revision import Content
from kappwrap.state.store import APP


def inspect(job: Job) -> None:
    board = Board(job.emit)
    content, was_ready = _look(job)
    while job.options.watch:
        job.budget = Budget(math.inf, job.run.cancel)
        _follow(job, content, board, was_ready=was_ready)
        content, was_ready = _look(job)
    is_ready = all(resource.status == "ready" for resource in job.result.resources)
    if job.options.exit_code and (job.result.drift or not is_ready):
        job.note(exit_code=EXIT_DIFFERS)


def _look(job: Job) -> tuple[Content, bool]:
    estate = Estate(job)
    estate.require()
    content = _deployed(job, estate)
    declared = by_ref(content.objects)
    job.app = replace(job.app, ignore=job.app.ignore or content.ignore, force_conflicts=True)
    plan = estate.planner().plan(Wish(declared=declared, settled=estate.settled()))
    live = {step.ref: step.live for step in plan.steps if step.live} | dict(plan.dying)
    job.note_findings(
        survey(job.api, declared, live, content.readiness, job.warn, with_children=True, was_ready=estate.was_ready)
    )
    job.note(drift=tuple(filter(None, map(_drift, plan.steps))), meta=estate.engine.meta(declared))
    return content, estate.was_ready


def _deployed(job: Job, estate: Estate) -> Content:
    revision = next(iter(estate.with_objects), None)
    if (newest := estate.current) and not newest.is_applied:
        job.warn(f"the newest revision, {newest.number}, is {newest.status} ({newest.command})")
    estate.warn_if_changed_outside()
    content = estate.content(revision) if revision and estate.current else engine_content(job, estate)
    return replace(content, readiness=job.app.readiness or content.readiness)


def _drift(step: Step) -> Drift | None:
    change = step.change
    if step.live is None:
        return None if removes_itself(step.desired) else Drift(*astuple(step.ref), reason="missing")
    # An identity that may only read gets no dry run; then only the declared fields are compared.
    if change is None or not change.diff or (not change.checked and covers(step.live, step.desired)):
        return None
    return Drift(*astuple(step.ref), reason="modified", diff=change.diff, fields=change.fields)


def _follow(job: Job, content: Content, board: Board, *, was_ready: bool) -> None:
    """Until the app's revisions change."""
    declared, mirror = by_ref(content.objects), Mirror(job.api)
    history = Feed(SECRETS, job.namespace, metadata_only=True, labels=f"{APP}={job.app.name}")
    try:
        mirror.add([history, *own_feeds(declared, job.api.catalog()), *context_feeds(declared, declared)], follow=True)
        first = None
        while not mirror.error:
            mirror.changed.clear()
            world = World(*mirror.snapshot(), ())
            records = {ref: obj for ref, obj in world.objects.items() if ref.kind == "Secret" and ref not in declared}
            if records != (first := records if first is None else first):
                return
            resources = resources_of(assess_all(declared, content.readiness, world, mirror, was_ready=was_ready), world)
            board.show(resources)
            job.note_findings(Findings(resources))
            job.budget.sleep(0.1)
            while not mirror.changed.wait(0.1):
                job.budget.check()
        raise mirror.error
    finally:
        mirror.close()
