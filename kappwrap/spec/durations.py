"""Durations as people write them: `90s`, `5m`, `1h30m`, or a number of seconds."""

import math
import re

from kappwrap.errors import BadInput

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|$)")


def seconds(duration: str | float) -> float:
    if duration == "never":
        return math.inf
    text = str(duration).strip()
    parts = _PART.findall(text)
    if not parts or "".join(amount + unit for amount, unit in parts) != text:
        raise BadInput(f"{text!r} is not a duration", hint="write it like 90s, 5m or 1h30m")
    return sum(float(amount) * _UNITS[unit or "s"] for amount, unit in parts)
