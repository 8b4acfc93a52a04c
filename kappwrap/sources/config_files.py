"""Configuration files as a ConfigMap, and a hash that rolls the workloads which use it."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Document, Object, dig, put, ref_of
from kappwrap.manifest.reader import decode
from kappwrap.manifest.writer import json_text
from kappwrap.sources.files import Files
from kappwrap.spec.app import ConfigFiles

HASH = "kappwrap.dev/config-hash"

_KEY = re.compile(r"[-._a-zA-Z0-9]+")
_MANGLED = re.compile("[\x00\x7f-\x9f]")  # server-side apply changes or refuses these in text
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?([-._a-zA-Z0-9]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*?))(?:\s+#.*)?""",
)
_ROLLED = ("Deployment", "StatefulSet", "DaemonSet")


def config_map(wanted: ConfigFiles, files: Files) -> Document:
    entries: dict[str, bytes] = {}
    for key, content, place in _entries(wanted, files):
        if not _KEY.fullmatch(key) or key in entries:
            problem = "is given twice" if key in entries else "may hold only letters, digits, `-`, `_` and `.`"
            raise BadInput(
                f"{place}: the key {key!r} of {wanted.name} {problem}",
                hint="rename or drop it; under `files`, KEY=PATH names a key",
            )
        entries[key] = content
    obj: Object = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": wanted.name}}
    obj["metadata"]["namespace"] = wanted.namespace
    for key, content in entries.items():
        text = content.decode(errors="replace")
        if text.encode() == content and not _MANGLED.search(text):
            obj.setdefault("data", {})[key] = text
        else:
            obj.setdefault("binaryData", {})[key] = base64.b64encode(content).decode()
    return Document(obj, f"configFiles {wanted.name}")


def rolling(documents: Sequence[Document], names: Sequence[str]) -> list[Document]:
    """The documents, with the hash of the named ConfigMaps that each workload uses in its pod template."""
    configs = {
        (ref.namespace, ref.name): json_text([each.object.get("data"), each.object.get("binaryData")])
        for each in documents
        if (ref := ref_of(each.object)).kind == "ConfigMap" and ref.name in names
    }
    return [Document(_stamped(each.object, configs), each.place) for each in documents]


def _stamped(obj: Object, configs: Mapping[tuple[str, str], str]) -> Object:
    namespace = ref_of(obj).namespace
    names = sorted(set(_used(dig(obj, "spec", "template")))) if obj["kind"] in _ROLLED else []
    used = "".join(configs.get((namespace, name), "") for name in names)
    path = ("spec", "template", "metadata", "annotations", HASH)
    return put(obj, path, hashlib.sha256(used.encode()).hexdigest()[:16]) if used else obj


def _used(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if key in ("configMap", "configMapRef", "configMapKeyRef"):
            yield str(dig(item, "name"))
        else:
            yield from _used(item)


def _entries(wanted: ConfigFiles, files: Files) -> Iterator[tuple[str, bytes, str]]:
    for entry in wanted.files:
        key, _, path = entry.rpartition("=")
        yield key or os.path.basename(path), files.read(path), path
    for path in wanted.env_files:
        for number, line in enumerate(decode(files.read(path), path).split("\n"), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            match = _ASSIGNMENT.fullmatch(line.strip())
            if match is None:
                raise BadInput(f"{path}:{number}: this line is not NAME=VALUE", hint="correct it, or start it with #")
            quoted = match[2] and re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), match[2])
            yield match[1], (quoted or match[3] or match[4] or "").encode(), f"{path}:{number}"
