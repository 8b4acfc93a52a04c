"""What every engine must be able to do for one app. A fourth engine is one more subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from kappwrap.cluster.api import Api
from kappwrap.cluster.connection import Connection
from kappwrap.cluster.rights import Right
from kappwrap.engines.batches import Kubectl
from kappwrap.engines.output import Console
from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Document, Object, Ref
from kappwrap.planning.model import Objects, Plan, Style
from kappwrap.results import Check, GroupKind, InternalAppMeta, LastChange, RevisionStatus
from kappwrap.sources.chart import Chart
from kappwrap.state.revision import Content


class Record(Struct, frozen=True):
    """An engine's own record of an app."""

    namespace: str
    name: str
    fingerprint: str = ""  # differs after every run of the engine that changed something
    status: RevisionStatus = "deployed"
    number: int | None = None  # where the engine keeps a history
    claim: str = ""  # what `Engine.claim` says of its objects, where that does not name the app


class Work(Struct, frozen=True, kw_only=True):
    plan: Plan
    directives: Sequence[Object] = ()
    chart: Chart | None = None
    rendered: Sequence[Document] = ()  # what the chart gave for the plan
    # For an engine that renders the chart again: its documents to the objects that it is to apply.
    finish: Callable[[Sequence[Document]], Iterable[Object]] | None = None
    hooks: Sequence[Object] = ()
    on_hooks: Callable[[Iterable[Ref]], None] = lambda _: None  # gets their real names, which may be random
    restores: str = ""  # the fingerprint of the engine's own revision that this goes back to
    skip_hooks: bool = False
    wait: bool = True
    description: str = ""


class Engine(ABC):
    name: ClassVar[str]
    runs_charts: ClassVar[bool] = False  # with their hooks
    standing_verbs: ClassVar[str] = "get"  # what it needs on each of the app's kinds, changed or not
    write_verb: ClassVar[str] = "patch"
    allowed_options: ClassVar[Collection[str]]

    def __init__(
        self, app: str, namespace: str, connection: Connection, api: Api, console: Console, options: Sequence[str]
    ) -> None:
        self.app, self.namespace, self.connection, self.api = app, namespace, connection, api
        self.console, self.options = console, options
        self.record: Record | None = None  # as of the last `load`

    @classmethod
    def check_options(cls, options: Iterable[str]) -> None:
        for option in options:
            if option.partition("=")[0] not in cls.allowed_options:
                raise BadInput(
                    f"the raw option {option.partition('=')[0]} is not allowed for {cls.name}",
                    hint=f"write each as --name or --name=value, from: {', '.join(sorted(cls.allowed_options))}",
                )

    # Marks

    @property
    @abstractmethod
    def style(self) -> Style: ...

    @abstractmethod
    def owns(self, live: Object) -> bool: ...

    @staticmethod
    @abstractmethod
    def claim(live: Object) -> str | None:
        """The app that this engine's mark on the object names, in words."""

    @staticmethod
    @abstractmethod
    def is_mark(key: str, value: str) -> bool:
        """Whether a label or an annotation is this engine's and not the user's."""

    @staticmethod
    def continued(declared: Objects, live: Objects) -> Objects:
        """The objects, with whatever this engine once put in them that they must keep under any engine."""
        return declared

    @staticmethod
    def is_directive(document: Document) -> bool:
        """Whether a document instructs this engine and is no object for the cluster."""
        return False

    # Its record

    @abstractmethod
    def load(self) -> None:
        """Read the engine's record into `self.record`."""

    @classmethod
    @abstractmethod
    def records(cls, api: Api, namespace: str) -> Iterator[Record]:
        """Every app of this engine in a namespace, or in all for ""."""

    @classmethod
    @abstractmethod
    def record_rights(cls, namespace: str, app: str, *, only_to_look: bool) -> Iterator[Right]: ...

    @abstractmethod
    def inventory(self) -> set[Ref]:
        """All that the engine may have made."""

    @abstractmethod
    def content(self) -> Content:
        """What is deployed, as well as the engine knows, for an app that has no revision yet."""

    @abstractmethod
    def meta(self, refs: Collection[Ref]) -> InternalAppMeta: ...

    def next_number(self) -> int | None:
        return None

    def repair(self, claimed: int | None, *, recover: bool) -> str | None:
        """Mend what a dead run left, and say what was done. `claimed` is the number that it was to get."""
        return None

    def trim(self, keep: Collection[int | None], limit: int) -> None:
        return None

    @abstractmethod
    def retire(self, *, keep_history: bool = False) -> None:
        """Delete the engine's record and nothing else."""

    # Writing

    @property
    def kubectl(self) -> Kubectl:
        return Kubectl(self.connection, self.api, self.console)

    def check(self, work: Work) -> None:
        """Refuse, before any write, what this engine cannot do."""
        return

    @abstractmethod
    def apply(self, work: Work) -> None: ...

    @abstractmethod
    def remove(self, work: Work) -> None:
        """Start deleting the plan's doomed objects. The record stays until they have gone."""

    def hooks(self, event: str) -> list[Object]:
        """The deployed hooks whose event holds this word, such as `delete` or `test`."""
        return []

    def due_hooks(self, rendered: Sequence[Object], restores: str) -> list[Object]:
        """The hooks that an `apply` with these would run."""
        return []

    def test(self) -> list[tuple[Ref, Check]]:
        raise BadInput(f"{self.app} runs on {self.name}, which has no tests", hint="tests are a Helm chart's hooks")


def meta_of(label: Mapping[str, str], refs: Collection[Ref]) -> InternalAppMeta:
    [(key, value)] = label.items()
    namespaces = sorted({ref.namespace or "(cluster)" for ref in refs})  # as kapp spells it
    kinds = tuple(GroupKind(*group_kind) for group_kind in sorted({ref.group_kind for ref in refs}))
    return InternalAppMeta(key, value, LastChange(tuple(namespaces)), kinds)
