"""A revision as it is stored. docs/formats.md describes it: fields may be added, and none may change its meaning."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kappwrap.manifest.objects import Object, Ref, ref_of
from kappwrap.results import RevisionStatus, RevisionSummary
from kappwrap.spec.app import Ignore, Match, ReadinessRule

FORMAT = 1


class Revision(Struct, frozen=True, kw_only=True, rename="camel"):
    """The header, which is read without the content."""

    format: int = FORMAT
    number: int
    status: RevisionStatus = "pending"
    good: bool = False  # it has been seen ready
    command: str
    engine: str
    retiring: str | None = None  # the engine that an unfinished migration is leaving
    engine_record: str = ""  # identifies the engine's own record as this revision left it
    engine_revision: int | None = None  # the number that the engine gives this revision, if it keeps a history
    target: int | None = None  # the revision that a rollback goes back to
    stack: str | None = None
    placed_by_run: bool = False  # its namespace came from -n or the context, and not from the stack's file
    started_at: str = ""
    finished_at: str | None = None
    actor: str = ""
    source: str = ""
    description: str = ""
    message: str = ""
    key: str = ""  # random; it keys the hashes in plan files
    parts: tuple[str, ...] = ()  # the Secrets that hold the content after its first piece

    @property
    def is_applied(self) -> bool:
        return self.status in ("deployed", "superseded")

    def summary(self) -> RevisionSummary:
        shown = {name: getattr(self, name) for name in RevisionSummary.__struct_fields__ if name != "revision"}
        return RevisionSummary(self.number, **shown)


class Content(Struct, frozen=True, kw_only=True, rename="camel"):
    objects: Sequence[Object] = ()
    directives: Sequence[Object] = ()  # documents for the engine itself, such as a kapp Config
    leftovers: Sequence[Ref] = ()  # what earlier revisions made and this one set out to remove
    values: dict[str, Any] = {}
    notes: str = ""
    inputs: dict[str, str] = {}
    secrets: dict[str, str] = {}  # resolved values by reference, so that they can be masked wherever they went
    hooks: Sequence[str] = ()  # each as its kind and name
    hook_secrets: Sequence[Object] = ()  # the hooks and tests that are Secrets, for masking too
    ignore: Sequence[Ignore] = ()
    readiness: Sequence[ReadinessRule] = ()

    @property
    def inventory(self) -> set[Ref]:
        return {*map(ref_of, self.objects), *self.leftovers}


def content_from(text: bytes) -> Content:
    """A user's rule may hold no unknown key, but a stored one may: a later release can have added it."""

    def known(rule: Object, kind: type[Struct]) -> Object:
        return {key: value for key, value in rule.items() if key in kind.__struct_encode_fields__}

    data = msgspec.json.decode(text, type=dict[str, Any])
    data["ignore"] = [known(rule, Ignore) for rule in data.get("ignore", ())]
    data["readiness"] = [
        known(rule, ReadinessRule) | {key: [known(each, Match) for each in rule[key]] for key in ("ready", "failed")}
        for rule in data.get("readiness", ())
    ]
    return msgspec.convert(data, Content)


def with_superseded(revisions: Sequence[Revision]) -> list[Revision]:
    """Newest first. `superseded` follows from a later revision, so it costs no write."""
    ordered, overtaken = [], False
    for revision in sorted(revisions, key=lambda revision: -revision.number):
        ordered.append(replace(revision, status="superseded") if overtaken and revision.is_applied else revision)
        overtaken |= revision.is_applied or revision.status == "deleted"
    return ordered


def surplus(revisions: Sequence[Revision], limit: int) -> list[Revision]:
    """Of revisions, newest first, those to trim. The newest and the last good one stay whatever the limit."""
    last_good = next((revision for revision in revisions if revision.good), None)
    beyond = last_good is not None and last_good not in revisions[:limit]
    return [revision for revision in revisions[max(1, limit - beyond) :] if revision is not last_good]
