"""Cancellable waits and background threads."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.events import Emit, Waiting

POLL_INTERVAL_SECONDS = 0.05


def wait_with_countdown(seconds: float, reason: str, emit: Emit, cancel: Cancel | None) -> None:
    """Sleep for `seconds`, emitting `Waiting` once per second. Raise `Cancelled` if `cancel` is set."""
    deadline, reported_seconds = time.monotonic() + seconds, None
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        raise_if_cancelled(cancel)
        if math.ceil(remaining_seconds) != reported_seconds:
            reported_seconds = math.ceil(remaining_seconds)
            emit(Waiting(reason, reported_seconds))
        time.sleep(min(POLL_INTERVAL_SECONDS, remaining_seconds))


def run_in_daemon_thread[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a daemon thread, which, unlike an executor's, does not delay process exit."""
    future: Future[T] = Future()

    def set_future_result() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=set_future_result, daemon=True).start()
    return future


def resolve_thread_count(requested_count: int | None) -> int:
    """Return `requested_count`, or the CPU count that the process's affinity and cgroup quota allow."""
    # Imported here because it imports NumPy.
    import joblib

    return requested_count or joblib.cpu_count()


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int = 1) -> Iterator[R]:
    """Yield `function` of each of `items` in order, computing the next `thread_count` results in threads.

    This uses further cores only while `function` releases the GIL, as file and Arrow operations do.
    """
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count)


def run_cancellable[T](function: Callable[[], T], cancel: Cancel | None) -> T:
    """Return `function()`, or raise `Cancelled` as soon as `cancel` is set.

    `function` runs in a daemon thread, which is abandoned on cancellation.
    """
    raise_if_cancelled(cancel)
    future = run_in_daemon_thread(function)
    while not wait([future], POLL_INTERVAL_SECONDS).done:
        raise_if_cancelled(cancel)
    return future.result()
