"""The program of the worker process, which runs each of the app's calls in a thread."""

import gc
import inspect
import logging
import os
import pickle
import pkgutil
import sys
import threading
from annotationlib import Format
from functools import partial

from stocktui.engine.core.cancellation import raise_if_cancelled
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError, format_error
from stocktui.engine.core.interpreter import tune_interpreter
from stocktui.engine.core.memory import limit_malloc_arenas, release_free_memory
from stocktui.engine.data.vendors.tushare_token import TokenRequiredError
from stocktui.engine.events import Event
from stocktui.engine.models.external import allow_models
from stocktui.ui.worker_process.messages import Message, MessageChannel, WorkerCall

_NICE_INCREMENT = 5
# The types that the app distinguishes. Unpickling a subclass could import TensorFlow into the app.
_ERROR_TYPES = (TokenRequiredError, InputError, Cancelled)

# Concurrent imports of a package with circular imports, such as pandas, can expose a partial module.
_import_lock = threading.Lock()
_frozen_module_count = 0


class _CallThread(threading.Thread):
    """Runs `call`, and sends its events and its outcome through `channel`."""

    def __init__(self, channel: MessageChannel, call_id: int, pickled_call: bytes) -> None:
        super().__init__(daemon=True)
        self.cancel_event = threading.Event()
        self.is_detached = False
        self._channel = channel
        self._call_id = call_id
        self._pickled_call = pickled_call

    def run(self) -> None:
        try:
            outcome = Message("result", self._call_id, pickle.dumps(self._call_function()))
        # A user's model may call `sys.exit`, and the app would then wait forever.
        except (Exception, SystemExit) as error:
            if not isinstance(error, StocktuiError) or error.__cause__:
                logging.getLogger(__name__).exception("Exception in the worker process")
            error_type = next(filter(partial(isinstance, error), _ERROR_TYPES), StocktuiError)
            text = format_error(error) if isinstance(error, Exception) else f"A model raised {error!r}."
            outcome = Message("error", self._call_id, error_type(text))
        self._channel.send_message(outcome)
        del outcome
        _release_memory()

    def _call_function(self) -> object:
        with _import_lock:
            call: WorkerCall = pickle.loads(self._pickled_call)
            function = pkgutil.resolve_name(f"stocktui.{call.target}")
        raise_if_cancelled(self.cancel_event)
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
        context = {"emit": self._emit_event, "cancel": self.cancel_event}
        keywords = {name: value for name, value in context.items() if name in parameters}
        return function(*call.arguments, **call.keywords, **keywords)

    def _emit_event(self, event: Event) -> None:
        self._channel.send_message(Message("event", self._call_id, event))


def _release_memory() -> None:
    """Free a finished call's objects, and spare later collections the objects of the modules it imported."""
    global _frozen_module_count
    with _import_lock:
        gc.collect()
        release_free_memory()
        if len(sys.modules) > _frozen_module_count:
            _frozen_module_count = len(sys.modules)
            gc.freeze()


def serve_calls(channel: MessageChannel) -> None:
    """Serve the app's messages until it exits. Then wait for the calls that it has detached."""
    threads: dict[int, _CallThread] = {}
    for kind, call_id, content in channel.iterate_messages():
        threads = {key: thread for key, thread in threads.items() if thread.is_alive()}
        if kind == "call":
            pickled_call, allowed_models = content
            allow_models(allowed_models)
            threads[call_id] = _CallThread(channel, call_id, pickled_call)
            threads[call_id].start()
        elif call_id in threads and kind == "cancel":
            threads[call_id].cancel_event.set()
        elif call_id in threads:
            threads[call_id].is_detached = True
    for thread in threads.values():
        if thread.is_detached:
            thread.join()


def main() -> None:
    channel = MessageChannel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    # A library or a user's model that uses the standard streams must not reach the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform != "win32":
        os.nice(_NICE_INCREMENT)
    tune_interpreter()
    limit_malloc_arenas()
    try:
        serve_calls(channel)
    finally:
        # A thread may still be inside TensorFlow. It can be abandoned, because files are written atomically.
        os._exit(0)


if __name__ == "__main__":
    main()
