"""Runs pytest on a sandbox of its own."""

import os
import subprocess
import sys

from devkit import ROOT
from devkit.bootstrap import VENV
from devkit.sandbox import Sandbox
from devkit.toolchain import SYSTEM_PROGRAMS, system_program, tool

WORKERS = 4  # more than there are cores, because tests mostly wait


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & {*argv}:
        print("usage: scripts/test [--all] [--engine ID] [pytest arguments]\n\nSee docs/development.md.")
        return 0
    for package in SYSTEM_PROGRAMS:
        if system_program(package) is None:
            advice = f"{package} is missing (apt-get install {package})"
            if "--all" in argv:
                print(f"error: {advice}, and --all leaves no test out.", file=sys.stderr)
                return 1
            print(f"{advice}, so the tests that need it are skipped.", file=sys.stderr)
    for engine in ("kubectl", "helm3", "helm4", "kapp"):
        tool(engine)
    with Sandbox.start() as sandbox:
        env = os.environ | {"SANDBOX_FOLDER": str(sandbox.folder), "PATH": f"{VENV / 'bin'}:{os.environ['PATH']}"}
        pytest = [sys.executable, "-m", "pytest", f"--numprocesses={WORKERS}", "--dist=worksteal", "-rfEs", *argv]
        with subprocess.Popen(pytest, env=env, cwd=ROOT) as child:
            try:
                return child.wait()
            except SystemExit:
                child.terminate()
                raise
