"""What a command answers. These values are the JSON of `-o json`, with field names in camel case."""

from typing import Any, Literal, Self

import msgspec
from msgspec import Struct, field

from kappwrap.errors import KappwrapError

SCHEMA = 1

AppStatus = Literal["succeeded", "unchanged", "failed", "rolled_back", "cancelled", "superseded", "skipped"]
Action = Literal["add", "change", "replace", "destroy"]
ErrorClass = Literal[
    "admission_denied",
    "api_mapping_missing",
    "api_error",
    "field_ownership_conflict",
    "immutable_field",
    "namespace_missing",
]
Readiness = Literal["ready", "progressing", "pending", "failed"]
RevisionStatus = Literal["pending", "deployed", "superseded", "failed", "interrupted", "deleted"]


class Value(Struct, frozen=True, kw_only=True, rename="camel"):
    def to_dict(self) -> dict[str, Any]:
        """The value as it appears in JSON."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


class Failure(Value, frozen=True):
    code: str
    message: str
    hint: str = ""

    @classmethod
    def of(cls, error: KappwrapError) -> Self:
        return cls(error.code, error.message, error.hint)


class About(Value, frozen=True):
    """Starts with the four fields of a Ref, so `Change(*astuple(ref), action=...)` names an object."""

    group: str
    kind: str
    namespace: str
    name: str


class Field(Value, frozen=True):
    path: str
    manager: str | None = None  # who wrote the live value, where that is not the app's engine


class Change(About, frozen=True, kw_only=True):
    action: Action
    diff: str = ""  # unified, secrets masked
    hook: str | None = None  # the events that run it, such as "pre-install,pre-upgrade"
    fields: tuple[Field, ...] = ()  # those that change, or for a replacement the immutable ones
    checked: bool = True  # False where the server could not judge it yet; `message` says why
    error_class: ErrorClass | None = None
    message: str = ""


class Resource(About, frozen=True, kw_only=True):
    status: Readiness
    message: str = ""
    children: tuple["Resource", ...] = ()


class Health(Value, frozen=True):
    ready: int = 0
    progressing: int = 0
    pending: int = 0
    failed: int = 0
    total: int = 0


class Blocker(About, frozen=True, kw_only=True):
    reason: str
    message: str = ""
    pod: str | None = None
    container: str | None = None
    exit_code: int | None = None
    count: int = 1  # how many pods share this cause
    events: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()


class Drift(About, frozen=True, kw_only=True):
    reason: Literal["modified", "missing"]
    diff: str = ""
    fields: tuple[Field, ...] = ()


class RevisionSummary(Value, frozen=True):
    revision: int
    status: RevisionStatus
    engine: str = ""
    command: str = ""
    started_at: str = ""
    finished_at: str | None = None
    actor: str = ""
    source: str = ""
    description: str = ""
    message: str = ""  # why it failed


class GroupKind(Value, frozen=True, rename="pascal"):
    group: str
    kind: str


class LastChange(Value, frozen=True):
    namespaces: tuple[str, ...] = ()


class InternalAppMeta(Value, frozen=True):
    """How to find an app's objects: by this label, among these kinds, in these namespaces."""

    label_key: str
    label_value: str
    last_change: LastChange = LastChange()
    used_gks: tuple[GroupKind, ...] = field(default=(), name="usedGKs")

    @property
    def namespaces(self) -> tuple[str, ...]:
        return self.last_change.namespaces


class Check(Value, frozen=True):
    """One finding of `doctor`, `rbac --check` or `test`."""

    name: str
    ok: bool
    message: str = ""
    hint: str = ""
    logs: tuple[str, ...] = ()


class AppResult(Value, frozen=True, kw_only=True):
    name: str
    namespace: str | None = None
    cluster: str | None = None
    engine: str | None = None
    revision: int | None = None
    status: AppStatus = "succeeded"
    exit_code: int = 0
    error: Failure | None = None
    warnings: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    resources: tuple[Resource, ...] = ()
    health: Health | None = None
    blockers: tuple[Blocker, ...] = ()
    drift: tuple[Drift, ...] = ()
    history: tuple[RevisionSummary, ...] = ()
    meta: InternalAppMeta | None = None
    phases: dict[str, float] = {}  # seconds, in the order in which they ran
    secrets: tuple[str, ...] = ()  # the references that were resolved, never their values
    checks: tuple[Check, ...] = ()
    objects: tuple[dict[str, Any], ...] | None = None
    values: dict[str, Any] | None = None
    notes: str | None = None
    artifact: str | None = None  # what `publish` pushed, by digest


class Result(Value, frozen=True, kw_only=True):
    schema: int = SCHEMA
    kind: Literal["result"] = "result"
    command: str
    dry_run: bool = False
    exit_code: int = 0
    error: Failure | None = None
    apps: tuple[AppResult, ...] = ()
    warnings: tuple[str, ...] = ()  # those that are about no one app
    checks: tuple[Check, ...] = ()

    @classmethod
    def failed(cls, command: str, error: KappwrapError) -> Self:
        """A failure that came before any app was started."""
        return cls(command=command, exit_code=error.exit_code, error=Failure.of(error))

    @classmethod
    def of(cls, command: str, apps: tuple[AppResult, ...]) -> Self:
        """A cancelled app decides the exit code; else the first that failed does; else one that merely differs."""
        failed = sorted((app for app in apps if app.exit_code), key=lambda app: app.error is None)
        first = next((app for app in failed if app.status == "cancelled"), failed[0] if failed else None)
        if first is None:
            return cls(command=command, apps=apps)
        return cls(command=command, exit_code=first.exit_code, error=first.error, apps=apps)
