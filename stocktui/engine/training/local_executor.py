"""Execution of fold jobs in a local thread pool."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import POLL_INTERVAL_SECONDS, resolve_thread_count
from stocktui.engine.events import Emit
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.numeric_threads import configure_numeric_libraries


class JobExecutor(NamedTuple):
    """`submit` starts a job. `capacity` is the number of submitted jobs that keeps every worker busy."""

    submit: Callable[[FoldJob], Future[None]]
    capacity: int


@contextmanager
def open_local_executor(config: RunConfig, emit: Emit) -> Iterator[JobExecutor]:
    thread_count = resolve_thread_count(config.threads)
    stop_event = threading.Event()
    pool = ThreadPoolExecutor(thread_count, "fold")
    try:
        with configure_numeric_libraries():
            yield JobExecutor(lambda job: pool.submit(job.run, emit, stop_event), thread_count)
    finally:
        # Do not wait: a thread that is importing or tracing cannot see the event until its next batch.
        stop_event.set()
        pool.shutdown(wait=False, cancel_futures=True)


def iterate_completed_jobs(
    jobs: Iterable[FoldJob], executor: JobExecutor, cancel: Cancel | None
) -> Iterator[tuple[FoldJob, Future[None]]]:
    """Submit `jobs` to `executor`, and yield each job with its future when it completes.

    `jobs` is consumed only as workers become free, so that a long watchlist is never in memory at once.
    """
    pending_jobs = iter(jobs)
    running: dict[Future[None], FoldJob] = {}
    while True:
        for job in islice(pending_jobs, executor.capacity + 1 - len(running)):
            running[executor.submit(job)] = job
        if not running:
            return
        raise_if_cancelled(cancel)
        for future in wait(running, timeout=POLL_INTERVAL_SECONDS, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future
