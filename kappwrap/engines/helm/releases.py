"""Helm's records of a release: one Secret for each of its revisions."""

import base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Struct

from kappwrap.cluster.api import SECRETS, Api
from kappwrap.engines.base import Record
from kappwrap.errors import BadInput, KappwrapError
from kappwrap.manifest.objects import Object, labels_of, uid_of, with_metadata
from kappwrap.manifest.packing import gunzipped, gzipped
from kappwrap.results import RevisionStatus

# Helm copies a release's labels to its later revisions, so only the number proves who made one.
MADE = "kappwrap.dev/made"
LIMIT = 2**20

Release = dict[str, Any]

_STATUSES: dict[str, RevisionStatus] = {"deployed": "deployed", "failed": "failed", "uninstalled": "deleted"}


class Version(Struct, frozen=True):
    """What a record's labels say."""

    namespace: str
    release: str
    number: int
    status: str
    uid: str
    is_ours: bool

    @property
    def secret(self) -> str:
        return f"sh.helm.release.v1.{self.release}.v{self.number}"

    @property
    def is_unfinished(self) -> bool:
        return self.status.startswith("pending") or self.status == "uninstalling"

    def record(self) -> Record:
        status = "pending" if self.is_unfinished else _STATUSES.get(self.status, "superseded")
        return Record(self.namespace, self.release, f"{self.uid} {self.status}", status, self.number)


def versions(api: Api, namespace: str, release: str | None = None) -> list[Version]:
    """Newest first."""
    selector = f"owner=helm,name={release}" if release else "owner=helm,name"
    found = [
        Version(
            obj["metadata"]["namespace"],
            labels["name"],
            int(number),
            labels.get("status", ""),
            uid_of(obj),
            labels.get(MADE) == number,
        )
        for obj in api.list(SECRETS, namespace, labels=selector, metadata_only=True).items
        if (number := (labels := labels_of(obj)).get("version", "")).isdecimal()
    ]
    return sorted(found, key=lambda version: -version.number)


def read(api: Api, version: Version) -> Release:
    secret = api.get(SECRETS, version.namespace, version.secret)
    return _decode(secret) if secret else {}


def edit(api: Api, version: Version, change: Callable[[Release], Release]) -> None:
    def changed(secret: Object) -> Object:
        release = change(_decode(secret))
        labelled = with_metadata(secret, labels={"status": release["info"]["status"]})
        return labelled | {"data": {"release": packed(msgspec.json.encode(release))}}

    if secret := api.get(SECRETS, version.namespace, version.secret):
        api.edit(SECRETS, secret, changed)


@contextmanager
def manifest_swapped(api: Api, version: Version, manifest: str) -> Iterator[None]:
    """Helm acts on what a record's manifest lists. The history gets its own back afterwards."""
    original: list[str] = []

    def swap(release: Release) -> Release:
        original.append(release.get("manifest", ""))
        return release | {"manifest": manifest}

    edit(api, version, swap)
    try:
        yield
    finally:
        with suppress(KappwrapError):  # no later run relies on it
            late = api.within(api.budget.afterwards(1)) if api.budget.reason else api
            edit(late, version, lambda release: release | {"manifest": original[0]})


def packed(release: bytes) -> bytes:
    return base64.b64encode(gzipped(release))


def manifest_text(documents: Iterable[tuple[str, str]]) -> str:
    """From each object's template and JSON. A manifest may not be empty."""
    return "".join(f"---\n# Source: {source}\n{text}\n" for source, text in documents) or "# no objects\n"


def _decode(secret: Object) -> Release:
    try:
        compressed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        return msgspec.json.decode(gunzipped(compressed), type=Release)
    except (KeyError, ValueError, msgspec.DecodeError):
        name = f"{secret['metadata']['namespace']}/{secret['metadata']['name']}"
        raise BadInput(f"Helm's record Secret {name} is damaged", hint="restore or delete it") from None
