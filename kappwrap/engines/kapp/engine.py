"""One app on kapp."""

import os
from collections.abc import Collection, Iterator, Sequence

import msgspec

from kappwrap.cluster.api import CONFIG_MAPS, Api
from kappwrap.cluster.discovery import Kind
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.engines.base import Engine, Record, Work, meta_of
from kappwrap.engines.kapp import marks
from kappwrap.engines.kapp.record import IS_APP, KappRecord, find, parse, record_names
from kappwrap.engines.output import failure
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.normal import declarable, normalised
from kappwrap.manifest.objects import (
    CRD,
    Document,
    Object,
    Ref,
    annotations_of,
    by_ref,
    labels_of,
    with_metadata,
    without_metadata,
)
from kappwrap.manifest.order import in_install_order
from kappwrap.manifest.writer import engine_text, json_text
from kappwrap.planning.fields import merged, owned
from kappwrap.planning.model import Plan, Step, Style
from kappwrap.process.programs import find_program
from kappwrap.process.threads import parallel_map
from kappwrap.results import InternalAppMeta
from kappwrap.state.revision import Content

_LONGEST_ARGUMENT = 100_000
_UNPLANNABLE = ("versioned", "exists", "noop", "nonce")  # these make kapp write something other than the source
_STRATEGY = f"{marks.PREFIX}update-strategy"
_ALLOWED = """
    allow-all-ns allow-check allow-cluster allow-ns app-changes-max-to-keep apply-check-interval apply-concurrency
    apply-timeout diff-anchored diff-changes diff-context diff-line-numbers diff-summary exit-early-on-apply-error
    existing-non-labeled-resources-check-concurrency kube-api-burst kube-api-qps wait-check-interval wait-concurrency
    wait-resource-timeout wait-timeout
"""
_FLAGS = (
    "--yes",
    "--tty",
    "--color=false",
    "--logs=false",
    "--default-label-scoping-rules=false",
    "--diff-against-last-applied=false",
    "--dangerous-allow-empty-list-of-resources",  # kappwrap's own guard has decided
    "--apply-concurrency=16",
    "--apply-check-interval=100ms",
    "--wait-concurrency=16",
    "--wait-check-interval=100ms",
    "--app-changes-max-to-keep=10",
)


