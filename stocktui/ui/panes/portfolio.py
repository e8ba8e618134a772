"""The Backtest pane's panels on the index, the attribution, the holdings and the capacity."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text

from stocktui.engine.reporting.result_labels import RESULT_LABELS
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import build_bullet_list, format_date_labels
from stocktui.ui.roles import get_result_role, get_sign_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.styles import get_series_role
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.reporting.backtest_result import BacktestResult
    from stocktui.engine.reporting.figure_table import FigureTable


def get_backtest(state: AppState) -> BacktestResult:
    return state.require_results().backtest


def build_table_model(table: FigureTable, title: str = "") -> TableModel:
    columns = [Column(column.title, column.format_spec, column.description) for column in table.columns]
    rows = [
        [
            Cell(value, "", column.format_value(value))
            for column, value in zip(table.columns, row, strict=True)
        ]
        for row in table.rows
    ]
    return TableModel(columns, rows, notes=table.row_descriptions, title=title)


def _build_relative_model(
    state: AppState, build_table: Callable[[BacktestResult], FigureTable]
) -> TableModel:
    backtest = get_backtest(state)
    return build_table_model(build_table(backtest), backtest.index_label)


def build_relative_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import relative_tables

    backtest = get_backtest(state)
    return build_table_model(relative_tables.build_relative_table(backtest), backtest.relative["benchmark"])


def build_years_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import relative_tables

    return _build_relative_model(state, relative_tables.build_years_table)


def build_attribution_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import relative_tables

    return _build_relative_model(state, relative_tables.build_attribution_table)


def build_yearly_attribution_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import relative_tables

    return _build_relative_model(state, relative_tables.build_yearly_attribution_table)


def build_excess_figure(state: AppState) -> Figure:
    backtest = get_backtest(state)
    curves = backtest.relative_curves
    series = [
        Series("relative drawdown", curves["relative_drawdown"].tolist(), "baseline"),
        Series("relative equity", curves["relative"].tolist(), get_series_role(0)),
    ]
    labels = format_date_labels(curves.index)
    return Figure(labels, series, format="+.1%", reference_level=0, title=backtest.index_label)


def _get_verdict_result(backtest: BacktestResult) -> str:
    """Return the verdict's result. A win that the correction for trials removes is no evidence."""
    result: str = backtest.relative["result"]
    return (
        "no_evidence"
        if result == "beats_baseline" and not backtest.relative_outcome.survives_trials
        else result
    )


def get_verdict_label(backtest: BacktestResult) -> str:
    """Return the verdict in a few words, for a title that is visible when its sentence is cut off."""
    return RESULT_LABELS[_get_verdict_result(backtest)].replace("baseline", backtest.relative["benchmark"])


def build_verdict_document(state: AppState) -> Document:
    backtest = get_backtest(state)
    text = Text(backtest.relative["text"], get_result_role(_get_verdict_result(backtest)))
    return Document(
        [text, build_bullet_list(backtest.relative["notes"], "muted")], get_verdict_label(backtest)
    )


def build_attribution_figure(state: AppState) -> Figure:
    backtest = get_backtest(state)
    curves = backtest.relative_curves
    series = [
        Series(name, curves[name].tolist(), get_series_role(index))
        for index, name in enumerate(backtest.relative_outcome.overall.parts)
    ]
    return Figure(format_date_labels(curves.index), series, format="+.0%", reference_level=0)


def build_positions_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting.backtest_tables import build_holdings_table

    backtest = get_backtest(state)
    if not (table := build_holdings_table(backtest)).rows:
        raise NoContentError("The strategy held only cash at the last close.")
    return build_table_model(table, f"{backtest.curves.index[-1]:%Y-%m-%d}")


def build_activity_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import backtest_tables

    return build_table_model(backtest_tables.build_activity_table(get_backtest(state)))


def build_position_count_figure(state: AppState) -> Figure:
    activity = get_backtest(state).activity
    series = [Series("positions", activity["positions"].tolist(), get_series_role(0))]
    return Figure(format_date_labels(activity.index), series, format=",.0f")


def build_turnover_figure(state: AppState) -> Figure:
    from stocktui.engine.reporting.backtest_result import TURNOVER_SESSIONS

    mean = get_backtest(state).mean_turnover
    series = [Series(f"{TURNOVER_SESSIONS}-day mean", mean.tolist(), get_series_role(1))]
    return Figure(format_date_labels(mean.index), series, format=".1%")


