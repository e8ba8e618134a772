"""Calls into the app's child process, which does all work whose imports or native calls would hold the GIL.

The process starts with the first call and is then kept, so that TensorFlow is imported and each network is
traced once. It exits when its input pipe closes, so it ends even with an app that is killed.
"""

import itertools
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.concurrency import POLL_INTERVAL_SECONDS
from stocktui.engine.core.errors import StocktuiError
from stocktui.engine.core.paths import get_cache_directory
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.models.external import list_allowed_paths
from stocktui.engine.workflows.background import start_background_process
from stocktui.ui.runtime.process_tuning import import_dataframe_libraries
from stocktui.ui.worker_process.messages import Message, MessageChannel, WorkerCall


class _PendingCall(NamedTuple):
    emit: Emit
    is_detachable: bool
    pickled_result: Future[bytes]


class _WorkerProcess:
    """One worker process. Once it has exited, every call fails."""

    def __init__(self) -> None:
        self.popen = start_background_process(f"{__package__}.server", use_pipes=True)
        assert self.popen.stdout and self.popen.stdin
        self.channel = MessageChannel(self.popen.stdout, self.popen.stdin)
        self.pending_calls: dict[int, _PendingCall] = {}
        self.has_exited = False
        threading.Thread(target=self._receive_messages, name="message-reader", daemon=True).start()

    def _receive_messages(self) -> None:
        for kind, call_id, content in self.channel.iterate_messages():
            if kind == "result":
                self.pending_calls.pop(call_id).pickled_result.set_result(content)
            elif kind == "error":
                self.pending_calls.pop(call_id).pickled_result.set_exception(content)
            # A cancelled call's abandoned threads may emit events after its outcome.
            elif pending_call := self.pending_calls.get(call_id):
                pending_call.emit(content)
        with _lock:
            self.has_exited = True
        error = StocktuiError(
            f"The worker process ended with status {self.popen.wait()}, perhaps for lack of memory. "
            f"Finished folds are kept. Its output is in {get_cache_directory() / 'native.log'}."
        )
        for pending_call in self.pending_calls.values():
            pending_call.pickled_result.set_exception(error)
        self.channel.close_output()


# Guards `_process`, and keeps a call from being added to a process that has exited.
_lock = threading.Lock()
_process: _WorkerProcess | None = None
_call_ids = itertools.count()


def submit_call(
    call: WorkerCall, emit: Emit = ignore_event, cancel: Cancel | None = None, *, is_detachable: bool = False
) -> Callable[[], Any]:
    """Start `call` without blocking, and return a function that waits for its result and forwards `cancel`.

    `emit` receives the call's events in another thread. An `is_detachable` call survives `detach_worker`.
    """
    global _process
    call_id, pickled_result = next(_call_ids), Future[bytes]()
    message = Message("call", call_id, (pickle.dumps(call), list_allowed_paths()))
    with _lock:
        if _process is None or _process.has_exited:
            _process = _WorkerProcess()
        _process.pending_calls[call_id] = _PendingCall(emit, is_detachable, pickled_result)
        channel = _process.channel
    channel.send_message(message)

    def wait_for_result() -> Any:
        while cancel is not None and not wait([pickled_result], POLL_INTERVAL_SECONDS).done:
            if cancel.is_set():
                channel.send_message(Message("cancel", call_id))
                break
        content = pickled_result.result()
        import_dataframe_libraries()
        return pickle.loads(content)

    return wait_for_result


def call_in_worker(call: WorkerCall, emit: Emit = ignore_event, cancel: Cancel | None = None) -> Any:
    """Return the result of `call`. This blocks, so the UI thread must not use it."""
    return submit_call(call, emit, cancel)()


def detach_worker() -> None:
    """Make the process exit as soon as its detachable calls have finished, whether or not the app exits."""
    if _process is not None:
        for call_id, pending_call in _process.pending_calls.copy().items():
            if pending_call.is_detachable:
                _process.channel.send_message(Message("detach", call_id))
        _process.channel.close_output()


def kill_worker() -> None:
    """End the process, and return once the operating system has released its run locks."""
    if _process is not None:
        _process.has_exited = True
        _process.popen.kill()
        _process.popen.wait()
