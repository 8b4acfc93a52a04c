"""Whether a live object holds all that was declared, without asking the server."""

import re
from fractions import Fraction
from typing import Any

_QUANTITY = re.compile(r"([0-9]*\.?[0-9]+)([mkMGTP]?|[KMGTP]i)")
_SCALES = {"": Fraction(1), "m": Fraction(1, 1000)} | {
    suffix: Fraction(base**power)
    for base, suffixes in ((1000, "k M G T P"), (1024, "Ki Mi Gi Ti Pi"))
    for power, suffix in enumerate(suffixes.split(), 1)
}
_HOLD_QUANTITIES = frozenset({"limits", "requests", "hard", "capacity", "default", "defaultRequest", "max", "min"})


def covers(live: Any, declared: Any, *, quantities: bool = False) -> bool:
    """A false answer may be wrong, for a value that the server respells, and then only costs a dry run."""
    if live == declared or declared is None:
        return True
    if isinstance(declared, dict):
        return isinstance(live, dict | None) and all(
            covers((live or {}).get(key), value, quantities=quantities or key in _HOLD_QUANTITIES)
            for key, value in declared.items()
        )
    if isinstance(declared, list):
        items = live or []
        return isinstance(items, list) and len(items) == len(declared) and all(map(covers, items, declared))
    return quantities and _amount(declared) is not None and _amount(live) == _amount(declared)


def _amount(value: Any) -> Fraction | None:
    match = _QUANTITY.fullmatch(str(value))
    return Fraction(match[1]) * _SCALES[match[2]] if match else None
