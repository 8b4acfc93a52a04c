"""Holding an app's lock, and mending under it what an earlier run left."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from kappwrap.cluster.client import ApiError
from kappwrap.errors import EngineInterrupted
from kappwrap.operations.estate import Estate
from kappwrap.operations.home import NoNamespace
from kappwrap.operations.job import Job
from kappwrap.spec.durations import seconds
from kappwrap.state.lock import Lock

_ATTEMPTS = 6


@contextmanager
def locked(job: Job, *, creates_namespace: Callable[[], bool] = lambda: False) -> Iterator[None]:
    lock = Lock(job.api, job.namespace, job.app.name, job.run.command)
    try:
        with job.phase("lock"):
            try:
                lock.acquire(seconds(job.app.lock_timeout), job.say)
            except ApiError as error:
                if error.status != 404:
                    raise
                if not creates_namespace():
                    raise NoNamespace(job.namespace) from None
                job.api.create_namespace(job.namespace)
                job.say(f"created the namespace {job.namespace}")
                lock.acquire(seconds(job.app.lock_timeout), job.say)
        job.budget.fence = lock.fence
        yield
    finally:
        job.budget.fence = job.tidy.fence = None
        lock.release(job.tidy)


def repaired(job: Job) -> Estate:
    """Only the lock's holder may call this: an unfinished revision is then known to be dead."""
    estate = Estate(job)
    newest = estate.store.newest
    claimed = newest.engine_revision if newest and not newest.is_applied else None
    if (newest and newest.status == "pending") or any(
        each.record and each.record.status == "pending" for each in estate.owner.engines
    ):
        with job.phase("repair"):
            for engine in estate.owner.engines:
                if done := engine.repair(claimed, recover=job.options.recover):
                    job.warn(done)
            if newest and newest.status == "pending":
                estate.store.update(replace(newest, status="interrupted", message="its run died"))
                estate.note_history()
                job.warn(f"revision {newest.number}, a {newest.command} by {newest.actor}, was interrupted")
    estate.warn_if_changed_outside()
    return estate


def persistently(job: Job, action: Callable[[Estate], None]) -> None:
    """An engine gives up on a dropped connection or a conflict. The walk is safe to repeat, so it is repeated."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return action(repaired(job))
        except EngineInterrupted as error:
            job.warn(f"trying again after a passing fault: {error.message}")
            job.forget_tidying()
            job.budget.sleep(random.uniform(0.5, 1) * 0.25 * 2**attempt)
    return action(repaired(job))
