"""The entry point. It handles SIGINT before it imports anything slow, and ends the process."""

# `signal` imports `enum`, which takes milliseconds during which Ctrl+C would print a traceback.
import _signal
import os
import sys

_INTERRUPTED_STATUS = 130
_interrupted = False


def program() -> None:
    """Run the command line, and exit the process with its status."""
    status = _INTERRUPTED_STATUS
    try:
        # A shell starts background jobs with SIGINT ignored.
        if _signal.getsignal(_signal.SIGINT) != _signal.SIG_IGN:
            _signal.signal(_signal.SIGINT, _handle_interrupt)
        sys.unraisablehook = _handle_unraisable
        from stocktui.cli.runtime import run_command

        status = run_command(lambda: _interrupted)
    except BaseException as error:
        # Extension modules and class bodies convert a KeyboardInterrupt to other exceptions.
        if not _interrupted and not isinstance(error, KeyboardInterrupt):
            raise
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A cancelled thread may still be inside TensorFlow, whose own shutdown also takes a second.
        os._exit(status)


def _handle_interrupt(*_: object) -> None:
    global _interrupted
    _interrupted = True
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Python discards a KeyboardInterrupt that is raised in a finalizer or a weak reference's callback."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        os._exit(_INTERRUPTED_STATUS)
    sys.__unraisablehook__(unraisable)
