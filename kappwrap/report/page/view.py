"""What the page shows of each app."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kappwrap.report.progress import AppProgress, Progress, Span
from kappwrap.results import AppResult, Resource

_WORST_FIRST = ("failed", "progressing", "pending", "ready")


class Shown(Struct, frozen=True):
    result: AppResult
    state: str  # the result's status, or `running` or `waiting` before there is one
    spans: list[Span]
    log: list[str]
    rows: list[tuple[int, Resource]]  # each object with its depth in the tree


def shown_apps(progress: Progress) -> list[Shown]:
    with progress.lock:
        if progress.result is None:
            return [_shown(app.result(), app, has_ended=app.has_ended) for app in progress.apps.values()]
        return [
            _shown(result, progress.apps.get((result.cluster, result.name)) or AppProgress(result), has_ended=True)
            for result in progress.result.apps
        ]


def _shown(result: AppResult, app: AppProgress, *, has_ended: bool) -> Shown:
    state = result.status if has_ended else "running" if app.phase else "waiting"
    resources = sorted(result.resources, key=lambda each: _WORST_FIRST.index(each.status))
    return Shown(result, state, [replace(span) for span in app.spans], list(app.log), list(_rows(resources, 0)))


def _rows(resources: Sequence[Resource], depth: int) -> Iterator[tuple[int, Resource]]:
    for each in resources:
        yield depth, each
        yield from _rows(each.children, depth + 1)
