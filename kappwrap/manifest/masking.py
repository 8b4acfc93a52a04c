"""Keeping secret values out of everything that is shown."""

import base64
import binascii
import codecs
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from kappwrap.manifest.objects import Object, is_secret

MASK = "***"
# Not base64, so the API server rejects a masked Secret that is applied by mistake.
HIDDEN, HIDDEN_BEFORE, HIDDEN_AFTER = "*** (masked)", "*** (before)", "*** (after)"

_SHORTEST = 6
_SHORTEST_LINE = 20  # a shorter line of a many-line secret, such as `enabled: true`, is too common to hide
_MANY = 200  # past this many values it is quicker to index the text than to search it for each


class Masker:
    """Knows secret values and hides them, plain and in base64. Any thread may add to it."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._by_start: dict[str, tuple[str, ...]] = {}
        self._short_starts: set[str] = set()
        self._longest = 0
        self._whole: set[str] = set()
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for form in (form for value in values for form in _forms(value) if len(form) >= _SHORTEST):
            start = form[:_SHORTEST]
            known = self._by_start.get(start, ())
            if form not in known:
                self._by_start[start] = (*known, form)
                self._short_starts.update(start[:length] for length in range(1, _SHORTEST))
                self._longest = max(self._longest, len(form))

    def add_resolved(self, values: Collection[str]) -> None:
        """A resolved reference is hidden however short it is, wherever it is a whole value."""
        self._whole.update(filter(None, values))
        self.add(values)

    def learn(self, objects: Iterable[Object]) -> None:
        self.add(value for obj in objects for value in secret_values(obj))

    def text(self, text: str) -> str:
        if len(self._by_start) > _MANY:
            starts = [start for at in range(len(text)) if (start := text[at : at + _SHORTEST]) in self._by_start]
        else:
            starts = [start for start in list(self._by_start) if start in text]
        found = {form for start in set(starts) for form in self._by_start[start] if form in text}
        for form in sorted(found, key=len, reverse=True):
            text = text.replace(form, MASK)
        return text

    def lines(self, lines: Sequence[str]) -> tuple[str, ...]:
        """A log's lines are masked together, since a value may span several."""
        return tuple(self.text("\n".join(lines)).split("\n")) if lines else ()

    def value(self, value: Any) -> Any:
        """A copy of plain data with secret values hidden in each string."""
        if not (self._by_start or self._whole):
            return value
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return MASK if value in self._whole else self.text(value)
        return value if self.text(str(value)) == str(value) else MASK

    def unfinished(self, text: str) -> int:
        """Where the longest end of `text` starts that more text could turn into a secret value."""
        for at in range(max(0, len(text) - self._longest + 1), len(text)):
            start = text[at : at + _SHORTEST]
            if start in self._short_starts or any(form.startswith(text[at:]) for form in self._by_start.get(start, ())):
                return at
        return len(text)


class MaskedStream:
    """Masks a pipe's output, holding back only what may be the first part of a secret value."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def feed(self, chunk: bytes) -> str:
        text = self._masker.text(self._held + self._decoder.decode(chunk))
        cut = self._masker.unfinished(text)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        rest, self._held = self._held + self._decoder.decode(b"", final=True), ""
        return rest if len(rest) < _SHORTEST else MASK


def secret_values(obj: Object) -> Iterator[str]:
    if not is_secret(obj):
        return
    for field in ("data", "stringData"):
        entries = obj.get(field)
        for value in map(str, entries.values() if isinstance(entries, dict) else ()):
            try:
                yield base64.b64decode(value, validate=True).decode() if field == "data" else value
            except (binascii.Error, ValueError):
                yield value


def masked(obj: Object, masker: Masker) -> Object:
    """A Secret's values hidden by structure, and the masker's values wherever else they are."""
    if is_secret(obj) and obj.get("data"):
        obj = {**obj, "data": dict.fromkeys(obj["data"], HIDDEN)}
    identity = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
    hidden: Object = masker.value(obj)
    return hidden | {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": hidden["metadata"] | identity}


def masked_pair(before: Any, after: Any, masker: Masker, *, everything: bool = False) -> tuple[Any, Any]:
    """Two versions of a value with secrets hidden, still differing wherever they differed."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = {key: masked_pair(before.get(key), after.get(key), masker, everything=everything) for key in before}
        added = {key: HIDDEN if everything else masker.value(after[key]) for key in after if key not in before}
        return {key: pair[0] for key, pair in pairs.items()}, {
            key: pairs[key][1] for key in before if key in after
        } | added
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        items = [masked_pair(old, new, masker) for old, new in zip(before, after, strict=True)]
        return [old for old, _ in items], [new for _, new in items]
    old, new = (HIDDEN, HIDDEN) if everything else (masker.value(before), masker.value(after))
    # What a secret replaces is likely an older secret, which the masker may not know.
    if before != after and after is not None and (old == new or (isinstance(before, str) and new == MASK)):
        return HIDDEN_BEFORE, HIDDEN_AFTER
    return old, new


def _forms(value: str) -> Iterator[str]:
    if len(value) < _SHORTEST:
        return
    yield from {value, value.strip(), "\n".join(value.strip().splitlines()), json.dumps(value)[1:-1]}
    if "\n" in value.strip():
        yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE)
    data = value.encode(errors="replace")
    yield base64.b64encode(data).decode()
    for skipped in range(3):  # inside a longer encoded text, the value starts at any of three alignments
        whole = data[skipped:]
        yield base64.b64encode(whole[: len(whole) // 3 * 3]).decode()
