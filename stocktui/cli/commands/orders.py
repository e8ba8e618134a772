"""The command that plans the next trading day's orders."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.help_format import OUTPUT
from stocktui.cli.output import print_json, print_line
from stocktui.cli.result_output import print_list_item, print_paragraph, print_text_table, print_warning

if TYPE_CHECKING:
    from stocktui.engine.reporting.order_result import OrdersResult


def show_orders(
    run_reference: options.RunReference,
    cash: Annotated[float, options.declare_option("--cash AMOUNT", "The cash available for purchases.")],
    sources: options.NewerSources = None,
    holdings_path: options.HoldingsFile = None,
    signal_date: options.SignalDate = None,
    symbol: Annotated[
        str | None, options.declare_option("--symbol SYMBOL", "Trade only this symbol.")
    ] = None,
    limit_offset: options.LimitOffset = None,
    output_path: Annotated[
        Path | None, options.declare_option("--out FILE", "Also write the orders as .csv or .json.", OUTPUT)
    ] = None,
    universe: options.NewerUniverse = None,
    benchmark: options.NewerBenchmark = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    as_json: options.JsonFlag = False,
) -> None:
    """List the next trading day's orders for your holdings. Nothing is sent to a broker."""
    from stocktui.engine.workflows.order_files import require_orders_path, write_orders

    if output_path:
        require_orders_path(output_path, holdings_path, "--out")
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.data.holdings import read_holdings
    from stocktui.engine.storage.run_index import find_run
    from stocktui.engine.workflows.order_prices import parse_limit_offset
    from stocktui.engine.workflows.orders import compute_orders
    from stocktui.engine.workflows.run_context import replace_context

    offset = parse_limit_offset(limit_offset, "percent")
    run = replace_context(find_run(run_reference), universe, benchmark)
    config = run.config.with_changes(**options.collect_settings(config_file, assignments))
    positions = read_holdings(holdings_path) if holdings_path else []
    result = run_with_progress(
        lambda emit, cancel: compute_orders(
            run,
            positions,
            cash,
            symbol=symbol,
            config=config,
            sources=sources or (),
            signal_date=signal_date,
            limit_offset=offset,
            emit=emit,
            cancel=cancel,
        )
    )
    if output_path:
        write_orders(run, result, output_path)
    if as_json:
        print_json({"run_dir": str(run.path), **result.to_json()})
    else:
        print_orders(result)


def print_orders(result: OrdersResult) -> None:
    """Print the orders, their risk and last the verdict, so that it stays on screen."""
    from stocktui.engine.reporting import order_tables, risk_tables, summary_tables

    if result.orders:
        print_text_table(order_tables.build_orders_table(result), truncate=False)
    if result.unmanaged:
        print_text_table(order_tables.build_unmanaged_table(result), truncate=False)
    if result.risk.assessment.positions:
        print_text_table(risk_tables.build_measures_table(result.risk))
    print_paragraph(result.text)
    if result.risk.assessment.positions:
        print_paragraph(result.risk.text)
    for note in [*result.notes, *result.risk.notes]:
        print_list_item(note)
    print_line()
    print_paragraph(f"The run's verdict ({summary_tables.describe_test_period(result.summary)})")
    print_list_item(result.verdict["text"])
    for warning in result.warnings:
        print_warning(warning)
