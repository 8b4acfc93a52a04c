"""The HTML page: one file that fetches nothing, saved as a report or served live."""

import base64
import functools
import hashlib
import time
from pathlib import Path

import jinja2
from markupsafe import Markup

from kappwrap.report.answer import outcome, readiness
from kappwrap.report.lines import fields_text, where
from kappwrap.report.page.graph import graph
from kappwrap.report.page.view import shown_apps
from kappwrap.report.progress import Progress
from kappwrap.report.text import MARKS, named, tally, title, visible

_HERE = Path(__file__).parent


def page(progress: Progress, *, is_live: bool = False) -> str:
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'"
    apps, result = shown_apps(progress), progress.result
    return (
        _environment()
        .get_template("page.html")
        .render(
            command=progress.command,
            dry_run=bool(result and result.dry_run),
            result=result,
            verdict="running"
            if result is None
            else "failed"
            if result.error
            else "differs"
            if result.exit_code
            else "succeeded",
            apps=apps,
            graph=graph(apps),
            grid={(app.result.name, app.result.cluster): app for app in apps},
            started=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(progress.started)),
            elapsed=max(progress.elapsed, 0.001),
            is_live=is_live and result is None,
            policy=policy + "; connect-src 'self'" * is_live,
            style=Markup((_HERE / "page.css").read_text(encoding="utf-8")),
            script=Markup(script),
        )
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else "" if value is None else value,
    )
    helpers = (outcome, readiness, fields_text, where, named, tally, title)
    environment.globals |= {helper.__name__: helper for helper in helpers} | {"marks": MARKS}
    environment.filters["join_lines"] = "\n".join
    return environment
