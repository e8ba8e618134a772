"""The Backtest pane's panels on the next trading day's orders and on risk."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text

from stocktui.engine.core.errors import InputError
from stocktui.engine.reporting.result_labels import RESULT_LABELS
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import build_bullet_list, build_grid, format_date_labels
from stocktui.ui.roles import get_result_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.styles import get_series_role
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.reporting.risk_result import RiskResult
    from stocktui.engine.reporting.summary_tables import TextTable

_SIDE_ROLES = {"buy": "gain", "sell": "loss"}


def _get_orders(state: AppState) -> OrdersResult:
    results, account = state.require_results(), state.require_account()
    try:
        return results.get_orders(account)
    except InputError as error:
        raise NoContentError(
            f"{format_app_error(error)}\nPress {state.get_key_label('orders')} to change the input."
        ) from None


def _get_risk(state: AppState) -> RiskResult:
    """Return the risk after the orders, or the backtest's own if there are none."""
    with suppress(NoContentError):
        return _get_orders(state).risk
    return state.require_results().risk


def _build_sortable_model(table: TextTable, title: str) -> TableModel:
    """Return `table`, whose numbers are formatted with commas and percent signs, with numeric sort keys."""
    count = table.text_column_count
    columns = [Column(header, "s" if index >= count else "") for index, header in enumerate(table.headers)]
    rows = [
        [
            *(Cell(text, _SIDE_ROLES.get(text, "")) for text in row[:count]),
            *(Cell(float(text.replace(",", "").removesuffix("%")), "", text) for text in row[count:]),
        ]
        for row in table.rows
    ]
    return TableModel(columns, rows, title=title)


def build_orders_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import order_tables

    orders = _get_orders(state)
    if not orders.orders:
        raise NoContentError(orders.text)
    title = f"{orders.execution} of {orders.execution_date}, {orders.strategy}"
    return _build_sortable_model(order_tables.build_orders_table(orders), title)


def build_orders_document(state: AppState) -> Document:
    """Return the run's verdict first, so that it is visible beside the orders at every size."""
    try:
        orders = _get_orders(state)
    except NoContentError:
        raise NoContentError("No orders are planned.") from None
    notes = [
        *orders.notes,
        *(
            f"{row.symbol}: {row.shares:,.12g} shares are left alone ({row.reason})."
            for row in orders.unmanaged
        ),
        *orders.risk.notes,
    ]
    if "benchmark" in state.require_results().changed_settings and orders.strategy == "optimized":
        notes.append("The orders track the benchmark that the run was trained with.")
    verdict = orders.verdict
    return Document(
        [
            Text(verdict["text"], get_result_role(verdict["result"])),
            *(Text(warning, "warning") for warning in orders.warnings),
            orders.text,
            build_bullet_list(notes, "muted"),
            orders.risk.text,
        ],
        title=f"the forecast: {RESULT_LABELS[verdict['result']]}",
    )


def build_risk_document(state: AppState) -> Document:
    from stocktui.engine.reporting import risk_tables

    risk = _get_risk(state)
    measures, record = risk_tables.build_measures_table(risk), risk_tables.build_record_table(risk)
    return Document(
        [
            build_grid(measures.headers, measures.rows),
            "",
            build_grid(record.headers, record.rows),
            "",
            risk.text,
            build_bullet_list(risk.notes, "warning"),
        ],
        title=measures.title.removeprefix("One-day risk of ").replace(" from the close of", ""),
        terms=[
            ("VaR", "Value at risk: the one-day loss that is exceeded on only 5% or 1% of days"),
            ("ES", "Expected shortfall: the mean loss on the worst 2.5% of days"),
            ("Kupiec p", "Below 0.05, the VaR was breached too often or too rarely"),
            ("Christoffersen p", "Below 0.05, the breaches came in clusters"),
        ],
    )


def build_contributions_table(state: AppState) -> TableModel:
    from stocktui.engine.reporting import risk_tables

    if not (risk := _get_risk(state)).assessment.positions:
        raise NoContentError(f"No position is held at the close of {risk.date}.")
    return _build_sortable_model(risk_tables.build_contributions_table(risk), "")


def build_risk_record_figure(state: AppState) -> Figure:
    if (daily := _get_risk(state).daily).empty:
        raise NoContentError("The VaR has no record on test days.")
    loss, limit = daily["loss"], daily["var_99"]
    series = [
        Series("loss", loss.clip(lower=0).tolist(), "baseline", "columns"),
        Series("99% VaR", limit.tolist(), get_series_role(0)),
        Series("breach", loss.where(loss > limit).tolist(), "error", "dots"),
    ]
    return Figure(format_date_labels(daily["date"]), series, format=",.0f")


_build_orders_spec = partial(PanelSpec, slow_placeholder="Planning the orders…")
_build_risk_spec = partial(PanelSpec, slow_placeholder="Assessing the risk…")

LEADING_PANELS = {
    "orders": _build_orders_spec(
        Table,
        "Orders",
        "The next trading day's orders for your holdings and cash, sales first. Nothing is sent to a broker.",
        build_orders_table,
    ),
    "risk": _build_risk_spec(
        DocumentView,
        "One-day risk",
        "The risk of the positions after your orders, or else of the strategy's, with its record on the test "
        "days. A run of one stock assesses the capital in that stock.",
        build_risk_document,
    ),
}
PANELS = {
    "orders_summary": _build_orders_spec(
        DocumentView, "Summary", "The run's verdict, and the orders' totals and risk.", build_orders_document
    ),
    "risk_record": _build_risk_spec(
        Chart,
        "VaR record",
        "Each test day's loss against the 99% VaR that was forecast for it. A gain is drawn as 0.",
        build_risk_record_figure,
    ),
    "contributions": _build_risk_spec(
        Table, "Risk by position", "Each position's contribution to each measure.", build_contributions_table
    ),
}
