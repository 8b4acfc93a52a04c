"""Progress as plain lines for a log: only on change, with a heartbeat while nothing changes."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from kappwrap.events import Diff, Event, Message, Output, Phase, Resources
from kappwrap.report import ci
from kappwrap.report.lines import change_lines
from kappwrap.report.progress import Progress
from kappwrap.report.text import Paint, named, tally, title
from kappwrap.results import Health, Resource

_HEARTBEAT = 20.0
_MOST_CHANGES = 20
_MOST_OUTPUT = 60  # lines of each app's engine
_MOST_RESOURCES = 60  # lines about objects that are merely on their way
_ENGINE_PHASES = ("apply", "delete", "test")

Key = tuple[str | None, str | None]


def message_line(message: Message, paint: Paint) -> str:
    about = f"{message.about}: " if message.about else ""
    if message.source == "log":
        return f"{paint(about + '│', 'dim')} {paint(message.text)}"
    return (f"{paint('warning:', 'yellow')} " if message.level == "warning" else "") + paint(about + message.text)


class PlainLog:
    """With `brief`, for commands whose answer says it all, only messages are shown."""

    def __init__(self, progress: Progress, write: Callable[[str], None], paint: Paint, *, verbose: bool, brief: bool):
        self._progress, self._write, self._paint, self._verbose, self._brief = progress, write, paint, verbose, brief
        self._printed: Counter[tuple[Key, str]] = Counter()
        self._last_line = time.monotonic()
        self._last_health: dict[Key, float] = {}
        self._unready: set[tuple[Key, str]] = set()
        self._unfinished: tuple[Key, str] | None = None  # whose line the log ends in the middle of
        self._closing: list[str] = []
        self._lock, self._over = threading.RLock(), threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def take(self, event: Event) -> None:
        key, paint = (event.cluster, event.app), self._paint
        with self._lock:
            match event.payload:
                case Message() as message:
                    self._say(key, [message_line(message, paint)])
                case _ if self._brief and not self._verbose:
                    pass
                case Phase() as phase:
                    self._phase(key, phase)
                case Diff(changes=changes) if changes and not self._brief:
                    opening, closing = ci.group(f"{event.app}: {tally(changes)}")
                    detailed = self._verbose or bool(opening)
                    self._say(key, [f"plan: {tally(changes)}"])
                    self._raw(opening)
                    self._say(
                        key, change_lines(changes, paint, diffs=detailed, most=None if self._verbose else _MOST_CHANGES)
                    )
                    self._raw(closing)
                case Output(stream=stream, text=text):
                    self._output(key, stream, text)
                case Resources(changed=changed):
                    self._say(key, self._resources(key, changed))
                case Health() as health if health.ready and self._is_due(key, health):
                    self._say(key, [self._count(health)])

    def close(self) -> None:
        self._over.set()
        with self._lock:
            self._raw(self._closing)

    def _phase(self, key: Key, phase: Phase) -> None:
        is_alone = len(self._progress.apps) == 1  # groups cannot overlap
        if phase.state == "started" and phase.name in _ENGINE_PHASES and is_alone:
            opening, self._closing = ci.group(f"{key[1]}: {phase.name}")
            self._raw(opening)
        elif phase.name in _ENGINE_PHASES:
            self._raw(self._closing)
            self._closing = []
        if phase.state == "started" and phase.name in (*_ENGINE_PHASES, "hooks", "rollback"):
            self._say(key, [self._paint(f"{phase.name}…", "dim")])
        elif phase.state == "finished" and (self._verbose or (phase.seconds or 0) >= 1):
            self._say(key, [self._paint(f"{phase.name} took {phase.seconds:.2f}s", "dim")])

    def _output(self, key: Key, stream: str, text: str) -> None:
        """Text is shown as it arrives, even in mid-line."""
        if self._printed[key, "output"] > _MOST_OUTPUT and not self._verbose:
            return None
        *whole, rest = text.split("\n")
        for piece, end in (*((line, "\n") for line in whole), (rest, "")):
            goes_on = self._unfinished == (key, stream)
            if not (piece.strip() or (goes_on and end)):
                continue
            self._printed[key, "output"] += 1
            if self._printed[key, "output"] > _MOST_OUTPUT and not self._verbose:
                return self._say(key, [self._paint("│ … the engine's further output is shown with -v", "dim")])
            start = "" if goes_on else "\n" * bool(self._unfinished) + self._prefix(key) + self._paint("│ ", "dim")
            # A command split across two reads must not be joined again.
            self._write(start + self._paint(piece, "dim") + (end or " " * ("#" in piece[-10:])))
            self._unfinished, self._last_line = None if end else (key, stream), time.monotonic()
        return None

    def _resources(self, key: Key, changed: Iterable[Resource]) -> Iterator[str]:
        for each in changed:
            name = named(each)
            is_news = each.status in ("progressing", "failed") or (
                each.status == "ready" and (key, name) in self._unready
            )
            (self._unready.add if each.status == "progressing" else self._unready.discard)((key, name))
            self._printed[key, "resources"] += is_news
            if is_news and (
                self._verbose or each.status == "failed" or self._printed[key, "resources"] <= _MOST_RESOURCES
            ):
                yield f"{self._paint.mark(each.status)} {self._paint(f'{name}: {each.message or each.status}')}"

    def _is_due(self, key: Key, health: Health) -> bool:
        last = self._last_health.setdefault(key, time.monotonic())
        if health.ready < health.total and time.monotonic() - last < 2:
            return False
        self._last_health[key] = time.monotonic()
        return True

    def _count(self, health: Health) -> str:
        return f"{health.ready}/{health.total} {'gone' if self._progress.command in ('delete', 'cleanup') else 'ready'}"

    def _beat(self) -> None:
        every = float(os.environ.get("KAPPWRAP_HEARTBEAT_SECONDS", _HEARTBEAT))
        while not self._over.wait(min(1, every)):
            if time.monotonic() - self._last_line < every:
                continue
            with self._progress.lock:
                busy = [
                    (key, app.phase, [name for name, each in app.resources.items() if each.status != "ready"])
                    for key, app in self._progress.apps.items()
                    if app.phase
                ]
            with self._lock:
                for key, phase, left in busy:
                    more = f" and {len(left) - 3} more" if len(left) > 3 else ""
                    self._say(
                        key, [self._paint(f"still in {phase}" + (f", for {', '.join(left[:3])}{more}" if left else ""))]
                    )

    def _prefix(self, key: Key) -> str:
        apps = self._progress.apps
        name = f"{title(apps[key[0], key[1]].so_far)}: " if len(apps) > 1 and key[1] else ""
        return self._paint(("" if self._brief else f"{self._progress.elapsed:5.1f}s ") + name, "dim")

    def _say(self, key: Key, lines: Iterable[str]) -> None:
        prefix = self._prefix(key)
        if said := [prefix + line for line in lines]:
            self._raw(said)

    def _raw(self, lines: list[str]) -> None:
        self._write("\n" * bool(self._unfinished) + "".join(f"{line}\n" for line in lines))
        self._unfinished, self._last_line = None, time.monotonic() if lines else self._last_line
