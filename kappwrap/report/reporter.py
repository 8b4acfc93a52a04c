"""Everything that one command prints and writes, by its output flags."""

import contextlib
import os
import select
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from kappwrap.errors import encodable
from kappwrap.events import Event, Message, Output, Resources
from kappwrap.report import ci
from kappwrap.report.answer import WRITES, answer, complaints
from kappwrap.report.files import check_reports, write_report
from kappwrap.report.lines import change_lines
from kappwrap.report.outlet import Outlet
from kappwrap.report.plain import PlainLog
from kappwrap.report.progress import Progress
from kappwrap.report.text import Paint, json_line, tally
from kappwrap.results import AppResult, Change, Result

if TYPE_CHECKING:
    from kappwrap.report.live import LiveView
    from kappwrap.report.ui import Ui

STDIN, STDOUT, STDERR = 0, 1, 2
_MOST_TO_CONFIRM = 50


class Wanted(Struct, frozen=True, kw_only=True):
    output: str = "text"
    reports: Sequence[str] = ()
    ui: bool = False
    verbose: bool = False
    quiet: bool = False
    dry_run: bool = False
    watch: bool = False
    asks: bool = False


class Reporter:
    def __init__(self, command: str, wanted: Wanted) -> None:
        self._wanted, self._progress = wanted, Progress(command, [])
        self._out, self._err, self._paint = Outlet(STDOUT), Outlet(STDERR), Paint(STDERR)
        self._view: PlainLog | LiveView | None = None
        self._pause: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._ui: Ui | None = None
        self._reports: Sequence[str] = ()
        self._asking = threading.Lock()

    def check(self) -> None:
        check_reports(self._wanted.reports)
        self._reports = self._wanted.reports

    def start(self, expected: list[AppResult]) -> None:
        wanted = self._wanted
        progress = self._progress = Progress(self._progress.command, expected)
        if wanted.ui:
            from kappwrap.report.ui import Ui

            self._ui = Ui(progress)
            self._err.write(f"watch it at {self._ui.url}\n")
            self.take(Event(Message(f"watch it at {self._ui.url}")))
        if wanted.quiet or wanted.output != "text":
            return
        is_long = (progress.command in (*WRITES, "test") and not wanted.dry_run) or wanted.watch
        if is_long and os.isatty(STDERR) and os.environ.get("TERM") != "dumb":
            from kappwrap.report.live import LiveView

            self._view = LiveView(progress, self._paint, verbose=wanted.verbose, shows_plan=not wanted.asks)
            self._pause = self._view.paused
        else:
            self._view = PlainLog(
                progress, self._write_progress, self._paint, verbose=wanted.verbose, brief=not is_long
            )

    def take(self, event: Event) -> None:
        if isinstance(event.payload, Result):
            return  # `finish` has it
        self._progress.take(event)
        if self._wanted.output == "jsonl":
            self._out.write(json_line(event.to_dict()), droppable=isinstance(event.payload, Output | Resources))
        if self._view:
            self._view.take(event)

    def confirm(self, question: str, changes: Sequence[Change], check: Callable[[], None]) -> bool:
        with self._asking, self._pause():
            check()
            lines = change_lines(
                changes, self._paint, diffs=True, most=None if self._wanted.verbose else _MOST_TO_CONFIRM
            )
            self._err.write(
                "".join(f"{line}\n" for line in lines) + f"{tally(changes)}. {self._paint(question, 'bold')} [y/N] "
            )
            while not select.select([STDIN], [], [], 0.05)[0]:
                check()
            return os.read(STDIN, 1024).strip().lower() in (b"y", b"yes")

    def finish(self, result: Result, give_up: Callable[[], bool]) -> None:
        self._progress.take(Event(result))
        if self._view:
            self._view.close()
        for path in self._reports:
            try:
                write_report(path, result, self._progress)
            except Exception as error:  # no fault in a report may cost the verdict
                self._err.write(f"warning: no report in {encodable(path)}: {error}\n")
        if ci.is_github():
            self._for_github(result)
        if self._wanted.output == "text":
            self._err.write("".join(f"{line}\n" for line in complaints(result, self._paint)))
            self._err.flush(give_up)
            is_silent = self._wanted.quiet and result.command in WRITES and not self._wanted.dry_run
            self._out.write("" if is_silent else answer(result, Paint(STDOUT)))
        else:
            self._out.write(
                json_line(Event(result).to_dict()) if self._wanted.output == "jsonl" else json_line(result, indent=2)
            )
        self._out.flush(give_up)
        self._err.flush(give_up)
        if self._ui:
            self._ui.close()

    def _write_progress(self, text: str) -> None:
        self._err.write(text, droppable=True)

    def _for_github(self, result: Result) -> None:
        from kappwrap.report.markdown import markdown

        self._err.write("".join(f"{line}\n" for line in ci.annotations(result)))
        if result.command in (*WRITES, "plan", "inspect", "test") and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
            with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as summary:
                if summary.tell() < 900_000:  # GitHub drops the whole summary of a step past 1 MiB
                    summary.write(f"{markdown(result)}\n")
