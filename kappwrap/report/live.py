"""Progress on a terminal: a bar, the phases and what is not ready yet, redrawn in place."""

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from kappwrap.events import Diff, Event, Message, Output
from kappwrap.report.answer import WRITES, outcome
from kappwrap.report.lines import change_lines, tree_lines
from kappwrap.report.plain import message_line
from kappwrap.report.progress import AppProgress, Progress
from kappwrap.report.text import Paint, named, title

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME = 0.06
_WORST_FIRST = ("failed", "progressing", "pending")
_MOST_CHANGES = 10


class LiveView:
    def __init__(self, progress: Progress, paint: Paint, *, verbose: bool, shows_plan: bool) -> None:
        self._progress, self._paint, self._verbose, self._shows_plan = progress, paint, verbose, shows_plan
        self._console = Console(file=sys.stderr, no_color=not paint.is_on, highlight=False)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._lasting: deque[str] = deque(maxlen=10_000)  # lines that stay above the view
        self._drawing, self._over = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self, event: Event) -> None:
        paint = self._paint
        name = paint(f"{event.app}: ", "dim") if len(self._progress.apps) > 1 else ""
        match event.payload:
            case Message() as message if message.source == "kappwrap" or self._verbose:
                self._lasting.append(name + message_line(message, paint))
            case Diff(changes=changes) if self._shows_plan and (not name or self._verbose):
                self._lasting.extend(
                    change_lines(changes, paint, diffs=self._verbose, most=None if self._verbose else _MOST_CHANGES)
                )
            case Output(text=text) if self._verbose:
                self._lasting.extend(name + paint(f"│ {line}", "dim") for line in text.splitlines())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._drawing:
            self._clear()
            yield

    def close(self) -> None:
        self._over.set()
        self._thread.join(2)

    def _run(self) -> None:
        with contextlib.suppress(OSError):  # the terminal has gone; the run goes on
            while not self._over.wait(_FRAME):
                with self._drawing:
                    self._live.start()
                    self._print_lasting()
                    with self._progress.lock:
                        frame = list(self._frame(self._console.height - 2))
                    lines = (
                        Text.from_ansi(line.replace("\n", " "), no_wrap=True, overflow="ellipsis") for line in frame
                    )
                    self._live.update(Group(*lines), refresh=True)
            self._clear()

    def _clear(self) -> None:
        self._live.update("", refresh=self._live.is_started)
        self._live.stop()
        self._print_lasting()

    def _print_lasting(self) -> None:
        if lines := [self._lasting.popleft() for _ in range(len(self._lasting))]:
            self._console.print(Text.from_ansi("\n".join(lines)), soft_wrap=True)

    def _frame(self, height: int) -> Iterator[str]:
        apps = list(self._progress.apps.values())
        running = [app for app in apps if not app.has_ended and (app.spans or app.resources)]
        shown = apps if len(apps) <= height // 2 else running[: height // 2]
        room = max(0, (height - len(shown) - 1) // max(1, len(running)))
        width = max((len(title(app.so_far)) for app in shown), default=0)
        for app in shown:
            yield self._headline(app, width)
            if app in running:
                yield from list(
                    self._details(app, room if self._progress.command == "inspect" else min(room, 12), len(apps) == 1)
                )[:room]
        if len(shown) < len(apps):
            yield self._paint(f"{sum(app.has_ended for app in apps)} of {len(apps)} apps have ended", "dim")

    def _headline(self, app: AppProgress, width: int) -> str:
        paint, result, command = self._paint, app.so_far, self._progress.command
        name = paint(title(result).ljust(width), "bold")
        if app.has_ended:
            return f"{paint.mark(result.status)} {name}  {outcome(result, command)}"
        if not app.phase and not result.health:
            return f"{paint.mark('pending')} {name}  {paint('waiting', 'dim')}"
        spinner = paint(_SPINNER[int(self._progress.elapsed / 0.08) % len(_SPINNER)], "cyan")
        bar = ""
        if health := result.health:
            cells = max(5, min(30, self._console.width - width - 34))
            done = cells * health.ready // max(1, health.total)
            word = "gone" if command in ("delete", "cleanup") else "ready"
            bar = paint("━" * done, "green") + paint("─" * (cells - done), "dim")
            bar += f" {health.ready}/{health.total} {word}  "
        return f"{spinner} {name}  {bar}{app.phase or ''} {paint(f'{self._progress.elapsed:.0f}s', 'dim')}"

    def _details(self, app: AppProgress, room: int, is_alone: bool) -> Iterator[str]:
        paint = self._paint
        if self._progress.command == "inspect":
            yield from tree_lines(
                sorted(app.resources.values(), key=lambda each: (each.status == "ready", not each.children))[:room],
                paint,
            )
            return
        if is_alone and self._progress.command in WRITES:
            steps = (
                paint(span.name, "cyan")
                if span.end is None
                else paint(f"{span.name} {span.end - span.start:.1f}s", "dim")
                for span in app.spans[-7:]
            )
            yield "  " + paint(" › ", "dim").join(steps)
        yield from (paint(f"  │ {line}", "dim") for line in app.output)
        left = sorted(
            (each for each in app.resources.values() if each.status != "ready"),
            key=lambda each: (_WORST_FIRST.index(each.status), ": " not in each.message),
        )
        most = max(0, room - 2 - len(app.output))
        for each in left[:most]:
            yield f"  {paint.mark(each.status)} {paint(named(each))}  {paint(each.message, 'dim')}"
        if len(left) > most:
            yield paint(f"  … and {len(left) - most} more", "dim")
