"""The Backtest pane: the result of trading the stored forecasts, and the instant settings that control it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from stocktui.engine.core.text import format_count
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric, format_share_count
from stocktui.engine.reporting.result_labels import ACTION_LABELS, INVALID_REASON_LABELS
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes import orders, portfolio
from stocktui.ui.panes.base import PanelSpec, PaneSpec, Views, ViewSet
from stocktui.ui.panes.portfolio import get_backtest
from stocktui.ui.panes.renderables import build_bullet_list, format_date_labels, get_metric_column, get_values
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.styles import get_series_role
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.reporting.backtest_result import BacktestResult

_SETTINGS_LISTED_FIRST = ("threshold", "commission", "slippage")
_UNIVERSE_SETTINGS_LISTED_FIRST = (
    "risk_aversion", "max_turnover", "max_weight", "strategy", "top_k", "drop_count", "trade_every",
    "capital",
)  # fmt: skip
_MAX_VALUE_LENGTH = 16
# Stored values of the trade log's `action` column.
ACTION_ROLES = {"buy": "gain", "sell": "loss", "buy refused": "warning", "sell refused": "warning"}
# With the full label, the benchmark column would not fit in an 80-column terminal.
SHORT_METRIC_LABELS = {"break_even_vs_hold": "Cost to match"}
CURRENCY_COLUMNS = ("price", "value", "commission", "stamp_duty", "transfer_fee", "slippage")


def _build_curve_figure(
    backtest: BacktestResult, strategy_column: str, benchmark_column: str, format_spec: str, level: float
) -> Figure:
    """Return two columns of the backtest's curves, with a horizontal rule at `level`."""
    curves = backtest.curves
    series = [
        Series(backtest.benchmark, curves[benchmark_column].tolist(), "baseline"),
        Series(
            f"{backtest.model}, {backtest.strategy}", curves[strategy_column].tolist(), get_series_role(0)
        ),
    ]
    return Figure(format_date_labels(curves.index), series, format=format_spec, reference_level=level)


def build_equity_figure(state: AppState) -> Figure:
    backtest = get_backtest(state)
    figure = _build_curve_figure(backtest, "equity", "hold", ",.0f", level=state.config.capital)
    if not backtest.relative_outcome.index_name:
        return figure
    levels = backtest.relative_curves["benchmark_with_dividends"].reindex(backtest.curves.index)
    benchmark, strategy = figure.series
    return replace(
        figure,
        series=[benchmark, Series(backtest.index_label, levels.tolist(), get_series_role(1)), strategy],
    )


def build_drawdown_figure(state: AppState) -> Figure:
    return _build_curve_figure(get_backtest(state), "drawdown", "hold_drawdown", ".1%", level=0)


def build_outcome_document(state: AppState) -> Document:
    backtest = get_backtest(state)
    title = portfolio.get_verdict_label(backtest) if backtest.relative_outcome.index_name else ""
    return Document([backtest.text, build_bullet_list(backtest.notes, "muted")], title)


def build_statistics_table(state: AppState) -> TableModel:
    backtest = get_backtest(state)
    benchmark = backtest.benchmark_statistics
    rows = [
        [
            SHORT_METRIC_LABELS.get(key, METRICS[key].label),
            Cell(value, "", format_metric(key, value)),
            Cell(benchmark.get(key), "muted", format_metric(key, benchmark[key]) if key in benchmark else ""),
        ]
        for key, value in backtest.statistics.items()
    ]
    keys = list(backtest.statistics)
    # The column names its portfolio, which is not the index of the verdict.
    columns = [Column(""), Column("Strategy", "s"), Column(backtest.benchmark.capitalize(), "s")]
    return TableModel(columns, rows, keys, notes=[METRICS[key].description for key in keys])


