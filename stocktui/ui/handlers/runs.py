"""Handlers that configure, start, resume and cancel runs."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.experiment_directory import ExperimentDirectory, list_experiments
from stocktui.engine.storage.pretrained import apply_default_base
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import list_runs
from stocktui.ui.actions import PANES
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import ChoiceDialog
from stocktui.ui.handlers.experiment_tasks import get_focused_experiment, launch_experiment, show_experiment
from stocktui.ui.handlers.history import get_selected_run
from stocktui.ui.handlers.preview import preview_sources, require_known_source
from stocktui.ui.handlers.tasks import launch_task, require_idle
from stocktui.ui.runtime.process_tuning import import_dataframe_libraries
from stocktui.ui.state.app_state import StartupConfig
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.state.run_results import RunResults
from stocktui.ui.widgets.table import Table
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask

type RunCallback = Callable[[RunDirectory], object]

MOUNT_INTERVAL_SECONDS = 0.05
MAX_LISTED_SYMBOLS = 3


async def handle_startup(app: StockApp, initial_run: RunDirectory | None) -> None:
    """After the first frame, show `initial_run`, train on the given sources or look for a running run."""
    app.schedule_call(MOUNT_INTERVAL_SECONDS, partial(_mount_panes, app, list(PANES)))
    config = app.state.draft_config
    if is_default_config := isinstance(config, StartupConfig):
        config = RunConfig.from_settings(sources=config.sources)
        app.update_state(draft_config=config, base_config=config)
    has_selected_pane = app.main_screen.pane.name != "data"
    if initial_run is not None:
        await _attach_to(app, initial_run)
    elif config.sources:
        try:
            start_run(app, apply_default_base(config) if is_default_config else config)
        except InputError as error:
            app.update_state(error=format_app_error(error))
    else:
        app.worker_manager.content_worker.submit_request(
            "running", _find_running_run, partial(_offer_to_attach, app)
        )
    if has_selected_pane:
        app.journal_poller.is_following = False


async def _attach_to(app: StockApp, run: RunDirectory) -> None:
    if isinstance(run, ExperimentDirectory):
        await show_experiment(app, run)
    else:
        app.journal_poller.show_run(run)


async def _mount_panes(app: StockApp, names: list[str]) -> None:
    """Mount the panes in advance: one per timer tick, and only while no thread competes for the GIL."""
    if not app.worker_manager.has_pending_requests:
        await app.main_screen.mount_pane(names.pop(0))
    if names:
        app.schedule_call(MOUNT_INTERVAL_SECONDS, partial(_mount_panes, app, names))
    else:
        app.worker_manager.prefetch_worker.submit_request("imports", _import_view_libraries)


def _import_view_libraries() -> None:
    """Import what the first view of a run needs, while the user chooses one."""
    import_dataframe_libraries()
    import stocktui.ui.charts.renderer  # noqa: F401


def _find_running_run() -> RunDirectory | None:
    return next((run for run in (*list_experiments(), *list_runs()) if run.status == "running"), None)


def _offer_to_attach(app: StockApp, run: RunDirectory | None) -> None:
    if run is not None and app.state.run is None and app.screen is app.main_screen:
        symbols = ", ".join(run.symbols[:MAX_LISTED_SYMBOLS]) or "its data"
        message = f"Run {run.metadata['name'] or run.id} is still training on {symbols}."
        app.show_dialog(
            ChoiceDialog("A run is in progress", message, {"enter": "attach"}, "not now"),
            lambda _: _attach_to(app, run),
        )


def start_draft_run(app: StockApp) -> None:
    """Train with the draft config. Without sources, use the source under the cursor or else the demo."""
    config, screen = app.state.draft_config, app.main_screen
    if not config.sources:
        selected_source = None
        if screen.pane.current_panel == "sources" and isinstance(screen.panel, Table):
            selected_source = screen.panel.selected_key
        config = apply_default_base(config.with_changes(sources=(selected_source or "demo",)))
    start_run(app, config)


def start_run(
    app: StockApp, config: RunConfig, reference: RunResults | None = None, on_done: RunCallback | None = None
) -> None:
    """Create and train a run. When it is done, it is compared with `reference` and passed to `on_done`."""
    require_idle(app)
    require_known_source(config.sources)
    parent_id = reference.run_directory.id if reference else ""
    _start_training(app, RunDirectory.create(config, parent=parent_id), reference, on_done)


async def resume_run(app: StockApp) -> None:
    """Resume the focused experiment, the run under the cursor in the History pane, or the displayed run."""
    require_idle(app)
    if (experiment := get_focused_experiment(app)) and experiment.status != "done":
        await launch_experiment(app, experiment)
        return
    if app.main_screen.pane.name == "history":
        run_directory = get_selected_run(app)
    else:
        run_directory = app.state.require_run().run_directory
    if run_directory.status == "running":
        raise InputError(f"Run {run_directory.id} is already running.")
    task = BackgroundTask("Checking the run's files")

    def resume_repaired_run(_: object) -> None:
        if run_directory.status != "done":
            _start_training(app, run_directory)
        elif task.warnings:
            app.journal_poller.show_run(run_directory)
        else:
            app.show_message("That run is done and its files are intact: there is nothing to resume.")
        if task.warnings:
            app.show_message("\n".join(task.warnings))

    repair_files = WorkerCall("engine.workflows.repair:repair_files", run_directory)
    launch_task(app, task, repair_files, resume_repaired_run)


def _start_training(
    app: StockApp,
    run_directory: RunDirectory,
    reference: RunResults | None = None,
    on_done: RunCallback | None = None,
) -> None:
    config = run_directory.config

    def is_displayed() -> bool:
        return app.state.run is not None and app.state.run.run_directory is run_directory

    def report_completion(_: object) -> None:
        if on_done:
            on_done(run_directory)
        elif not is_displayed():
            app.show_message(f"The run is done. Press {app.state.get_key_label('pane_history')} to list it.")

    async def discard_if_unreadable() -> None:
        """Remove the run from the screen and the history if none of its sources could be read."""
        if not run_directory.symbols:
            if is_displayed():
                app.update_state(run=None)
                await app.main_screen.open_pane("data", "sources")
            run_directory.discard_if_empty()

    launch_task(
        app,
        BackgroundTask("The run", [run_directory]),
        WorkerCall("engine.workflows.train:train_run", config, run=run_directory),
        report_completion,
        retry=partial(start_run, app, config, reference, on_done),
        on_input_error=discard_if_unreadable,
    )
    app.journal_poller.show_run(run_directory, reference_results=reference)


def cancel_run(app: StockApp) -> None:
    """Cancel this app's tasks, or else the displayed experiment or run of another process."""
    run = app.state.run
    if app.worker_manager.tasks:
        app.worker_manager.cancel_tasks()
        app.update_state()
        app.journal_poller.schedule_poll()
    elif active_run := _find_running_experiment(app) or (run and run.is_active and run.run_directory):
        active_run.request_cancel()
        app.show_message("Cancellation was requested.")
    else:
        app.show_message("Nothing is running.")


