"""Interpreter settings for the processes that stocktui owns. The Python API leaves its host's alone."""

import gc
import sys

_GC_THRESHOLD = 200_000
_SWITCH_INTERVAL_SECONDS = 0.0005


def tune_interpreter() -> None:
    # Imports create a million long-lived objects, and collecting by default takes 20% of the import time.
    gc.set_threshold(_GC_THRESHOLD)
    # A thread that trains or draws needs the GIL only briefly, and must not wait long for one that imports.
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
