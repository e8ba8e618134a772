"""Describe what is read from sources, without training."""

from collections.abc import Sequence
from typing import TypedDict

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.loader import Source, load_bars
from stocktui.engine.events import Emit, Event, UnitFailed


class SeriesEntry(TypedDict):
    """The bars of one symbol. The closes are as the source has them."""

    symbol: str
    name: str
    market: str
    simulated: bool
    rows: int
    first_date: str
    last_date: str
    first_close: float
    last_close: float
    columns: list[str]
    notes: list[str]


class SourceFailure(TypedDict):
    source: str
    message: str


class InspectionResult(TypedDict):
    """The JSON of `stocktui inspect`."""

    series: list[SeriesEntry]
    failed: list[SourceFailure]


def describe_sources(sources: Sequence[Source], config: RunConfig, emit: Emit) -> InspectionResult:
    """Read `sources` under `config`, and describe each symbol and each source that could not be read."""
    failures = []

    def handle_event(event: Event) -> None:
        if isinstance(event, UnitFailed):
            failures.append(SourceFailure(source=event.unit, message=event.message))
        emit(event)

    series = list(map(_describe_series, load_bars(sources, config, handle_event)))
    return InspectionResult(series=series, failed=failures)


def _describe_series(bars: Bars) -> SeriesEntry:
    frame = bars.frame
    return SeriesEntry(
        symbol=bars.symbol,
        name=bars.name,
        market=bars.market,
        simulated=bars.simulated,
        rows=len(frame),
        first_date=f"{frame.index[0]:%Y-%m-%d}",
        last_date=f"{frame.index[-1]:%Y-%m-%d}",
        first_close=float(frame["close"].iloc[0]),
        last_close=float(frame["close"].iloc[-1]),
        columns=list(frame.columns[frame.notna().any()]),
        notes=list(bars.notes),
    )
