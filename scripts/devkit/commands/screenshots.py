"""Makes the pictures in docs/images from real runs on a sandbox."""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from devkit import ROOT
from devkit.sandbox import Sandbox
from devkit.terminal import Terminal
from devkit.toolchain import system_program
from tests.support import configmap, deployment, manifest, service
from tests.support.engines import program_variables

IMAGES = ROOT / "docs/images"
COLUMNS = 126
_BASE = [
    (18, 22, 29),
    (255, 123, 127),
    (86, 204, 130),
    (229, 176, 75),
    (121, 170, 255),
    (196, 155, 247),
    (102, 204, 221),
]
THEME = TerminalTheme((70, 76, 88), (235, 238, 243), [*_BASE, (235, 238, 243)])  # its background only tints dim text


def main(argv: list[str]) -> int:
    IMAGES.mkdir(exist_ok=True)
    with Sandbox.start() as sandbox, tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), os.environ | program_variables() | {"KUBECONFIG": str(sandbox.caller_kubeconfig)}
        deploy = ["deploy", "-a", "shop", "-n", "prod", "-f", "shop.yaml", "-y", "--fail-after", "5s"]
        _write(folder, cart="cart:1.4", search="search:2.0")
        subprocess.run(
            [sys.executable, "-m", "kappwrap", *deploy, "--create-namespace", "-q"], env=env, cwd=folder, check=True
        )
        _write(folder, cart="cart:1.5-crash", search="search:2.1-slow-2")
        with Terminal([*deploy, "--report", "report.html"], env, folder, COLUMNS) as screen:
            screen.until("CrashLoopBackOff")
            time.sleep(1.5)
            running = _screen(screen.raw)
            screen.wait()
        prompt = f"\x1b[2m$\x1b[0m kappwrap {' '.join(deploy)}\n"
        ended = _screen(screen.raw).partition("Deployment prod/search")[2].partition("\n")[2]
        with (
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=system_program("chromium")) as browser,
        ):
            page = browser.new_page(viewport={"width": 1100, "height": 1000})
            page.goto((folder / "report.html").as_uri())
            page.screenshot(path=IMAGES / "report.png")
            page.set_content(_html(prompt + running, ended))
            page.locator("main").screenshot(path=IMAGES / "terminal.png")
    return 0


def _write(folder: Path, **images: str) -> None:
    objects = [configmap("settings"), service("web"), deployment("web", "web:3.2")]
    for name, image in images.items():
        objects += [service(name), deployment(name, image, replicas=2)]
    (folder / "shop.yaml").write_text(manifest(objects))


def _screen(raw: str) -> str:
    """What is left on the screen. The live view redraws only by erasing lines and moving up."""
    lines = [""]
    for piece in re.split(r"(\x1b\[2K|\x1b\[1A|\n)", re.sub(r"\r|\x1b\[\?25[lh]", "", raw)):
        if piece == "\x1b[1A":
            lines.pop()
        elif piece == "\n":
            lines.append("")
        else:
            lines[-1] = "" if piece == "\x1b[2K" else lines[-1] + piece
    return "\n".join(lines).rstrip()


def _html(*panes: str) -> str:
    def pane(text: str) -> str:
        console = Console(record=True, width=COLUMNS, file=io.StringIO())
        console.print(Text.from_ansi(text))
        return console.export_html(theme=THEME, inline_styles=True, code_format="<pre>{code}</pre>")

    style = (
        "main{width:max-content;background:#12161d;color:#d9d9d9;padding:6px 22px}"
        "pre{font:14px/1.45 'DejaVu Sans Mono',monospace;margin:0;padding:16px 0}pre+pre{border-top:1px dashed #39414f}"
    )
    return f"<style>{style}</style><main>{''.join(map(pane, panes))}</main>"
