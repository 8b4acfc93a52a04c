"""What GitHub Actions and GitLab CI read in a log: groups, and annotations."""

import itertools
import os
import time
from collections.abc import Iterator

from kappwrap.report.lines import where
from kappwrap.report.text import named, title, visible
from kappwrap.results import Result

_SECTIONS = itertools.count(1)


def is_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def group(heading: str) -> tuple[list[str], list[str]]:
    """The lines that open and close a collapsed group; none outside CI."""
    if is_github():
        return [f"::group::{_escaped(heading)}"], ["::endgroup::"]
    if not os.environ.get("GITLAB_CI"):
        return [], []
    name = f"{int(time.time())}:kappwrap_{os.getpid()}_{next(_SECTIONS)}"
    return [f"\x1b[0Ksection_start:{name}[collapsed=true]\r\x1b[0K{visible(heading)}"], [
        f"\x1b[0Ksection_end:{name}\r\x1b[0K"
    ]


def annotations(result: Result) -> Iterator[str]:
    def error(heading: str, *body: str) -> str:
        name = _escaped(heading).replace(":", "%3A").replace(",", "%2C")
        return f"::error title={name}::{_escaped(chr(10).join(filter(None, body)))}"

    for app in result.apps:
        for each in app.blockers:
            yield error(f"{title(app)}: {named(each)}", f"{each.reason}: {each.message}", where(each), *each.logs[-5:])
        if app.error and not app.blockers:
            yield error(f"{title(app)}: {app.error.code}", app.error.message, app.error.hint)
    if result.error and not result.apps:
        yield error(f"kappwrap {result.command}", result.error.message, result.error.hint)


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "## [")
