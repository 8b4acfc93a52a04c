"""Deploys, inspects and deletes the guestbook with each engine, as a service account, on a sandbox of its own."""

import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from devkit import ROOT
from devkit.sandbox import Sandbox
from devkit.toolchain import is_installed, tool


def main(argv: list[str]) -> int:
    if argv:
        print(f"usage: scripts/demo\n\n{__doc__}")
        return 0
    with ThreadPoolExecutor(1) as builder:
        # The first build of kapp takes a while, so the other engines go first.
        kapp = builder.submit(lambda: (not is_installed("kapp") and shutil.which("kapp")) or tool("kapp"))
        programs = {"kubectl": lambda: tool("kubectl"), "helm": lambda: tool("helm4"), "kapp": kapp.result}
        with Sandbox.start() as sandbox:
            env = os.environ | {"KUBECONFIG": str(sandbox.caller_kubeconfig)}
            for engine, program in programs.items():
                env[f"KAPPWRAP_{engine.upper()}"] = str(program())
                try:
                    _show(engine, sandbox, env)
                except subprocess.CalledProcessError as error:
                    return error.returncode
    print("\nThe control plane was real and the node simulated. To play on: scripts/sandbox up")
    return 0


def _show(engine: str, sandbox: Sandbox, env: dict[str, str]) -> None:
    def kappwrap(*args: str, pipe: str = "") -> str:
        print(f"\n$ kappwrap {shlex.join(args)}{pipe}", flush=True)
        argv, answer = [sys.executable, "-m", "kappwrap", *args], subprocess.PIPE if pipe else None
        return subprocess.run(
            argv, env=env, cwd=ROOT, check=True, text=True, stdin=subprocess.DEVNULL, stdout=answer
        ).stdout

    app = ["-a", "guestbook", "-n", f"on-{engine}", "--service-account", "deployer"]
    source = ["--engine", engine, "-f", "configs/guestbook"]
    sandbox.kubectl("create", "namespace", f"on-{engine}")
    sandbox.kubectl("apply", "-f", "-", input=kappwrap("rbac", *app, *source, pipe=" | kubectl apply -f -"))
    kappwrap("deploy", *app, *source)
    kappwrap("inspect", *app)
    kappwrap("delete", *app)
