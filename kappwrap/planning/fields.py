"""Who wrote which field of a live object, from its managedFields, and what an apply would make of it."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from kappwrap.manifest.objects import Object, dig
from kappwrap.manifest.paths import key_text
from kappwrap.results import Field

Trie = dict[str, Any] | None  # the server's FieldsV1 at some depth; None where nothing is owned
_GONE = object()


def entries(live: Object) -> list[Object]:
    return [entry for entry in live["metadata"].get("managedFields", ()) if entry.get("subresource") != "status"]


def is_of(entry: Object, managers: Collection[str]) -> bool:
    return entry.get("manager") in managers and not entry.get("subresource")


def union(tries: Iterable[Trie]) -> Trie:
    given = [trie for trie in tries if trie is not None]
    if len(given) < 2:
        return given[0] if given else None
    return {key: union(trie.get(key) for trie in given) for key in {key for trie in given for key in trie}}


def owners(live: Object, managers: Collection[str]) -> tuple[Trie, Trie]:
    """The fields of these managers, and everyone else's."""
    mine = union(entry.get("fieldsV1") for entry in entries(live) if is_of(entry, managers))
    return mine, union(entry.get("fieldsV1") for entry in entries(live) if not is_of(entry, managers))


def merged(live: Object, desired: Object, managers: Collection[str]) -> Object:
    """`desired` laid over `live`, less the fields that only these managers held and `desired` has dropped."""
    result: Object = _merge(live, desired, *owners(live, managers))
    return result


def owned(live: Object, managers: Collection[str]) -> Object:
    """Only the fields that these managers alone hold, and those that identify the object."""
    part = _only(live, *owners(live, managers))
    part = {} if part is _GONE else part
    identity = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    return {
        **part,
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "metadata": part.get("metadata", {}) | identity,
    }


def stranded(live: Object | None, desired: Object) -> Trie:
    """The server's default for a rolling update, which nobody owns, and which it refuses beside another strategy."""
    for key in ("strategy", "updateStrategy"):
        rolling, wanted = dig(live, "spec", key, "rollingUpdate"), dig(desired, "spec", key, "type")
        if desired["apiVersion"] == "apps/v1" and rolling and wanted not in (None, "RollingUpdate"):
            return {"f:spec": {f"f:{key}": {"f:rollingUpdate": {".": {}, **{f"f:{name}": {} for name in rolling}}}}}
    return None


def differences(before: Any, after: Any, writers: Sequence[tuple[str, Trie]], path: str = "") -> Iterator[Field]:
    """Each field that differs, with the one of `writers` that holds it."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            inner = [(name, _child(trie, key) if trie else trie) for name, trie in writers]
            yield from differences(before.get(key), after.get(key), inner, path + key_text(key))
    elif isinstance(before, list) and isinstance(after, list) and [*map(_name, before)] == [*map(_name, after)]:
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            inner = [(name, _item(trie, old) if trie else trie) for name, trie in writers]
            yield from differences(old, new, inner, f"{path}[{_name(old) or index}]")
    else:
        holder = next((name for name, trie in writers if trie is not None and _loses(before, after, trie)), None)
        yield Field(path.lstrip("."), holder)


def _loses(before: Any, after: Any, trie: Trie) -> bool:
    """In a list that others add to, an owner loses something only if one of its own items changes."""
    if not (trie and isinstance(before, list) and isinstance(after, list)):
        return True
    return any(item not in after for item in before if _item(trie, item) is not None)


def _merge(live: Any, desired: Any, mine: Trie, theirs: Trie) -> Any:
    if isinstance(live, dict) and isinstance(desired, dict):
        if {} in (mine, theirs) and live and not (mine or theirs):  # held as a whole, such as a selector
            return desired
        # A field that belongs to one type, such as rollingUpdate, cannot stay beside another type.
        retyped = "apiVersion" not in desired and live.get("type") != desired.get("type", live.get("type"))
        kept = {
            key: _rest(value, _child(mine, key), _child(theirs, key))
            for key, value in live.items()
            if not (retyped and key == "rollingUpdate")
        }
        for key, value in desired.items():
            kept[key] = _GONE if value is None else _merge(live.get(key), value, _child(mine, key), _child(theirs, key))
        return {key: value for key, value in kept.items() if value is not _GONE}
    if isinstance(live, list) and isinstance(desired, list) and (keys := _list_keys(mine, theirs)) is not None:
        left, result = list(live), []
        for item in desired:
            twin = next((each for each in left if _same_item(each, item, keys)), None)
            if twin is not None:
                left.remove(twin)
            result.append(_merge(twin, item, _item(mine, twin), _item(theirs, twin)))
        return result + [item for item in left if _item(mine, item) is None or _item(theirs, item) is not None]
    return desired


def _rest(value: Any, mine: Trie, theirs: Trie) -> Any:
    """What stays of a value that is no longer declared."""
    if mine is None or theirs == {}:
        return value
    if theirs is None:
        return _GONE
    return _merge(value, type(value)(), mine, theirs) if isinstance(value, dict | list) else value


def _only(value: Any, mine: Trie, theirs: Trie) -> Any:
    if mine and isinstance(value, dict):
        parts = {key: _only(item, _child(mine, key), _child(theirs, key)) for key, item in value.items()}
        return {key: part for key, part in parts.items() if part is not _GONE}
    if mine and isinstance(value, list):
        keys = _list_keys(mine, None) or ()
        items = [(item, _only(item, _item(mine, item), _item(theirs, item))) for item in value]
        return [
            {key: item[key] for key in keys if key in item} | part if keys else part
            for item, part in items
            if part is not _GONE
        ]
    return value if mine is not None and theirs is None else _GONE


def _child(trie: Trie, key: str) -> Trie:
    return trie.get(f"f:{key}") if trie else None


def _item(trie: Trie, item: Any) -> Trie:
    for key, inner in (trie or {}).items():
        named: Any = json.loads(key[2:]) if key[:2] in ("k:", "v:") else _GONE
        if named == item or (key[0] == "k" and all(dig(item, field) == value for field, value in named.items())):
            found: Trie = inner
            return found
    return None


def _list_keys(*tries: Trie) -> tuple[str, ...] | None:
    """The fields that identify an item; () for a set of plain values, and None for a list that is held whole."""
    for key in (key for trie in tries for key in trie or () if key != "."):
        return tuple(json.loads(key[2:])) if key[0] == "k" else ()
    return None


def _same_item(live: Any, desired: Any, keys: Sequence[str]) -> bool:
    if not keys:
        return bool(live == desired)
    defaults = {"protocol": "TCP"}
    return all((dig(desired, key) or defaults.get(key, dig(live, key))) == dig(live, key) for key in keys)


def _name(item: Any) -> Any:
    return dig(item, "name")
