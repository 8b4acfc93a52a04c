"""Values to text that every engine reads back unchanged: JSON for engines, YAML for people."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from kappwrap.manifest.objects import Object

# JSON allows these raw, but the YAML readers that engines put it through refuse or change them.
_FRAGILE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PLAIN = re.compile(r"(?:[A-Za-z_/]|--?[A-Za-z])(?:[\w./@=,+-]|:(?=[\w/])| (?=[\w/-]))*", re.ASCII)
_QUANTITY = re.compile(r"[0-9]+(?:[mkMGT]|[KMGT]i|s|h)")
_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_BLOCK = re.compile(r"[!-~][\n -~\xa1-\u2027\u202a-\ud7ff]*\n?")
_LONGEST_SIMPLE_KEY = 1000


def json_text(value: Any) -> str:
    return _FRAGILE.sub(lambda match: f"\\u{ord(match[0]):04x}", msgspec.json.encode(value).decode())


def engine_text(objects: Iterable[Object]) -> str:
    return "".join(f"---\n{json_text(obj)}\n" for obj in objects)


def yaml_stream(objects: Iterable[Object]) -> str:
    return "".join(f"---\n{yaml_text(obj)}" for obj in objects)


def yaml_text(value: Any) -> str:
    # PyYAML's dumper leaves strings such as `y` and `1e3` unquoted, which Kubernetes then retypes.
    return "\n".join(yaml_lines(value)) + "\n"


def yaml_lines(value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        return [line for key, item in value.items() for line in _entry(key, item)]
    if isinstance(value, list) and value:
        return [line for item in value for line in _item(item)]
    if isinstance(value, str) and "\n" in value and _BLOCK.fullmatch(value) and not value.endswith("\n\n"):
        body = value.removesuffix("\n").split("\n")
        return ["|" if value.endswith("\n") else "|-", *(f"  {line}" if line else "" for line in body)]
    return [_scalar(value)]


def _entry(key: str, value: Any) -> list[str]:
    name, lines = _scalar(key), yaml_lines(value)
    head = [f"{name}:"] if len(name) < _LONGEST_SIMPLE_KEY else [f"? {name}", ":"]
    if isinstance(value, dict) and value:
        return [*head, *_indented(lines)]
    if isinstance(value, list) and value:
        return [*head, *lines]
    return [*head[:-1], f"{head[-1]} {lines[0]}", *lines[1:]]


def _item(value: Any) -> list[str]:
    first, *rest = yaml_lines(value)
    return [f"- {first}", *(rest if isinstance(value, str) else _indented(rest))]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _scalar(value: Any) -> str:
    if isinstance(value, str) and (_PLAIN.fullmatch(value) or _QUANTITY.fullmatch(value)):
        return json_text(value) if value.lower() in _WORDS else value
    return json_text(value)
