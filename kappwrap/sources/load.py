"""An app's sources: read before anything is written, and finished into objects once the cluster is known."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from kappwrap.errors import BadInput, encodable
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.normal import normalised
from kappwrap.manifest.objects import Document, is_secret, ref_of
from kappwrap.manifest.order import rank
from kappwrap.manifest.placing import IsNamespaced, Placement, check_unique, placed
from kappwrap.manifest.reader import check_count, documents_of, read_documents
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.sources import kustomize
from kappwrap.sources.chart import Chart, load_chart
from kappwrap.sources.config_files import config_map, rolling
from kappwrap.sources.files import Files
from kappwrap.sources.secrets import SCHEME, Secrets
from kappwrap.sources.transforms import transformed
from kappwrap.spec.app import App


class Sources(Struct, frozen=True):
    app: App
    folder: str
    documents: Sequence[Document]  # all but the chart's
    chart: Chart | None
    inputs: dict[str, str]  # a hash of everything that went in, by name
    secrets: dict[str, str]  # each resolved value, by its reference
    warnings: Sequence[str] = ()

    @property
    def label(self) -> str:
        app = self.app
        named = [*app.files, *filter(None, [app.kustomize, f"chart {self.chart.label}" if self.chart else None])]
        return encodable(", ".join(named)) or "inline manifests"

    def finish(
        self,
        from_chart: Sequence[Document],
        namespace: str,
        is_namespaced: IsNamespaced,
        budget: Budget,
        warn: Callable[[str], None],
    ) -> list[Document]:
        """The app's objects as every engine gets them, in install order."""
        app = self.app
        placement = Placement(app.default_namespace or namespace, app.into_ns, app.map_ns)
        documents = placed([*map(normalised, from_chart), *self.documents], placement, is_namespaced)
        check_count(len(documents))
        check_unique(documents)
        for transform in app.transforms:
            answer = transformed(documents, transform, self.folder, budget, warn)
            documents = placed([*map(normalised, answer)], Placement(placement.target("")), is_namespaced)
            check_unique(documents)
        if app.config_files:
            documents = rolling(documents, [each.name for each in app.config_files])
        return sorted(documents, key=lambda document: rank(ref_of(document.object)))


def load(
    app: App,
    folder: str,
    masker: Masker,
    scratch: Callable[[], Path],
    budget: Budget,
    *,
    restricted: bool,
    needs_secrets: bool = True,
) -> Sources:
    if not app.has_source:
        raise BadInput(f"{app.name} has no source", hint="give -f, -k or --chart, or list the app in kappwrap.yaml")
    files = Files(folder if restricted else None)
    secrets = Secrets(app.secrets, folder, masker, budget, allowed=needs_secrets and not restricted)
    documents = [_with_secrets(document, secrets) for document in _documents(app, files, budget)]
    check_count(len(documents))
    chart = load_chart(app, files, secrets, scratch(), budget) if app.chart else None
    if needs_secrets:
        secrets.check()
    masker.learn(document.object for document in documents)
    settings = [app.default_namespace, app.into_ns, app.map_ns, app.config_files, app.transforms, app.skip_hooks]
    files.note("settings", msgspec.json.encode([*settings, app.ignore, app.readiness, app.raw_options]))
    files.note("secrets", json_text(secrets.values).encode())
    return Sources(app, folder, [*map(normalised, documents)], chart, files.hashes, secrets.values, secrets.warnings)


def _documents(app: App, files: Files, budget: Budget) -> Iterator[Document]:
    for path in app.files:
        yield from files.manifests(path)
    if app.kustomize:
        yield from kustomize.build(app.kustomize, files, budget)
    if app.manifests is not None:
        text = app.manifests if isinstance(app.manifests, str) else json_text(app.manifests)
        files.note("manifests", text.encode())
        if isinstance(app.manifests, str):
            yield from read_documents(text.encode(), "manifests")
        else:
            for index, obj in enumerate(msgspec.json.decode(text)):
                yield from documents_of(obj, f"manifests[{index}]")
    for wanted in app.config_files:
        yield config_map(wanted, files)


def _with_secrets(document: Document, secrets: Secrets) -> Document:
    obj = document.object
    if isinstance(obj.get("data"), dict):
        for value in obj["data"].values():
            if isinstance(value, str) and value.startswith(SCHEME):
                secrets.warn_if_misplaced(value, document.place)
    if not (is_secret(obj) and obj.get("stringData")):
        return document
    return Document({**obj, "stringData": secrets.fill(obj["stringData"], document.place)}, document.place)
