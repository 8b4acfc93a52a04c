"""What a run reports while it lasts. The terminal, JSON lines and the live page all read this one stream."""

import time
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field

from kappwrap.results import SCHEMA, AppResult, Change, Health, Resource, Result, Value


class Phase(Value, frozen=True):
    name: str  # load, lock, repair, render, plan, hooks, apply, wait, delete, rollback
    state: Literal["started", "finished", "failed"]
    seconds: float | None = None


class Message(Value, frozen=True):
    text: str
    level: Literal["info", "warning"] = "info"
    source: Literal["kappwrap", "kubernetes", "log"] = "kappwrap"
    about: str | None = None  # an object, such as "Pod shop/web-6d4"


class Output(Value, frozen=True):
    stream: Literal["stdout", "stderr"]
    text: str  # as the engine wrote it: any number of lines, perhaps ending in mid-line


class Diff(Value, frozen=True):
    changes: tuple[Change, ...]


class Resources(Value, frozen=True):
    changed: tuple[Resource, ...]  # every object at first, then only those whose status or message changed


Payload = Phase | Message | Output | Diff | Resources | Health | AppResult | Result
Emit = Callable[[Payload], None]

KINDS: dict[type[Payload], str] = {
    Phase: "phase",
    Message: "event",
    Output: "output",
    Diff: "diff",
    Resources: "resources",
    Health: "health",
    AppResult: "summary",
    Result: "result",
}


class Event(Struct, frozen=True):
    payload: Payload
    app: str | None = None
    namespace: str | None = None
    cluster: str | None = None
    ts: float = field(default_factory=time.time)

    @property
    def kind(self) -> str:
        return KINDS[type(self.payload)]

    def to_dict(self) -> dict[str, Any]:
        """The event as a line of `-o jsonl` holds it."""
        stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(self.ts))}.{int(self.ts % 1 * 1000):03}Z"
        where = {"app": self.app, "namespace": self.namespace, "cluster": self.cluster}
        return {"schema": SCHEMA, "ts": stamp, **where, "kind": self.kind, self.kind: self.payload.to_dict()}


OnEvent = Callable[[Event], None]
