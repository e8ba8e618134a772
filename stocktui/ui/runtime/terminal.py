"""Handling of terminal hang-ups, and restoration of the standard error stream."""

import io
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class _ErrorIgnoringFile(io.FileIO):
    """A file that discards failed writes, which would kill Textual's writer thread and hang the app."""

    def write(self, data: object, /) -> int:
        view = memoryview(data)  # type: ignore[arg-type]
        try:
            return super().write(view)
        except OSError:
            return len(view)


@contextmanager
def handle_terminal_loss(on_hang_up: Callable[[], object]) -> Iterator[threading.Event]:
    """Yield an event that is set when the terminal hangs up.

    On a hang-up, the standard streams are redirected to the null device and `on_hang_up` is called.
    """
    terminal_lost = threading.Event()
    original_stderr = sys.__stderr__
    assert original_stderr is not None
    terminal_descriptor = original_stderr.fileno()

    def handle_hang_up(*_: object) -> None:
        if not terminal_lost.is_set():
            terminal_lost.set()
            null_descriptor = os.open(os.devnull, os.O_RDWR)
            for descriptor in (0, 1, terminal_descriptor):
                os.dup2(null_descriptor, descriptor)
            on_hang_up()

    def wait_for_stdin_hang_up() -> None:
        # No SIGHUP arrives under nohup, or when the shell that should forward it has been killed.
        poll = select.poll()
        poll.register(0, select.POLLHUP)
        _, event_mask = poll.poll()[0]
        if event_mask & select.POLLHUP:
            handle_hang_up()

    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, handle_hang_up)
        threading.Thread(target=wait_for_stdin_hang_up, name="hang-up", daemon=True).start()
        # Textual draws on sys.__stderr__.
        terminal_file = _ErrorIgnoringFile(terminal_descriptor, "w", closefd=False)
        sys.__stderr__ = io.TextIOWrapper(io.BufferedWriter(terminal_file), "utf-8")  # type: ignore[misc]
    try:
        yield terminal_lost
    finally:
        with suppress(OSError):
            sys.__stderr__.flush()
        sys.__stderr__ = original_stderr  # type: ignore[misc]


def restore_stderr_descriptor() -> None:
    """Point `sys.stderr` at descriptor 2, which is the log file.

    Textual's replacement for `sys.stderr` would discard the tracebacks that are logged.
    """
    sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
