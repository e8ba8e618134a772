"""The lifecycle of a run: it is locked, its events are journaled, and it always gets a final status."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import Cancelled, StocktuiError
from stocktui.engine.core.full_disk import build_disk_full_error
from stocktui.engine.events import Emit, Event, Finished, Started, UnitFailed
from stocktui.engine.storage.journal import JournalWriter
from stocktui.engine.storage.run_directory import RunDirectory


class RunRecorder:
    """Implements both `Emit` and `Cancel` for one run. Events emitted after `finish` are dropped.

    `failures` has the message of each `UnitFailed` event by unit.
    """

    def __init__(self, run: RunDirectory, listener: Emit, cancel: Cancel | None) -> None:
        self._run = run
        self._listener = listener
        self._cancel = cancel
        self._journal: JournalWriter | None = JournalWriter(run.journal_path)
        self._lock = threading.Lock()
        self.failures: dict[str, str] = {}

    def __call__(self, event: Event) -> None:
        with self._lock:
            if self._journal is not None:
                self._journal.write(event)
                self._listener(event)
            if isinstance(event, UnitFailed):
                self.failures[event.unit] = event.message

    def is_set(self) -> bool:
        """Return whether the caller or another process has requested cancellation."""
        return (self._cancel is not None and self._cancel.is_set()) or self._run.cancel_file.exists()

    def finish(self, final_event: Finished) -> None:
        with self._lock:
            journal, self._journal = self._journal, None
        assert journal is not None
        with suppress(OSError):
            journal.write(final_event)
        journal.close()
        self._listener(final_event)


@contextmanager
def record_run(run: RunDirectory, listener: Emit, cancel: Cancel | None) -> Iterator[RunRecorder]:
    """Lock `run` and journal its events. An exception sets its status and becomes a `StocktuiError`."""
    # A cancel request from an earlier attempt must not stop a resumed run.
    is_resumed = run.status != "queued"
    with run.acquire_run_lock():
        if is_resumed:
            run.cancel_file.unlink(missing_ok=True)
        run.delete_partial_files()
        recorder = None
        try:
            recorder = RunRecorder(run, listener, cancel)
            recorder(Started())
            run.update_metadata(status="running", message="")
            yield recorder
            run.update_metadata(status="done")
        except (Exception, KeyboardInterrupt) as cause:
            error = _convert_exception(cause, run.id)
            status: Literal["cancelled", "failed"] = "cancelled" if isinstance(error, Cancelled) else "failed"
            # On a full disk this write may fail too. The run's status is then "interrupted".
            with suppress(OSError):
                run.update_metadata(status=status, message=str(error))
            if recorder:
                recorder.finish(Finished(status, str(error), error.exit_status))
            if error is cause:
                raise
            raise error from cause
        recorder.finish(Finished("done"))


def _convert_exception(cause: BaseException, run_id: str) -> StocktuiError:
    # An experiment replaces the advice of its run, because resuming that run would not finish it.
    if disk_full_error := build_disk_full_error(cause, f"stocktui resume {run_id}"):
        return disk_full_error
    if isinstance(cause, StocktuiError):
        return cause
    if isinstance(cause, KeyboardInterrupt):
        return Cancelled()
    return StocktuiError(f"The run failed: {type(cause).__name__}: {cause}")
