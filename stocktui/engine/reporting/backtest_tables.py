"""A backtest's statistics and trade log as text tables."""

import math
from dataclasses import astuple
from typing import TYPE_CHECKING

from stocktui.engine.reporting.figure_table import FigureColumn, FigureTable
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric, format_share_count
from stocktui.engine.reporting.result_labels import ACTION_LABELS, INVALID_REASON_LABELS
from stocktui.engine.reporting.summary_tables import TextTable, build_metric_table

if TYPE_CHECKING:
    from stocktui.engine.reporting.backtest_result import BacktestResult

SYMBOL_METRIC_KEYS = ("total_return", "hold_return", "sharpe", "max_drawdown", "fills", "refusals")


def build_statistics_table(result: BacktestResult) -> TextTable:
    benchmark = result.benchmark_statistics
    rows = [
        [
            METRICS[key].label,
            format_metric(key, value),
            format_metric(key, benchmark[key]) if key in benchmark else "",
        ]
        for key, value in result.statistics.items()
    ]
    first_date, last_date = result.curves.index[[1, -1]]
    title = f"{result.model} by {result.strategy}, {first_date:%Y-%m-%d} to {last_date:%Y-%m-%d}"
    return TextTable(title, ["", "Strategy", result.benchmark.capitalize()], rows)


def build_symbols_table(result: BacktestResult) -> TextTable:
    has_invalid_symbol = any(symbol_outcome.invalid_reason for symbol_outcome in result.outcome.by_symbol)
    label_keys = ["symbol", "warning"] if has_invalid_symbol else ["symbol"]
    title = "Each symbol in its own account"
    rows = [{**row, "warning": INVALID_REASON_LABELS.get(row["flaw"], "")} for row in result.by_symbol]
    return build_metric_table(title, label_keys, SYMBOL_METRIC_KEYS, rows)


def build_capacity_table(result: BacktestResult) -> FigureTable:
    columns = [
        FigureColumn("Capital", ",.0f", "The initial cash"),
        FigureColumn("Return", "+.1%", "The compounded yearly return after costs"),
        FigureColumn("Excess", "+.1%", f"The mean yearly excess return over {result.index_label}"),
        FigureColumn("IR", ".2f", "The information ratio of that excess"),
        FigureColumn("Costs", ".1%", "The yearly costs, including impact, as a fraction of equity"),
        FigureColumn("Turnover", ".1f", METRICS["turnover"].description),
        FigureColumn("Exposure", ".0%", METRICS["exposure"].description),
        FigureColumn("Capped", ",d", "The number of orders that max_volume_fraction cut short"),
    ]
    title = f"Capacity: yearly figures, with the excess over {result.index_label}"
    return FigureTable(title, columns, list(map(astuple, result.capacity)))


def format_capital(capital: float) -> str:
    """Return an amount of `CAPACITY_CAPITALS` as an axis label."""
    return f"{capital / 1e9:g} billion" if capital >= 1e9 else f"{capital / 1e6:g} million"


def build_start_days_table(result: BacktestResult) -> FigureTable:
    columns = [
        FigureColumn("Shift", "d", "The number of days by which the rebalance schedule is shifted"),
        FigureColumn("Total return", "+.1%", "The return after costs on that schedule"),
    ]
    return FigureTable("Spread over start days", columns, list(result.outcome.start_day_returns.items()))


def build_activity_table(result: BacktestResult) -> FigureTable:
    columns = [
        FigureColumn("Year"),
        FigureColumn("Positions", ",.1f", "The mean number of positions"),
        FigureColumn("Largest", ".1%", "The largest position at any close, as a fraction of equity"),
        FigureColumn("Turnover", ".1f", "That year's purchases and sales, as a multiple of equity"),
    ]
    years = result.activity.groupby(lambda date: date.year)
    table = years.agg({"positions": "mean", "max_weight": "max", "turnover": "sum"})
    rows = [[str(year), *values] for year, *values in table.itertuples()]
    return FigureTable("Holdings and turnover by year", columns, rows)


def build_holdings_table(result: BacktestResult) -> FigureTable:
    """Return the positions at the last close, largest first."""
    last_date, holdings = result.curves.index[-1], result.holdings
    positions = holdings[holdings["date"] == last_date].sort_values("value", ascending=False)
    equity = result.curves["equity"].iloc[-1] * result.outcome.history.account_count
    columns = [
        FigureColumn("Symbol"),
        FigureColumn("Shares", ",.12g"),
        FigureColumn("Value", ",.0f", "In the currency of the prices"),
        FigureColumn("Weight", ".2%", "The value as a fraction of equity"),
    ]
    rows = [
        [symbol, round(shares, 4), value, value / equity]
        for symbol, shares, value in positions[["symbol", "shares", "value"]].to_numpy().tolist()
    ]
    return FigureTable(f"Positions at the close of {last_date:%Y-%m-%d}", columns, rows)


def build_trade_log_table(result: BacktestResult, max_rows: int | None = None) -> TextTable:
    """Return the trade log, or its last `max_rows` entries."""
    trades = result.trades if max_rows is None else result.trades.tail(max_rows)
    rows = []
    for entry in trades.itertuples():
        amounts = ["", "", ""]
        if not math.isnan(entry.price):
            costs = entry.commission + entry.stamp_duty + entry.transfer_fee + entry.slippage
            amounts = [format_metric("pred_close", entry.price), f"{entry.value:,.2f}", f"{costs:,.2f}"]
        label = ACTION_LABELS.get(entry.action, entry.action)
        action = f"{label}: {entry.reason}" if entry.reason else label
        rows.append(
            [f"{entry.date:%Y-%m-%d}", entry.symbol, action, format_share_count(entry.shares), *amounts]
        )
    title = "Trade log"
    if len(trades) < len(result.trades):
        title += f": the last {len(trades):,} of {len(result.trades):,} entries"
    headers = ["Date", "Symbol", "Action", "Shares", "Price", "Value", "Costs"]
    return TextTable(title, headers, rows, text_column_count=3)