def build_settings_table(state: AppState) -> TableModel:
    results = state.require_results()

    from stocktui.engine.config.trading import ScoringSettings, TradingSettings
    from stocktui.ui.dialogs.settings import build_value_cell, describe_setting

    changed_settings = results.changed_settings
    leading_names = _UNIVERSE_SETTINGS_LISTED_FIRST if state.is_universe_run else _SETTINGS_LISTED_FIRST
    all_names = [*leading_names, *TradingSettings.model_fields, "benchmark", *ScoringSettings.model_fields]
    names = list(dict.fromkeys(all_names))
    rows = [
        [name, build_value_cell(results.config, name, name in changed_settings, _MAX_VALUE_LENGTH)]
        for name in names
    ]
    return TableModel([Column("Setting"), Column("Value")], rows, names, list(map(describe_setting, names)))


def build_trade_log_table(state: AppState) -> TableModel:
    """Return the log, newest first. The taxes that all positions owe at the end are summed in one row."""
    trades = get_backtest(state).trades[::-1]
    if trades.empty:
        raise NoContentError("The strategy placed no orders.")
    columns = [
        *map(Column, ("Date", "Symbol", "Action")),
        Column("Shares", format_share_count),
        *(
            Column(name.replace("_", " ").capitalize(), ",.2f", "In the currency of the prices")
            for name in CURRENCY_COLUMNS
        ),
        Column("Reason"),
    ]
    rows: list[tuple[object, ...]] = []
    is_final_tax = trades["action"].eq("dividend tax") & trades["reason"].ne("")
    if len(taxes := trades[is_final_tax]) > 1:
        trades = trades[~is_final_tax]
        totals = [taxes[name].sum() if name == "value" else BLANK_CELL for name in CURRENCY_COLUMNS]
        label, action = format_count(len(taxes), "symbol"), Cell("dividend tax", "muted")
        rows.append(
            (
                format_date_labels(taxes["date"])[0],
                label,
                action,
                BLANK_CELL,
                *totals,
                taxes["reason"].iloc[0],
            )
        )
    actions = (
        Cell(ACTION_LABELS.get(name, name), ACTION_ROLES.get(name, "muted"))
        for name in trades["action"].tolist()
    )
    values = (trades[name].tolist() for name in ("shares", *CURRENCY_COLUMNS, "reason"))
    rows += zip(format_date_labels(trades["date"]), trades["symbol"].tolist(), actions, *values, strict=True)
    return TableModel(columns, rows, notes=[str(row[-1]) for row in rows])


def build_symbols_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting.backtest_tables import SYMBOL_METRIC_KEYS

    accounts = get_backtest(state).by_symbol
    if not accounts:
        raise NoContentError("This backtest has one account for all symbols.")
    columns = [Column("Symbol"), *map(get_metric_column, SYMBOL_METRIC_KEYS)]
    rows = [[account["symbol"], *get_values(account, SYMBOL_METRIC_KEYS)] for account in accounts]
    if any(account["flaw"] for account in accounts):
        columns.insert(1, Column("Warning", description="The reason why this result cannot show skill"))
        for row, account in zip(rows, accounts, strict=True):
            row.insert(1, INVALID_REASON_LABELS.get(account["flaw"], ""))
    return TableModel(columns, rows)


def _build_narrow_views(settings_layout: str, figure_views: Views) -> Views:
    # Capacity is last, so that passing through the views does not make the others wait for its backtests.
    return {
        "Equity": [*["equity"] * 2, "outcome"],
        "Settings": [settings_layout],
        "By symbol": ["symbols"],
        "Excess": [*["excess"] * 2, "relative_verdict"],
        "Years": ["years", "attribution_years"],
        "Holdings": ["positions activity", "positions turnover"],
        "Trade log": ["trades"],
        "Orders": [*["orders"] * 3, *["orders_summary"] * 2],
        **figure_views,
        "Drawdown": ["drawdown"],
        "Attribution": ["attribution_curves", "attribution"],
        "Risk": ["risk"],
        "VaR record": ["risk_record"],
        "Risk by position": ["contributions"],
        "Start days": ["start_days"],
        "Capacity": ["capacity", "capacity_points"],
    }


