"""Where a stack's apps stand in its dependency graph: each in a column to the right of all that it needs."""

import graphlib
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from kappwrap.report.page.view import Shown

_HEIGHT, _ROW, _GAP, _LETTER = 34, 48, 56, 8
_WORST_FIRST = (
    "failed",
    "rolled_back",
    "cancelled",
    "superseded",
    "running",
    "skipped",
    "waiting",
    "succeeded",
    "unchanged",
)


class Node(Struct, frozen=True):
    name: str
    state: str  # the worst over all clusters
    x: int
    y: int


class Graph(Struct, frozen=True):
    nodes: list[Node]
    edges: list[str]  # SVG paths
    box: tuple[int, int]
    size: tuple[int, int]


def graph(apps: Sequence[Shown]) -> Graph | None:
    names = {app.result.name for app in apps}
    needs = {app.result.name: [name for name in app.result.needs if name in names] for app in apps}
    if not any(needs.values()):
        return None
    width = max(map(len, names)) * _LETTER + 48
    columns: dict[str, int] = {}
    rows: Counter[int] = Counter()
    nodes: dict[str, Node] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        column = columns[name] = max((columns[other] + 1 for other in needs[name]), default=0)
        state = min((app.state for app in apps if app.result.name == name), key=_WORST_FIRST.index)
        nodes[name] = Node(name, state, 1 + column * (width + _GAP), 1 + rows[column] * _ROW)
        rows[column] += 1

    def edge(first: Node, then: Node) -> str:
        x, y, to_y = first.x + width, first.y + _HEIGHT // 2, then.y + _HEIGHT // 2
        return f"M{x},{y} C{x + _GAP // 2},{y} {then.x - _GAP // 2},{to_y} {then.x - 2},{to_y}"

    edges = [edge(nodes[other], nodes[name]) for name in needs for other in needs[name]]
    size = len(rows) * (width + _GAP) - _GAP + 2, max(rows.values()) * _ROW - _ROW + _HEIGHT + 2
    return Graph(list(nodes.values()), edges, (width, _HEIGHT), size)
