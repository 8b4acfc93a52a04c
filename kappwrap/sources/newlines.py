"""Helm 4 writes its render anew for a post-renderer, which adds or drops line breaks in some block scalars."""

from collections.abc import Sequence
from typing import Any

from kappwrap.manifest.objects import Document, dig


def restored(documents: Sequence[Document], intact: Sequence[Document]) -> list[Document]:
    """Each text as `intact` has it, where the two differ in line breaks alone."""
    twins = {_key(each): each.object for each in intact}
    return [Document(_restored(each.object, twins.get(_key(each))), each.place) for each in documents]


def _key(document: Document) -> str:
    return repr([document.object["kind"], *(dig(document.object, "metadata", key) for key in ("namespace", "name"))])


def _restored(value: Any, twin: Any) -> Any:
    if value == twin or type(value) is not type(twin):
        return value
    if isinstance(value, dict):
        return {key: _restored(item, twin.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_restored(item, dig(twin, index)) for index, item in enumerate(value)]
    return twin if isinstance(value, str) and value.replace("\n", "") == twin.replace("\n", "") else value
