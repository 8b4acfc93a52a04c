"""One YAML document to plain values. It works on the C parser's events, so no input can exhaust the stack."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import yaml

from kappwrap.manifest.scalars import number, typed

MAX_DEPTH = 200
MAX_ALIASED = 16 * 2**20  # roughly the bytes that aliases may add to one document

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE = object()  # the key `<<`
_NO_KEY = object()


class ParseError(Exception):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line  # counted from 0 within the document


def parse(text: str, *, unique_keys: bool = False) -> Any:
    try:
        return _build(_Loader(text), unique_keys)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise ParseError(" ".join(filter(None, (error.problem, error.context))), mark.line if mark else 0) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise ParseError(f"the character U+{error.character:04X} is not allowed", line) from None


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line, counted from 1, of the deepest step of `path` that a well-formed document has."""
    node, line = next((node for node in yaml.compose_all(text, _Loader) if node.value), None), 0
    for step in path:
        if isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == step]):
            line, node = found[0][0].start_mark.line, found[0][1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
        else:
            break
    return line + 1


def _build(loader: Any, unique_keys: bool) -> Any:
    outer: list[tuple[Any, Any, str | None, int]] = []  # each open collection's parent, key, anchor and offset
    anchors: dict[str, tuple[Any, int]] = {}
    current: Any = []
    key: Any = _NO_KEY
    aliased = 0
    while (event := loader.get_event()) is not None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _scalar(event, is_key=key is _NO_KEY and type(current) is dict)
            if event.anchor:
                anchors[event.anchor] = value, len(event.value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(outer) >= MAX_DEPTH:
                raise ParseError(f"it is nested more than {MAX_DEPTH} levels deep", event.start_mark.line)
            outer.append((current, key, event.anchor, event.start_mark.index + aliased))
            current, key = {} if kind is yaml.MappingStartEvent else [], _NO_KEY
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = current
            current, key, anchor, start = outer.pop()
            if anchor:
                anchors[anchor] = value, event.end_mark.index + aliased - start
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise ParseError(f"the alias *{event.anchor} has no anchor before it", event.start_mark.line)
            value, size = anchors[event.anchor]
            aliased += size
            if aliased > MAX_ALIASED:
                raise ParseError(f"its aliases expand to more than {MAX_ALIASED >> 20} MB", event.start_mark.line)
        else:
            continue

        if type(current) is list:
            current.append(value)
        elif key is _NO_KEY:
            key = value if type(value) is str or value is _MERGE else _key(value, event.start_mark.line)
            if unique_keys and key in current:
                raise ParseError(f"the key {key!r} is given twice", event.start_mark.line)
        else:
            if key is _MERGE:
                _merge(current, value, event.start_mark.line, yielding=unique_keys)
                unique_keys = False  # from here on, a repeated key may be an override of a merged one
            else:
                current[key] = value
            key = _NO_KEY
    if anchors and current and depth(current[0]) > MAX_DEPTH:
        raise ParseError(f"its aliases nest it more than {MAX_DEPTH} levels deep", 0)
    return current[0] if current else None


def depth(value: Any) -> int:
    """How deep `value` is nested, counted no further than just past the limit."""
    level, levels = [value], 0
    while levels <= MAX_DEPTH and (level := [each for each in level if isinstance(each, dict | list)]):
        level = [child for each in level for child in (each.values() if isinstance(each, dict) else each)]
        levels += 1
    return levels


def _scalar(event: Any, *, is_key: bool) -> Any:
    if event.implicit[0]:
        return _MERGE if is_key and event.value == "<<" else typed(event.value)
    tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
    try:
        if tag == "binary":
            return base64.b64decode(event.value).decode(errors="replace")
        if tag == "float":
            return number(event.value)
    except ValueError:
        raise ParseError(f"the value is not a valid !!{tag}", event.start_mark.line) from None
    return typed(event.value) if tag in ("int", "bool", "null") else event.value


def _key(value: Any, line: int) -> str:
    if value is None or isinstance(value, dict | list):
        raise ParseError("a key must be text; if this is a template, render it first", line)
    return json.dumps(value)


def _merge(target: dict[str, Any], value: Any, line: int, *, yielding: bool) -> None:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, dict) for part in parts):
        raise ParseError("`<<` needs a mapping or a list of mappings", line)
    # In Kubernetes a merge overrides the keys before it. In kappwrap's own file it follows the YAML standard.
    written = dict(target) if yielding else {}
    for part in (*reversed(parts), written):
        target.update(part)
