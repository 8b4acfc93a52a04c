"""The list of an app's objects, as a ConfigMap. docs/formats.md describes it."""

import base64
import hashlib
from collections.abc import Iterable

import msgspec

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, Ref, dig, ref_of
from kappwrap.manifest.packing import gunzipped, gzipped

OF = "kappwrap.dev/inventory-of"
_FORMAT = "1"
_LARGEST_PLAIN = 900_000

_Tree = dict[str, dict[str, list[str]]]  # KIND.GROUP, then namespace, then names


def inventory_name(app: str) -> str:
    return f"kappwrap.{app}.inventory"


def encode(namespace: str, app: str, refs: Iterable[Ref]) -> Object:
    tree: _Tree = {}
    for ref in sorted(refs):
        tree.setdefault(f"{ref.kind}.{ref.group}".rstrip("."), {}).setdefault(ref.namespace, []).append(ref.name)
    text = msgspec.json.encode(tree)
    record: Object = {"metadata": {"name": inventory_name(app), "namespace": namespace, "labels": {OF: app}}}
    if len(text) <= _LARGEST_PLAIN:
        return record | {"data": {"format": _FORMAT, "objects": text.decode()}}
    return record | {"data": {"format": _FORMAT}, "binaryData": {"objects.gz": gzipped(text)}}


def fingerprint(record: Object) -> str:
    """Of its content, so that it holds when a backup is restored."""
    return hashlib.sha256(str(dig(record, "data", "objects") or record.get("binaryData")).encode()).hexdigest()[:16]


def decode(record: Object) -> set[Ref]:
    ref, version = ref_of(record), str(dig(record, "data", "format"))
    if version.isdecimal() and version != _FORMAT:
        raise BadInput(f"the inventory {ref} has format {version}", hint="upgrade kappwrap; nothing was changed")
    try:
        packed = dig(record, "binaryData", "objects.gz")
        text = gunzipped(base64.b64decode(packed)) if packed else record["data"]["objects"]
        tree = msgspec.json.decode(text, type=_Tree)
    except (KeyError, ValueError, msgspec.DecodeError):
        raise BadInput(
            f"the inventory {ref} is damaged, so nothing was changed",
            hint=f"run `kubectl -n {ref.namespace} delete configmap {ref.name}`; the revisions list the objects too",
        ) from None
    return {
        Ref(kind.partition(".")[2], kind.partition(".")[0], namespace, name)
        for kind, places in tree.items()
        for namespace, names in places.items()
        for name in names
    }
