"""The helm program, where its two majors differ in how they are called."""

import functools
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kappwrap.errors import ToolMissing
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.process.callback import filter_script
from kappwrap.process.programs import caller_environment, find_program
from kappwrap.process.stream import collect
from kappwrap.process.threads import in_background

OLDEST = (3, 17)  # the first with --take-ownership
# Without these, Helm throttles itself to a few requests a second.
UNTHROTTLED = ("--qps=1000", "--burst-limit=2000")

_FIRST_ASKER = threading.Lock()


def helm_major(budget: Budget) -> int:
    """Asked once for each build of the program, however many threads want to know."""
    program = find_program("helm")
    with _FIRST_ASKER:
        answer = _asking(program, os.stat(program).st_mtime_ns)
    return answer(budget)


@functools.lru_cache(maxsize=4)
def _asking(program: str, _build: int) -> Callable[[Budget], int]:
    def ask() -> int:
        said = collect([program, "version", "--short"], env=caller_environment(), budget=Budget(60)).stdout.decode()
        found = re.search(r"v(\d+)\.(\d+)", said)
        if not found or (int(found[1]), int(found[2])) < OLDEST:
            raise ToolMissing(f"{program} is version {said.strip() or 'unknown'}", hint="install Helm 3.17 or newer")
        return int(found[1])

    return in_background(ask)


@contextmanager
def post_renderer(
    function: Callable[[bytes], str], scratch: Path, budget: Budget
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The flags and variables that make Helm pass its render through `function`."""
    with tempfile.TemporaryDirectory(dir=scratch) as name, filter_script(Path(name), function) as script:
        if helm_major(budget) == 3:
            yield ["--post-renderer=/bin/sh", f"--post-renderer-args={script}"], {}
            return
        plugin = {
            "apiVersion": "v1",
            "name": "kappwrap",
            "version": "1.0.0",
            "type": "postrenderer/v1",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": "/bin/sh", "args": [str(script)]}]},
        }
        Path(name, "plugins/kappwrap").mkdir(parents=True)
        Path(name, "plugins/kappwrap/plugin.yaml").write_text(json_text(plugin))
        yield ["--post-renderer=kappwrap"], {"HELM_PLUGINS": f"{name}/plugins"}


def complaint(stderr: str) -> str:
    """Helm's error without its warnings and its advice to use flags that kappwrap does not have."""
    text = stderr[stderr.find("Error: ") :] if "Error: " in stderr else stderr
    text = re.sub(r"^Error: (?:(?:INSTALLATION|UPGRADE) FAILED: )?|Use --debug flag.*", "", text.strip())
    return text.strip()
