"""Follow or cancel a run or an experiment that another process is training."""

import time

from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.events import Emit, Finished
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_metadata import ACTIVE_STATUSES

_POLL_SECONDS = 0.2
_ERROR_TYPE_BY_EXIT_STATUS = {
    error_type.exit_status: error_type for error_type in (InputError, Cancelled, StocktuiError)
}


def follow_run(run: RunDirectory, emit: Emit) -> None:
    """Pass the events of `run` to `emit` until it stops. Raise the error that stopped it, if any."""
    journal, last_event = run.open_journal(), None
    while True:
        # The status is read first, so that no event written before the run stopped is missed.
        is_active = run.status in ACTIVE_STATUSES
        for last_event in journal.read():
            emit(last_event)
        if not is_active:
            break
        time.sleep(_POLL_SECONDS)
    if isinstance(last_event, Finished) and last_event.exit_status:
        raise _ERROR_TYPE_BY_EXIT_STATUS.get(last_event.exit_status, InputError)(last_event.message)


def request_cancellation(run: RunDirectory) -> None:
    """Ask the process that trains `run` to stop. Raise `InputError` if there is none."""
    if run.status not in ACTIVE_STATUSES:
        raise InputError(f"Run {run.id} is not running: it is {run.status}.")
    run.request_cancel()
