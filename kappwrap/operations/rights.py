"""The rights that an app takes, and naming all that are missing at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from kappwrap.cluster.api import Api
from kappwrap.cluster.discovery import Kind
from kappwrap.cluster.rights import Right, missing, rights_on
from kappwrap.engines.base import Engine
from kappwrap.engines.registry import ENGINES, default_engine, engine_named
from kappwrap.errors import BadInput, Forbidden, KappwrapError
from kappwrap.health.feeds import diagnosis_rights
from kappwrap.health.rules import needs_judging
from kappwrap.health.survey import rule_for
from kappwrap.manifest.objects import CRD, Object, Ref, by_ref, dig, ref_of
from kappwrap.operations.goal import Goal, goal_of, renderer
from kappwrap.operations.job import Job
from kappwrap.planning.model import Plan
from kappwrap.planning.rbac import granting
from kappwrap.sources.template import Rendered, capability_flags, hook_events
from kappwrap.state.lock import lock_rights
from kappwrap.state.store import store_rights

_FOR_HOOKS = "get list watch create patch delete"


class Missing(Forbidden):
    def __init__(self, rights: Iterable[Right]) -> None:
        verbs: dict[Right, list[str]] = {}
        for right in rights:
            verbs.setdefault(Right(right.namespace, right.group, right.resource, "", right.name), []).append(right.verb)
        super().__init__(
            "the account lacks these rights:"
            + "".join(f"\n  {', '.join(each)} {what}" for what, each in verbs.items()),
            hint="grant them; `kappwrap rbac` prints the roles that the app needs",
        )


def whole_goal(job: Job, kind: type[Engine]) -> Goal:
    """All that an install or an upgrade would give. The chart gets no access, since the account may not have it yet."""
    api, chart = job.api, renderer(job, job.sources, job.namespace)
    if chart is None:
        return goal_of(job, Rendered(()), kind, api.is_namespaced)
    flags = capability_flags(api)
    first = later = goal_of(job, chart.offline(*flags), kind, api.is_namespaced)
    if kind.runs_charts and chart.chart.reads_release:
        with suppress(BadInput):  # some charts refuse an upgrade unless they can look their passwords up
            later = goal_of(job, chart.offline(*flags, "--is-upgrade"), kind, api.is_namespaced)
    content = replace(first.content, objects=list((first.declared | later.declared).values()))
    return replace(first, content=content, hooks=[*first.hooks, *later.hooks], tests=[*first.tests, *later.tests])


def for_pruning(api: Api, kind: type[Engine], refs: Iterable[Ref]) -> Iterator[Right]:
    for group, name, namespace in {(ref.group, ref.kind, ref.namespace) for ref in refs}:
        if served := api.catalog().find(group, name):
            yield from rights_on(served, namespace, f"{kind.standing_verbs} list delete")


def for_its_life(job: Job, kind: type[Engine], goal: Goal) -> set[Right]:
    """To deploy, upgrade, diagnose, roll back and delete the app. What its own Roles demand comes on top."""
    on, declared = _on(job.api, goal), goal.declared
    hooks = by_ref((*goal.hooks, *goal.tests)) if kind.runs_charts else {}
    engine_waits = any(event.startswith("post-") for hook in hooks.values() for event in hook_events(hook))
    judged = [ref for ref, obj in declared.items() if needs_judging(obj, rule_for(ref, job.app.readiness))]
    return {
        *_for_records(job, kind),
        *on(declared, f"{kind.standing_verbs} {kind.write_verb} list create delete"),
        *on(declared if engine_waits else judged, "watch"),
        *on(hooks, _FOR_HOOKS),
        *on(map(ref_of, goal.shared), "get create patch"),
        *diagnosis_rights([*judged, *hooks]),
    }


def for_granting(goal: Goal) -> set[Right]:
    needs = granting(by_ref((*goal.content.objects, *goal.hooks)))
    return {right for verb, held in needs for right in ([verb] if held is None else held)}


def lacking(api: Api, rights: set[Right], goal: Goal) -> list[Right]:
    """Either of the two ways to be allowed to grant rights will do."""
    needs = list(granting(by_ref((*goal.content.objects, *goal.hooks))))
    denied = set(missing(api, {*rights, *(verb for verb, _ in needs), *for_granting(goal)}))
    to_grant = {right for verb, held in needs if verb in denied for right in ([verb] if held is None else held)}
    return sorted(denied & (rights | to_grant))


def check_rights(job: Job, kind: type[Engine], goal: Goal, plan: Plan) -> None:
    """Only what this run will use. The dry runs have already shown whether the app's Roles may be granted."""
    on = _on(job.api, goal)
    rights = {
        *_for_records(job, kind, others_too=False),
        *on([*(step.ref for step in plan.steps), *plan.doomed], kind.standing_verbs),
        *on((step.ref for step in plan.changed if step.action != "change"), "create"),
        *on([*(step.ref for step in plan.changed if step.action == "change"), *plan.spared], kind.write_verb),
        *on([*plan.doomed, *plan.replaced], "delete"),
        *on(map(ref_of, goal.hooks), "get create delete list watch"),
    }
    if denied := missing(job.api, rights):
        raise Missing(denied)


@contextmanager
def naming_all_missing(job: Job) -> Iterator[None]:
    """Turns one Forbidden, met before the plan could be checked, into the whole list."""
    try:
        yield
    except Forbidden as error:
        if isinstance(error, Missing) or "connection" not in vars(job) or not job.connection.scoped:
            raise
        denied = []
        with suppress(KappwrapError):
            kind = engine_named(job.result.engine) if job.result.engine else default_engine(job.app)
            goal = whole_goal(job, kind)
            denied = lacking(job.api, for_its_life(job, kind, goal), goal)
        if not denied:
            raise
        whole = Missing(denied)
        raise Forbidden(f"{error.message}\nIn all, {whole.message}", hint=whole.hint) from None


def _for_records(job: Job, kind: type[Engine], *, others_too: bool = True) -> Iterator[Right]:
    yield from lock_rights(job.namespace, job.app.name)
    yield from store_rights(job.namespace)
    for each in ENGINES.values() if others_too else [kind]:  # it must be seen that no other engine has the app
        yield from each.record_rights(job.namespace, job.app.name, only_to_look=each is not kind)


def _on(api: Api, goal: Goal) -> Callable[[Iterable[Ref], str], Iterator[Right]]:
    defined = {kind.group_kind: kind for kind in map(_defined, (*goal.content.objects, *goal.shared)) if kind}

    def on(refs: Iterable[Ref], verbs: str) -> Iterator[Right]:
        for group, name, namespace in {(ref.group, ref.kind, ref.namespace) for ref in refs}:
            kind = api.catalog().find(group, name) or defined.get((group, name))
            if kind is None:
                raise BadInput(
                    f"the cluster has no kind {name} in {group or 'the core group'}", hint="install its CRD first"
                )
            yield from rights_on(kind, namespace, verbs)

    return on


def _defined(obj: Object) -> Kind | None:
    if obj["kind"] != CRD[1]:
        return None
    group, kind, plural = (
        str(dig(obj, "spec", *path)) for path in (("group",), ("names", "kind"), ("names", "plural"))
    )
    return Kind(group, "", kind, plural, dig(obj, "spec", "scope") != "Cluster")
