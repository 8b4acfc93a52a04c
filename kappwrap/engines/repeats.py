"""Lists that hold one key twice, such as a variable that a chart sets and its user sets again.

The server stores them, but a server-side apply refuses them, and a strategic merge patch garbles them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, dig, pod_template_path
from kappwrap.planning.model import Step

_KEYS = {"env": ("name",), "ports": ("containerPort", "port"), "volumeMounts": ("mountPath",)}


def keyed_part(obj: Object) -> Sequence[str] | None:
    """The path to all of the object that may hold such a list."""
    return ("spec", "ports") if (obj["apiVersion"], obj["kind"]) == ("v1", "Service") else pod_template_path(obj)


def repeats(obj: Object, *, by_protocol: bool) -> list[str]:
    """A server-side apply tells ports apart by their protocol too, and a merge patch does not."""
    path = keyed_part(obj)
    return list(_repeats(dig(obj, *path), path[-1], by_protocol)) if path else []


def refuse_repeats(steps: Iterable[Step]) -> None:
    for step in steps:
        if found := repeats(step.desired, by_protocol=True):
            raise BadInput(
                f"{step.ref} has {', '.join(found)} twice, which a server-side apply refuses", hint="keep one of each"
            )


def _repeats(value: Any, name: str, by_protocol: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _repeats(item, key, by_protocol)
    elif isinstance(value, list) and name in _KEYS:
        keys = Counter(
            (
                next((str(item[key]) for key in _KEYS[name] if key in item), ""),
                by_protocol and item.get("protocol", "TCP"),
            )
            for item in value
            if isinstance(item, dict)
        )
        yield from (f"{key} under `{name}`" for (key, _), count in keys.items() if count > 1)
    elif isinstance(value, list):
        for item in value:
            yield from _repeats(item, "", by_protocol)
