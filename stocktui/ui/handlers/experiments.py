"""Handlers that start what-ifs, scenarios, sweeps, audits and paper reproductions.

The Experiments pane displays their results.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stocktui.engine.config.fractions import parse_change, parse_volume_factor
from stocktui.engine.config.papers import PAPERS
from stocktui.engine.config.run_config import INSTANT_SETTINGS, RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.ui.actions import EXPERIMENTS_PANE
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.picker import PickerDialog, filter_rows
from stocktui.ui.dialogs.settings import SettingsForm
from stocktui.ui.dialogs.source_catalog import build_source_catalog, split_sources
from stocktui.ui.handlers.experiment_tasks import launch_experiment, prompt_for_experiment
from stocktui.ui.handlers.runs import start_run
from stocktui.ui.handlers.sources import require_sources
from stocktui.ui.handlers.tasks import launch_task, require_idle
from stocktui.ui.handlers.trading import apply_instant_settings
from stocktui.ui.state.app_state import AppStateChanges, AuditState, ScenarioResult
from stocktui.ui.state.run_results import RunResults
from stocktui.ui.widgets.table_model import Column, TableModel
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask


class HypotheticalBar(NamedTuple):
    """`change` is the return as a fraction, and `volume_factor` multiplies the recent average volume."""

    change: float
    volume_factor: float = 1


def start_what_if(app: StockApp) -> None:
    """Edit the displayed run's settings and compare the outcome with it, retraining only if required."""
    reference = app.state.require_results()

    async def apply_changes(config: RunConfig) -> None:
        changes = config.get_differences(reference.config)
        if not changes:
            app.show_message("No setting was changed.")
        elif changes.keys() <= INSTANT_SETTINGS:
            apply_instant_settings(app, config, reference)
            await app.main_screen.open_pane(EXPERIMENTS_PANE, "table")
        else:
            start_run(app, config, reference)

    app.show_dialog(SettingsForm("What-if", reference.config, "Compare with this run"), apply_changes)


def _compute_in_background(
    app: StockApp,
    title: str,
    call: WorkerCall,
    get_changes: Callable[[Any, list[str]], AppStateChanges],
    panel: str,
) -> None:
    """Run `call`, apply the state changes that `get_changes(result, warnings)` returns, and open `panel`."""
    task = BackgroundTask(title)

    async def show_result(result: object) -> None:
        app.journal_poller.is_following = False
        app.update_state(**get_changes(result, task.warnings))
        await app.main_screen.open_pane(EXPERIMENTS_PANE, panel)

    retry = partial(_compute_in_background, app, title, call, get_changes, panel)
    launch_task(app, task, call, show_result, retry)


def _start_forecast(app: StockApp, results: RunResults, title: str, call: WorkerCall) -> None:
    """Run `call`, which forecasts with the models of `results`, and show its predictions under `title`."""
    _compute_in_background(
        app,
        "Forecasting",
        call,
        lambda predictions, warnings: {"scenario": ScenarioResult(title, results, predictions, warnings)},
        "scenario",
    )


def start_scenario(app: StockApp) -> None:
    """Prompt for a hypothetical next bar of the selected symbol and forecast from it."""
    results, symbol = app.state.require_results(), app.state.symbol

    def start_forecast(bar: HypotheticalBar) -> None:
        title = f"after a {100 * bar.change:+g}% day at {bar.volume_factor:g} times the average volume"
        call = WorkerCall("engine.workflows.predict:predict_scenario", results.run_directory, symbol, *bar)
        _start_forecast(app, results, title, call)

    prompt = (
        f"A hypothetical next bar of {symbol}: its return in percent, "
        "then its volume as a multiple of the average volume."
    )
    app.show_dialog(InputDialog("Scenario", prompt, _parse_hypothetical_bar, "-3% 2x"), start_forecast)


def _parse_hypothetical_bar(input_text: str) -> HypotheticalBar:
    match input_text.replace(" %", "%").split():
        case [change]:
            return HypotheticalBar(parse_change(change, "percent"))
        case [change, volume_factor]:
            return HypotheticalBar(parse_change(change, "percent"), parse_volume_factor(volume_factor))
    raise InputError(f"Expected a return and an optional volume factor, such as -3% 2x; got {input_text!r}.")


def start_prediction(app: StockApp) -> None:
    """Forecast from the newest bars with the displayed run's saved models."""
    results = app.state.require_results()
    end_date = results.config.end
    title = f"from the bars up to {end_date}, the run's end" if end_date else "from the newest bars"
    call = WorkerCall("engine.workflows.predict:predict_next", results.run_directory)
    _start_forecast(app, results, title, call)


def start_sweep(app: StockApp) -> None:
    """Prompt for a grid of settings and train one run per combination."""
    require_idle(app)
    require_sources(app)
    config = app.state.draft_config
    parent_id = app.state.run.run_directory.id if app.state.run else ""

    prompt = (
        "One or two settings with their values, such as window=5,10,20 horizon=1,5\n"
        "Each combination is a run and counts as a trial."
    )
    build_call = partial(WorkerCall, "ui.worker_process.experiments:create_typed_sweep", config, parent_id)
    prompt_for_experiment(app, "Sweep", prompt, build_call)


def start_audit(app: StockApp) -> None:
    """Run the look-ahead audit with the draft config."""
    require_idle(app)
    sources, config = require_sources(app), app.state.draft_config
    call = WorkerCall("engine.workflows.audit:run_audit", config)
    _compute_in_background(
        app, "Auditing", call, lambda result, _: {"audit": AuditState(sources, result)}, "audit"
    )
    app.show_message("The audit trains the first fold five times. Its result will open in Experiments.")


def start_reproduction(app: StockApp) -> None:
    """Prompt for a paper and then for the source of its bars, and reproduce the paper."""
    require_idle(app)
    # A row's key is the paper's name, followed by " ablate" if the ablation runs are included.
    descriptions_by_suffix = {"": "as written and leak-free", " ablate": "also without each leakage option"}
    keys = [f"{name}{suffix}" for name in PAPERS for suffix in descriptions_by_suffix]
    rows = [[paper.title, text] for paper in PAPERS.values() for text in descriptions_by_suffix.values()]
    table = TableModel([Column("Paper"), Column("Runs")], rows, keys)

    def choose_paper_source(key: str) -> None:
        paper, _, suffix = key.partition(" ")
        symbol = PAPERS[paper].symbol
        open_sources = app.state.draft_config.sources
        default_source = next((source for source in open_sources if symbol in Path(source).name), symbol)
        title = f"The bars of {symbol}: a file, or the symbol to download it"
        app.show_dialog(
            PickerDialog(title, build_source_catalog, value=default_source),
            lambda input_text: _launch_reproduction(app, paper, split_sources(input_text), bool(suffix)),
        )

    app.show_dialog(PickerDialog("Reproduce a paper", partial(filter_rows, table)), choose_paper_source)


def _launch_reproduction(app: StockApp, paper: str, sources: tuple[str, ...], ablate: bool) -> None:
    call = WorkerCall("engine.workflows.reproduce:create_reproduction", paper, sources, ablate=ablate)
    launch_task(app, BackgroundTask("Planning"), call, partial(launch_experiment, app))
