"""Lists that hold one key twice, such as a variable that a chart sets and its user sets again.

The server stores them, but a server-side apply refuses them, and a strategic merge patch garbles them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, dig, pod_template_path
from kappwrap.planning.model import Step

# The fields by which a patch tells a list's items apart.
_KEYS = {
    **dict.fromkeys(("env", "volumes", "imagePullSecrets"), ("name",)),
    "ports": ("containerPort", "port"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey",),
}
_FURTHER_KEYS = {"protocol": "TCP", "whenUnsatisfiable": None}  # those of a server-side apply, with their defaults


def keyed_part(obj: Object) -> Sequence[str] | None:
    """The path to all of the object that may hold such a list."""
    return ("spec", "ports") if (obj["apiVersion"], obj["kind"]) == ("v1", "Service") else pod_template_path(obj)


def repeats(obj: Object, *, server_side: bool) -> list[str]:
    path = keyed_part(obj)
    return list(_repeats(dig(obj, *path), path[-1], server_side)) if path else []


def refuse_repeats(steps: Iterable[Step]) -> None:
    for step in steps:
        if found := repeats(step.desired, server_side=True):
            raise BadInput(
                f"{step.ref} has {', '.join(found)} twice, which a server-side apply refuses", hint="keep one of each"
            )


def _repeats(value: Any, name: str, server_side: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _repeats(item, key, server_side)
    elif isinstance(value, list) and name in _KEYS:
        keys = Counter(_identity(item, _KEYS[name], server_side) for item in value if isinstance(item, dict))
        yield from (f"{key} under `{name}`" for (key, *_), count in keys.items() if count > 1)
    elif isinstance(value, list):
        for item in value:
            yield from _repeats(item, "", server_side)


def _identity(item: Object, keys: Sequence[str], server_side: bool) -> tuple[str, ...]:
    further = (item.get(key, default) for key, default in _FURTHER_KEYS.items() if server_side)
    return tuple(map(str, (next((item[key] for key in keys if key in item), ""), *further)))
