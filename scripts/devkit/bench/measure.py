"""Running one program and noting what it cost."""

import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from devkit.sandbox import Sandbox
from devkit.waiting import wait_until
from tests.support import ENGINES, namespace

KAPPWRAP = str(Path(sys.executable).with_name("kappwrap"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    own_cpu: float = 0  # of the process itself, without its children
    own_megabytes: float = 0


class Bench:
    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self.sandbox, self.folder = sandbox, folder

    def env(self, engine: str = "helm4") -> dict[str, str]:
        own = {"KUBECONFIG": str(self.sandbox.caller_kubeconfig), "HOME": str(self.folder), "KUBECTL_APPLYSET": "true"}
        return {"PATH": os.environ["PATH"], **own, **ENGINES[engine].env}

    def namespace(self) -> str:
        name = f"b-{secrets.token_hex(4)}"
        self.sandbox.api.create(namespace(name))
        wait_until(lambda: self.sandbox.api.find("v1", "ServiceAccount", "default", name), "the default account")
        return name

    def settle(self, name: str) -> None:
        """Untimed, so that one contender's leftovers do not slow the next."""
        self.sandbox.api.delete("v1", "Namespace", name)
        end = time.monotonic() + 30
        while time.monotonic() < end and (self.sandbox.api.list("v1", "Pod", name) or psutil.cpu_percent(0.3) > 25):
            time.sleep(0.1)

    def run(self, *argv: object, engine: str = "helm4", limit: float = 3600) -> Cost:
        """Raises TimeoutError past the limit."""
        with tempfile.TemporaryFile() as output:
            started, peak = time.perf_counter(), 0
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            with subprocess.Popen(
                [*map(str, argv)], env=self.env(engine), cwd=self.folder, process_group=0, **streams
            ) as child:
                while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    with suppress(TypeError, OSError):
                        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
                    if (spent := time.perf_counter() - started) > limit:
                        os.killpg(child.pid, signal.SIGKILL)
                        raise TimeoutError
                    time.sleep(min(0.01, 0.001 + spent / 100))
                cost = Cost(time.perf_counter() - started, sum(psutil.Process(child.pid).cpu_times()[:2]), peak / 1024)
            output.seek(0)
            assert child.returncode == 0, f"{argv} exited {child.returncode}:\n{output.read()[-2000:].decode()}"
        return cost


def table(head: list[str], rows: list[list[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
