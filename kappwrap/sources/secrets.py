"""References of the form secret://PROVIDER/PATH#KEY, in values and in a Secret's stringData."""

import os
from collections.abc import Mapping
from typing import Any

from kappwrap.errors import BadInput, ToolMissing
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.reader import read_value
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.spec.app import SecretProvider
from kappwrap.spec.files import read_file

SCHEME = "secret://"


class Secrets:
    """Resolves references and keeps every failure, so that `check` can report them all at once."""

    def __init__(
        self, providers: Mapping[str, SecretProvider], folder: str, masker: Masker, budget: Budget, *, allowed: bool
    ) -> None:
        self._providers, self._folder, self._masker, self._budget = providers, folder, masker, budget
        self._allowed = allowed
        self._fetched: dict[tuple[str, str], Any] = {}
        self._problems: dict[str, str] = {}
        self.values: dict[str, str] = {}  # by reference
        self.warnings: list[str] = []

    def fill(self, value: Any, place: str) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item, place) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, place) for item in value]
        if not isinstance(value, str):
            return value
        if not value.startswith(SCHEME):
            self.warn_if_misplaced(value, place)
            return value
        if value not in self.values and value not in self._problems:
            try:
                self.values[value] = self._resolve(value)
                self._masker.add_resolved([self.values[value]])
            except (BadInput, ToolMissing) as error:
                self._problems[value] = f"{place}: {value}: {'; '.join(filter(None, (error.message, error.hint)))}"
        return self.values.get(value, "unresolved")

    def warn_if_misplaced(self, text: str, place: str) -> None:
        """Only a warning, since the text may be meant for another program, or be a kappwrap.yaml itself."""
        if any(f"{SCHEME}{name}/" in text for name in ("env", "file", *self._providers)):
            self.warnings.append(
                f"{place}: a {SCHEME} reference stays text unless it is a whole value in stringData or chart values"
            )

    def check(self) -> None:
        if self._problems:
            lines = "".join(f"\n  {problem}" for problem in self._problems.values())
            raise BadInput(f"these secret references could not be resolved:{lines}", hint="provide or correct each")

    def _resolve(self, reference: str) -> str:
        address, _, key = reference.removeprefix(SCHEME).partition("#")
        name, _, path = address.partition("/")
        if not self._allowed:
            raise BadInput("--restricted refuses secret references")
        if not path:
            raise BadInput("it names no path")
        if (name, path) not in self._fetched:
            self._fetched[name, path] = self._fetch(name, path)
        value = self._fetched[name, path]
        if not key and not isinstance(value, str):
            raise BadInput("it names no key", hint="add #KEY")
        return _pick(read_value(value.encode(), path) if isinstance(value, str) else value, key) if key else str(value)

    def _fetch(self, name: str, path: str) -> Any:
        if name == "env":
            if path not in os.environ:
                raise BadInput("the variable is not set")
            return _text(os.fsencode(os.environ[path]))
        if name == "file":
            return _text(read_file(os.path.join(self._folder, path)))
        if name not in self._providers:
            raise BadInput(f"there is no provider named {name}", hint="add it under `secrets` in kappwrap.yaml")
        from kappwrap.sources.providers import PROVIDERS

        provider = self._providers[name]
        return PROVIDERS[provider.type](provider, path, self._budget)


def _text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("it is not UTF-8 text") from None


def _pick(data: Any, key: str) -> str:
    """The value under `key`. Dots reach into nested mappings unless a key holds them."""
    for step in [key] if isinstance(data, dict) and key in data else key.split("."):
        if not isinstance(data, dict) or data.get(step) is None:
            raise BadInput(f"it has no key {key}")
        data = data[step]
    return data if isinstance(data, str) else json_text(data)
