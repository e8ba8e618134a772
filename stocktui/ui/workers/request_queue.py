"""A queue that runs short functions in a worker thread and delivers their results to the UI thread."""

import logging
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from stocktui.engine.core.errors import StocktuiError

# Schedules a callback on the UI thread. It can be called from any thread.
type PostCallback = Callable[[Callable[[], object]], object]
type ErrorCallback = Callable[[Exception], object]


def run_and_bind_callback[T](
    function: Callable[[], T], on_success: Callable[[T], object], on_error: ErrorCallback
) -> Callable[[], Any]:
    """Call `function`, and return `on_success` bound to its result or `on_error` bound to its exception."""
    try:
        return partial(on_success, function())
    except Exception as error:
        if not isinstance(error, StocktuiError) or error.__cause__:
            logging.getLogger(__name__).exception("Exception in a worker thread")
        return partial(on_error, error)


class RequestQueue:
    """Runs requests in order in a single thread, which exists only while requests are pending."""

    def __init__(self, thread_name: str, post_callback: PostCallback) -> None:
        self._thread_name = thread_name
        self._post_callback = post_callback
        # Key -> function of the latest undelivered request. Only the UI thread accesses it.
        self._latest_functions: dict[Hashable, object] = {}
        # The lock guards the two attributes below it.
        self._lock = threading.Lock()
        self._pending_requests: dict[Hashable, Callable[[], None]] = {}
        self._is_thread_running = False

    @property
    def is_busy(self) -> bool:
        """Whether any request has not been delivered yet."""
        return bool(self._latest_functions)

    def submit_request[T](
        self,
        key: Hashable,
        function: Callable[[], T],
        on_success: Callable[[T], object] = lambda result: None,
        on_error: ErrorCallback = lambda error: None,
    ) -> None:
        """Run `function` in the worker thread, and then `on_success` or `on_error` in the UI thread.

        The request supersedes an earlier one with the same `key`, whose callbacks are then never called.
        """
        self._latest_functions[key] = function
        with self._lock:
            self._pending_requests[key] = partial(self._execute_request, key, function, on_success, on_error)
            if not self._is_thread_running:
                self._is_thread_running = True
                threading.Thread(target=self._process_requests, name=self._thread_name, daemon=True).start()

    def _process_requests(self) -> None:
        while True:
            with self._lock:
                if not self._pending_requests:
                    self._is_thread_running = False
                    return
                execute_request = self._pending_requests.pop(next(iter(self._pending_requests)))
            execute_request()

    def _execute_request[T](
        self,
        key: Hashable,
        function: Callable[[], T],
        on_success: Callable[[T], object],
        on_error: ErrorCallback,
    ) -> None:
        callback = run_and_bind_callback(function, on_success, on_error)

        def deliver_result() -> object:
            if self._latest_functions.get(key) is not function:
                return None
            del self._latest_functions[key]
            return callback()

        self._post_callback(deliver_result)
