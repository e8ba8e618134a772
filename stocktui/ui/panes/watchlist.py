"""The Watchlist pane: each symbol's progress during a run, then its next forecast, and the forward test."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import RenderableType

from stocktui.engine.core.text import format_count
from stocktui.engine.events import Loaded
from stocktui.engine.reporting import ranking_tables, summary_tables
from stocktui.engine.reporting.result_labels import TARGET_LABELS
from stocktui.ui.charts.bar_chart import format_progress_bar
from stocktui.ui.panes import forward_test
from stocktui.ui.panes.base import PanelSpec, PaneSpec, ViewSet
from stocktui.ui.panes.explanation import SCORE_ATTRIBUTION_PANEL
from stocktui.ui.panes.renderables import (
    build_grid,
    build_heading,
    build_quantile_bars,
    get_metric_column,
    get_metric_terms,
    get_values,
)
from stocktui.ui.roles import get_verdict_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

PROGRESS_BAR_WIDTH = 16
FORECAST_METRICS = ("pred_return", "pred_close", "p_up", "p_big_move", "sigma")
MEMBER_METRICS = ("pred_return", "p_up", "sigma")
PROGRESS_COLUMNS = (
    Column("Symbol"),
    Column(
        "Progress", lambda fraction: f"{format_progress_bar(fraction, PROGRESS_BAR_WIDTH)} {fraction:4.0%}"
    ),
    Column("Days", ",d"),
    Column("Name"),
)


class _SymbolRows(NamedTuple):
    """Table rows by symbol. `unranked_count` is the number of symbols that a ranking excludes."""

    columns: Sequence[Column]
    rows: dict[str, Sequence[object]]
    unranked_count: int = 0


def build_watchlist_table(state: AppState) -> TableModel:
    run = state.require_run()
    columns, rows, unranked_count = (
        _build_forecast_rows(state) if state.results else _build_progress_rows(state)
    )
    failures = dict(run.failures)
    if not rows and not failures:
        raise NoContentError("Reading…" if run.is_active else "No data was read.")
    title = format_count(len(rows.keys() - failures.keys()), "symbol")
    if failures:
        title += f", {len(failures):,} failed"
    if unranked_count:
        title += f", {unranked_count:,} not ranked as their bars end earlier"
    padding = [BLANK_CELL] * (len(columns) - 2)
    for source in failures:
        rows[source] = [Cell(source, "error", Path(source).name), Cell(None, "", "failed"), *padding]
    return TableModel(columns, list(rows.values()), list(rows), title=title, row_errors=failures)


def _get_display_name(loaded: Loaded) -> str:
    return "simulated" if loaded.simulated else loaded.name


def _build_progress_rows(state: AppState) -> _SymbolRows:
    run = state.require_run()
    rows: dict[str, Sequence[object]] = {
        symbol: (symbol, run.progress.get_unit_fraction(symbol), loaded.rows, _get_display_name(loaded))
        for symbol, loaded in run.loaded.items()
    }
    return _SymbolRows(PROGRESS_COLUMNS, rows)


def _build_forecast_rows(state: AppState) -> _SymbolRows:
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    results, loaded_symbols = state.require_results(), state.require_run().loaded
    forecasts = build_forecast_rows(
        results.stored.next_forecasts, state.config.primary_model, results.summary
    )
    is_ranked = any(forecast["rank"] for forecast in forecasts)
    keys = ("rank", *FORECAST_METRICS) if is_ranked else FORECAST_METRICS
    columns = [
        Column("Symbol"),
        *map(get_metric_column, keys),
        *(
            Column(target.capitalize(), description=f"The verdict on {label}, Holm-adjusted across symbols")
            for target, label in TARGET_LABELS.items()
        ),
        Column("Date", description="The date that is forecast"),
        Column("Name"),
    ]
    rows: dict[str, Sequence[object]] = {}
    for forecast in forecasts:
        symbol = forecast["symbol"]
        verdicts = [forecast["verdicts"].get(target) for target in TARGET_LABELS]
        rows[symbol] = [
            symbol,
            *get_values(forecast, keys),
            *(Cell(verdict["short"], get_verdict_role(verdict)) if verdict else None for verdict in verdicts),
            summary_tables.format_forecast_date(forecast),
            _get_display_name(loaded_symbols[symbol]) if symbol in loaded_symbols else "",
        ]
    unranked_count = sum(forecast["rank"] is None for forecast in forecasts) if is_ranked else 0
    return _SymbolRows(columns, rows, unranked_count)


def build_members_table(state: AppState) -> TableModel:
    """Return a universe's current members in the order of the primary model's next ranking."""
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    results, loaded = state.require_results(), state.require_run().loaded
    forecasts = build_forecast_rows(results.stored.next_forecasts, state.config.primary_model)
    if not forecasts:
        raise NoContentError("No member has a bar in the last session.")
    columns = [
        Column("Symbol"),
        get_metric_column("rank"),
        Column("Score", "+.3f", "The value that ranks the members within a day"),
        *map(get_metric_column, MEMBER_METRICS),
    ]
    symbols = [forecast["symbol"] for forecast in forecasts]
    rows = [get_values(forecast, ("symbol", "rank", "score", *MEMBER_METRICS)) for forecast in forecasts]
    names = [loaded[symbol].name if symbol in loaded else "" for symbol in symbols]
    if len(set(names)) > 1:
        columns.append(Column("Name"))
        rows = [[*row, name] for row, name in zip(rows, names, strict=True)]
    title = f"{format_count(len(rows), 'member')} for {summary_tables.format_forecast_date(forecasts[0])}"
    return TableModel(columns, rows, symbols, title=title)


def build_ranking_document(state: AppState) -> Document:
    summary = state.require_results().summary
    ranking = summary["ranking"]
    if not ranking:
        raise NoContentError(
            "Only a cross-sectional model ranks symbols. "
            f"Press {state.get_key_label('settings')} and enable pooled."
        )
    tables = ranking_tables.build_ranking_tables(summary)
    if not tables:
        raise NoContentError(ranking["text"])
    blocks: list[RenderableType] = [
        ranking["text"],
        "",
        build_grid(tables[0].headers, tables[0].rows),
        "",
        build_heading("Mean tradable return by score quantile, before costs"),
        build_quantile_bars([entry["reachable_return"] for entry in ranking["quantiles"]]),
    ]
    return Document(blocks, terms=get_metric_terms(*ranking_tables.POOL_METRICS))


MEMBERS_PANEL = PanelSpec(
    Table,
    "Next ranking",
    "The current members, highest score first. Enter explains a member's rank.",
    build_members_table,
    on_select="navigation:explain_member",
    select_label="explains",
)

PANE_SPEC = PaneSpec(
    description="Each symbol's progress, then its next forecast. Enter opens a symbol.",
    panels={
        "table": PanelSpec(
            Table,
            "Watchlist",
            "One row per symbol. The row of a failed symbol shows its error.",
            build_watchlist_table,
            is_live_until_done=True,
            on_select="navigation:open_symbol",
            select_label="opens",
        ),
        "ranking": PanelSpec(
            DocumentView,
            "Ranking",
            "How well the daily cross-sectional ranking predicted returns.",
            build_ranking_document,
        ),
        "members": MEMBERS_PANEL,
        "score_attribution": SCORE_ATTRIBUTION_PANEL,
        **forward_test.PANELS,
    },
    narrow={"Symbols": ["table"], "Ranking": ["ranking"], **forward_test.NARROW_VIEWS},
    wide={"Symbols": ["table"], "Ranking": ["ranking"], **forward_test.WIDE_VIEWS},
    universe=ViewSet(
        narrow={"Members": ["members"], **forward_test.NARROW_VIEWS},
        wide={
            "Members": ["members members members score_attribution score_attribution"],
            **forward_test.WIDE_VIEWS,
        },
    ),
    view_conditions={
        **forward_test.VIEW_CONDITIONS,
        "Ranking": lambda state: len(state.symbols) > 1,
    },
)
