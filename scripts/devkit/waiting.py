"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(check: Callable[[], T | None], what: str = "a condition", timeout: float = 60) -> T:
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g}s for {what}; last got {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