def _find_running_experiment(app: StockApp) -> RunDirectory | None:
    return next(
        (item for item in reversed([*app.state.experiments.values()]) if item.status == "running"), None
    )


def edit_settings(app: StockApp) -> None:
    from stocktui.ui.dialogs.settings import SettingsForm

    def save_settings(config: RunConfig) -> None:
        previous_config, base_config = app.state.draft_config, app.state.base_config
        changes = config.get_differences(previous_config)
        if config.sources and not app.state.run and changes.keys() & DataSettings.model_fields.keys():
            preview_sources(app, config)
        # A new source inherits the user's changes, but not the displayed run's other settings or what a
        # preset implies for it. Changes that are invalid without those settings are not inherited.
        overrides = config.get_overrides()
        chosen_names = changes.keys() & {*overrides, *previous_config.get_overrides()}
        with suppress(InputError):
            base_config = base_config.with_changes(**{name: overrides.get(name) for name in chosen_names})
        app.update_state(draft_config=config, base_config=base_config)
        app.show_message(f"Settings applied. Press {app.state.get_key_label('run')} to run with them.")

    app.show_dialog(SettingsForm("Settings of the next run", app.state.draft_config, "Apply"), save_settings)


def _get_unfinished_task(app: StockApp) -> BackgroundTask | None:
    """Return the training task unless it has ended or is being cancelled."""
    task = app.worker_manager.training_task
    return None if task is None or task.cancel_event.is_set() or task.finished_event.is_set() else task


def quit_app(app: StockApp) -> None:
    """Quit, asking for confirmation if a training task is running."""
    task = _get_unfinished_task(app)
    if task is None:
        detach_and_quit(app)
        return
    choices = {"enter": "stop and quit", "d": "quit and leave it running"}
    message = f"{task.title} is still running. Finished folds are saved in either case."
    app.show_dialog(
        ChoiceDialog("Quit?", message, choices, "stay"),
        lambda key: app.exit() if key == "enter" else detach_and_quit(app),
    )


def detach_and_quit(app: StockApp) -> None:
    """Quit, and leave an unfinished run or experiment running. A return value makes the app detach it."""
    run = app.state.run
    if task := _get_unfinished_task(app):
        background_run = task.run_directories[0]
    elif app.worker_manager.training_task is None and (experiment := _find_running_experiment(app)):
        background_run = experiment
    elif run and run.status == "running" and app.worker_manager.training_task is None:
        background_run = run.run_directory
    else:
        app.exit()
        return
    app.exit(f"The run continues in the background. Watch it with: stocktui attach {background_run.id}")