_WIDE_VIEWS: Views = {
    "By symbol": ["symbols"],
    "Excess": [
        *["excess excess relative"] * 2,
        "excess excess settings",
        "relative_verdict relative_verdict settings",
    ],
    "Years": ["years years settings", "attribution_years attribution_years settings"],
    "Holdings": ["positions position_count activity", "positions turnover settings"],
    "Trade log": ["trades"],
    "Orders": [*["orders orders settings"] * 3, *["orders_summary orders_summary settings"] * 2],
    "Attribution": [
        *["attribution_curves attribution_curves settings"] * 4,
        *["attribution attribution settings"] * 3,
    ],
    "Risk": ["risk risk risk contributions contributions", " ".join(["risk_record"] * 5)],
    "Start days": ["start_days start_days settings"],
    "Capacity": [*["capacity capacity settings"] * 2, "capacity_points capacity_points settings"],
}

_SYMBOL_SPEC = PaneSpec(
    description=(
        "Signals are computed at the close and filled at the next open (or close, with execution=close), "
        "after costs. "
        "Each change of settings is a trial, which lowers the deflated Sharpe ratio."
    ),
    panels={
        "equity": PanelSpec(
            Chart,
            "Equity",
            "The value of cash and shares at each close, in the prices' currency, against the benchmark.",
            build_equity_figure,
        ),
        "outcome": PanelSpec(
            DocumentView,
            "Outcome",
            "Whether the difference from the benchmark is statistically significant.",
            build_outcome_document,
        ),
        "drawdown": PanelSpec(
            Chart, "Drawdown", "The decline from the previous equity peak, in percent.", build_drawdown_figure
        ),
        **portfolio.LEADING_PANELS,
        **orders.LEADING_PANELS,
        "settings": PanelSpec(
            Table,
            "Trading settings",
            "Costs, thresholds and scored dates. Enter edits a value.",
            build_settings_table,
            is_live=True,
            on_select="trading:edit_trading_setting",
            select_label="edits",
        ),
        "statistics": PanelSpec(
            Table,
            "Statistics",
            "The performance of the strategy, and of holding the same symbols.",
            build_statistics_table,
        ),
        "trades": PanelSpec(
            Table,
            "Trade log",
            "Every fill, rejected order and dividend, newest first.",
            build_trade_log_table,
        ),
        "symbols": PanelSpec(
            Table, "By symbol", "Each symbol, traded in a separate account.", build_symbols_table
        ),
        **portfolio.PANELS,
        **orders.PANELS,
    },
    narrow=_build_narrow_views(
        "settings settings statistics statistics statistics", {"Relative": ["relative"]}
    ),
    wide={
        "Equity": [
            *["equity equity equity statistics statistics"] * 4,
            "drawdown drawdown drawdown statistics statistics",
            *["drawdown drawdown drawdown settings settings"] * 2,
            *["outcome outcome outcome settings settings"] * 2,
        ],
        **_WIDE_VIEWS,
    },
    large={
        "Equity": [
            *["equity equity statistics"] * 4,
            *["drawdown drawdown settings"] * 2,
            *["outcome outcome settings"] * 2,
        ],
        **_WIDE_VIEWS,
    },
    slow_placeholder="Backtesting…",
    view_conditions={
        "By symbol": lambda state: len(state.symbols) > 1 and not state.config.universe,
        "Start days": lambda state: state.results and state.config.trade_every > 1,
    },
)
PANE_SPEC = replace(
    _SYMBOL_SPEC,
    universe=ViewSet(
        _build_narrow_views("settings relative", {"Statistics": ["statistics"]}),
        _SYMBOL_SPEC.wide,
        _SYMBOL_SPEC.large,
    ),
)
