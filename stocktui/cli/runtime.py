"""Run a command with the interpreter tuned for it, and with native output redirected to a log."""

import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stocktui.engine.core import paths
from stocktui.engine.core.interpreter import tune_interpreter

_MAX_LOG_BYTES = 2**20


def run_command(was_interrupted: Callable[[], bool]) -> int:
    """Run the command line and return its exit status. `was_interrupted` reports whether SIGINT arrived."""
    tune_interpreter()
    # Otherwise pydantic reads every installed package's metadata at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Arrow's default allocator retains memory freed by finished threads, so each run would add memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _redirect_native_stderr()
    from stocktui.cli.entry import main

    status = 0
    try:
        main()
    except SystemExit as exit_request:
        status = (
            exit_request.code if isinstance(exit_request.code, int) else int(exit_request.code is not None)
        )
    except Exception as error:
        if was_interrupted():
            raise
        _log_error(error)
        message = f"stocktui: unexpected {type(error).__name__}. The details are in {_get_log_path()}"
        print(message, file=sys.stderr)
        status = 1
    return status


def _get_log_path() -> os.PathLike[str]:
    return paths.get_cache_directory() / "native.log"


def _redirect_native_stderr() -> None:
    """Point descriptor 2 at the log, and `sys.stderr` at a duplicate of the original descriptor.

    TensorFlow writes directly to descriptor 2, which would corrupt the screen that Textual draws there.
    """
    original_stderr = os.fdopen(
        os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace"
    )
    sys.stderr = sys.__stderr__ = original_stderr  # type: ignore[misc]
    try:
        paths.get_cache_directory().mkdir(parents=True, exist_ok=True)
        log_descriptor = os.open(_get_log_path(), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        if os.fstat(log_descriptor).st_size > _MAX_LOG_BYTES:
            os.ftruncate(log_descriptor, 0)
    except OSError:
        log_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(log_descriptor, 2)
    os.close(log_descriptor)
    warnings.showwarning = _log_warning  # type: ignore[assignment]
    threading.excepthook = lambda hook_args: _log_error(hook_args.exc_value)


def _log_error(error: BaseException | None) -> None:
    with suppress(OSError):
        os.write(2, "".join(traceback.format_exception(error)).encode(errors="replace"))


def _log_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any
) -> None:
    with suppress(OSError):
        os.write(2, warnings.formatwarning(message, category, filename, lineno).encode(errors="replace"))
