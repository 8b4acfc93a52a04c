"""One spelling for each object, so that every engine is handed the same and equal things compare equal."""

import base64
import re
import zlib
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import (
    BUILT_IN_GROUPS,
    Document,
    Object,
    annotations_of,
    is_secret,
    put,
    without_metadata,
)

_SERVER_SET = frozenset(
    {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}
    | {"deletionTimestamp", "deletionGracePeriodSeconds"}
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_TEXT_MAPS = frozenset({"data", "binaryData", "stringData", "labels", "annotations", "matchLabels", "nodeSelector"})
_NAMELESS = ("kapp.k14s.io/v1alpha1",)  # documents for an engine, which are usually written without a name
_UNFIT_IN_A_NAME = re.compile(r"[/%\x00-\x1f]|^\.\.?$")


def declarable(obj: Object) -> Object:
    """The object without its status and the metadata that the server writes."""
    obj = without_last_applied(obj) or obj
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _SERVER_SET and value}
    head = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    return head | {key: value for key, value in obj.items() if key not in head and key != "status"}


def without_last_applied(obj: Object) -> Object | None:
    """None if it has no such annotation: a client-side apply's copy of the whole object, Secret values included."""
    return without_metadata(obj, lambda key, _: key == _LAST_APPLIED) if _LAST_APPLIED in annotations_of(obj) else None


def normalised(document: Document) -> Document:
    obj, place = document.object, document.place
    if obj["apiVersion"] in _NAMELESS and not obj["metadata"].get("name"):
        obj = put(obj, ("metadata", "name"), f"config-{zlib.crc32(repr(obj).encode()):08x}")
    _check_metadata(obj, place)
    obj = declarable(obj)
    if obj["apiVersion"].rpartition("/")[0] in BUILT_IN_GROUPS:
        obj = _without_nulls(obj)
    if is_secret(obj):
        # A key dropped from stringData would stay in the Secret for ever.
        plain = _text_map(obj.pop("stringData", None), "stringData", place)
        encoded = {key: "".join(text.split()) for key, text in _text_map(obj.get("data"), "data", place).items()}
        obj["data"] = encoded | {key: base64.b64encode(text.encode()).decode() for key, text in plain.items()}
    return Document(obj, place)


def _without_nulls(value: Any) -> Any:
    """A template with an unset value leaves `key:`. On a create that means nothing, and on an update "delete it"."""
    if isinstance(value, list):
        return [*map(_without_nulls, value)]
    if not isinstance(value, dict):
        return value
    return {key: item if key in _TEXT_MAPS else _without_nulls(item) for key, item in value.items() if item is not None}


def _check_metadata(obj: Object, place: str) -> None:
    metadata = obj["metadata"]
    if metadata.get("name") in (None, ""):
        hint = "generateName cannot be tracked; " if metadata.get("generateName") else ""
        raise BadInput(f"{place}: the {obj['kind']} has no name", hint=f"{hint}add metadata.name")
    for field in ("name", "namespace"):
        value = metadata.get(field)
        if not isinstance(value, str | None):
            raise BadInput(f"{place}: metadata.{field} is not text", hint="put it in quotes")
        if value and _UNFIT_IN_A_NAME.search(value):
            raise BadInput(f"{place}: {value!r} cannot be a {field}", hint="use letters, digits, `-` and `.`")
    for field in ("labels", "annotations"):
        _text_map(metadata.get(field), f"metadata.{field}", place)


def _text_map(value: Any, field: str, place: str) -> dict[str, str]:
    if not isinstance(value, dict | None):
        raise BadInput(f"{place}: {field} must be a mapping", hint="write it as `key: value` lines")
    for key, item in (value or {}).items():
        if not isinstance(item, str | None):
            raise BadInput(f"{place}: the value of {key} in {field} is not text", hint="put it in quotes")
    return {key: item or "" for key, item in (value or {}).items()}
