"""Reads the API server's audit log: its own account of who asked for what."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from devkit.api import Api, Object
from devkit.waiting import wait_until

COMPONENTS = ("system:kube-controller-manager", "system:kube-scheduler", "system:sandbox-node")
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", *COMPONENTS]},
        {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True)
class Entry:
    user: str
    verb: str
    uri: str
    user_agent: str
    code: int
    object_ref: Object
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    impersonated: str
    time: str

    @property
    def is_write(self) -> bool:
        """Whether it asked to store or remove something. Dry runs, reviews and token requests do not."""
        asks_only = "dryRun=" in self.uri or self.resource.endswith("reviews") or self.subresource == "token"
        return self.verb in ("create", "update", "patch", "delete", "deletecollection") and not asks_only


class Audit:
    def __init__(self, log: Path, api: Api, seat: int) -> None:
        self._log, self._api, self._seat = log, api, seat

    def mark(self) -> int:
        """A place in the log, after every request that has been answered."""
        # An entry is written just after its reply, so send a request of our own and wait to see it.
        start, tag = self._log.stat().st_size, uuid.uuid4().hex
        self._api.request("GET", "/version", auditMark=tag)
        wait_until(lambda: tag.encode() in self._read(start), "the audit log to catch up")
        return start + self._read(start).rindex(b"\n") + 1

    def since(self, mark: int, **wanted: object) -> list[Entry]:
        """Requests after the mark whose fields equal `wanted`, less those of other seats' admin and caller."""
        end = self.mark()
        records = (json.loads(line) for line in self._read(mark, end - mark).splitlines() if b"auditMark=" not in line)
        entries = {record["auditID"]: _entry(record) for record in records if self._is_ours(record)}
        return [each for each in entries.values() if all(getattr(each, key) == value for key, value in wanted.items())]

    def _is_ours(self, record: Object) -> bool:
        uid = record["user"].get("uid", "")
        return not uid.startswith("seat-") or uid == f"seat-{self._seat}"

    def _read(self, start: int, size: int = -1) -> bytes:
        with self._log.open("rb") as file:
            file.seek(start)
            return file.read(size)


def _entry(record: Object) -> Entry:
    ref = record.get("objectRef", {})
    return Entry(
        user=record["user"].get("username", ""),
        verb=record["verb"],
        uri=record["requestURI"],
        user_agent=record.get("userAgent", ""),
        code=record.get("responseStatus", {}).get("code", 0),
        object_ref=ref,
        group=ref.get("apiGroup", ""),
        resource=ref.get("resource", ""),
        subresource=ref.get("subresource", ""),
        namespace=ref.get("namespace", ""),
        name=ref.get("name", ""),
        impersonated=record.get("impersonatedUser", {}).get("username", ""),
        time=record["requestReceivedTimestamp"],
    )
