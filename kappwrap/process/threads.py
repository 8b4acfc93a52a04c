"""Running the same step on many values at once."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(function: Callable[[T], R], values: Iterable[T], *, width: int = 8) -> list[R]:
    """`map` on up to `width` threads. The first error stops further calls and is raised once all have ended."""
    # concurrent.futures would add its own and logging's import time to every run.
    work = list(enumerate(values))[::-1]
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def worker() -> None:
        while not errors:
            try:
                index, value = work.pop()
            except IndexError:
                return
            try:
                results[index] = function(value)
            except BaseException as error:
                errors.append(error)

    helpers = [threading.Thread(target=worker, daemon=True) for _ in range(min(width, len(work)) - 1)]
    for helper in helpers:
        helper.start()
    worker()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]
