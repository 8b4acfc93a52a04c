"""Gets from a bare Python to the project's virtual environment, so it may use the standard library only."""

import os
import subprocess
import sys

from devkit import ROOT, TOOLS
from devkit.locks import exclusive

VENV = TOOLS / "venv"
PYTHON = VENV / "bin/python"


def launch(command: str) -> None:
    """Becomes devkit.commands.COMMAND, running in the virtual environment."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip has checked the version
        sys.exit(f"Python 3.11 or newer is needed, and {sys.executable} is {sys.version.split()[0]}.")
    try:
        _ensure_venv()
    except subprocess.CalledProcessError:
        sys.exit(f"Could not set up {VENV}; the cause is above. On Debian and Ubuntu it needs python3-venv.")
    start = f"import sys; sys.path[0] = {str(ROOT / 'scripts')!r}; from devkit.commands import run; run({command!r})"
    os.execv(PYTHON, [str(PYTHON), "-c", start, *sys.argv[1:]])


def requirements() -> str:
    """All that decides what the environment holds. It records absolute paths, so the checkout's place counts."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return repr([str(ROOT), project["dependencies"], project["optional-dependencies"], project["scripts"]])


def _ensure_venv() -> None:
    stamp = VENV / "installed"
    with exclusive("venv"):
        if PYTHON.exists() and stamp.exists() and stamp.read_text() == requirements():
            return
        print(f"Installing kappwrap and its development tools into {VENV.relative_to(ROOT)}", file=sys.stderr)
        if not (PYTHON.exists() and stamp.exists()):
            subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
        pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--editable", ".[dev]"], cwd=ROOT, stdout=sys.stderr, check=True)
        stamp.write_text(requirements())
