"""Starts or stops a sandbox cluster that stays up, or prints the variables that point a shell at it."""

import argparse
import shlex
import shutil
import sys

from devkit.bootstrap import VENV
from devkit.locks import exclusive
from devkit.sandbox import SHARED, Sandbox
from devkit.toolchain import tool

ENGINES = {"kapp": "kapp", "helm": "helm4", "kubectl": "kubectl"}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sandbox", description=__doc__)
    parser.add_argument("action", choices=["up", "down", "env"])
    with exclusive("sandbox"):
        return {"up": up, "down": down, "env": env}[parser.parse_args(argv).action]()


def up() -> int:
    programs = {name: tool(pinned) for name, pinned in {**ENGINES, "helm3": "helm3", "helm4": "helm4"}.items()}
    sandbox = Sandbox.running()
    if sandbox is None:
        down()
        sandbox = Sandbox.start(SHARED, detached=True)
        shutil.copy(sandbox.caller_kubeconfig, SHARED / "kubeconfig")
        (SHARED / "bin").mkdir()
        for name, path in programs.items():
            (SHARED / "bin" / name).symlink_to(path)
    print(f'The sandbox is up at {sandbox.server}. To use it: eval "$(scripts/sandbox env)"', file=sys.stderr)
    return 0


def down() -> int:
    if (SHARED / "sandbox.json").exists():
        Sandbox(SHARED).stop()
    shutil.rmtree(SHARED, ignore_errors=True)
    return 0


def env() -> int:
    if Sandbox.running() is None:
        print("No sandbox is up. Start one with: scripts/sandbox up", file=sys.stderr)
        return 1
    variables = {f"KAPPWRAP_{name.upper()}": tool(pinned) for name, pinned in ENGINES.items()}
    for name, value in {"KUBECONFIG": SHARED / "kubeconfig", **variables}.items():
        print(f"export {name}={shlex.quote(str(value))}")
    print(f'export PATH={shlex.quote(str(SHARED / "bin"))}:{shlex.quote(str(VENV / "bin"))}:"$PATH"')
    return 0
