"""`deploy` and `plan`: load, lock, repair, render, plan, guards, engine and tracker."""

from collections.abc import Callable

from msgspec.structs import replace

from kappwrap.errors import EXIT_DIFFERS, NotFound
from kappwrap.health.survey import survey
from kappwrap.manifest.objects import NAMESPACE, Ref
from kappwrap.operations import planfile
from kappwrap.operations.atomic import atomically
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal, offline_objects
from kappwrap.operations.job import Job
from kappwrap.operations.locking import locked, persistently
from kappwrap.operations.prepare import announce, plan_for, prepare, render
from kappwrap.operations.recording import as_member
from kappwrap.operations.rights import naming_all_missing
from kappwrap.operations.rollout import ask, require_same_objects, roll_out, vet
from kappwrap.operations.siblings import claim_for_run
from kappwrap.planning.model import Objects, Plan


def deploy(job: Job) -> None:
    verify: Callable[[Objects], None] | None = None  # set once: a retry finds the cluster changed by this very run

    def creates_namespace() -> bool:
        if job.options.upgrade_only:
            raise _not_installed(job)
        home = Ref(*NAMESPACE, "", job.namespace)
        return job.app.create_namespace or home in offline_objects(
            job, job.sources, job.namespace, job.api.is_namespaced
        )

    def attempt(estate: Estate) -> None:
        nonlocal verify
        if job.options.upgrade_only and not estate.exists:
            raise _not_installed(job)
        goal, plan, is_same = prepare(job, estate)
        verify = verify or planfile.verify(job, estate, goal, plan)
        if is_same and _is_unchanged(job, estate, goal, plan):
            claim_for_run(job, goal.declared)
            return
        if is_same:  # but not ready, so the engine runs, and needs a real render
            goal = render(job, estate)
            plan = plan_for(job, estate, goal)
        work = vet(job, estate, goal, plan)
        claim_for_run(job, goal.declared)
        if plan.replaced and goal.chart:  # the engine's own render comes only after these have been deleted
            require_same_objects(goal, render(job, estate).declared)
        ask(job)
        undo.started(estate, plan)
        roll_out(job, estate, goal, work, verify)

    with naming_all_missing(job), locked(job, creates_namespace=creates_namespace), atomically(job) as undo:
        persistently(job, attempt)


def plan(job: Job) -> None:
    with naming_all_missing(job):
        estate = Estate(job)
        if estate.engine.record and estate.engine.record.status == "pending":
            job.warn(f"{estate.engine.name}'s record of the app is pending: a run is under way, or has died")
        goal, found, is_same = prepare(job, estate)
        if is_same:
            announce(job, found)
        else:
            vet(job, estate, goal, found)
    claim_for_run(job, goal.declared)
    planfile.pin(job, estate, goal, found)
    if job.options.exit_code and any(not change.hook for change in job.result.changes):
        job.note(exit_code=EXIT_DIFFERS)


def _is_unchanged(job: Job, estate: Estate, goal: Goal, plan: Plan) -> bool:
    live = {step.ref: step.live for step in plan.steps if step.live}
    notes: list[str] = []
    findings = survey(job.api, goal.declared, live, goal.content.readiness, notes.append)
    current = estate.current
    if not findings.all_ready or current is None:
        return False
    if (seen := as_member(job, replace(current, good=True))) != current:
        estate.store.update(seen)
    for note in notes:
        job.warn(note)
    job.note_findings(findings)
    job.note(status="unchanged", meta=estate.engine.meta(goal.declared))
    return True


def _not_installed(job: Job) -> NotFound:
    return NotFound(f"{job.app.name} is not installed in {job.namespace}", hint="drop --upgrade-only to install it")
