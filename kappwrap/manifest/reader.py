"""Bytes, as people really save them, to values and objects."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Document
from kappwrap.manifest.parser import MAX_DEPTH, ParseError, depth, parse
from kappwrap.manifest.scalars import number

MAX_BYTES = 256 * 2**20
MAX_OBJECTS = 50_000

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SEPARATOR = re.compile(r"^\ufeff?(?:---|\.\.\.)(?=\s|\Z)|^%(?:YAML|TAG) .*", re.MULTILINE)
_PREAMBLE = re.compile(r"(?:[\s\ufeff]+|#.*)*")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]*")
_SLIPS = {
    r"^ *\t": "indent with spaces, not tabs",
    "^```": "remove the Markdown fence",
    ":\u00a0|^ *\u00a0": "replace the non-breaking space, as copied from a web page, with a plain one",
}
_JSON = msgspec.json.Decoder(float_hook=number)


def decode(data: bytes, name: str) -> str:
    encoding = next((encoding for bom, encoding in _BOMS if data.startswith(bom)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text", hint="save the file as UTF-8") from None
    # DOS tools end a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def split(text: str) -> Iterator[tuple[int, str]]:
    """Each document's text that holds more than comments, and the line on which its content starts."""
    line = 1
    for chunk in _SEPARATOR.split(text):
        start = _end(_PREAMBLE, chunk, 0)
        if start < len(chunk):
            start = chunk.rfind("\n", 0, start) + 1
            yield line + chunk.count("\n", 0, start), chunk[start:].removeprefix("\ufeff")
        line += chunk.count("\n")


def read_value(data: bytes, name: str, *, unique_keys: bool = False) -> Any:
    """The one document of a file, or None if it has none."""
    found = list(_values(decode(data, name), name, unique_keys))
    if len(found) > 1:
        raise BadInput(f"{name}:{found[1][0]}: a second document starts here", hint="this file takes only one")
    return found[0][1] if found else None


def read_documents(data: bytes, name: str) -> list[Document]:
    """The objects in a file, with lists such as `List` and `RoleList` unwrapped."""
    documents: list[Document] = []
    for line, value in _values(decode(data, name), name, False):
        documents += documents_of(value, f"{name}:{line}")
        check_count(len(documents))
    return documents


def check_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise BadInput(f"there are more than {MAX_OBJECTS:,} objects", hint="split the app into several")


def documents_of(value: Any, place: str) -> Iterator[Document]:
    if not isinstance(value, dict):
        what = "a list" if isinstance(value, list) else "plain text"
        raise BadInput(f"{place}: this is {what}, not a Kubernetes object", hint="separate objects with `---`")
    kind = value.get("kind")
    if isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items", 0), list | None):
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        for index, item in enumerate(value["items"] or ()):
            yield from documents_of(implied | item if isinstance(item, dict) else item, f"{place} (item {index + 1})")
        return
    for field in ("apiVersion", "kind"):
        if not (isinstance(value.get(field), str) and value[field]):
            raise BadInput(
                f"{place}: the document has no {field}",
                hint="add it, or move the file away if it is not a manifest; a values file goes with --values",
            )
    if not _KIND.fullmatch(value["kind"]):
        raise BadInput(f"{place}: {kind!r} is not a kind", hint="write it in CamelCase, such as ConfigMap")
    if kind == "Kustomization" and value["apiVersion"].startswith("kustomize.config.k8s.io/"):
        raise BadInput(f"{place}: this is a kustomization", hint="give its folder to -k instead of -f")
    if not isinstance(value.setdefault("metadata", {}), dict):
        raise BadInput(f"{place}: metadata must be a mapping", hint="give it a name: `metadata: {name: ...}`")
    yield Document(value, place)


def _values(text: str, name: str, unique_keys: bool) -> Iterator[tuple[int, Any]]:
    for line, chunk in split(text):
        try:
            parsed = (None if unique_keys else _json_values(chunk)) or [(0, parse(chunk, unique_keys=unique_keys))]
        except ParseError as error:
            near = "\n".join(chunk.split("\n")[max(0, error.line - 1) : error.line + 1])
            hint = next(
                (hint for slip, hint in _SLIPS.items() if re.search(slip, near, re.MULTILINE)), "correct the YAML"
            )
            raise BadInput(f"{name}:{line + error.line}: {error}", hint=hint) from None
        yield from ((line + offset, value) for offset, value in parsed if value is not None)


def _json_values(text: str) -> list[tuple[int, Any]] | None:
    """The values of JSON text, which is far quicker to read and may hold several. None if it is not JSON."""
    if not text.lstrip().startswith("{"):
        return None
    try:
        try:
            values = [(0, _JSON.decode(text))]
        except msgspec.DecodeError:
            values = list(_json_stream(text))
    except (ValueError, RecursionError):
        return None
    if text.count("{") + text.count("[") > MAX_DEPTH and any(depth(value) > MAX_DEPTH for _, value in values):
        raise ParseError(f"it is nested more than {MAX_DEPTH} levels deep", 0)
    return values


def _json_stream(text: str) -> Iterator[tuple[int, Any]]:
    decoder, start, line = json.JSONDecoder(), 0, 0
    while (begin := _end(_PREAMBLE, text, start)) < len(text):
        line += text.count("\n", start, begin)
        start = decoder.raw_decode(text, begin)[1]
        yield line, _JSON.decode(text[begin:start])
        line += text.count("\n", begin, start)


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
