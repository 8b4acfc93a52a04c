"""What a run sets out to put on the cluster: from the sources, or from a stored revision."""

from collections.abc import Sequence

from msgspec import Struct

from kappwrap.engines.base import Engine
from kappwrap.engines.registry import ENGINES, unclaimed
from kappwrap.errors import BadInput
from kappwrap.manifest.normal import normalised
from kappwrap.manifest.objects import Document, Object, Ref, by_ref, is_secret, ref_of
from kappwrap.manifest.placing import IsNamespaced, Placement, placed
from kappwrap.operations.job import Job
from kappwrap.sources.chart import Chart
from kappwrap.sources.load import Sources
from kappwrap.sources.template import Rendered, Renderer, hook_events
from kappwrap.state.revision import Content


class Goal(Struct, frozen=True, kw_only=True):
    command: str
    source: str
    content: Content
    chart: Chart | None = None  # given where the engine is to run it itself
    rendered: Sequence[Document] = ()  # as the chart gave them, with its hooks
    places: dict[Ref, str] = {}
    hooks: Sequence[Object] = ()  # tests aside
    tests: Sequence[Object] = ()
    shared: Sequence[Object] = ()
    target: int | None = None  # of a rollback
    restores: str = ""

    @property
    def declared(self) -> dict[Ref, Object]:
        return by_ref(self.content.objects)


def renderer(job: Job, sources: Sources, namespace: str) -> Renderer | None:
    return Renderer(sources.chart, sources.app.name, namespace, job.scratch(), job.budget) if sources.chart else None


def render_offline(job: Job, sources: Sources, namespace: str) -> Rendered:
    chart = renderer(job, sources, namespace)
    return chart.offline() if chart else Rendered(())


def offline_objects(job: Job, sources: Sources, namespace: str, is_namespaced: IsNamespaced) -> dict[Ref, Object]:
    documents = render_offline(job, sources, namespace).documents
    return by_ref(
        each.object for each in sources.finish(documents, namespace, is_namespaced, job.budget, lambda _: None)
    )


def finished(job: Job, documents: Sequence[Document], is_namespaced: IsNamespaced) -> list[Document]:
    found = job.sources.finish(documents, job.namespace, is_namespaced, job.budget, job.warn)
    job.masker.learn(each.object for each in found)
    return [Document(unclaimed(each.object), each.place) for each in found]


def goal_of(job: Job, rendered: Rendered, kind: type[Engine], is_namespaced: IsNamespaced) -> Goal:
    sources, app = job.sources, job.app
    documents = finished(job, rendered.documents, is_namespaced)
    named = [normalised(each) for each in rendered.hooks if each.object["metadata"].get("name")]
    everything = [each.object for each in placed(named, Placement(job.namespace), is_namespaced)]
    tests = [hook for hook in everything if all(event.startswith("test") for event in hook_events(hook))]
    hooks = [] if app.skip_hooks else [hook for hook in everything if hook not in tests]
    job.masker.learn(everything)
    content = Content(
        objects=[each.object for each in documents if not kind.is_directive(each)],
        directives=[each.object for each in documents if kind.is_directive(each)],
        values=rendered.values,
        notes=rendered.notes,
        inputs=sources.inputs,
        secrets=sources.secrets,
        hooks=[f"{hook['kind']} {ref_of(hook).name}" for hook in hooks],
        hook_secrets=[each.object for each in named if is_secret(each.object)],
        ignore=app.ignore,
        readiness=app.readiness,
    )
    return Goal(
        command="deploy",
        source=sources.label,
        content=content,
        chart=sources.chart if kind.runs_charts else None,
        rendered=[*rendered.documents, *rendered.hooks],
        places={ref_of(each.object): each.place for each in documents},
        hooks=hooks,
        tests=tests,
        shared=[normalised(each).object for each in rendered.crds],
    )


def refuse_hooks(goal: Goal, runner: str) -> None:
    if goal.hooks:
        able = " or ".join(f"--engine {name}" for name, kind in ENGINES.items() if kind.runs_charts)
        raise BadInput(
            f"the chart has hooks, which {runner} cannot run: {', '.join(goal.content.hooks)}",
            hint=f"add --skip-hooks to leave them out, or deploy it with {able}",
        )
