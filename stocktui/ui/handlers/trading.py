"""Handlers that change instant settings, which re-evaluate stored predictions without training."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.trials import record_trial
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.settings import describe_setting, get_next_choice, get_setting_choices
from stocktui.ui.handlers.tasks import launch_task
from stocktui.ui.state.run_results import RunResults
from stocktui.ui.widgets.table import Table
from stocktui.ui.workers.tasks import BackgroundTask

STEP_SIZES = {
    "threshold": 0.0002,
    "target_volatility": 0.01,
    "top_k": 1,
    "trade_every": 1,
    "rebalance_band": 0.05,
    "capital": 100_000,
    "commission": 0.00005,
    "min_commission": 1,
    "slippage": 0.0001,
    "tick_size": 0.001,
    "dividend_tax": 0.05,
    "drop_count": 1,
    "risk_aversion": 20,
    "max_weight": 0.005,
    "max_turnover": 0.02,
    "max_group_weight": 0.05,
    "cash_buffer": 0.005,
    "impact": 0.1,
    "max_volume_fraction": 0.01,
    "delisting_loss": 0.1,
    "benchmark_yield": 0.0025,
}
# The value that the first step gives an empty setting whose effective value depends on the run.
_FIRST_STEP_VALUES = {
    "drop_count": 5,
    "max_weight": 0.05,
    "impact": 0.7,
    "max_volume_fraction": 0.05,
    "benchmark_yield": 0.02,
}
# Rounding to this many decimals removes the floating-point error that repeated steps accumulate.
STEP_DECIMALS = 8

# A request queue drops superseded requests. An executor records every trial, in order, even at exit.
_trial_recorder = ThreadPoolExecutor(max_workers=1, thread_name_prefix="trial_recorder")


def apply_instant_settings(app: StockApp, config: RunConfig, reference: RunResults) -> None:
    """Record `config` as a trial of the run in `reference`, display its results and compare the two."""
    models = [row["model"] for row in reference.stored.summary["leaderboard"]]
    if config.trade_model not in (None, reference.config.trade_model, *models):
        raise InputError(f"trade_model must be one of {', '.join(models)}; got {config.trade_model!r}.")
    pending_trial = None
    if config.get_differences(reference.run_directory.config):
        pending_trial = _trial_recorder.submit(record_trial, reference.run_directory, config)
    results = RunResults(reference.stored, config, pending_trial)
    app.update_state(results=results, draft_config=config, compared=(reference, results), error="")


def _apply_trading_settings(app: StockApp, config: RunConfig) -> None:
    """Apply `config`. Successive changes to one run are all compared with the results before the first."""
    reference, compared = app.state.require_results(), app.state.compared
    if compared and compared[0].stored is reference.stored:
        reference = compared[0]
    apply_instant_settings(app, config, reference)


def _has_choices(name: str) -> bool:
    return bool(get_setting_choices(name)) or name == "trade_model"


def edit_trading_setting(app: StockApp, name: str) -> None:
    """Select the next choice of the setting `name`, or prompt for a value if it has no choices."""
    config = app.state.require_results().config
    if _has_choices(name):
        _apply_trading_settings(app, config.with_changes(**{name: get_next_choice(config, name)}))
        return
    dialog = InputDialog(
        name,
        describe_setting(name),
        lambda input_text: config.with_changes(**{name: input_text}),
        format_setting_value(getattr(config, name)),
    )
    app.show_dialog(
        dialog, partial(_apply_benchmark if name == "benchmark" else _apply_trading_settings, app)
    )


def _apply_benchmark(app: StockApp, config: RunConfig) -> None:
    """Apply `config` once its benchmark has been read, so that a mistyped source changes nothing."""
    results = app.state.require_results()

    def apply_benchmark(benchmark: str | None) -> None:
        if (current := app.state.results) and current.stored is results.stored:
            _apply_trading_settings(app, current.config.with_changes(benchmark=benchmark))

    load_benchmark = partial(results.stored.call_trading_function, "load_benchmark", config)
    launch_task(app, BackgroundTask("Reading the benchmark"), load_benchmark, apply_benchmark)


def step_trading_setting(app: StockApp, direction: int) -> None:
    """Step the selected setting up (`direction` 1) or down (-1). An unfocused table gains the focus."""
    config, pane = app.state.require_results().config, app.main_screen.pane
    if pane.current_panel != "settings":
        pane.focus_panel("settings")
        return
    table = pane.panels["settings"]
    name = table.selected_key if isinstance(table, Table) and table.selected_key else ""
    if _has_choices(name):
        value = get_next_choice(config, name, direction)
    elif name in _FIRST_STEP_VALUES and getattr(config, name) is None:
        value = _FIRST_STEP_VALUES[name]
    # An empty top_k depends on the size of the universe, so it is not a value to step from.
    elif name in STEP_SIZES and (name != "top_k" or config.top_k):
        value = round((getattr(config, name) or 0) + direction * STEP_SIZES[name], STEP_DECIMALS)
    else:
        raise InputError(f"Press {app.state.get_key_label('choose')} to type a value for {name}.")
    _apply_trading_settings(app, config.with_changes(**{name: format_setting_value(value)}))
