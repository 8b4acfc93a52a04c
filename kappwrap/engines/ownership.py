"""Whose an object is, and passing it on without touching what it runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from kappwrap.engines.base import Engine
from kappwrap.engines.registry import ENGINES, PASSING, RESERVED, claim_on, unmarked
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.objects import Object, Ref, annotations_of, put, uid_of, with_metadata
from kappwrap.planning.fields import Trie, is_of, stranded, union
from kappwrap.planning.model import Objects, Plan, Style
from kappwrap.process.threads import parallel_map


class Owner(Struct, frozen=True):
    """One app's claim to objects."""

    engine: Engine
    retiring: Engine | None = None
    heir: Callable[[Ref], str | None] = lambda _: None
    is_handed_over: Callable[[Object], bool] = lambda _: False  # by another app of the stack

    @property
    def name(self) -> str:
        return f"{self.engine.namespace}/{self.engine.app}"

    @property
    def engines(self) -> Sequence[Engine]:
        return [self.engine, *([self.retiring] if self.retiring else [])]

    def is_marked(self, live: Object) -> bool:
        # A bare engine that takes an object may leave the earlier one's mark on it.
        return self.engine.owns(live) and not any(
            kind.claim(live) for kind in ENGINES.values() if kind is not type(self.engine)
        )

    def owns(self, live: Object) -> bool:
        ours = {type(engine) for engine in self.engines if engine.owns(live)}
        is_ours = bool(ours) or annotations_of(live).get(PASSING) == self.name
        return is_ours and not any(kind.claim(live) for kind in ENGINES.values() if kind not in ours)

    def objection(self, live: Object) -> str | None:
        claim, reserved = claim_on(live), annotations_of(live).get(RESERVED) or annotations_of(live).get(PASSING)
        if self.owns(live) or (claim is None and reserved == self.name) or self.is_handed_over(live):
            return None
        return (
            f"belongs to {claim}"
            if claim
            else f"is kept for the app {reserved}"
            if reserved
            else "exists and is not this app's"
        )

    def naming_apps(self, objections: Mapping[Ref, str]) -> dict[Ref, str]:
        """A mark may be just a number. Where its app has the same home as this one, it can be named."""
        named = dict(objections)
        for kind in ENGINES.values() if objections else ():
            with suppress(Forbidden, BadInput):
                for record in (each for each in kind.records(self.engine.api, self.engine.namespace) if each.claim):
                    app = f"the {kind.name} app {record.namespace}/{record.name}"
                    named = {ref: why.replace(record.claim, app) for ref, why in named.items()}
        return named

    def is_claimed(self, live: Object) -> bool:
        return bool(claim_on(live) or annotations_of(live).keys() & {RESERVED, PASSING})

    def unmarked(self, obj: Object) -> Object:
        return unmarked(obj)

    def continued(self, declared: Objects, live: Objects) -> Objects:
        for kind in ENGINES.values():
            declared = kind.continued(declared, live)
        return declared

    def hand_over(self, plan: Plan, *, reserve: bool = True) -> None:
        """Strips the marks of what leaves the app and of what enters it. An annotation bridges a crash in between."""
        api, style = self.engine.api, self.engine.style
        managers = {step.ref: step.managers for step in plan.steps}

        def edit(ref: Ref) -> None:
            found = plan.taken.get(ref) or plan.spared[ref]

            def changed(live: Object) -> Object | None:
                if uid_of(live) != uid_of(found) or (ref in plan.spared and not self.owns(live)):
                    return None
                bare = _inheriting(unmarked(live), style, managers[ref]) if ref in plan.taken else unmarked(live)
                key = PASSING if ref in plan.taken or ref in plan.heirs else RESERVED
                return with_metadata(bare, annotations={key: plan.heirs.get(ref, self.name)} if reserve else None)

            if kind := api.kind_of(found):
                api.edit(kind, found, changed, verb=style.verb)

        parallel_map(edit, [*plan.spared, *plan.taken])

    def claim_stranded(self, plan: Plan) -> None:
        """A server-side apply removes only fields that its manager owns."""
        api, style = self.engine.api, self.engine.style
        for step in plan.changed:
            fields, kind = stranded(step.live, step.desired), api.kind_of(step.desired)
            if fields and kind and step.live and style.server_side():
                api.edit(kind, step.live, partial(_inheriting, style=style, others=(), more=fields), verb=style.verb)


def _inheriting(live: Object, style: Style, others: Sequence[str], more: Trie = None) -> Object:
    """Gives the engine the fields of those who deployed the object before it."""
    entries = live["metadata"].get("managedFields") or []
    earlier = [entry for entry in entries if is_of(entry, (*style.managers, *others))]
    if not earlier:
        return live
    heir = {
        **earlier[-1],
        "manager": style.managers[0],
        "operation": "Apply" if style.server_side() else "Update",
        "fieldsV1": union([more, *(entry.get("fieldsV1") for entry in earlier)]),
    }
    inherited: Object = put(
        live, ("metadata", "managedFields"), [heir, *(each for each in entries if each not in earlier)]
    )
    return inherited
