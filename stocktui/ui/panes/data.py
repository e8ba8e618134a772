"""The Data pane: the source catalog, and the bars that were read from the selected source."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from stocktui.ui.charts.figure import Candles, Figure, Series
from stocktui.ui.dialogs.source_catalog import build_source_catalog
from stocktui.ui.panes import members
from stocktui.ui.panes.base import PanelSpec, PaneSpec, ViewSet
from stocktui.ui.panes.renderables import (
    build_bullet_list,
    build_definition_list,
    build_heading,
    build_session_steps,
    format_date_labels,
    get_price_format,
)
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.data.bars import Bars

OHLC_COLUMNS = ("open", "high", "low", "close")


def build_welcome_document(state: AppState) -> Document:
    key_hints: list[tuple[RenderableType, RenderableType]] = [
        (state.get_key_label("choose"), "train on the source under the cursor"),
        (state.get_key_label("open"), "open a file, a directory, an index or a symbol such as 601318.SH"),
        (Text("then", "muted"), build_session_steps(state)),
    ]
    heading = build_heading("Rank an index or forecast a stock, and test the result against a baseline.")
    return Document([heading, build_definition_list(key_hints, "accent")])


def _require_bars(state: AppState) -> Bars:
    """Return the selected symbol's bars from the preview or the run, or raise `NoContentError`."""
    if state.symbol in state.preview:
        return state.preview[state.symbol]
    if state.run and state.symbol:
        return state.run.run_directory.bars(state.symbol)
    open_key = state.get_key_label("open")
    if state.error or (state.run and not state.run.is_active):
        raise NoContentError(f"No data was read. Press {open_key} to open another source.")
    raise NoContentError("Reading…" if state.run else f"Press {open_key} to open a source.")


def build_summary_document(state: AppState) -> Document:
    bars = _require_bars(state)
    close = bars.frame["close"]
    price_format = get_price_format(close)
    first_date, last_date = format_date_labels(close.index[[0, -1]])
    properties = [
        ("Symbol", f"{bars.symbol} {bars.name}"),
        ("Days", f"{len(close):,}, from {first_date} to {last_date}"),
        ("Close", f"{close.iloc[0]:{price_format}} to {close.iloc[-1]:{price_format}}"),
        ("Market", bars.market),
    ]
    if len(state.symbols) == 1:
        properties.append(("Source", ", ".join(Path(source).name for source in state.config.sources)))
    if len(bars.extra_columns.columns):
        properties.append(("Extra columns", ", ".join(map(str, bars.extra_columns.columns))))
    blocks: list[RenderableType] = [build_definition_list(properties)]
    if bars.simulated:
        blocks.insert(0, Text("Simulated data: not a real security.", "warning"))
    if bars.notes:
        blocks += ["", build_heading("Parsing and cleaning notes"), build_bullet_list(bars.notes)]
    if state.load_warnings and not state.run:
        blocks += ["", build_heading("Warnings")]
        # One block per warning, so that only the visible ones are rendered.
        blocks += [build_bullet_list([warning], "warning") for warning in state.load_warnings]
    return Document(blocks, bars.symbol)


def build_price_figure(state: AppState) -> Figure:
    """Return a candlestick chart, or a line of closes if the source has no highs."""
    bars = _require_bars(state)
    frame, close = bars.frame, bars.frame["close"]
    labels, price_format = format_date_labels(frame.index), get_price_format(close)
    if frame["high"].isna().all():
        series = [Series("close", close.tolist(), "primary")]
        return Figure(labels, series, format=price_format, title=bars.symbol)
    candles = Candles(**{name: frame[name].fillna(close).tolist() for name in OHLC_COLUMNS})
    return Figure(labels, candles=candles, format=price_format, title=bars.symbol)


def build_bars_table(state: AppState) -> TableModel:
    bars = _require_bars(state)
    frame = bars.frame.dropna(axis="columns", how="all")[::-1]
    frame.insert(list(frame).index("close") + 1, "Return", bars.returns, allow_duplicates=True)
    price_format = get_price_format(bars.frame["close"])
    standard_columns = {
        "Return": Column(
            "return", "+.2%", "close / pre_close - 1, which is adjusted for dividends and splits", signed=True
        ),
        "pre_close": Column("pre_close", price_format, "The previous close, on this day's price scale"),
        **{name: Column(name, price_format) for name in OHLC_COLUMNS},
        **{name: Column(name, ",.0f") for name in ("volume", "amount")},
    }
    columns = [Column("date"), *(standard_columns.get(name, Column(str(name), ",.6g")) for name in frame)]
    rows = list(zip(format_date_labels(frame.index), *frame.to_numpy().T.tolist(), strict=True))
    return TableModel(columns, rows, title=bars.symbol)


_NARROW_OPEN_VIEW = {"Open": ["welcome", "sources", "sources"]}
_NARROW_BAR_VIEWS = {"Prices": ["candles"], "Summary": ["summary"], "Table": ["table"]}
_WIDE_OPEN_VIEW = {"Open": ["welcome", *["sources"] * 3]}
_WIDE_BAR_VIEWS = {
    "Bars": [*["candles candles candles summary summary"] * 3, *["table table table summary summary"] * 2]
}

PANE_SPEC = PaneSpec(
    description="The available sources, the bars that were read, and how they were parsed and cleaned.",
    panels={
        "sources": PanelSpec(
            Table,
            "Sources",
            "Samples, watchlists, cached symbols and files in the working directory. Enter trains on one.",
            lambda state: build_source_catalog(),
            is_live=True,
            on_select="sources:run_source",
            select_label="trains",
        ),
        "welcome": PanelSpec(DocumentView, "Welcome", "", build_welcome_document, is_live=True),
        "candles": PanelSpec(
            Chart,
            "Prices",
            "Daily candles at quoted prices. When zoomed out, one candle aggregates several days.",
            build_price_figure,
        ),
        "summary": PanelSpec(
            DocumentView,
            "Summary",
            "The date range, the rows that were dropped and the assumptions that were made.",
            build_summary_document,
        ),
        "table": PanelSpec(Table, "Bars", "One row per trading day, newest first.", build_bars_table),
        **members.PANELS,
    },
    narrow=_NARROW_OPEN_VIEW | _NARROW_BAR_VIEWS,
    wide=_WIDE_OPEN_VIEW | _WIDE_BAR_VIEWS,
    universe=ViewSet(
        narrow={"Members": ["members"], "Changes": ["changes"], **_NARROW_BAR_VIEWS, **_NARROW_OPEN_VIEW},
        wide={"Members": ["members members members changes changes"], **_WIDE_BAR_VIEWS, **_WIDE_OPEN_VIEW},
    ),
)