class KappEngine(Engine):
    name = "kapp"
    standing_verbs = "get list"
    write_verb = "update"
    allowed_options = frozenset(f"--{name}" for name in _ALLOWED.split())
    _found: KappRecord | None = None
    continued = staticmethod(marks.with_legacy_labels)

    @property
    def style(self) -> Style:
        # The server names a manager after the program's file.
        return Style(
            (os.path.basename(os.environ.get("KAPPWRAP_KAPP") or "kapp"), "kapp"),
            lambda: False,
            self.write_verb,
            self._as_written,
            _forces_replacement,
        )

    def owns(self, live: Object) -> bool:
        meta = self._found.meta if self._found else None
        return (
            meta is not None and labels_of(live).get(meta.label_key) == meta.label_value and marks.is_made_by_kapp(live)
        )

    @staticmethod
    def claim(live: Object) -> str | None:
        label = labels_of(live).get(marks.APP)
        return marks.claim_by(label) if label and marks.is_made_by_kapp(live) else None

    @staticmethod
    def is_mark(key: str, value: str) -> bool:
        return key in marks.MARKS

    @staticmethod
    def is_directive(document: Document) -> bool:
        return bool(document.object["apiVersion"] == "kapp.k14s.io/v1alpha1")

    def load(self) -> None:
        try:
            self._found = find(self.api, self.namespace, self.app, may_list=True)
        except Forbidden:
            self._found = find(self.api, self.namespace, self.app, may_list=False)
        self.record = self._found.record if self._found else None

    @classmethod
    def records(cls, api: Api, namespace: str) -> Iterator[Record]:
        return (parse(obj).record for obj in api.list(CONFIG_MAPS, namespace, labels=IS_APP).items)

    @classmethod
    def record_rights(cls, namespace: str, app: str, *, only_to_look: bool) -> Iterator[Right]:
        if only_to_look:
            return (right for name in record_names(app) for right in rights_on(CONFIG_MAPS, namespace, "get", name))
        return rights_on(CONFIG_MAPS, namespace, "get list create update delete")

    def inventory(self) -> set[Ref]:
        return set(self._labelled(metadata_only=True))

    def content(self) -> Content:
        def declared(live: Object) -> Object:
            original = annotations_of(live).get(marks.ORIGINAL)
            obj = msgspec.json.decode(original) if original else owned(live, self.style.managers)
            return normalised(Document(without_metadata(obj, self.is_mark), "kapp's copy")).object

        return Content(objects=in_install_order(map(declared, self._labelled(metadata_only=False).values())))

    def meta(self, refs: Collection[Ref]) -> InternalAppMeta:
        return self._found.meta if self._found else meta_of({marks.APP: ""}, refs)

    def retire(self, *, keep_history: bool = False) -> None:
        if found := self._found:
            selector = f"kapp.k14s.io/app-change-app-label={found.meta.label_value}"
            changes = self.api.list(CONFIG_MAPS, self.namespace, labels=selector, metadata_only=True).items
            parallel_map(
                lambda change: self.api.delete(CONFIG_MAPS, self.namespace, change["metadata"]["name"]), changes
            )
            self.api.delete(CONFIG_MAPS, self.namespace, found.config_map)
        self._found = self.record = None

    def check(self, work: Work) -> None:
        find_program("kapp")
        for step in work.plan.steps:
            for key in (marks.PREFIX + name for name in _UNPLANNABLE):
                if key in annotations_of(step.desired):
                    raise BadInput(
                        f"{step.ref} is annotated {key}, whose effect no plan can show",
                        hint="remove the annotation; `configFiles` rolls workloads when their configuration changes",
                    )
            if step.change and step.live and _update_strategy(step) == "skip":
                raise BadInput(
                    f"{step.ref} would change, but is annotated {_STRATEGY}: skip, so kapp would leave it as it is",
                    hint="remove the annotation, and list the fields that must stay under `ignore`",
                )
            if step.change and (number := next(_rounded(step.desired), None)):
                raise BadInput(f"{step.ref} holds {number}, which kapp would round", hint="use another engine")
            if step.ref == Ref("", "ConfigMap", self.namespace, self._name):
                raise BadInput(f"{step.ref} has the name of kapp's own record", hint="rename it, or use another engine")

    def apply(self, work: Work) -> None:
        plan = work.plan
        parallel_map(self._disown, self.api.read(plan.lost).values())
        self.kubectl.finalize_first(plan.doomed)
        objects = [marks.marked(self._handed(step)) for step in plan.steps]
        ordered = any(_has_own_order(obj) for obj in (*objects, *plan.doomed.values()))
        waits = ordered or any(step.ref.group_kind == CRD for step in plan.changed)
        if waits:
            objects = [
                obj if _is_awaited(obj) else with_metadata(obj, annotations={marks.NO_WAIT: ""}) for obj in objects
            ]
        flags = [
            f"--wait={waits}".lower(),
            f"--existing-non-labeled-resources-check={bool(plan.taken)}".lower(),
            # A Job without labels gets those of its template, where an earlier kapp app's may remain.
            f"--dangerous-override-ownership-of-existing-resources={bool(plan.taken)}".lower(),
            f"--wait-timeout={self._patience}",
            f"--apply-timeout={self._patience}",
            *_only_changes(plan),
        ]
        self._deploy([*work.directives, *objects], flags)

    def remove(self, work: Work) -> None:
        # `kapp delete` would search every kind on the cluster, and drop the record of objects that it cannot list.
        if self._found:
            self.apply(work)

    @property
    def _name(self) -> str:
        keeps_its_name = self._found and self._found.kapp_name == self.app
        return self.app if keeps_its_name else f"{self.app}.app"

    @property
    def _patience(self) -> str:
        return f"{min(self.api.budget.remaining(), 10**6) + 30:.0f}s"

    def _as_written(self, obj: Object) -> Object:
        """With the label that kapp adds, since defaults and admission may depend on there being one."""
        label = {self._found.meta.label_key: self._found.meta.label_value} if self._found else {marks.APP: "new"}
        return with_metadata(marks.marked(obj), labels=label)

    def _disown(self, live: Object) -> None:
        """A bare engine that took the object has left kapp's label on it, for which kapp would delete it."""
        if kind := self.api.kind_of(live):
            self.api.edit(kind, live, lambda obj: without_metadata(obj, self.is_mark) if self.owns(obj) else None)

    def _handed(self, step: Step) -> Object:
        """kapp replaces an object whole, so it is handed the fields that others own as well."""
        if step.live is None or step.action == "replace":
            return step.desired
        return declarable(without_metadata(merged(step.live, step.desired, step.managers), self.is_mark))

    def _deploy(self, objects: Sequence[Object], flags: Sequence[str]) -> None:
        where = [
            f"--app={self._name}",
            f"--namespace={self.namespace}",
            f"--kubeconfig-context={self.connection.context_name}",
        ]
        if self._found and self._found.kapp_name != self._name:
            where.append(f"--prev-app={self._found.kapp_name}")
        argv = [find_program("kapp"), "deploy", *where, "--file=-", *_FLAGS, *flags, *self.options]
        ran = self.console.run(argv, self.connection.env, self.api.budget, engine_text(objects).encode())
        if ran.exit_code:
            raise failure("kapp", ran.stderr.rpartition("kapp: Error: ")[2], ran.exit_code)
        self.load()

    def _labelled(self, *, metadata_only: bool) -> dict[Ref, Object]:
        """Unlike kapp, this fails on a kind that it may not list, instead of taking it for empty."""
        if self._found is None:
            return {}
        meta, catalog = self._found.meta, self.api.catalog()
        used = [(each.group, each.kind) for each in meta.used_gks] if self._found.knows_kinds else list(catalog.kinds)
        kinds = [kind for group_kind in used if (kind := catalog.find(*group_kind)) and "list" in kind.verbs]
        namespaces = {self.namespace, *meta.namespaces} - {"(cluster)"}

        def listed(kind: Kind, namespace: str = "") -> list[Object]:
            try:
                selector = f"{meta.label_key}={meta.label_value}"
                return self.api.list(kind, namespace, labels=selector, metadata_only=metadata_only).items
            except Forbidden:
                if namespace or not kind.namespaced:
                    raise
                return [obj for each in namespaces for obj in listed(kind, each)]

        return by_ref(obj for found in parallel_map(listed, kinds) for obj in found if self.owns(obj))


