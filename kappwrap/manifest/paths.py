"""Paths to fields, such as `spec.template.spec.containers[app].image` or `data["a.b"]`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kappwrap.errors import BadInput

Path = tuple[str, ...]  # in a list, a step is an item's name, its index, or `*`

_STEP = re.compile(r"""\.?([^.\[\]"']+)|\.?\[(?:"([^"]*)"|'([^']*)'|([^\]"']+))\]""")
_SIMPLE = re.compile(r"[\w-]+")


def parse_path(text: str) -> Path:
    steps = list(_STEP.finditer(text))
    if not steps or text.startswith("/") or "".join(step[0] for step in steps) != text:
        raise BadInput(f"{text!r} is not a field path", hint='write it like spec.replicas or data["a.b"]')
    return tuple(step[step.lastindex or 0] for step in steps)


def key_text(key: str) -> str:
    return f".{key}" if _SIMPLE.fullmatch(key) else f"[{json.dumps(key, ensure_ascii=False)}]"


def values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from values_at(value[path[0]], path[1:])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if _selects(path[0], index, item):
                yield from values_at(item, path[1:])


def copied(target: Any, source: Any, path: Sequence[str]) -> Any:
    """`target` with the value that `source` has at `path`. Where `source` has none, `target` keeps its own."""
    if not path:
        return source
    step, rest = path[0], path[1:]
    if isinstance(source, dict) and step in source and isinstance(target, dict | None):
        inner = copied((target or {}).get(step), source[step], rest)
        return target if inner is None else {**(target or {}), step: inner}
    if isinstance(source, list) and isinstance(target, list):
        return [
            copied(item, twin, rest) if _selects(step, index, item) and (twin := _twin(item, index, source)) else item
            for index, item in enumerate(target)
        ]
    return target


def _selects(step: str, index: int, item: Any) -> bool:
    return step in ("*", str(index), _name(item))


def _twin(item: Any, index: int, others: list[Any]) -> Any:
    if name := _name(item):
        return next((other for other in others if _name(other) == name), None)
    return others[index] if index < len(others) else None


def _name(item: Any) -> Any:
    return item.get("name") if isinstance(item, dict) else None
