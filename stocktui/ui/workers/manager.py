"""The app's worker threads and process. They never block on the UI, whose thread runs their callbacks."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from stocktui.engine.core.errors import StocktuiError
from stocktui.ui.runtime.process_tuning import import_dataframe_libraries
from stocktui.ui.workers.request_queue import ErrorCallback, PostCallback, RequestQueue, run_and_bind_callback

if TYPE_CHECKING:
    from stocktui.ui.worker_process.messages import WorkerCall
    from stocktui.ui.workers.tasks import BackgroundTask


class WorkerManager:
    """Owns the long-running `tasks` and five queues for requests.

    `content_worker` builds panel content, and `slow_content_worker` content that would delay other panels.
    `journal_worker` replays journals, `render_worker` renders charts, and `prefetch_worker` requests slow
    results before they are displayed.
    """

    def __init__(self, post_callback: PostCallback) -> None:
        self._post_callback = post_callback
        self.content_worker = RequestQueue("content-worker", post_callback)
        self.slow_content_worker = RequestQueue("slow-content-worker", post_callback)
        self.journal_worker = RequestQueue("journal-worker", post_callback)
        self.render_worker = RequestQueue("render-worker", post_callback)
        self.prefetch_worker = RequestQueue("prefetch-worker", post_callback)
        self.tasks: list[BackgroundTask] = []

    @property
    def has_pending_requests(self) -> bool:
        return any(queue.is_busy for queue in vars(self).values() if isinstance(queue, RequestQueue))

    @property
    def training_task(self) -> BackgroundTask | None:
        return next((task for task in self.tasks if task.is_training), None)

    def start_task[T](
        self,
        task: BackgroundTask,
        work: Callable[[], T] | WorkerCall,
        on_success: Callable[[T], object],
        on_error: ErrorCallback,
    ) -> None:
        """Run `work`, and then `on_success` or `on_error` in the UI thread.

        A `WorkerCall` runs in the worker process, and a function in a new thread. Neither callback is called
        if `cancel_tasks` has abandoned `task`.
        """
        from stocktui.ui.worker_process.client import submit_call

        get_result: Callable[[], T] = (
            partial(_call_with_dataframe_libraries, work)
            if callable(work)
            else submit_call(work, task.emit, task.cancel_event, is_detachable=task.is_training)
        )

        def finish_task(callback: Callable[[], object]) -> object:
            if task not in self.tasks:
                return None
            self._remove_task(task)
            return callback()

        def run_task() -> None:
            callback = run_and_bind_callback(get_result, on_success, on_error)
            task.finished_event.set()
            self._post_callback(partial(finish_task, callback))

        self.tasks.append(task)
        threading.Thread(target=run_task, name=task.title, daemon=True).start()

    def _remove_task(self, task: BackgroundTask) -> None:
        """Remove `task`, and cancel its runs that never started, which would otherwise stay queued."""
        self.tasks.remove(task)
        for run in task.run_directories:
            # The user may have deleted the run.
            with suppress(StocktuiError, OSError):
                if run.status == "queued":
                    run.update_metadata(status="cancelled")

    def cancel_tasks(self) -> None:
        """Request the cancellation of every task.

        A task with no running run is abandoned immediately, because it may be in an uninterruptible import.
        """
        for task in list(self.tasks):
            task.cancel_event.set()
            if not any(run.status == "running" for run in task.run_directories):
                self._remove_task(task)

    def stop_tasks(self, timeout_seconds: float) -> None:
        """Cancel every task, wait at most `timeout_seconds` for those that train, and end the process."""
        from stocktui.ui.worker_process.client import kill_worker

        deadline = time.monotonic() + timeout_seconds
        with suppress(StocktuiError, OSError):
            self.cancel_tasks()
        for task in self.tasks:
            task.finished_event.wait(max(deadline - time.monotonic(), 0))
        kill_worker()


def _call_with_dataframe_libraries[T](function: Callable[[], T]) -> T:
    import_dataframe_libraries()
    return function()
