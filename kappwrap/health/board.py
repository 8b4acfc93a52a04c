"""The state of each object as last reported, so that only changes are sent on."""

from collections import Counter
from collections.abc import Iterable

from kappwrap.events import Emit, Resources
from kappwrap.results import Health, Resource


def health_of(resources: Iterable[Resource]) -> Health:
    counts = Counter(resource.status for resource in resources)
    return Health(counts["ready"], counts["progressing"], counts["pending"], counts["failed"], counts.total())


class Board:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._shown: dict[tuple[str, str, str, str], Resource] = {}
        self._health: Health | None = None

    def show(self, resources: Iterable[Resource]) -> None:
        given = {(each.group, each.kind, each.namespace, each.name): each for each in resources}
        changed = tuple(each for key, each in given.items() if self._shown.get(key) != each)
        self._shown |= given
        if changed:
            self._emit(Resources(changed))
            if (health := health_of(self._shown.values())) != self._health:
                self._health = health
                self._emit(health)
