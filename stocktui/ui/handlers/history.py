"""Handlers that reopen, filter, compare, rename and delete stored runs."""

from contextlib import suppress
from pathlib import Path

from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import rename_run
from stocktui.ui.actions import EXPERIMENTS_PANE
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import ChoiceDialog, InputDialog
from stocktui.ui.state.app_state import AppStateChanges
from stocktui.ui.state.run_results import RunResults, StoredRun
from stocktui.ui.widgets.table import Table

MAX_COMPARED_RUNS = 8


def get_selected_run(app: StockApp) -> RunDirectory:
    """Return the run under the cursor of the focused table, or raise `InputError`."""
    table = app.main_screen.panel
    if not isinstance(table, Table) or table.selected_key is None:
        raise InputError("There is no run under the cursor.")
    return RunDirectory(Path(table.selected_key))


async def reopen_run(app: StockApp, path: str) -> None:
    task = app.worker_manager.training_task
    run_directory = RunDirectory(Path(path))
    is_in_task = task is not None and any(str(task_run.path) == path for task_run in task.run_directories)
    # During a sweep, following a finished run would switch straight back to the run in training.
    should_follow = task is None or (is_in_task and run_directory.status != "done")
    app.journal_poller.show_run(run_directory, should_follow)
    if not should_follow:
        await app.main_screen.open_pane("charts")


def filter_runs(app: StockApp) -> None:
    prompt = "Search terms for a run's name, data, status or settings. Leave this empty to show all runs."
    app.show_dialog(
        InputDialog("Filter the runs", prompt, str, app.state.history_filter),
        lambda query: app.update_state(history_filter=query),
    )


def toggle_run_mark(app: StockApp) -> None:
    path, marked_runs = str(get_selected_run(app).path), app.state.marked_runs
    if path in marked_runs:
        app.update_state(marked_runs=_exclude_path(marked_runs, path))
    elif len(marked_runs) < MAX_COMPARED_RUNS:
        app.update_state(marked_runs=(*marked_runs, path))
    else:
        raise InputError(f"At most {MAX_COMPARED_RUNS} runs can be compared. Unmark a run first.")


def _exclude_path(paths: tuple[str, ...], excluded_path: str) -> tuple[str, ...]:
    return tuple(path for path in paths if path != excluded_path)


async def compare_marked_runs(app: StockApp) -> None:
    """Compare the marked runs. A single marked run is compared with the run under the cursor."""
    paths = list(app.state.marked_runs)
    if len(paths) == 1:
        paths = list(dict.fromkeys([*paths, str(get_selected_run(app).path)]))
    if len(paths) < 2:
        raise InputError(
            f"Mark at least two runs with {app.state.get_key_label('mark')}. The first is the reference run."
        )
    run_directories = [RunDirectory(Path(path)) for path in paths]
    for run_directory in run_directories:
        if run_directory.status != "done":
            raise InputError(
                f"Run {run_directory.id} is {run_directory.status}. Only finished runs can be compared."
            )
    compared = tuple(RunResults(StoredRun(run_directory)) for run_directory in run_directories)
    app.update_state(compared=compared, marked_runs=())
    await app.main_screen.open_pane(EXPERIMENTS_PANE, "table")


def rename_selected_run(app: StockApp) -> None:
    run_directory = get_selected_run(app)

    def submit_name(name: str) -> None:
        rename_run(run_directory, name)
        if (run := app.state.run) and run.run_directory.path == run_directory.path:
            run.metadata = run_directory.metadata
        app.update_state()

    prompt = "Commands accept the name in place of the run id."
    app.show_dialog(InputDialog("Name the run", prompt, submit_name, run_directory.metadata["name"]))


def delete_selected_run(app: StockApp) -> None:
    run_directory = get_selected_run(app)
    label = run_directory.id
    # A run whose metadata is unreadable must still be deletable.
    with suppress(DamagedFileError):
        label = run_directory.metadata["name"] or label
    dialog = ChoiceDialog(
        "Delete the run?",
        f"Run {label} and its models will be deleted permanently.",
        {"enter": "delete"},
        "keep",
    )
    app.show_dialog(dialog, lambda _: _delete_run(app, run_directory))


def _delete_run(app: StockApp, run_directory: RunDirectory) -> None:
    """Delete `run_directory` and remove every reference to it from the state."""
    run_directory.delete()
    state, path = app.state, run_directory.path
    changes = AppStateChanges(marked_runs=_exclude_path(state.marked_runs, str(path)))
    if state.run and state.run.run_directory.path == path:
        changes.update(AppStateChanges(run=None, results=None, symbol="", model="", error=""))
    if any(results.run_directory.path == path for results in state.compared):
        changes["compared"] = ()
    if state.sweep and any(sweep_run.path == path for sweep_run in state.sweep.run_directories):
        changes["sweep"] = None
    app.update_state(**changes)
