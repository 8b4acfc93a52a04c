"""The event stream folded into how each app stands now, for the views that redraw."""

import threading
import time
from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from kappwrap.events import Diff, Event, Message, Output, Phase, Resources
from kappwrap.report.text import named
from kappwrap.results import AppResult, Health, Resource, Result

_MOST_LINES = 400


class Span(Struct):
    name: str
    start: float  # seconds into the run
    end: float | None = None
    failed: bool = False


class AppProgress:
    def __init__(self, so_far: AppResult) -> None:
        self.so_far, self.has_ended = so_far, False
        self.spans: list[Span] = []
        self.resources: dict[str, Resource] = {}
        self.log: deque[str] = deque(maxlen=_MOST_LINES)
        self.output: deque[str] = deque(maxlen=2)
        self._partial = ""

    @property
    def phase(self) -> str | None:
        return next((span.name for span in reversed(self.spans) if span.end is None), None)

    def result(self) -> AppResult:
        return self.so_far if self.has_ended else replace(self.so_far, resources=tuple(self.resources.values()))

    def take(self, event: Event, at: float) -> None:
        self.so_far = replace(self.so_far, namespace=event.namespace)
        match event.payload:
            case Phase(name=name, state="started"):
                self.spans.append(Span(name, at))
                self.output.clear()
            case Phase(name=name, state=state):
                for span in self.spans:
                    if span.name == name and span.end is None:
                        span.end, span.failed = at, state == "failed"
            case Resources(changed=changed):
                self.resources |= {named(each): each for each in changed}
            case Health() as health:
                self.so_far = replace(self.so_far, health=health)
            case Diff(changes=changes):
                self.so_far = replace(self.so_far, changes=changes)
            case Message(text=text, about=about):
                self.log.append(f"{about}: {text}" if about else text)
            case Output(text=text):
                *whole, rest = (self._partial + text).rsplit("\n", _MOST_LINES)
                self._partial = rest[:1000]
                self.log.extend(line[-1000:] for line in whole if line.strip())
                self.output.extend(line[-1000:] for line in (*whole, self._partial) if line.strip())
            case AppResult() as result:
                self.so_far, self.has_ended = result, True


class Progress:
    def __init__(self, command: str, expected: list[AppResult]) -> None:
        self.command, self.started = command, time.time()
        self.apps = {(each.cluster, each.name): AppProgress(each) for each in expected}
        self.result: Result | None = None
        self.elapsed_at_end: float | None = None
        self.lock = threading.RLock()

    @property
    def elapsed(self) -> float:
        return self.elapsed_at_end or time.time() - self.started

    def take(self, event: Event) -> None:
        with self.lock:
            if isinstance(event.payload, Result):
                self.result, self.elapsed_at_end = event.payload, self.elapsed
            elif event.app:
                key = event.cluster, event.app
                if key not in self.apps:
                    self.apps[key] = AppProgress(AppResult(name=event.app, cluster=event.cluster))
                self.apps[key].take(event, event.ts - self.started)
