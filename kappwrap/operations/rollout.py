"""The part of the walk that deploy, rollback and migrate share: guards, intent, engine and tracker, outcome."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from kappwrap.engines import execution
from kappwrap.engines.base import Work
from kappwrap.errors import BadInput, EngineFailed, Guarded, KappwrapError, NotReady, StalePlan, TimedOut
from kappwrap.health.blockers import headline
from kappwrap.health.gone import StillThere, await_gone
from kappwrap.health.survey import Findings
from kappwrap.health.tracker import Tracker
from kappwrap.manifest.objects import Document, Object, by_ref, ref_of
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal, finished
from kappwrap.operations.job import Job
from kappwrap.operations.prepare import announce, due_hooks, with_hooks
from kappwrap.operations.recording import conclude, record_baseline, recorded
from kappwrap.operations.rights import check_rights
from kappwrap.planning.guards import enforce, listed
from kappwrap.planning.model import Objects, Plan
from kappwrap.process.budget import Budget, now
from kappwrap.spec.durations import seconds


def vet(job: Job, estate: Estate, goal: Goal, plan: Plan) -> Work:
    """Shows the plan, and raises if anything speaks against it. It writes nothing."""
    hooks = due_hooks(job, estate, goal)
    announce(job, plan, hooks)
    plan = with_hooks(job, estate, hooks, plan)
    work = Work(
        plan=plan,
        directives=goal.content.directives,
        chart=goal.chart,
        rendered=goal.rendered,
        hooks=goal.hooks,
        restores=goal.restores,
        skip_hooks=job.app.skip_hooks,
        wait=job.app.wait,
        description=job.options.description,
    )
    if job.connection.scoped and not any(change.error_class == "api_mapping_missing" for change in plan.changes):
        check_rights(job, type(estate.engine), goal, plan)
    if not job.app.adopt:
        plan = replace(plan, objections=estate.owner.naming_apps(plan.objections))
    enforce(plan, job.app, expects_objects=goal.command != "delete")
    estate.engine.check(work)
    return work


def ask(job: Job) -> None:
    """Once for each app: consent also covers a retry, and the rollback of --atomic."""
    if (confirm := job.options.confirm) and not job.is_approved:
        started = now()
        where = " on ".join(filter(None, (f"{job.app.name} in {job.namespace}", job.entry.cluster_name)))
        agreed = confirm(
            f"{job.run.command.capitalize()} {where}?", job.result.changes, Budget(cancel=job.run.cancel).check
        )
        job.budget.postpone(now() - started)
        if not agreed:
            raise Guarded("not confirmed, so nothing was changed", hint="answer y, or add -y not to be asked")
        job.is_approved = True


def roll_out(
    job: Job, estate: Estate, goal: Goal, work: Work, verify: Callable[[Objects], None] = lambda _: None
) -> None:
    plan, engine = work.plan, estate.engine
    record_baseline(job, estate)
    tracker = tracker_for(job, goal.declared if job.app.wait else {}, plan, goal)

    def finish(documents: Sequence[Document]) -> Iterable[Object]:
        """The engine has rendered the chart again. Values may differ, if they are random; the objects may not."""
        again = by_ref(each.object for each in finished(job, documents, job.api.is_namespaced))
        require_same_objects(goal, again)
        verify(again)
        if again != goal.declared:
            newest = estate.store.newest
            assert newest
            estate.store.write(newest, replace(estate.store.content(newest), objects=list(again.values())))
        return estate.planner().desired(again, {step.ref: step.live for step in plan.steps if step.live}).values()

    with recorded(job, estate, goal, plan):
        try:
            tracker.start(map(ref_of, goal.hooks), job.budget.stop)
            with job.phase("apply"):
                execution.apply(estate.owner, replace(work, finish=finish, on_hooks=tracker.expect_hooks))
            job.note(meta=engine.meta(goal.declared))
            if job.app.wait:
                with job.phase("wait"):
                    tracker.wait()
                    await_gone(job.api, plan.doomed)
        except KappwrapError as error:
            if isinstance(error, BadInput | StalePlan) and plan.writes_before_engine:  # both mean "nothing changed"
                error = EngineFailed(error.message, hint="some objects have been changed; mend it and run it again")
            raise explained(job, error, tracker.finish(job.tidy)) from None
        findings = tracker.finish(job.budget)
        if job.app.wait:
            job.note_findings(replace(findings, blockers=()))
        job.note(notes=job.masker.text(goal.content.notes) or None)
        conclude(job, estate, status="deployed", good=job.app.wait)


def require_same_objects(goal: Goal, again: Objects) -> None:
    if strangers := sorted(again.keys() ^ goal.declared.keys()):
        raise StalePlan(
            f"the chart renders other objects than it did for the plan:{listed([*map(str, strangers)])}",
            hint="give its objects names that do not change from one render to the next",
        )


def tracker_for(job: Job, declared: Objects, plan: Plan, goal: Goal) -> Tracker:
    fail_after = None if job.app.fail_after is None else seconds(job.app.fail_after)
    before, changing = {step.ref: step.live for step in plan.steps}, {step.ref for step in plan.changed}
    return Tracker(job.api, declared, before, changing, goal.content.readiness, fail_after, job)


def explained(job: Job, error: KappwrapError, findings: Findings) -> KappwrapError:
    """Notes how things stand, and returns the error with the worst blocker as its cause, where that is the cause."""
    if isinstance(error, StillThere):
        return error
    has_failed = any(resource.status == "failed" for resource in findings.resources)
    is_about_readiness = isinstance(error, NotReady | TimedOut) or (has_failed and isinstance(error, EngineFailed))
    # Beside a failure, an object that is merely still on its way is no blocker.
    blameless = ("NotApplied", "NotReady") if has_failed else ("NotApplied",)
    blockers = tuple(each for each in findings.blockers if each.reason not in blameless) if is_about_readiness else ()
    job.note_findings(replace(findings, blockers=blockers))
    if not blockers:
        return error
    if isinstance(error, TimedOut):
        return TimedOut(f"{error.message}: {headline(blockers[0])}", hint="mend what blocks it, or raise --timeout")
    way_back = ", or go back with `kappwrap rollback`" if len(job.result.history) > 1 else ""
    return NotReady(headline(blockers[0]), hint=f"mend the cause and run it again{way_back}")
