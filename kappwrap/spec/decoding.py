"""Plain data to typed settings, with errors that say which key is wrong and what was probably meant."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from kappwrap.errors import BadInput

T = TypeVar("T")
KeyPath = tuple[str | int, ...]

_JSON_WORDS = {
    "array": "a list",
    "object": "a mapping",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "nothing",
}


class BadSetting(BadInput):
    """Bad input at a known key, so that a file can add the line."""

    def __init__(self, path: KeyPath, problem: str, *, hint: str = "") -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        super().__init__(f"{where}: {problem}" if where else problem, hint=hint)
        self.path, self.problem = path, problem

    def as_flag(self) -> BadInput:
        key = str(self.path[0])
        irregular = {"name": "-a", "files": "-f", "rawOptions": "--raw-option"}
        flag = irregular.get(key) or "--" + re.sub("[A-Z]", r"-\g<0>", key).lower()
        return BadInput(f"{flag}: {self.problem}", hint=self.hint)

    def under(self, *path: str | int) -> "BadSetting":
        return BadSetting((*path, *self.path), self.problem, hint=self.hint)


def convert(data: Any, into: type[T], path: KeyPath = ()) -> T:
    try:
        return msgspec.convert(data, into)
    except msgspec.ValidationError as error:
        # msgspec's own message leaves mapping keys out of the path.
        _find_fault(data, inspect.type_info(into), path)
        problem, _, inner = str(error).partition(" - at `$")
        problem = re.sub(r"`([a-z |]+)`", lambda match: _in_words(match[1]), problem)
        key = inner.strip(".`").replace("[", ".").split(".")[0]
        hint = "put text that looks like a number or a truth value in quotes" if "Expected text" in problem else ""
        hint = "add it" if "missing required" in problem else hint
        raise BadSetting(
            (*path, key) if key else path, problem[0].lower() + problem[1:], hint=hint or "correct its value"
        ) from None


def nearest(word: str, known: Iterable[str]) -> str:
    """A hint that names the closest known word, or all of them."""
    import difflib

    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f"did you mean {by_lower[close[0]]}?" if close else f"choose from: {', '.join(sorted(by_lower.values()))}"


def _in_words(types: str) -> str:
    return " or ".join(_JSON_WORDS.get(name, name) for name in types.removesuffix(" | null").split(" | "))


def _find_fault(data: Any, info: inspect.Type, path: KeyPath) -> None:
    """Raises for an unknown key, or for the innermost settings that do not convert."""
    if isinstance(info, inspect.StructType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key, value in data.items():
            if key not in fields:
                raise BadSetting((*path, key), "unknown key", hint=nearest(key, fields))
            _check_inside(value, fields[key], (*path, key))


def _check_inside(data: Any, info: inspect.Type, path: KeyPath) -> None:
    options: Sequence[inspect.Type] = info.types if isinstance(info, inspect.UnionType) else [info]
    for option in options:
        if isinstance(option, inspect.StructType):
            convert(data, option.cls, path)
        elif isinstance(option, inspect.DictType) and isinstance(data, dict):
            for key, value in data.items():
                _check_inside(value, option.value_type, (*path, key))
        elif isinstance(option, inspect.CollectionType) and isinstance(data, list):
            for index, value in enumerate(data):
                _check_inside(value, option.item_type, (*path, index))
