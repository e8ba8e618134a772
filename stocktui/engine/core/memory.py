"""Keeping the allocators from retaining memory that the process has freed."""

import ctypes
import os
import sys

_LARGE_ROW_COUNT = 1_000_000
_M_ARENA_MAX = -8  # The `mallopt` parameter, from glibc's malloc.h.


def release_free_memory(row_count: int | None = None) -> None:
    """Shrink the allocators' heaps, unless the finished work was on a small `row_count`.

    Arrow and glibc keep freed blocks for reuse, but NumPy maps each large array afresh.
    """
    if row_count is not None and row_count < _LARGE_ROW_COUNT:
        return
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    _call_glibc("malloc_trim", 0)


def limit_malloc_arenas() -> None:
    """Limit glibc to one arena per core. With the default of eight, new threads fragment new arenas."""
    _call_glibc("mallopt", _M_ARENA_MAX, os.process_cpu_count() or 1)


def _call_glibc(function_name: str, *arguments: int) -> None:
    """Call the C library's `function_name`, unless the library lacks it, as musl and other systems' do."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), function_name, None)):
        function(*arguments)
