"""The commands that forecast from a run's saved models: predict and scenario."""

from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.output import print_json
from stocktui.cli.result_output import print_forecasts, print_verdicts

if TYPE_CHECKING:
    import pandas as pd

    from stocktui.engine.storage.run_directory import RunDirectory


def show_next_forecast(
    run_reference: options.RunReference,
    sources: options.NewerSources = None,
    end: options.EndDate = None,
    universe: options.NewerUniverse = None,
    benchmark: options.NewerBenchmark = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Forecast the next trading day from a run's saved models, without training."""
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.storage.run_index import find_run
    from stocktui.engine.workflows.predict import predict_next
    from stocktui.engine.workflows.run_context import replace_context

    run = find_run(run_reference)
    view = replace_context(run, universe, benchmark)
    forecasts = run_with_progress(lambda emit, cancel: predict_next(view, sources or (), emit, cancel, end))
    _print_forecasts_with_verdicts(run, forecasts, as_json)


def show_scenario_forecast(
    run_reference: options.RunReference,
    change_text: Annotated[
        str, options.declare_option("--change PERCENT", "The next day's return: -3% is 3% down.")
    ],
    volume_text: Annotated[
        str, options.declare_option("--volume FACTOR", "Its volume divided by the last month's mean.")
    ] = "1",
    symbol: Annotated[
        str, options.declare_option("--symbol SYMBOL", "A symbol of the run. The default is the first.")
    ] = "",
    as_json: options.JsonFlag = False,
) -> None:
    """Forecast the day after a hypothetical next bar, from a run's saved models."""
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.config.fractions import parse_change, parse_volume_factor
    from stocktui.engine.storage.run_index import find_run
    from stocktui.engine.workflows.predict import predict_scenario

    change, volume_factor = parse_change(change_text, "percent"), parse_volume_factor(volume_text)
    run = find_run(run_reference)
    forecasts = run_with_progress(
        lambda emit, cancel: predict_scenario(run, symbol, change, volume_factor, emit, cancel)
    )
    _print_forecasts_with_verdicts(run, forecasts, as_json)


def _print_forecasts_with_verdicts(run: RunDirectory, forecasts: pd.DataFrame, as_json: bool) -> None:
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows
    from stocktui.engine.workflows.reevaluation import get_current_summary

    summary = get_current_summary(run)
    # A universe's members change, so its forecasts need not cover the symbols that the run ranked last.
    pool = None if run.config.universe else run.next()
    primary_model = summary["headline"]
    if not as_json:
        print_forecasts(forecasts, summary, pool)
        print_verdicts(summary, "The run's verdicts")
        return
    rows_by_model = {
        model: build_forecast_rows(forecasts, model, pool=pool) for model in forecasts["model"].unique()
    }
    print_json(
        {
            "run_dir": str(run.path),
            "headline": primary_model,
            **({"ranking": summary["ranking"]} if run.config.universe else {}),
            "verdicts": summary["verdicts"],
            "warnings": summary["warnings"],
            "flaw": summary["flaw"],
            "shortcuts": summary["shortcuts"],
            "tries": summary["tries"],
            "next": rows_by_model[primary_model],
            "models": rows_by_model,
        }
    )
