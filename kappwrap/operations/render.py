"""`render` and `rbac`: answers that follow from the sources."""

from contextlib import suppress

from msgspec.structs import replace

from kappwrap.cluster.rights import Right
from kappwrap.engines.registry import default_engine
from kappwrap.errors import BadInput, Forbidden, Guarded
from kappwrap.manifest.masking import masked
from kappwrap.manifest.objects import NAMESPACE, Ref
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal, goal_of, render_offline, renderer
from kappwrap.operations.job import Job
from kappwrap.operations.rights import Missing, for_granting, for_its_life, for_pruning, lacking, whole_goal
from kappwrap.planning.rbac import rbac_objects
from kappwrap.results import Check
from kappwrap.sources.template import Rendered


def render(job: Job) -> None:
    goal = rendered_goal(job)
    objects = (*goal.shared, *goal.content.directives, *goal.content.objects, *goal.hooks)
    job.note(objects=tuple(obj if job.options.show_secrets else masked(obj, job.masker) for obj in objects))


def rendered_goal(job: Job) -> Goal:
    kind = default_engine(job.app)
    if job.options.use_cluster:
        chart = renderer(job, job.sources, job.namespace)
        with job.phase("render"):
            rendered = chart.on_cluster(job.connection, as_upgrade=False) if chart else Rendered(())
            return goal_of(job, rendered, kind, job.api.is_namespaced)
    try:
        namespace = job.namespace
    except BadInput:  # there is no kubeconfig, and none is needed
        namespace = job.namespace = "default"
    with job.phase("render"):
        return goal_of(job, render_offline(job, job.sources, namespace), kind, lambda _: None)


def rbac(job: Job) -> None:
    account, kind = job.app.service_account or f"{job.app.name}-deployer", default_engine(job.app)
    if not job.options.check:  # the account may not exist yet, so the caller looks
        job.app = replace(job.app, service_account=None)
    deployed: set[Ref] = set()
    with suppress(Forbidden, Guarded):  # the latter: it is asked for the engine that it is to move to
        estate = Estate(job)
        kind, deployed = type(estate.engine), estate.inventory()
    goal = whole_goal(job, kind)
    rights = {*for_its_life(job, kind, goal), *for_pruning(job.api, kind, deployed)}
    job.note(engine=kind.name, history=())
    if job.sources.chart and job.sources.chart.reads_cluster:
        job.warn("the chart calls `lookup`; add the rights for any other kind that it reads")
    if job.options.check:
        denied = lacking(job.api, rights, goal)
        job.note(
            checks=tuple(Check(str(right), False, "missing") for right in denied)
            or (Check("rights", True, "none is missing"),)
        )
        if denied:
            raise Missing(denied)
        return
    # A Role cannot be put in a namespace that does not exist yet, and would be deleted with it.
    own = {ref.name for ref in goal.declared if ref.group_kind == NAMESPACE} - {job.namespace}
    if own:
        job.warn(
            f"the app creates the namespaces {', '.join(sorted(own))}, so its rights there are granted cluster-wide"
        )
    widened = (
        Right("", each.group, each.resource, each.verb, each.name) if each.namespace in own else each
        for each in rights | for_granting(goal)
    )
    job.note(objects=tuple(rbac_objects(widened, account, job.namespace, job.app.name)))
