"""The HTML report's sections on the backtest, the index, the holdings, the orders and the risk."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markupsafe import Markup

from stocktui.engine.reporting import (
    backtest_tables,
    order_tables,
    relative_tables,
    report_charts,
    risk_tables,
)
from stocktui.engine.reporting.backtest_result import BacktestResult
from stocktui.engine.reporting.metric_definitions import METRICS
from stocktui.engine.reporting.order_result import OrdersResult
from stocktui.engine.reporting.relative_text import describe_attribution
from stocktui.engine.reporting.risk_result import RiskResult
from stocktui.engine.reporting.summary_tables import TextTable

# The CSV export has the whole trade log.
_MAX_TRADE_LOG_ROWS = 200


class TradingReport(NamedTuple):
    """If the run cannot be traded, `backtest` is None and `backtest_error` says why.

    `risk` is that of the positions after `orders`, or without orders that of the backtest.
    """

    backtest: BacktestResult | None
    backtest_error: str
    risk: RiskResult | None
    orders: OrdersResult | None


class ReportSection(NamedTuple):
    title: str
    statements: Iterable[str] = ()
    notes: Iterable[str] = ()
    charts: Iterable[Markup] = ()
    tables: Iterable[TextTable] = ()
    warnings: Iterable[str] = ()


def build_trading_sections(trading: TradingReport) -> Iterator[ReportSection]:
    if trading.backtest:
        yield from _build_backtest_sections(trading.backtest)
    else:
        yield ReportSection("Backtest", warnings=[trading.backtest_error])
    if orders := trading.orders:
        yield ReportSection(
            "Orders",
            [orders.text, orders.verdict["text"]],
            orders.notes,
            tables=[order_tables.build_orders_table(orders), order_tables.build_unmanaged_table(orders)],
            warnings=orders.warnings,
        )
    if risk := trading.risk:
        tables = [
            risk_tables.build_measures_table(risk),
            risk_tables.build_record_table(risk),
            risk_tables.build_contributions_table(risk),
        ]
        yield ReportSection("Risk", [risk.text], risk.notes, [report_charts.render_risk_chart(risk)], tables)


def build_definitions_table(metric_keys: Iterable[str]) -> TextTable:
    rows = [[METRICS[key].label, METRICS[key].description] for key in metric_keys]
    return TextTable("What the statistics mean", ["Statistic", "Meaning"], rows, text_column_count=2)


def _build_backtest_sections(backtest: BacktestResult) -> Iterator[ReportSection]:
    yield ReportSection(
        "Backtest",
        [backtest.text],
        backtest.notes,
        report_charts.render_backtest_charts(backtest),
        [
            backtest_tables.build_statistics_table(backtest),
            backtest_tables.build_symbols_table(backtest),
            backtest_tables.build_start_days_table(backtest).to_text_table(),
            build_definitions_table(backtest.statistics),
        ],
    )
    tables = [
        relative_tables.build_relative_table(backtest),
        relative_tables.build_years_table(backtest),
        relative_tables.build_attribution_table(backtest),
        relative_tables.build_yearly_attribution_table(backtest),
    ]
    yield ReportSection(
        f"Against {backtest.relative['benchmark']}",
        [backtest.relative["text"]],
        [*backtest.relative["notes"], describe_attribution(backtest.relative_outcome)],
        report_charts.render_relative_charts(backtest),
        [table.to_text_table() for table in tables],
    )
    if backtest.capacity:
        yield ReportSection(
            "Capacity",
            charts=[report_charts.render_capacity_chart(backtest)],
            tables=[backtest_tables.build_capacity_table(backtest).to_text_table()],
        )
    yield ReportSection(
        "Holdings and turnover",
        charts=report_charts.render_activity_charts(backtest),
        tables=[
            backtest_tables.build_activity_table(backtest).to_text_table(),
            backtest_tables.build_holdings_table(backtest).to_text_table(),
            backtest_tables.build_trade_log_table(backtest, _MAX_TRADE_LOG_ROWS),
        ],
    )
