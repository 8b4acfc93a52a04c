"""Every program that development needs, pinned here and installed on first use into .tools/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from devkit import ROOT, TOOLS
from devkit.locks import exclusive


class Package(NamedTuple):
    name: str
    version: str

    @property
    def prefix(self) -> Path:
        return TOOLS / f"{self.name}-{self.version}"


KUBERNETES = "1.34.3"
SERVER = Package("kubernetes-server", KUBERNETES)
AGE = Package("age", "1.3.1")
KAPP = Package("kapp", "0.64.2")  # built from the module that scripts/kapp/go.mod pins; the rest are conda-forge's
OLDEST_GO = (1, 24)
USER_ENV = dict(os.environ)  # as it was before the tests hid HOME, with the user's Go and pip settings

PROGRAMS = {
    "kapp": (KAPP, "kapp"),
    "helm3": (Package("kubernetes-helm", "3.19.0"), "helm"),
    "helm4": (Package("kubernetes-helm", "4.2.0"), "helm"),
    "kubectl": (Package("kubernetes-client", KUBERNETES), "kubectl"),
    "etcd": (Package("etcd", "3.4.16"), "etcd"),
    "kube-apiserver": (SERVER, "kube-apiserver"),
    "kube-controller-manager": (SERVER, "kube-controller-manager"),
    "kube-scheduler": (SERVER, "kube-scheduler"),
    "helmfile": (Package("helmfile", "1.5.2"), "helmfile"),
    "sops": (Package("go-sops", "3.13.1"), "sops"),
    "age": (AGE, "age"),
    "age-keygen": (AGE, "age-keygen"),
    "vault": (Package("vault", "2.0.1"), "vault"),
    "oras": (Package("oras", "1.2.3"), "oras"),
    "openssl": (Package("openssl", "3.6.2"), "openssl"),
    "go": (Package("go-nocgo", "1.26.3"), "go"),
}

# These come from the system's package manager: Debian's package, and the names that the program goes by.
SYSTEM_PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "docker-registry": ("docker-registry", "registry"),
}


class ToolError(Exception):
    """A program could not be installed."""


def tool(name: str) -> Path:
    """The path of a pinned program, installed first if need be."""
    package, program = PROGRAMS[name]
    if not is_installed(name):
        with exclusive(package.prefix.name):
            if not is_installed(name):
                _install(package)
    return package.prefix / "bin" / program


def is_installed(name: str) -> bool:
    package, program = PROGRAMS[name]
    return (package.prefix / "bin" / program).exists()


def system_program(package: str) -> Path | None:
    return next((Path(found) for name in SYSTEM_PROGRAMS[package] if (found := shutil.which(name))), None)


def _install(package: Package) -> None:
    # The prefix appears by one rename, so an interrupted install is never taken for a whole one.
    staging = TOOLS / f"{package.prefix.name}.partial"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        (_build_kapp if package == KAPP else _fetch)(package, staging)
    except Exception as error:
        raise ToolError(f"could not install {package.name} {package.version}: {error}") from error
    shutil.rmtree(package.prefix, ignore_errors=True)
    staging.rename(package.prefix)


def _fetch(package: Package, staging: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"{package.name}=={package.version}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, staging, alternative_target_prefix=package.prefix, show_progress=False)

    print(f"Installing {package.name} {package.version} from conda-forge", file=sys.stderr)
    with ThreadPoolExecutor(1) as thread:  # the caller may be running an event loop, as Playwright does
        thread.submit(asyncio.run, solve_and_install()).result()


def _build_kapp(package: Package, staging: Path) -> None:
    go = _go_on_path() or tool("go")
    print(f"Building kapp {package.version}, which no package index has: about two minutes, once", file=sys.stderr)
    stamp = f"-X carvel.dev/kapp/pkg/kapp/version.Version={package.version}"
    subprocess.run(
        [go, "build", "-buildvcs=false", "-ldflags", stamp, "-o", staging / "bin/kapp", "carvel.dev/kapp/cmd/kapp"],
        cwd=ROOT / "scripts/kapp",
        env={**USER_ENV, "CGO_ENABLED": "0"},
        check=True,
    )


def _go_on_path() -> str | None:
    if go := shutil.which("go"):
        said = subprocess.run([go, "version"], capture_output=True, text=True).stdout
        if (found := re.search(r"go(\d+)\.(\d+)", said)) and (int(found[1]), int(found[2])) >= OLDEST_GO:
            return go
    return None