def _update_strategy(step: Step) -> str | None:
    """kapp reads it from the object that it is handed, which keeps the annotations that others have added."""
    handed = merged(step.live, step.desired, step.managers) if step.live else step.desired
    return annotations_of(handed).get(_STRATEGY)


def _forces_replacement(step: Step) -> str | None:
    return f"it is annotated {_STRATEGY}: always-replace" if _update_strategy(step) == "always-replace" else None


def _rounded(value: object) -> Iterator[int]:
    """kapp reads every number as a float."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _rounded(item)
    elif isinstance(value, int) and float(value) != value:
        yield value


def _has_own_order(obj: Object) -> bool:
    return any(key.startswith(f"{marks.PREFIX}change-rule") for key in annotations_of(obj))


def _is_awaited(obj: Object) -> bool:
    return obj["kind"] == CRD[1] or any(key.startswith(f"{marks.PREFIX}change-group") for key in annotations_of(obj))


def _only_changes(plan: Plan) -> list[str]:
    """Without its copies of the originals, kapp would take every default for a change."""

    def named(side: str, refs: Collection[Ref]) -> list[Object]:
        return [{side: {"kindNsNames": [f"{ref.kind}/{ref.namespace}/{ref.name}" for ref in refs]}}] if refs else []

    updates = named("newResource", [step.ref for step in plan.changed if step.live])
    deletes = [{"and": [{"ops": ["delete"]}, doomed]} for doomed in named("existingResource", plan.doomed)]
    # Past the limit on an argument, the filter lets every delete through, and then everything.
    filters = (json_text({"or": [{"ops": ["add"]}, *updates, *more]}) for more in (deletes, [{"ops": ["delete"]}]))
    return [f"--diff-filter={text}" for text in filters if len(text) < _LONGEST_ARGUMENT][:1]
