"""One app in one namespace on one engine, driven through the command line."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.engines import Engine
from tests.support.objects import manifest
from tests.support.runs import Kappwrap

# The other verbs get no --engine, and so must find the one that owns the app.
VERBS_WITH_A_SOURCE = ("deploy", "plan", "render", "rbac", "publish")


@dataclass(frozen=True)
class AppHandle:
    """A source, the first argument after the verb, may be an object, a list of objects, manifest text, a Path
    (a chart if it holds Chart.yaml) or a list of flags. Keywords other than `expect` go to `kw`."""

    kw: Kappwrap
    namespace: str
    engine: Engine
    name: str = "demo"

    def deploy(self, *args, **options):
        return self.run("deploy", *args, **options)

    def plan(self, *args, **options):
        return self.run("plan", *args, **options)

    def inspect(self, *args, **options):
        return self.run("inspect", *args, **options)

    def delete(self, *args, **options):
        return self.run("delete", *args, **options)

    def run(self, verb, *args, expect=0, output="json", env=None, **options):
        argv = self.argv(verb, *args, output=output)
        return self.kw(*argv, expect=expect, env=self.engine.env | (env or {}), **options)

    def start(self, verb, *args, output="jsonl", env=None, **options):
        return self.kw.start(*self.argv(verb, *args, output=output), env=self.engine.env | (env or {}), **options)

    def but(self, **changes):
        """A handle with another name, namespace or engine."""
        return replace(self, **changes)

    def argv(self, verb, *args, output="json"):
        if verb in VERBS_WITH_A_SOURCE:
            source = self._source_flags(args[0]) if args else []
            args = ("--engine", self.engine.name, *source, *args[1:])
        return [*verb.split(), "-a", self.name, "-n", self.namespace, "-o", output, *args]

    def _source_flags(self, source):
        if isinstance(source, Path):
            return ["--chart" if (source / "Chart.yaml").exists() else "-f", source]
        if isinstance(source, str) and source.startswith("-") and "\n" not in source:
            return [source]
        if isinstance(source, list | tuple) and source and not isinstance(source[0], dict):
            return source
        # Named by content: the same objects are the same input, and runs at once do not overwrite each other's.
        content = manifest(source).encode()
        path = self.kw.cwd / f"manifest-{hashlib.sha256(content).hexdigest()[:8]}.yaml"
        if not path.exists():
            path.write_bytes(content)
        return ["-f", path]
