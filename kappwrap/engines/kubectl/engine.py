"""One app on kubectl."""

from collections.abc import Collection, Iterator

from kappwrap.cluster.api import CONFIG_MAPS, Api
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.engines.base import Engine, Record, Work, meta_of
from kappwrap.engines.kubectl.inventory import OF, decode, encode, fingerprint, inventory_name
from kappwrap.engines.repeats import refuse_repeats
from kappwrap.manifest.normal import without_last_applied
from kappwrap.manifest.objects import Object, Ref, annotations_of, labels_of, with_metadata
from kappwrap.manifest.order import in_install_order
from kappwrap.planning.fields import owned
from kappwrap.planning.model import Style
from kappwrap.process.threads import parallel_map
from kappwrap.results import InternalAppMeta
from kappwrap.state.revision import Content

_MANAGER = "kappwrap"
_APP = "kappwrap.dev/app"
_NAMESPACE = "kappwrap.dev/namespace"
_FOR_APPLY = ("--request-timeout", "--warnings-as-errors", "--validate")
_FOR_DELETE = ("--request-timeout", "--grace-period")


class KubectlEngine(Engine):
    name = "kubectl"
    allowed_options = frozenset((*_FOR_APPLY, *_FOR_DELETE))
    _stored: Object | None = None

    @property
    def style(self) -> Style:
        return Style((_MANAGER,), lambda: True, self.write_verb, self._marked)

    def owns(self, live: Object) -> bool:
        return (annotations_of(live).get(_NAMESPACE), labels_of(live).get(_APP)) == (self.namespace, self.app)

    @staticmethod
    def claim(live: Object) -> str | None:
        namespace, app = annotations_of(live).get(_NAMESPACE), labels_of(live).get(_APP)
        return f"the app {namespace}/{app}" if namespace and app else None

    @staticmethod
    def is_mark(key: str, value: str) -> bool:
        return key in (_APP, _NAMESPACE)

    def load(self) -> None:
        self._take(self.api.get(CONFIG_MAPS, self.namespace, inventory_name(self.app)))

    @classmethod
    def records(cls, api: Api, namespace: str) -> Iterator[Record]:
        for record in api.list(CONFIG_MAPS, namespace, labels=OF, metadata_only=True).items:
            yield Record(record["metadata"]["namespace"], labels_of(record)[OF])

    @classmethod
    def record_rights(cls, namespace: str, app: str, *, only_to_look: bool) -> Iterator[Right]:
        verbs = "get" if only_to_look else "get create update delete"
        return rights_on(CONFIG_MAPS, namespace, verbs, inventory_name(app))

    def inventory(self) -> set[Ref]:
        return decode(self._stored) if self._stored else set()

    def content(self) -> Content:
        live = filter(self.owns, self.api.read(self.inventory()).values())
        return Content(objects=in_install_order(owned(obj, (_MANAGER,)) for obj in live))

    def meta(self, refs: Collection[Ref]) -> InternalAppMeta:
        return meta_of({_APP: self.app}, refs)

    def retire(self, *, keep_history: bool = False) -> None:
        self.api.delete(CONFIG_MAPS, self.namespace, inventory_name(self.app))
        self._take(None)

    def check(self, work: Work) -> None:
        refuse_repeats(work.plan.changed)

    def apply(self, work: Work) -> None:
        plan, declared = work.plan, {step.ref for step in work.plan.steps}
        self._list(declared | plan.doomed.keys())
        parallel_map(
            self._shield, [step.live for step in plan.changed if step.live and without_last_applied(step.live)]
        )
        self.kubectl.apply([self._marked(step.desired) for step in plan.changed], _MANAGER, self._options(_FOR_APPLY))
        self.remove(work)
        self._list(declared)

    def remove(self, work: Work) -> None:
        self.kubectl.finalize_first(work.plan.doomed)
        # Another app may have adopted an object while the apply ran.
        still = self.api.read(work.plan.doomed, metadata_only=True) if work.plan.changed else work.plan.doomed
        self.kubectl.delete({ref: obj for ref, obj in still.items() if self.owns(obj)}, self._options(_FOR_DELETE))

    def _shield(self, live: Object) -> None:
        """On seeing this annotation, kubectl takes over the fields of whoever wrote it, and drops the undeclared."""
        if kind := self.api.kind_of(live):
            self.api.edit(kind, live, without_last_applied, verb=self.write_verb)

    def _marked(self, obj: Object) -> Object:
        return with_metadata(obj, labels={_APP: self.app}, annotations={_NAMESPACE: self.namespace})

    def _options(self, names: Collection[str]) -> list[str]:
        return [option for option in self.options if option.partition("=")[0] in names]

    def _list(self, refs: set[Ref]) -> None:
        if self._stored is None or refs != self.inventory():
            stored = self.api.store(CONFIG_MAPS, encode(self.namespace, self.app, refs))
            self._take(stored)

    def _take(self, stored: Object | None) -> None:
        self._stored = stored
        self.record = Record(self.namespace, self.app, fingerprint(stored)) if stored else None
