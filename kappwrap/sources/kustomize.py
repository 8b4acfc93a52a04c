"""A kustomization, built by the kustomize inside kubectl."""

import os
from collections.abc import Iterator
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Document, dig
from kappwrap.manifest.reader import read_documents, read_value
from kappwrap.process.budget import Budget
from kappwrap.process.capture import capture
from kappwrap.process.programs import caller_environment, find_program
from kappwrap.sources.files import KUSTOMIZATIONS, Files

_PARTS = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators", "helmcharts", "helmchartinflationgenerator")


def build(folder: str, files: Files, budget: Budget) -> list[Document]:
    if files.root:
        _confine(folder, files, set())
    built = capture([find_program("kubectl"), "kustomize", "--", folder], env=caller_environment(), budget=budget)
    if built.exit_code:
        cause = built.stderr.strip().removeprefix("error: ")
        raise BadInput(f"kustomize failed on {folder}: {cause}", hint=f"try `kubectl kustomize {folder}`")
    files.note(folder, built.stdout)
    return read_documents(built.stdout, f"the output of kustomize for {folder}")


def _confine(folder: str, files: Files, seen: set[str]) -> None:
    """kustomize keeps a kustomization's files below it, but follows folders anywhere and fetches any URL."""
    files.check(folder)
    if not os.path.isdir(folder):
        raise BadInput(f"{folder} is not a local folder", hint="--restricted refuses remote kustomize bases")
    seen.add(os.path.realpath(folder))
    for path in filter(os.path.exists, (os.path.join(folder, name) for name in KUSTOMIZATIONS)):
        content = read_value(files.read(path), path)
        # kustomize matches its keys in any case.
        for key, value in content.items() if isinstance(content, dict) else ():
            if key.casefold() in _PLUGINS and value:
                raise BadInput(f"{path} uses {key}", hint="--restricted refuses plugins, which can load any file")
            for entry in _paths(key.casefold(), value):
                target = os.path.join(folder, entry)
                if ":" in entry or "@" in entry or entry.lower().startswith("github.com") or not os.path.exists(target):
                    raise BadInput(f"{path}: {entry} is not a local path", hint="--restricted refuses remote ones")
                files.check(target)
                if os.path.isdir(target) and os.path.realpath(target) not in seen:
                    _confine(target, files, seen)


def _paths(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and key not in ("commonannotations", "commonlabels", "annotations", "labels"):
        for inner, item in value.items():
            yield from _paths(inner.casefold(), item)
    elif isinstance(value, list):
        for index in range(len(value)):
            yield from _paths(key, dig(value, index))
    elif isinstance(value, str) and "\n" not in value.strip():
        if key in (*_PARTS, "crds", "configurations", "patchesstrategicmerge", "path", "env", "envs"):
            yield value
        elif key == "files":
            yield value.rpartition("=")[2]
