"""`--report FILE`: the format follows from the file's ending."""

import os
from collections.abc import Sequence

from kappwrap.errors import BadInput
from kappwrap.report.progress import Progress
from kappwrap.report.text import json_line
from kappwrap.results import Result
from kappwrap.spec.files import check_writable, write_atomically

_ENDINGS = (".json", ".md", ".xml", ".html")


def check_reports(paths: Sequence[str]) -> None:
    for path in paths:
        if not path.lower().endswith(_ENDINGS):
            raise BadInput(f"--report {path}: the ending names no format", hint=f"use one of {', '.join(_ENDINGS)}")
        check_writable(path)


def write_report(path: str, result: Result, progress: Progress) -> None:
    match os.path.splitext(path.lower())[1]:
        case ".md":
            from kappwrap.report.markdown import markdown

            text = markdown(result)
        case ".xml":
            from kappwrap.report.junit import junit

            text = junit(result)
        case ".html":
            from kappwrap.report.page import page

            text = page(progress)
        case _:
            text = json_line(result, indent=2)
    write_atomically(path, text)
