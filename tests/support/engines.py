"""The four engines under test, and which of them a test runs on."""

import zlib
from collections import defaultdict
from dataclasses import dataclass

from devkit.toolchain import tool


@dataclass(frozen=True)
class Engine:
    id: str
    name: str  # the value for --engine

    @property
    def env(self):
        return program_variables(helm=self.id if self.name == "helm" else "helm4")


ENGINES = {
    "kapp": Engine("kapp", "kapp"),
    "helm3": Engine("helm3", "helm"),
    "helm4": Engine("helm4", "helm"),
    "kubectl": Engine("kubectl", "kubectl"),
}


def program_variables(helm="helm4"):
    programs = {"KAPPWRAP_KAPP": "kapp", "KAPPWRAP_HELM": helm, "KAPPWRAP_KUBECTL": "kubectl"}
    return {variable: str(tool(name)) for variable, name in programs.items()}


def named(names):
    """The engines with these ids; `helm` means both majors."""
    if unknown := set(names) - {*ENGINES, "helm"}:
        raise ValueError(f"no such engine: {', '.join(sorted(unknown))}; there are {', '.join(ENGINES)}")
    return [engine for engine in ENGINES.values() if engine.id in names or engine.name in names]


def engine_of(item):
    engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
    return engine if isinstance(engine, Engine) else None


def surplus(items):
    """All but one engine's run of each test not marked `conformance`. The test's name picks the one."""
    runs = defaultdict(list)
    for item in items:
        if (engine := engine_of(item)) and not item.get_closest_marker("conformance"):
            row = item.callspec.id.split("-")
            if engine.id in row:
                row.remove(engine.id)
            runs[f"{item.parent.nodeid}::{item.originalname}{row}"].append(item)
    chosen = {group[zlib.crc32(key.encode()) % len(group)] for key, group in runs.items()}
    return {item for group in runs.values() for item in group} - chosen
