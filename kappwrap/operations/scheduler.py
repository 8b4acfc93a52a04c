"""Running one verb for many apps: each starts the moment that those it waits for have succeeded."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from kappwrap.errors import Cancelled
from kappwrap.operations.job import Job
from kappwrap.process.budget import TICK
from kappwrap.results import AppResult

Waits = Mapping[Job, Sequence[Job]]

_MOST_AT_ONCE = 64  # over all clusters


def schedule(
    jobs: Sequence[Job], waits: Waits, work: Callable[[Job], list[AppResult]], parallel: int
) -> list[AppResult]:
    """`parallel` counts for each cluster, so that one which does not answer holds up no other."""
    results: dict[Job, list[AppResult]] = {}
    waiting, running = list(jobs), Counter[str | None]()
    ended: queue.SimpleQueue[tuple[Job, list[AppResult] | BaseException]] = queue.SimpleQueue()

    def run(job: Job) -> None:
        try:
            ended.put((job, work(job)))
        except BaseException as error:
            ended.put((job, error))

    with _leaving_none_running() as threads:
        while waiting or running.total():
            before = len(waiting)
            for job in [job for job in waiting if all(other in results for other in waits.get(job, ()))]:
                failed = next((other for other in waits.get(job, ()) if _has_not_succeeded(other)), None)
                if failed and not job.run.cancel.cancelled:
                    waiting.remove(job)
                    results[job] = skipped(job, failed)
                elif running[job.entry.cluster_name] < parallel and running.total() < max(parallel, _MOST_AT_ONCE):
                    waiting.remove(job)
                    running[job.entry.cluster_name] += 1
                    threads[job] = threading.Thread(target=run, args=(job,), daemon=True)
                    threads[job].start()
            if len(waiting) == before:
                job, outcome = _next(ended)
                if isinstance(outcome, BaseException):
                    raise outcome
                results[job] = outcome
                running[job.entry.cluster_name] -= 1
    return [result for job in jobs for result in results[job]]


@contextmanager
def _leaving_none_running() -> Iterator[dict[Job, threading.Thread]]:
    """The library installs no signal handler, so there Ctrl-C is an exception in the caller's thread alone."""
    threads: dict[Job, threading.Thread] = {}
    try:
        yield threads
    except BaseException:
        while alive := [job for job, thread in threads.items() if thread.is_alive()]:
            for job in alive:
                job.budget.stop(Cancelled())
            threads[alive[0]].join(TICK)
        raise


def _has_not_succeeded(job: Job) -> bool:
    return bool(job.result.error) or job.result.status == "skipped"


def skipped(job: Job, because: Job) -> list[AppResult]:
    name = " on ".join(filter(None, (because.app.name, because.entry.cluster_name)))
    job.warn(f"skipped, because {name} {'failed' if because.result.error else 'was skipped'}")
    job.note(status="skipped")
    return job.finish()


def _next(
    ended: "queue.SimpleQueue[tuple[Job, list[AppResult] | BaseException]]",
) -> tuple[Job, list[AppResult] | BaseException]:
    # A signal may land on another thread, and Python runs its handler only once this one wakes.
    while True:
        try:
            return ended.get(timeout=TICK)
        except queue.Empty:
            continue
