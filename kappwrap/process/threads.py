"""Running steps side by side."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from kappwrap.process.budget import TICK, Budget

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


def in_background(function: Callable[[], R]) -> Callable[[Budget], R]:
    """Starts `function` now. The returned function waits for its value, and gives up when its budget is spent."""
    values: list[R] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            values.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()

    def wait(budget: Budget) -> R:
        while thread.is_alive():
            budget.check()
            thread.join(TICK)
        if errors:
            raise errors[0]
        return values[0]

    return wait
