"""Paths in a file are relative to that file. This rewrites them to hold from the working folder."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

_ENTRY = re.compile(r"(?:\\.|\{[^}]*\}|[^,\\]|\\$)+", re.DOTALL)


def assignments(text: str) -> list[tuple[str, str]]:
    """The keys and values of one `--set`, still escaped, split at the commas where Helm splits it."""
    return [(key, value) for key, _, value in (entry.partition("=") for entry in _ENTRY.findall(text))]


def anchored(keys: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """An app's keys, already checked for their types, with `folder` put before each relative path."""

    def path(text: str) -> str:
        return text if text == "-" else os.path.normpath(os.path.join(folder, os.path.expanduser(text)))

    def if_local(text: str) -> str:
        return path(text) if text.startswith((".", "~")) or os.path.exists(path(text)) else text

    def keyed(text: str) -> str:
        key, equals, rest = text.partition("=")
        return f"{key}={path(rest)}" if equals else path(text)

    def config_files(entry: Mapping[str, Any]) -> dict[str, Any]:
        files, env_files = entry.get("files", ()), entry.get("envFiles", ())
        return {**entry, "files": [*map(keyed, files)], "envFiles": [*map(path, env_files)]}

    def provider(entry: Mapping[str, Any]) -> dict[str, Any]:
        certificate = {"caFile": path(entry["caFile"])} if entry.get("caFile") else {}
        return {**entry, **certificate, "folder": path(entry.get("folder") or ".")}

    rewrites: dict[str, Callable[[Any], Any]] = {
        "files": lambda files: [*map(path, files)],
        "kustomize": if_local,
        "chart": lambda chart: chart if keys.get("repo") else if_local(chart),
        "values": lambda values: [path(each) if isinstance(each, str) else each for each in values],
        "setFile": lambda texts: [f"{key}={path(file)}" for text in texts for key, file in assignments(text)],
        "configFiles": lambda entries: [*map(config_files, entries)],
        "secrets": lambda providers: {name: provider(entry) for name, entry in providers.items()},
    }
    return {key: rewrites[key](value) if key in rewrites else value for key, value in keys.items()}
