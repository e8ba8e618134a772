"""Handlers that launch, open and resume searches, sweeps and reproductions."""

from collections.abc import Callable
from functools import partial

from stocktui.engine.core.errors import InputError
from stocktui.engine.reporting import experiment_listing
from stocktui.engine.storage.experiment_directory import (
    ExperimentDirectory,
    list_experiments,
    require_experiment,
)
from stocktui.ui.actions import EXPERIMENTS_PANE
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.picker import PickerDialog, filter_rows
from stocktui.ui.handlers.tasks import launch_task, require_idle
from stocktui.ui.state.app_state import SweepState
from stocktui.ui.state.run_results import RunResults
from stocktui.ui.widgets.table_model import Column, TableModel
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask

# The panels of each kind of experiment. The first is the one that opens.
_PANELS = {
    "tune": ("trials", "best_trial", "search_progress", "importances"),
    "sweep": ("sweep", "heat_maps"),
    "reproduce": ("paper",),
}


async def show_experiment(app: StockApp, experiment: ExperimentDirectory) -> None:
    """Display `experiment`, which this process or another may be training."""
    kind = experiment.kind
    if kind == "sweep":
        from stocktui.engine.workflows.sweep import list_sweep_runs

        grid = experiment.definition["arguments"]["grid"]
        app.update_state(sweep=SweepState(grid, list_sweep_runs(experiment)))
    others = {name: item for name, item in app.state.experiments.items() if name != kind}
    app.update_state(experiments={**others, kind: experiment})
    app.journal_poller.is_following = False
    app.journal_poller.schedule_poll()
    is_finished_search = kind == "tune" and experiment.status == "done"
    if is_finished_search and (best_run := experiment.list_member_runs().get("best")):
        draft_config = app.state.draft_config
        app.journal_poller.show_run(best_run, follow=False)
        # A search keeps the settings that are set, so the winner's would leave the next one none to vary.
        app.update_state(draft_config=draft_config)
    await app.main_screen.open_pane(
        EXPERIMENTS_PANE, "best_trial" if is_finished_search else _PANELS[kind][0]
    )


def get_focused_experiment(app: StockApp) -> ExperimentDirectory | None:
    """Return the experiment that the focused panel displays, if there is one."""
    pane = app.main_screen.pane
    kinds = [kind for kind, panels in _PANELS.items() if pane.current_panel in panels]
    return app.state.experiments.get(kinds[0]) if kinds and pane.name == EXPERIMENTS_PANE else None


async def launch_experiment(app: StockApp, experiment: ExperimentDirectory) -> None:
    """Train a new or unfinished `experiment` in the background, and display it."""
    require_idle(app)
    kind = experiment.kind
    await show_experiment(app, experiment)
    sweep_runs = app.state.sweep.run_directories if kind == "sweep" and app.state.sweep else []
    title = f"The {experiment_listing.KIND_LABELS[kind]}"
    task = BackgroundTask(title, [experiment, *sweep_runs], experiment)

    async def show_result(_: object) -> None:
        # New results read the trial count again.
        results = app.state.results
        app.update_state(results=RunResults(results.stored, results.config) if results else None)
        if kind != "sweep":
            await show_experiment(app, experiment)

    call = WorkerCall("engine.workflows.experiments:run_experiment", experiment)
    launch_task(app, task, call, show_result, retry=partial(launch_experiment, app, experiment))
    app.journal_poller.is_following = kind == "reproduce"


def prompt_for_experiment(
    app: StockApp, title: str, prompt: str, build_call: Callable[[str], WorkerCall], input_text: str = ""
) -> None:
    """Prompt for an experiment, create it with `build_call(text)` and launch it. An error prompts again."""

    def create_experiment(text: str) -> None:
        launch_task(
            app,
            BackgroundTask("Planning"),
            build_call(text),
            partial(launch_experiment, app),
            on_input_error=lambda: show_prompt(text, app.state.error),
        )

    def show_prompt(text: str, error: str = "") -> None:
        app.show_dialog(InputDialog(title, f"{prompt}\n{error}".strip(), str, text), create_experiment)

    show_prompt(input_text)


def choose_experiment(app: StockApp) -> None:
    """List the stored experiments, and display the one that the user selects."""

    def list_entries() -> list[experiment_listing.ExperimentEntry]:
        return list(map(experiment_listing.build_experiment_entry, list_experiments()))

    def show_picker(entries: list[experiment_listing.ExperimentEntry]) -> None:
        if not entries:
            raise InputError(f"There are no experiments. Press {app.state.get_key_label('tune')} to tune.")
        columns = [Column(key.capitalize()) for key in experiment_listing.LISTED_KEYS]
        rows = list(map(experiment_listing.format_experiment_row, entries))
        table = TableModel(columns, rows, [entry["id"] for entry in entries])
        app.show_dialog(PickerDialog("Open an experiment", partial(filter_rows, table)), open_experiment)

    async def open_experiment(experiment_id: str) -> None:
        await show_experiment(app, require_experiment(experiment_id))

    launch_task(app, BackgroundTask("Listing"), list_entries, show_picker)
