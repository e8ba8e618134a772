"""Start-up of the app, and shutdown after a quit, a signal, a crash or a terminal hang-up."""

import gc
import os
import signal
import sys
import threading
from typing import TYPE_CHECKING

from stocktui.engine.core.errors import Cancelled
from stocktui.engine.core.paths import get_cache_directory
from stocktui.ui.runtime import process_tuning, terminal

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.ui.app import StockApp

STOP_TIMEOUT_SECONDS = 0.6


def launch_app(config: RunConfig | tuple[str, ...], attached_run: RunDirectory | None = None) -> int:
    """Run the app and return the process exit status.

    `config` is a config, or a tuple of sources to use with the default settings. Training starts immediately
    if there are sources. `attached_run` is an existing run to display.
    """
    # Start-up creates only long-lived objects. `_configure_process` enables collection again.
    gc.disable()
    # Textual paints on its next frame, so the frame rate bounds key latency. An idle app draws no frames.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    from stocktui.ui.app import StockApp
    from stocktui.ui.state.app_state import StartupConfig

    interrupted = threading.Event()

    def handle_interrupt(*_: object) -> None:
        # A KeyboardInterrupt raised inside Textual could leave the terminal in raw mode.
        interrupted.set()
        app.request_exit()

    app = StockApp(
        StartupConfig(config) if isinstance(config, tuple) else config, attached_run, _configure_process
    )
    signal.signal(signal.SIGTERM, app.request_exit)
    signal.signal(signal.SIGINT, handle_interrupt)
    with terminal.handle_terminal_loss(app.request_exit) as terminal_lost:
        app.run()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return _shut_down(app, is_interrupted=interrupted.is_set(), is_terminal_lost=terminal_lost.is_set())


def _configure_process() -> None:
    from stocktui.engine.core.memory import limit_malloc_arenas

    terminal.restore_stderr_descriptor()
    process_tuning.enable_short_collections()
    limit_malloc_arenas()


def _shut_down(app: StockApp, is_interrupted: bool, is_terminal_lost: bool) -> int:
    """Stop or await the background tasks after `app` has exited, and return the process exit status."""
    from stocktui.ui.worker_process.client import detach_worker

    workers = app.worker_manager
    if is_interrupted:
        workers.stop_tasks(STOP_TIMEOUT_SECONDS)
        return Cancelled.exit_status
    if is_terminal_lost or app.return_code:
        task = workers.training_task
        detach_worker()
        if not is_terminal_lost:
            log_path = get_cache_directory() / "native.log"
            advice = " Training continues until the run is finished." if task else ""
            print(f"stocktui: the app crashed. The traceback is in {log_path}.{advice}", file=sys.stderr)
        if task:
            task.finished_event.wait()
        return 0 if is_terminal_lost else 1
    if app.return_value:
        detach_worker()
        print(app.return_value)
        return 0
    exit_status = Cancelled.exit_status if workers.training_task else 0
    workers.stop_tasks(STOP_TIMEOUT_SECONDS)
    return exit_status