def _get_capacity_backtest(state: AppState) -> BacktestResult:
    from stocktui.engine.backtest.liquidity import LiquidityModel

    results = state.require_results()
    if not LiquidityModel.from_settings(results.config, is_universe=state.is_universe_run).is_active:
        raise NoContentError(
            "Fills have no price impact and no volume limit. "
            "Set impact or max_volume_fraction in the trading settings."
        )
    return results.backtest_with_capacity


def build_capacity_figure(state: AppState) -> Figure:
    from stocktui.engine.reporting.backtest_tables import format_capital

    points = _get_capacity_backtest(state).capacity
    series = [
        Series("costs", [point.annual_cost for point in points], "baseline"),
        Series("excess return", [point.excess_return for point in points], get_series_role(0)),
    ]
    labels = [format_capital(point.capital) for point in points]
    return Figure(labels, series, format="+.1%", reference_level=0, x_axis_name="capital")


def build_capacity_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import backtest_tables

    backtest = _get_capacity_backtest(state)
    return build_table_model(backtest_tables.build_capacity_table(backtest), backtest.index_label)


def build_start_days_document(state: AppState) -> Document:
    returns = get_backtest(state).outcome.start_day_returns
    if not returns:
        raise NoContentError("Daily rebalancing has one schedule. Raise trade_every to compare start days.")
    bars = [Bar(f"shift {shift}", value, get_sign_role(value)) for shift, value in returns.items()]
    return Document(
        [BarChart(bars, "+.1%"), Text("Total return by the shift of the schedule, in days.", "muted")]
    )


_build_capacity_spec = partial(PanelSpec, slow_placeholder="Backtesting five amounts of capital…")

# A view focuses its first declared panel, and these precede the settings.
LEADING_PANELS = {
    "excess": PanelSpec(
        Chart,
        "Relative equity",
        "The equity divided by the index with its dividends, less 1, and the decline from that ratio's peak. "
        "Without an index, the benchmark is equal weights or buy-and-hold.",
        build_excess_figure,
    ),
    "years": PanelSpec(
        Table,
        "By year",
        "Each calendar year against the benchmark. All but the first two figures are yearly rates.",
        build_years_table,
    ),
    "attribution": PanelSpec(
        Table,
        "Attribution",
        "The yearly excess return by source. The parts sum to the excess. Exposures are known before each "
        "day, and styles need at least 20 symbols.",
        build_attribution_table,
    ),
    "positions": PanelSpec(Table, "Positions", "The positions at the last close.", build_positions_table),
    "capacity": _build_capacity_spec(
        Chart,
        "Capacity",
        "The yearly excess return and costs at each amount of capital. They depend on impact and "
        "max_volume_fraction, which are off by default outside a universe.",
        build_capacity_figure,
    ),
    "start_days": PanelSpec(
        DocumentView,
        "Start days",
        "With trade_every above 1, the total return of the same strategy on shifted rebalance days. A wide "
        "spread means that the result owes much to luck.",
        build_start_days_document,
    ),
}
PANELS = {
    "relative": PanelSpec(
        Table,
        "Relative",
        "Yearly figures after costs. For a price index, Net deducts the dividends that the index omits.",
        build_relative_table,
    ),
    "relative_verdict": PanelSpec(
        DocumentView,
        "Verdict",
        "Whether the excess return is significant, without the dividends that a price index omits.",
        build_verdict_document,
    ),
    "attribution_curves": PanelSpec(
        Chart,
        "Cumulative attribution",
        "The running sum of each part's daily return.",
        build_attribution_figure,
    ),
    "attribution_years": PanelSpec(
        Table, "Attribution by year", "Each year's excess return by source.", build_yearly_attribution_table
    ),
    "position_count": PanelSpec(
        Chart, "Position count", "The number of positions after each close.", build_position_count_figure
    ),
    "turnover": PanelSpec(
        Chart, "Daily turnover", "Purchases plus sales, as a fraction of equity.", build_turnover_figure
    ),
    "activity": PanelSpec(
        Table, "Holdings by year", "Each year's positions and turnover.", build_activity_table
    ),
    "capacity_points": _build_capacity_spec(
        Table, "By capital", "One backtest for each amount of capital.", build_capacity_table
    ),
}
