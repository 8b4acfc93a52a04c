"""A lock between processes, which the kernel frees when its holder dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from devkit import TOOLS


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    path = TOOLS / "locks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
