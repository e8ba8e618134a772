"""The commands that read finished runs: backtest, export and compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from stocktui.cli import options
from stocktui.cli.help_format import DATA, OUTPUT
from stocktui.cli.output import print_json, print_line
from stocktui.cli.result_output import print_list_item, print_paragraph, print_text_table, print_warning
from stocktui.engine.core.serialization import EXPORT_FORMATS

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.storage.run_directory import RunDirectory

_DEFAULT_TRADE_LOG_ROWS = 10
# Setting name -> the parameter that sets it.
_SCORING_OPTIONS = {
    "benchmark": Annotated[
        str | None, options.declare_option("--benchmark SOURCE", "The index to compare with.", DATA)
    ],
    "score_start": Annotated[
        str | None, options.declare_option("--start DATE", "The first date to score and trade.", DATA)
    ],
    "score_end": Annotated[
        str | None, options.declare_option("--end DATE", "The last date to score and trade.", DATA)
    ],
}


@options.add_setting_options(_SCORING_OPTIONS)
def show_backtest(
    run_reference: options.RunReference,
    settings: dict[str, Any],
    symbol: Annotated[
        str | None, options.declare_option("--symbol SYMBOL", "Trade only this symbol.")
    ] = None,
    show_full_log: Annotated[bool, options.declare_option("--log", "Print the whole trade log.")] = False,
    with_capacity: Annotated[
        bool, options.declare_option("--capacity", "Also backtest with capital from 1 million to 10 billion.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Backtest a run's forecasts, with transaction costs and market rules."""
    run, config = _open_run(run_reference, settings)
    from stocktui.engine.reporting import backtest_tables, relative_tables
    from stocktui.engine.workflows.backtest import run_backtest

    result = run_backtest(run, config, symbol, with_capacity=with_capacity)
    if as_json:
        print_json({"run_dir": str(run.path), **result.to_json()})
        return
    if len(result.trades):
        max_rows = None if show_full_log else _DEFAULT_TRADE_LOG_ROWS
        print_text_table(backtest_tables.build_trade_log_table(result, max_rows), truncate=False)
    if result.by_symbol:
        print_text_table(backtest_tables.build_symbols_table(result))
    print_text_table(backtest_tables.build_statistics_table(result))
    tables = [backtest_tables.build_start_days_table(result), backtest_tables.build_capacity_table(result)]
    if result.is_portfolio or result.relative_outcome.index_name:
        tables += [
            relative_tables.build_years_table(result),
            relative_tables.build_attribution_table(result),
            relative_tables.build_relative_table(result),
        ]
    for table in tables:
        if table.rows:
            print_text_table(table.to_text_table())
    print_paragraph(result.text)
    for note in result.notes:
        print_list_item(note)


# For `export`, --end is the day of the orders.
@options.add_setting_options({"benchmark": _SCORING_OPTIONS["benchmark"]})
def export_results(
    run_reference: options.RunReference,
    settings: dict[str, Any],
    output_directory: Annotated[
        Path | None,
        options.declare_option("--out DIR", "The output directory. The default is ./stocktui-ID.", OUTPUT),
    ] = None,
    format_names: Annotated[
        str, options.declare_option("--format FORMAT,...", "The formats to write.", OUTPUT)
    ] = ",".join(EXPORT_FORMATS),
    with_capacity: Annotated[
        bool,
        options.declare_option(
            "--capacity/--no-capacity", "Backtest a universe with five amounts of capital."
        ),
    ] = True,
    cash: Annotated[
        float | None,
        options.declare_option("--cash AMOUNT", "Add the orders for an account with this cash."),
    ] = None,
    holdings_path: options.HoldingsFile = None,
    signal_date: options.SignalDate = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Export a run as CSV, JSON and an HTML report."""
    run, config = _open_run(run_reference, settings)
    from stocktui.engine.workflows.export import export_run, plan_exported_orders

    orders = plan_exported_orders(run, config, cash, holdings_path, signal_date)
    formats = format_names.replace(",", " ").split()
    paths = [
        str(path)
        for path in export_run(
            run, output_directory, formats, config, orders=orders, with_capacity=with_capacity
        )
    ]
    if as_json:
        print_json({"files": paths})
    else:
        print_line("\n".join(paths))


def show_comparison(
    run_references: Annotated[
        list[str], options.declare_argument("RUN", "Two or more runs. The first is the reference run.")
    ],
    as_json: options.JsonFlag = False,
) -> None:
    """Compare runs, and test whether their differences are significant."""
    from stocktui.engine.reporting.comparison_tables import (
        DIFFERENT_BASELINES_WARNING,
        build_comparison_table,
    )
    from stocktui.engine.storage.run_index import find_run
    from stocktui.engine.workflows.compare import compare_runs, require_comparable_count

    require_comparable_count(len(run_references))
    comparison = compare_runs([find_run(reference) for reference in run_references])
    if as_json:
        print_json(comparison.to_json())
        return
    print_text_table(build_comparison_table(comparison), truncate=False)
    if not comparison.same_baselines:
        print_warning(DIFFERENT_BASELINES_WARNING)
    reference_run, *candidate_runs = comparison.runs
    for run in candidate_runs:
        print_paragraph(f"{run.name or run.id} against {reference_run.name or reference_run.id}")
        for difference in run.differences.values():
            print_list_item(difference["text"])


def _open_run(run_reference: str, overrides: dict[str, Any]) -> tuple[RunDirectory, RunConfig]:
    """Return the run, and its config with `overrides` applied."""
    from stocktui.engine.storage.run_index import find_run

    run = find_run(run_reference)
    return run, run.config.with_changes(**overrides)
