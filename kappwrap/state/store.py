"""An app's revisions, as Secrets in its home namespace."""

import base64
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from kappwrap.cluster.api import SECRETS, Api
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, annotations_of, dig, labels_of, ref_of, with_metadata
from kappwrap.manifest.packing import gunzipped, gzipped
from kappwrap.process.threads import parallel_map
from kappwrap.state.revision import FORMAT, Content, Revision, content_from, surplus, with_superseded

APP = "kappwrap.dev/history-of"
_HEADER = "kappwrap.dev/revision"
_PART = "kappwrap.dev/part"
_PIECE = 900_000  # bytes; a Secret holds 1 MiB


def store_rights(namespace: str) -> Iterator[Right]:
    return rights_on(SECRETS, namespace, "get list create update delete")


def histories(api: Api, namespace: str) -> dict[tuple[str, str], list[Object]]:
    """The records of every app in a namespace, or in all for "", by namespace and name."""
    found = defaultdict(list)
    for record in api.list(SECRETS, namespace, labels=APP, metadata_only=True).items:
        found[record["metadata"]["namespace"], labels_of(record)[APP]].append(record)
    return found


def revisions_in(records: Iterable[Object]) -> list[Revision]:
    return with_superseded([_header(record) for record in records if _PART not in labels_of(record)])


class Store:
    def __init__(self, api: Api, namespace: str, app: str) -> None:
        self.api, self._namespace, self._app = api, namespace, app
        records = api.list(SECRETS, namespace, labels=f"{APP}={app}", metadata_only=True).items
        self._parts = {record["metadata"]["name"] for record in records if _PART in labels_of(record)}
        self._contents: dict[int, Content] = {}
        self._written: dict[str, Object] = {}
        self.revisions = revisions_in(records)  # newest first

    @property
    def newest(self) -> Revision | None:
        return self.revisions[0] if self.revisions else None

    def content(self, revision: Revision) -> Content:
        if revision.number not in self._contents:
            name = self._name(revision)
            secrets = parallel_map(lambda each: self.api.get(SECRETS, self._namespace, each), (name, *revision.parts))
            try:
                packed = b"".join(base64.b64decode(dig(secret, "data", "content")) for secret in secrets)
                content = content_from(gunzipped(packed))
                if not all(ref.name for ref in content.inventory):
                    raise ValueError("it is incomplete")
            except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError):
                raise _damaged(self._namespace, name) from None
            self._contents[revision.number] = content
        return self._contents[revision.number]

    def write(self, revision: Revision, content: Content) -> Revision:
        """The Secret with the header goes last, so a revision is whole or absent."""
        packed = gzipped(msgspec.json.encode(content), level=3)
        first, *rest = (packed[start : start + _PIECE] for start in range(0, len(packed), _PIECE))
        stem = f"{self._name(revision)}.{os.urandom(3).hex()}"
        revision = replace(revision, parts=tuple(f"{stem}-{index}" for index in range(len(rest))))
        self._parts.update(revision.parts)
        for name, piece in zip(revision.parts, rest, strict=True):
            self._put(name, piece, {"labels": {APP: self._app, _PART: "true"}})
        self._put(self._name(revision), first, {"labels": {APP: self._app}, "annotations": _annotation(revision)})
        self._contents[revision.number] = content
        return self._remember(revision)

    def update(self, revision: Revision) -> Revision:
        name = self._name(revision)
        if secret := self._written.pop(name, None) or self.api.get(SECRETS, self._namespace, name):
            self.api.edit(SECRETS, secret, lambda stored: with_metadata(stored, annotations=_annotation(revision)))
        return self._remember(revision)

    def trim(self, limit: int) -> None:
        self._remove(surplus(self.revisions, limit))

    def erase(self) -> None:
        self._remove(self.revisions)

    def _remove(self, revisions: list[Revision]) -> None:
        for revision in reversed(revisions):  # the newest names all that may be left, so it goes last
            self.api.delete(SECRETS, self._namespace, self._name(revision))
        self.revisions = [revision for revision in self.revisions if revision not in revisions]
        used = {part for revision in self.revisions for part in revision.parts}
        for part in self._parts - used:
            self.api.delete(SECRETS, self._namespace, part)
        self._parts = used

    def _remember(self, revision: Revision) -> Revision:
        self.revisions = with_superseded(
            [revision, *(each for each in self.revisions if each.number != revision.number)]
        )
        return revision

    def _put(self, name: str, piece: bytes, metadata: Object) -> None:
        metadata = {"name": name, "namespace": self._namespace, **metadata}
        self._written = {
            name: self.api.store(SECRETS, {"metadata": metadata, "type": _HEADER, "data": {"content": piece}})
        }

    def _name(self, revision: Revision) -> str:
        return f"kappwrap.{self._app}.v{revision.number}"


def _annotation(revision: Revision) -> dict[str, str]:
    return {_HEADER: msgspec.json.encode(revision).decode()}


def _header(record: Object) -> Revision:
    ref = ref_of(record)
    try:
        header = msgspec.json.decode(annotations_of(record).get(_HEADER, ""))
        if isinstance(version := dig(header, "format"), int) and version > FORMAT:
            raise BadInput(
                f"the record {ref} has format {version}, and this kappwrap reads up to {FORMAT}",
                hint="upgrade kappwrap; nothing was changed",
            )
        revision = msgspec.convert(header, Revision)
    except (msgspec.DecodeError, msgspec.ValidationError):
        raise _damaged(ref.namespace, ref.name) from None
    if ref.name != f"kappwrap.{labels_of(record)[APP]}.v{revision.number}":
        raise _damaged(ref.namespace, ref.name)
    return revision


def _damaged(namespace: str, name: str) -> BadInput:
    return BadInput(
        f"the record Secret {namespace}/{name} is damaged, so nothing was changed",
        hint=f"restore it, or give that revision up with `kubectl -n {namespace} delete secret {name}`",
    )
