"""Asking the server what one object would become."""

import re

from msgspec import Struct
from msgspec.structs import astuple, replace

from kappwrap.cluster.api import BOOKKEEPER, Api
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.discovery import Kind
from kappwrap.errors import Forbidden
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.normal import declarable
from kappwrap.manifest.objects import Object, dig
from kappwrap.planning.diffs import diff_text
from kappwrap.planning.fields import differences, entries, is_of, merged, stranded
from kappwrap.planning.likeness import covers
from kappwrap.planning.model import Ownership, Step, Style
from kappwrap.results import Action, Change, ErrorClass, Field

_IMMUTABLE = re.compile(
    r"is immutable|are immutable|may not change once set|cannot change roleRef|pod updates may not change"
    r"|updates to (?:statefulset spec|\w+ are forbidden)|may not be changed in an update"
)
_ONLY_WHILE_IT_EXISTS = re.compile(r"already exists|already allocated|exceeded quota")
_DENIED = re.compile(r"denied (?:the )?request|admission webhook|violates PodSecurity")
_CONFLICT_TRIES = 5


def is_contested(step: Step) -> bool:
    """Someone else has written to the object."""
    return step.live is not None and not all(is_of(each, (*step.managers, BOOKKEEPER)) for each in entries(step.live))


class Predictor(Struct, frozen=True):
    api: Api
    style: Style
    ownership: Ownership
    masker: Masker
    force_conflicts: bool = True

    def predict(self, step: Step, kind: Kind) -> Step:
        try:
            step, after = self._dry_run(step, kind)
        except Forbidden as error:
            return replace(self.guess(step, error.message), forbidden=error)
        except ApiError as error:
            return self._refused(step, kind, error)
        return self._compared(step, after)

    def guess(self, step: Step, why_unchecked: str) -> Step:
        """Without the server. It cannot tell a dropped field from a default, so it shows only declared fields."""
        guessed = self._compared(step, self._overlaid(step))
        change = guessed.change or self._change(step, "change")
        return replace(step, change=replace(change, checked=False, message=why_unchecked))

    def rejected(self, step: Step, error_class: ErrorClass, message: str) -> Step:
        change = self._compared(step, self._overlaid(step)).change or self._change(step, "change")
        return replace(step, change=replace(change, error_class=error_class, message=message))

    def _overlaid(self, step: Step) -> Object:
        if step.live is None:
            return step.desired
        return step.live if covers(step.live, step.desired) else merged(step.live, step.desired, ())

    def _dry_run(self, step: Step, kind: Kind) -> tuple[Step, Object]:
        query = {"dryRun": "All", "fieldManager": self.style.managers[0], "fieldValidation": "Strict"}
        wanted, ref = self.style.mark(step.desired), step.ref
        for tries_left in reversed(range(_CONFLICT_TRIES)):
            live = step.live
            try:
                if live is None and not self.style.server_side():
                    return step, self.api.request("POST", kind.path(ref.namespace), wanted, query=query)
                if live is not None and not self._applies_as_is(live, step):
                    whole = merged(live, wanted, step.managers)
                    return step, self.api.overwrite(kind, live, whole, verb=self.style.verb, query=query)
                return step, self.api.try_apply(kind, wanted, query)
            except ApiError as error:
                if error.status != 409 or not tries_left:
                    raise
                step = replace(step, live=self.api.get(kind, ref.namespace, ref.name))
        raise AssertionError("the last try raises")

    def _applies_as_is(self, live: Object, step: Step) -> bool:
        """An apply would not yet remove the fields that the engine is about to take over from another manager."""
        mine = {(each["manager"], each["operation"]) for each in entries(live) if is_of(each, step.managers)}
        return (
            self.style.server_side()
            and not stranded(live, step.desired)
            and mine <= {(self.style.managers[0], "Apply")}
        )

    def _compared(self, step: Step, after: Object) -> Step:
        if step.live is None:
            return replace(step, change=self._change(step, "add", diff_text(None, step.desired, self.masker)))
        old, new = (declarable(self.ownership.unmarked(obj)) for obj in (step.live, after))
        if old == new:
            return step
        others = [
            (each["manager"], each.get("fieldsV1")) for each in entries(step.live) if not is_of(each, step.managers)
        ]
        fields = tuple(differences(old, new, others))
        change = replace(self._change(step, "change", diff_text(old, new, self.masker)), fields=fields)
        if not self.force_conflicts and (held := [f"{each.path} by {each.manager}" for each in fields if each.manager]):
            message = f"fields are held by others: {', '.join(held)}"
            change = replace(change, error_class="field_ownership_conflict", message=message)
        return replace(step, change=change)

    def _refused(self, step: Step, kind: Kind, error: ApiError) -> Step:
        causes = error.details.get("causes") or ()
        fixed = [cause for cause in causes if _IMMUTABLE.search(cause.get("message", ""))]
        if step.live is not None and fixed and error.status == 422 and not _DENIED.search(error.message):
            return self._replacement(step, kind, [cause.get("field", "") for cause in fixed])
        if dig(error.details, "kind") == "namespaces" and error.status == 404:
            return self.rejected(step, "namespace_missing", error.message)
        denied = error.status == 403 or _DENIED.search(error.message)
        return self.rejected(step, "admission_denied" if denied else "api_error", error.message)

    def _replacement(self, step: Step, kind: Kind, paths: list[str]) -> Step:
        """Only if the new object would be accepted: otherwise the old one would be deleted for nothing."""
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        try:
            self.api.request("POST", kind.path(step.ref.namespace), self.style.mark(step.desired), query=query)
        except Forbidden as error:
            step = replace(step, forbidden=error)
        except ApiError as error:
            if not _ONLY_WHILE_IT_EXISTS.search(error.message):
                return self.rejected(step, "immutable_field", error.message)
        change = self._compared(step, self._overlaid(step)).change or self._change(step, "replace")
        fields, message = tuple(Field(path) for path in dict.fromkeys(paths)), f"{', '.join(paths)} cannot be changed"
        return replace(step, change=replace(change, action="replace", fields=fields, message=message, error_class=None))

    def _change(self, step: Step, action: Action, diff: str = "") -> Change:
        return Change(*astuple(step.ref), action=action, diff=diff)
