"""Text from engines, pods and objects, made harmless and coloured for a terminal or a CI log."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from kappwrap.manifest.objects import Ref
from kappwrap.results import About, AppResult, Change

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# What a CI runner would obey: `::name::` at the start of a line, and the older `##[name]` anywhere in it.
_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=(?:vso|teamcity)?\[)", re.MULTILINE)
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}

MARKS = {
    "ready": ("✓", "green"),
    "progressing": ("●", "yellow"),
    "pending": ("○", "dim"),
    "failed": ("✗", "red"),
    "succeeded": ("✓", "green"),
    "unchanged": ("✓", "green"),
    "rolled_back": ("↩", "yellow"),
    "cancelled": ("■", "yellow"),
    "superseded": ("■", "dim"),
    "skipped": ("-", "dim"),
    "add": ("+", "green"),
    "change": ("~", "yellow"),
    "replace": ("±", "magenta"),
    "destroy": ("-", "red"),
}


def visible(text: str) -> str:
    """Control characters spelled out, so that text cannot move a cursor or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _COLOUR_CODE.sub("", text.replace("\r\n", "\n")))


def harmless(text: str) -> str:
    return _COMMAND.sub(r"\g<0> ", visible(text))


def json_line(value: object, *, indent: int = 0) -> str:
    encoded = msgspec.json.encode(value)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    return (
        re.sub(r"#(?=#(?:vso|teamcity)?\[)|[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
        + "\n"
    )


class Paint:
    def __init__(self, descriptor: int) -> None:
        env = os.environ
        is_wanted = os.isatty(descriptor) or env.get("FORCE_COLOR", "0") not in ("", "0")
        self.is_on = is_wanted and not env.get("NO_COLOR") and env.get("TERM") != "dumb"

    def __call__(self, text: str, style: str = "") -> str:
        text = harmless(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.is_on and style and text else text

    def mark(self, state: str) -> str:
        return self(*MARKS[state])


def named(about: About) -> str:
    return str(Ref(about.group, about.kind, about.namespace, about.name))


def title(app: AppResult) -> str:
    return " on ".join(filter(None, (app.name, app.cluster)))


def tally(changes: Iterable[Change], *, done: bool = False) -> str:
    counts = Counter[str](change.action for change in changes if not change.hook)
    words = {"add": "added", "change": "changed", "replace": "replaced", "destroy": "destroyed"}
    parts = [f"{counts[action]} {past if done else f'to {action}'}" for action, past in words.items() if counts[action]]
    return ", ".join(parts) or "no changes"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns, of cells that are already painted."""

    def width(cell: str) -> int:
        return len(_COLOUR_CODE.sub("", cell))

    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True) if room).rstrip()
        for row in rows
    ]
