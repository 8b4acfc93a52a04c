"""A plan, and what planning needs to be told about an engine and about ownership."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple, replace

from kappwrap.errors import Forbidden
from kappwrap.manifest.objects import Object, Ref
from kappwrap.results import Change

Objects = Mapping[Ref, Object]


class Style(Struct, frozen=True):
    """How an engine writes."""

    managers: tuple[str, ...]  # its names in managedFields, the one in use first
    server_side: Callable[[], bool]  # a function, because finding out may take a process
    verb: str  # `update` or `patch`
    mark: Callable[[Object], Object]
    replaces: Callable[["Step"], str | None] = lambda _: None  # why it would delete an object in order to change it


class Ownership(Protocol):
    def is_marked(self, live: Object) -> bool:
        """It bears the mark of this app on the engine in use."""

    def owns(self, live: Object) -> bool:
        """It bears any mark of this app, and so may be deleted."""

    def objection(self, live: Object) -> str | None:
        """Why taking an object that lacks the mark needs --adopt, such as "belongs to the Helm release x"."""

    def is_claimed(self, live: Object) -> bool:
        """It is marked as some app's, or is kept for one."""

    def heir(self, ref: Ref) -> str | None:
        """The other app of the stack that now declares it, as NAMESPACE/NAME."""

    def unmarked(self, obj: Object) -> Object: ...

    def continued(self, declared: Objects, live: Objects) -> Objects:
        """The objects, with what an earlier engine put in their selectors and they must therefore keep."""


class Step(Struct, frozen=True):
    ref: Ref
    desired: Object  # as the engine is to get it, before its mark
    live: Object | None
    managers: tuple[str, ...]  # whose fields count as the app's own
    change: Change | None = None  # None if it is as it should be
    forbidden: Forbidden | None = None  # the server's answer to the dry run

    @property
    def action(self) -> str | None:
        return self.change.action if self.change else None


class Plan(Struct, frozen=True, kw_only=True):
    steps: Sequence[Step] = ()  # in install order
    shared: Sequence[Step] = ()  # a chart's crds/
    doomed: Objects = {}
    spared: Objects = {}  # dropped from the app, but left in place
    heirs: Mapping[Ref, str] = {}  # of the spared, those that pass to another app
    taken: Objects = {}  # live, declared, and not yet bearing this engine's mark
    objections: Mapping[Ref, str] = {}  # of the taken, those that need --adopt
    lost: Sequence[Ref] = ()  # once the app's, now another's
    displaced: Objects = {}  # what the engine deletes to make way for a hook of the same name
    dying: Objects = {}  # declared, but being deleted
    changes: Sequence[Change] = ()  # hooks aside

    @property
    def changed(self) -> list[Step]:
        return [step for step in self.steps if step.change]

    @property
    def replaced(self) -> dict[Ref, Object]:
        return {step.ref: step.live for step in self.steps if step.live and step.action == "replace"}

    @property
    def writes_before_engine(self) -> bool:
        return bool(self.replaced or self.taken or self.spared or any(step.change for step in self.shared))

    def sparing(self, refs: Collection[Ref]) -> "Plan":
        """The plan with these left in place, where it would have deleted them."""
        staying = {ref: obj for ref, obj in self.doomed.items() if ref in refs}
        doomed = {ref: obj for ref, obj in self.doomed.items() if ref not in staying}
        return replace(self.without(staying), doomed=doomed, spared={**self.spared, **staying})

    def without(self, refs: Collection[Ref]) -> "Plan":
        return replace(
            self,
            steps=[step for step in self.steps if step.ref not in refs],
            changes=[change for change in self.changes if Ref(*astuple(change)[:4]) not in refs],
        )
