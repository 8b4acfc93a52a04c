"""Rendering a chart, against a cluster or without one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from kappwrap.cluster.api import Api
from kappwrap.cluster.connection import Connection
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.objects import CRD, Document, Object, dig, without_metadata
from kappwrap.manifest.reader import decode, read_documents
from kappwrap.process.budget import Budget
from kappwrap.process.programs import find_program, scoped_environment
from kappwrap.process.stream import collect
from kappwrap.process.threads import in_background
from kappwrap.sources.chart import Chart
from kappwrap.sources.helm import UNTHROTTLED, complaint, helm_major, post_renderer
from kappwrap.sources.newlines import restored

HOOK = "helm.sh/hook"
FILENAME = "postrenderer.helm.sh/postrender-filename"  # Helm 4 adds it for a post-renderer, and wants it back

_Render = tuple[list[Document], str, dict[str, Any]]  # documents with the hooks, notes and values


class Rendered(Struct, frozen=True):
    documents: Sequence[Document]
    hooks: Sequence[Document] = ()
    crds: Sequence[Document] = ()  # from crds/: shared among releases, so never owned, pruned or deleted
    notes: str = ""
    values: dict[str, Any] = {}


class Renderer(Struct, frozen=True):
    chart: Chart
    name: str
    namespace: str
    scratch: Path
    budget: Budget

    def offline(self, *flags: str) -> Rendered:
        documents = read_render(self._template(*flags))
        return self._rendered(documents, "", self.chart.values)

    def on_cluster(self, connection: Connection, *, as_upgrade: bool) -> Rendered:
        """With the cluster's capabilities and `lookup`; `as_upgrade` renders it as the release's next revision."""
        chart = self.chart
        # A dry run of an upgrade also parses the whole deployed release, so it is used only where it matters.
        is_upgrade = as_upgrade and chart.reads_release
        if helm_major(self.budget) == 3:  # it asks the cluster even in a client's dry run
            return self._rendered(*self._by_server(connection, is_upgrade))
        if not (is_upgrade or chart.reads_cluster or chart.reads_capabilities):
            release = self._dry_run(["install"], ["--dry-run=client"], connection)
            return self._rendered(*_parts(release, read_render(release.get("manifest", "").encode())))

        def intact() -> list[Document]:
            with suppress(BadInput):  # a chart may refuse to render without its cluster
                flags = [*capability_flags(connection.api(self.budget)), f"--is-upgrade={is_upgrade}".lower()]
                return read_render(self._template(*flags))
            return []

        reference = in_background(intact)
        try:
            documents, notes, values = self._by_server(connection, is_upgrade)
        finally:
            twins = reference(Budget())  # it ends with this budget too
        return self._rendered(restored(documents, twins), notes, values)

    def _by_server(self, connection: Connection, is_upgrade: bool) -> _Render:
        documents: list[Document] = []

        # Helm would check each object against the cluster, and fail on a CRD that is yet to come. It is shown none.
        def take(text: bytes) -> str:
            documents.extend(read_render(text))
            return "# nothing"

        verb = ["upgrade", "--reset-values"] if is_upgrade else ["install"]
        with post_renderer(take, self.scratch, self.budget) as (more, env):
            return _parts(self._dry_run(verb, ["--dry-run=server", *more], connection, env), documents)

    def _dry_run(
        self, verb: Sequence[str], flags: Sequence[str], connection: Connection, env: Mapping[str, str] | None = None
    ) -> Object:
        usual = ["--output=json", "--skip-crds", "--disable-openapi-validation", *UNTHROTTLED]
        context = f"--kube-context={connection.context_name}"
        return dict(msgspec.json.decode(self._helm(verb, [*flags, *usual, context], {**connection.env, **(env or {})})))

    def _rendered(self, documents: Sequence[Document], notes: str, values: dict[str, Any]) -> Rendered:
        hooks = [document for document in documents if hook_events(document.object)]
        regular = [document for document in documents if not hook_events(document.object)]
        return Rendered(regular, hooks, self._crds(), notes, values)

    def _crds(self) -> list[Document]:
        files = self.chart.crds
        crds = {
            dig(document.object, "metadata", "name"): document
            for name, content in files.items()
            for document in read_documents(content, f"{self.chart.label}/{name}")
        }
        if any(name.startswith("charts/") for name in files):  # only Helm knows which subcharts are switched on
            used = {dig(each.object, "metadata", "name") for each in read_render(self._template("--include-crds"))}
            return [document for name, document in crds.items() if name in used]
        return list(crds.values())

    def _template(self, *flags: str) -> bytes:
        return self._helm(["template"], flags, scoped_environment(str(self.scratch)))

    def _helm(self, verb: Sequence[str], flags: Iterable[str], env: Mapping[str, str]) -> bytes:
        argv = [find_program("helm"), *verb, self.name, *self.chart.arguments, f"--namespace={self.namespace}", *flags]
        ran = collect(argv, env=env, budget=self.budget, stdin=self.chart.stdin)
        if ran.exit_code == 0:
            return ran.stdout
        cause = complaint(ran.stderr)
        if " is forbidden: User " in cause:
            raise Forbidden(f"the chart {self.chart.label} cannot be rendered: {cause}", hint="grant that right")
        unbuilt = "missing in charts/" in cause
        hint = "run `helm dependency build` on it" if unbuilt else "correct the chart or its values"
        raise BadInput(f"the chart {self.chart.label} does not render: {cause}", hint=hint)


def capability_flags(api: Api) -> list[str]:
    """What makes `helm template` see this cluster's version and kinds."""
    served = [each for kinds in api.catalog().kinds.values() for each in kinds]
    names = {name for each in served for name in (each.api_version, f"{each.api_version}/{each.kind}")}
    return [f"--kube-version={api.request('GET', '/version')['gitVersion']}", *map("--api-versions={}".format, names)]


def _parts(release: Object, documents: Sequence[Document]) -> _Render:
    listed = release.get("hooks") or ()
    hooks = (each for hook in listed for each in read_documents(hook["manifest"].encode(), hook["path"]))
    return [*documents, *hooks], dig(release, "info", "notes") or "", release.get("config") or {}


def hook_events(obj: Object) -> list[str]:
    return [event.strip() for event in str(dig(obj, "metadata", "annotations", HOOK) or "").split(",") if event.strip()]


def is_made_anew(hook: Object) -> bool:
    """Whether a run that goes well deletes what already has the hook's name. Helm never deletes a CRD."""
    policy = str(dig(hook, "metadata", "annotations", f"{HOOK}-delete-policy") or "before-hook-creation")
    return hook["kind"] != CRD[1] and ("before-hook-creation" in policy or "hook-succeeded" in policy)


def read_render(text: bytes) -> list[Document]:
    """Helm's output as objects, each placed at the template that it came from."""
    documents, template = [], "the chart"
    for piece in re.split(r"^---[ \t]*\n", decode(text, "Helm's output"), flags=re.MULTILINE):
        if named := re.search(rf"^# Source: (.*)|{FILENAME}\"?: ['\"]?([^'\"\n]*)", piece, re.MULTILINE):
            template = named[1] or named[2]
        for found in read_documents(piece.encode(), f"the output of {template}"):
            labelled = dig(found.object, "metadata", "annotations", FILENAME)
            obj = without_metadata(found.object, lambda key, _: key == FILENAME) if labelled else found.object
            documents.append(Document(obj, template))
    return documents
