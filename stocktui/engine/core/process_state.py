"""Process-wide state that the engine changes while it works, and restores afterwards."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import LibController, OpenBLASController, get_cached_controller

_lock = threading.Lock()
_cleanup = ExitStack()
_active_count = 0
_limited_libraries: set[str] = set()


def _set_thread_count(library: LibController, thread_count: int) -> None:
    # threadpoolctl ignores an OpenBLAS limit from any thread but the one that has claimed it by setting one.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread()


@contextmanager
def isolate_process_state() -> Iterator[None]:
    """Limit BLAS to one thread, so that results do not depend on the core count.

    The limit and the warning filters are process-wide, so they are restored only when the last concurrent
    context exits. Every entry also limits the libraries that were loaded since the previous entry.
    """
    global _active_count
    try:
        with _lock:
            _active_count += 1
            if _active_count == 1:
                _cleanup.callback(_limited_libraries.clear)
                _cleanup.enter_context(_protect_warning_filters())
                if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
                    # Silences TensorFlow, which any call may be the first to import.
                    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
                    _cleanup.callback(os.environ.pop, "TF_CPP_MIN_LOG_LEVEL", None)
            for library in get_cached_controller().select(user_api="blas").lib_controllers:
                if library.filepath not in _limited_libraries:
                    _limited_libraries.add(library.filepath)
                    _cleanup.callback(_set_thread_count, library, library.num_threads)
                    _set_thread_count(library, 1)
        yield
    finally:
        with _lock:
            _active_count -= 1
            if _active_count == 0:
                _cleanup.close()


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Apply `isolate_process_state`, and limit OpenMP to one thread for the calling thread."""
    with isolate_process_state(), get_cached_controller().select(user_api="openmp").limit(limits=1):
        yield


@contextmanager
def _protect_warning_filters() -> Iterator[None]:
    """Restore the warning filters on exit, and suppress scikit-learn's warning about lost filters.

    scikit-learn replaces the filters for every tree. Concurrent threads can lose them that way, and it then
    warns once per tree.
    """
    show_warning = warnings.showwarning

    def show_other_warnings(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if "sklearn.utils.parallel.delayed" not in str(message):
            show_warning(message, *args, **kwargs)

    with warnings.catch_warnings():
        warnings.showwarning = show_other_warnings
        yield
