"""Garbage collection and imports in the app's process, where a pause of any thread stalls the screen."""

import gc
import sys
import threading
import time

# A collection pauses every thread. With the default thresholds, a full one waits for 240,000 new objects,
# mostly those of closed dialogs, and takes 0.08 s.
_GC_THRESHOLDS = (2_000, 4, 2)
_LARGE_IMPORT_MODULE_COUNT = 50
_SLOW_COLLECTION_SECONDS = 0.02

_import_lock = threading.Lock()


def enable_short_collections() -> None:
    """Enable garbage collection, in small steps and without long-lived objects.

    Those are the objects that survive a large import or a slow collection. They are still freed when their
    reference count reaches 0.
    """
    module_count, start_time = len(sys.modules), 0.0

    def freeze_survivors(phase: str, info: dict[str, int]) -> None:
        nonlocal module_count, start_time
        if phase == "start":
            start_time = time.thread_time()
        elif (
            len(sys.modules) > module_count + _LARGE_IMPORT_MODULE_COUNT
            or time.thread_time() - start_time > _SLOW_COLLECTION_SECONDS
        ):
            module_count = len(sys.modules)
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(freeze_survivors)
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.enable()


def import_dataframe_libraries() -> None:
    """Import pandas and pyarrow under a lock.

    Both have circular imports, so concurrent imports can expose a partially initialised module.
    """
    with _import_lock:
        import pandas  # noqa: F401
        import pyarrow.parquet  # noqa: F401
