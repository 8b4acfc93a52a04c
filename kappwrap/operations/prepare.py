"""From the sources to a goal and its plan, rendering only when the last revision cannot stand in."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import astuple, replace

from kappwrap.events import Diff
from kappwrap.health.gone import await_gone
from kappwrap.health.survey import removes_itself
from kappwrap.manifest.objects import Object, by_ref, ref_of
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal, goal_of, refuse_hooks, renderer
from kappwrap.operations.job import Job
from kappwrap.planning.model import Plan
from kappwrap.planning.planner import Wish, is_kept
from kappwrap.results import Change
from kappwrap.sources.template import Rendered, hook_events, is_made_anew

_CLUSTER = "cluster"  # the input that stands for a chart's .Capabilities


def prepare(job: Job, estate: Estate) -> tuple[Goal, Plan, bool]:
    """The goal, its plan, and whether the cluster already holds exactly that."""
    sources, engine = job.sources, estate.engine
    engine.check_options(job.app.raw_options)
    estate.require_own_stack()
    inputs = sources.inputs | (
        {_CLUSTER: _capabilities(job)} if sources.chart and sources.chart.reads_capabilities else {}
    )
    may_be_same = estate.is_as_left and not job.options.redeploy
    is_pure = sources.chart and not sources.chart.reads_cluster and not job.app.transforms
    if may_be_same and is_pure and estate.recorded.inputs == inputs:
        goal = Goal(command="deploy", source=sources.label, content=estate.recorded)
        if _is_idle(estate, plan := plan_for(job, estate, goal)):
            return goal, replace(plan, changes=()), True

    goal = render(job, estate)
    goal = replace(goal, content=replace(goal.content, inputs=inputs))
    plan = plan_for(job, estate, goal)
    old, new = estate.recorded, goal.content
    same_chart = not sources.chart or {**old.inputs, _CLUSTER: ""} == {**inputs, _CLUSTER: ""}
    # As JSON, since a stored rule has lists where one that was just read may have tuples.
    same_rules = msgspec.json.encode([old.ignore, old.readiness]) == msgspec.json.encode([new.ignore, new.readiness])
    same = same_chart and same_rules and estate.settled() == goal.declared
    if may_be_same and same and _is_idle(estate, plan):
        return goal, replace(plan, changes=()), True
    return goal, plan, False


def render(job: Job, estate: Estate) -> Goal:
    engine, chart = estate.engine, renderer(job, job.sources, job.namespace)
    # Helm refuses even a dry run of a release that is pending, as it may be for `plan`, which repairs nothing.
    as_upgrade = engine.runs_charts and bool(engine.record and engine.record.status not in ("pending", "deleted"))
    with job.phase("render"):
        rendered = chart.on_cluster(job.connection, as_upgrade=as_upgrade) if chart else Rendered(())
        goal = goal_of(job, rendered, type(engine), job.api.is_namespaced)
    if not engine.runs_charts:
        refuse_hooks(goal, engine.name)
    return goal


def plan_for(job: Job, estate: Estate, goal: Goal) -> Plan:
    only_looking = job.run.command == "plan" or job.options.dry_run
    comes_after = (only_looking and job.entry.needs) or any(
        event.startswith("pre-") for hook in goal.hooks for event in hook_events(hook)
    )
    with job.phase("plan"):
        wish = Wish(
            declared=goal.declared,
            inventory=estate.inventory(),
            settled=estate.settled(),
            shared=by_ref(goal.shared),
            others_may_provide=bool(comes_after),
        )
        plan = estate.planner().plan(wish)
        while plan.dying and not only_looking:
            job.say(f"waiting until {', '.join(map(str, list(plan.dying)[:3]))} has gone, to make it anew")
            await_gone(job.api, plan.dying)
            job.api.catalog(refresh=True)
            plan = estate.planner().plan(wish)
    for name in sorted(job.api.catalog().unavailable):
        job.warn(f"the API {name} is unavailable; this app does not use it")
    return plan


def due_hooks(job: Job, estate: Estate, goal: Goal) -> list[Object]:
    if job.app.skip_hooks or job.options.orphan:
        return []
    engine = estate.engine
    return engine.hooks("delete") if goal.command == "delete" else engine.due_hooks(goal.hooks, goal.restores)


def with_hooks(job: Job, estate: Estate, due: Sequence[Object], plan: Plan) -> Plan:
    """A hook replaces whatever has its name, so the guards must see that too."""
    owner = estate.owner
    live = job.api.read(map(ref_of, due))
    objections = {
        ref: f"{why}, and a hook would replace it"
        for ref, obj in live.items()
        if (owner.is_claimed(obj) or not hook_events(obj)) and (why := owner.objection(obj))
    }
    displaced = {ref: live[ref] for ref, hook in by_ref(due).items() if ref in live and is_made_anew(hook)}
    for ref in (ref for ref, obj in displaced.items() if is_kept(obj)):
        job.warn(f"{ref} is a hook, so it is made anew in spite of its keep annotation")
    return replace(plan, displaced=displaced, objections={**plan.objections, **objections})


def announce(job: Job, plan: Plan, hooks: Sequence[Object] = ()) -> None:
    run_hooks = (Change(*astuple(ref_of(hook)), action="add", hook=",".join(hook_events(hook))) for hook in hooks)
    job.note(changes=(*plan.changes, *run_hooks))
    job.emit(Diff(job.result.changes))
    for ref in plan.spared if not job.options.orphan else ():
        job.warn(f"{ref} passes to {plan.heirs[ref]}" if ref in plan.heirs else f"{ref} is left in place")
    for ref in plan.lost:
        job.warn(f"{ref} is no longer marked as this app's, so it is left alone")


def without_spent(estate: Estate, plan: Plan) -> Plan:
    """For objects that have been deployed as they are: a Job that succeeded and removed itself is as it should be."""
    gone = {step.ref for step in plan.changed if step.action == "add" and removes_itself(step.desired)}
    return plan.without(gone) if estate.was_ready else plan


def _is_idle(estate: Estate, plan: Plan) -> bool:
    return not (without_spent(estate, plan).changes or plan.spared or plan.lost)


def _capabilities(job: Job) -> str:
    served = sorted((kind.api_version, kind.kind) for kinds in job.api.catalog().kinds.values() for kind in kinds)
    version = job.api.request("GET", "/version").get("gitVersion")
    return hashlib.sha256(repr((version, served)).encode()).hexdigest()
