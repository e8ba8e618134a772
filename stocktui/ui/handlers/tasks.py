"""Starting background tasks from handlers, with shared error handling."""

from collections.abc import Callable

from stocktui.engine.core.errors import Cancelled, InputError
from stocktui.engine.data.vendors.tushare_token import TokenRequiredError
from stocktui.ui.app import StockApp
from stocktui.ui.handlers.tushare_token import prompt_for_token
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask


def require_idle(app: StockApp) -> None:
    """Raise `InputError` if a training task is running."""
    if task := app.worker_manager.training_task:
        raise InputError(
            f"{task.title} is still running. "
            f"Wait for it, or press {app.state.get_key_label('cancel')} to cancel it."
        )


def launch_task[T](
    app: StockApp,
    task: BackgroundTask,
    work: Callable[[], T] | WorkerCall,
    on_success: Callable[[T], object],
    retry: Callable[[], object] | None = None,
    on_input_error: Callable[[], object] = lambda: None,
) -> None:
    """Run `work` in the background and pass its result to `on_success` on the UI thread.

    Work that imports models or processes large tables must be a `WorkerCall`, because a function runs in a
    thread, which shares the GIL with the screen.

    An error is displayed in the verdict bar. After an `InputError`, `on_input_error` is called. If a
    Tushare token is missing, the user is prompted for it and `retry` is called.
    """

    async def handle_error(error: Exception) -> None:
        app.journal_poller.schedule_poll()
        app.update_state(error="" if isinstance(error, Cancelled) else format_app_error(error))
        if isinstance(error, InputError):
            await app.call_with_error_handling(on_input_error)
        if isinstance(error, TokenRequiredError):
            prompt_for_token(app, str(error), retry)

    def handle_result(result: T) -> object:
        app.journal_poller.schedule_poll()
        return on_success(result)

    app.worker_manager.start_task(task, work, handle_result, handle_error)
    app.update_state(error="")
    app.journal_poller.schedule_poll()
