"""The command that runs the daily update, or replays it on past nights."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.commands.orders import print_orders
from stocktui.cli.help_format import OUTPUT, SETTINGS
from stocktui.cli.output import print_json, print_line
from stocktui.cli.result_output import (
    print_list_item,
    print_paragraph,
    print_text_table,
    print_verdicts,
    print_warning,
)
from stocktui.engine.core.errors import Cancelled, InputError, LateDataError, format_error
from stocktui.engine.core.paths import write_if_changed
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.workflows.order_files import require_orders_path, write_orders

if TYPE_CHECKING:
    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.workflows.daily_update import DailyUpdateResult

_STATUS_TEXTS = {
    "holiday": "The market is closed today. The forecast is from the last session, {session}.",
    "no_new_bar": "There is no bar after {session}. The calendar cannot tell whether that is a holiday.",
}


def run_evening(
    run_reference: options.RunReference,
    sources: options.NewerSources = None,
    output_path: Annotated[
        Path | None,
        options.declare_option("--out FILE", "Also write the forecasts as .csv or .json.", OUTPUT),
    ] = None,
    holdings_path: options.HoldingsFile = None,
    cash: Annotated[
        float | None, options.declare_option("--cash AMOUNT", "Plan orders, with this cash for purchases.")
    ] = None,
    orders_path: Annotated[
        Path | None,
        options.declare_option("--orders-out FILE", "Also write the orders as .csv or .json.", OUTPUT),
    ] = None,
    limit_offset: options.LimitOffset = None,
    assignments: Annotated[
        list[str] | None,
        options.declare_option("--set KEY=VALUE", "Change a trading setting for the orders.", SETTINGS),
    ] = None,
    config_file: options.ConfigFile = None,
    replay_start: Annotated[
        str | None,
        options.declare_option("--replay DATE", "Replay the nights from this date instead.", "Replay"),
    ] = None,
    replay_end: Annotated[
        str | None, options.declare_option("--end DATE", "The last night of a replay.", "Replay")
    ] = None,
    verification_interval: Annotated[
        int | None,
        options.declare_option(
            "--verify-every N", "Recompute one replayed night in N. The default is 20.", "Replay"
        ),
    ] = None,
    universe: options.NewerUniverse = None,
    benchmark: options.NewerBenchmark = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Run the daily update: fetch new bars, refit if due, forecast, score, and plan orders.

    The exit status is 0 after a session or on a holiday, 3 if the data is late, 2 for bad input, and 1 for a
    failure.
    """
    all_orders: list[OrdersResult] = []
    try:
        _validate_paths(output_path, orders_path, holdings_path)
        if orders_path and cash is None:
            raise InputError("--orders-out needs --cash, and --holdings for any positions.")
        from stocktui.cli.progress import run_with_progress
        from stocktui.engine.storage.run_index import find_run
        from stocktui.engine.workflows.evening import EveningOptions, run_evening_routine
        from stocktui.engine.workflows.order_prices import parse_limit_offset
        from stocktui.engine.workflows.run_context import replace_context

        run = replace_context(find_run(run_reference), universe, benchmark)
        evening_options = EveningOptions(
            sources=sources or (),
            holdings=holdings_path,
            cash=cash,
            limit_offset=parse_limit_offset(limit_offset, "percent"),
            settings=options.collect_settings(config_file, assignments),
            replay_start=replay_start,
            replay_end=replay_end,
            verification_interval=verification_interval,
        )
        result = run_with_progress(
            lambda emit, cancel: run_evening_routine(run, evening_options, emit, cancel, all_orders.append)
        )
        if output_path:
            is_csv = output_path.suffix.lower() == ".csv"
            content = _format_csv(result) if is_csv else json.dumps(result, indent=1)
            write_if_changed(output_path, content.encode())
        if orders_path:
            write_orders(run, all_orders[0], orders_path)
    except Exception as error:
        if as_json and not isinstance(error, Cancelled):
            status = "late_data" if isinstance(error, LateDataError) else "failed"
            print_json({"status": status, "message": format_error(error)})
        raise
    if as_json:
        print_json(result)
        return
    _print_result(result, is_universe=bool(run.config.universe))
    for orders in all_orders:
        print_line()
        print_orders(orders)
        print_paragraph(f"The orders are in {result['orders']['file']}")
    if (alarm := result["decay"]["alarm"])["state"] == "firing":
        print_warning(alarm["text"])


def _validate_paths(output_path: Path | None, orders_path: Path | None, holdings_path: Path | None) -> None:
    for option, path in {"--out": output_path, "--orders-out": orders_path}.items():
        if path:
            require_orders_path(path, holdings_path, option)
    if output_path and orders_path and output_path.resolve() == orders_path.resolve():
        raise InputError(f"--out and --orders-out must be different files; both are {output_path}.")


def _format_csv(result: DailyUpdateResult) -> str:
    """Return the next forecasts, or after a replay those of every night and model."""
    import pandas as pd

    from stocktui.engine.core.serialization import format_csv

    if replay := result.get("replay"):
        return format_csv(pd.read_parquet(replay["predictions_file"]))
    return format_csv(pd.DataFrame(result["next"]).astype({"rank": "Int64"}), result["shortcuts"])


def _print_result(result: DailyUpdateResult, *, is_universe: bool) -> None:
    from stocktui.engine.reporting import forward_tables, summary_tables

    if text := _STATUS_TEXTS.get(result["status"]):
        print_paragraph(text.format(session=result["session"]))
    if replay := result.get("replay"):
        print_paragraph(
            f"Replayed {format_count(replay['nights'], 'night')} from {replay['first_night']}, with "
            f"{format_count(len(replay['refits']), 'refit')}. Verified on bars that end on the night: "
            f"{len(replay['verified_nights']):,}. The forecasts are in {replay['predictions_file']}"
        )
    else:
        build_table = (
            summary_tables.build_member_forecast_table if is_universe else summary_tables.build_forecast_table
        )
        print_text_table(build_table(result["next"]))
        late_symbols = [row["symbol"] for row in result["next"] if not row["live"]]
        if late_symbols and result["record"]["kept"]:
            print_warning(
                f"{format_list(late_symbols)}: the forecast's day has begun, so the forward test excludes it."
            )
    for warning in result["warnings"]:
        print_warning(warning)
    print_paragraph(forward_tables.describe_record(result))
    label = "Replayed" if replay else "Forward test"
    if summary := result["record"]["summary"]:
        print_line()
        print_text_table(summary_tables.build_leaderboard_table(summary)._replace(title=f"{label} scores"))
        print_verdicts(summary, f"{label} verdicts")
    if portfolio := result["portfolio"]:
        print_line()
        print_paragraph(f"Paper portfolio ({portfolio['first_date']} to {portfolio['last_date']})")
        for text in forward_tables.describe_portfolio(portfolio):
            print_list_item(text)
    decay = result["decay"]
    if (table := forward_tables.build_decay_table(decay)).rows:
        print_line()
        print_text_table(table)
        if names := forward_tables.list_drifted_features(decay):
            print_warning(f"Drifted beyond the test period's range: {format_list(names)}.")
        if decay["alarm"]["state"] != "firing":
            print_paragraph(decay["alarm"]["text"])
