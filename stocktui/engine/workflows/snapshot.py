"""The first step of a run: copy the sources' bars into the run directory, and report what was read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import pandas as pd

from stocktui.engine.core.cancellation import raise_if_cancelled
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.core.hashing import get_library_versions
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.completeness import find_missing_inputs
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.universe import get_member_dates, load_membership
from stocktui.engine.events import Emit, Loaded, Note, UnitFailed
from stocktui.engine.model_selection.pool import (
    LEGACY_POOL_RESUME_WARNING,
    POOL_SURVIVORSHIP_WARNING,
    find_excluded_indices,
)
from stocktui.engine.storage.pretrained import copy_base, read_base, store_base
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_lifecycle import RunRecorder
from stocktui.engine.storage.run_metadata import RunMetadataChanges

# A universe's bars are needed twice more, so they stay in memory if there are at most this many (400 MB).
_MAX_CACHED_ROW_COUNT = 4_000_000
# The metadata that only reading the sources can supply.
_SOURCE_KEYS = ("symbols", "unread", "universe_warning")


@dataclass
class Snapshot:
    """The bars stored in `run`. `markets` has the market of each symbol to forecast."""

    run: RunDirectory
    markets: dict[str, str] = field(default_factory=dict)
    cached_bars: dict[str, Bars] = field(default_factory=dict)

    def read_bars(self, symbol: str) -> Bars:
        return self.cached_bars.get(symbol) or self.run.bars(symbol)

    def iterate_bars(self, symbols: Iterable[str]) -> Iterator[Bars]:
        return map(self.read_bars, symbols) if self.cached_bars else self.run.iterate_bars(symbols)


def take_snapshot(run: RunDirectory, frames: Sequence[pd.DataFrame], recorder: RunRecorder) -> Snapshot:
    """Copy the bars of the run's sources and of `frames` into `run`, unless it is resumed and has them."""
    config, stored_symbols = run.config, run.symbols
    copy_base(run)
    for source, message in run.metadata.get("unread", {}).items():
        recorder(UnitFailed(source, message))
    if run.has_legacy_pool:
        recorder(Note(LEGACY_POOL_RESUME_WARNING, warning=True))
    if config.pooled and (not stored_symbols or run.has_legacy_pool):
        membership = load_membership(config, emit=recorder, cancel=recorder)
        run.update_metadata(
            universe_warning=membership.survivorship_warning if membership else POOL_SURVIVORSHIP_WARNING
        )
    all_bars = run.iterate_bars(stored_symbols) if stored_symbols else _copy_bars(run, frames, recorder)
    snapshot = Snapshot(run)
    report = _UniverseReport(recorder) if config.universe else _SeriesReport(recorder)
    markets, names, distorted, row_count = snapshot.markets, {}, [], 0
    for bars in all_bars:
        raise_if_cancelled(recorder)
        markets[bars.symbol] = bars.market
        names[bars.symbol] = bars.name
        if bars.distorted:
            distorted.append(bars.symbol)
        row_count += len(bars.frame)
        if config.universe and row_count <= _MAX_CACHED_ROW_COUNT:
            snapshot.cached_bars[bars.symbol] = bars
        else:
            snapshot.cached_bars.clear()
        report.add_bars(bars)
    input_warnings = report.finish()
    if warning := run.metadata.get("universe_warning"):
        recorder(Note(warning, warning=True))
    is_benchmark_read = config.pooled or any(
        "$benchmark_" in text or "$market_return" in text for text in config.expressions
    )
    if config.benchmark and not is_benchmark_read:
        message = (
            f"Without --pooled or --universe, the benchmark {config.benchmark} is used only by the backtest."
        )
        recorder(Note(message, warning=True))
    if config.pooled:
        for symbol, message in find_excluded_indices(names).items():
            del markets[symbol]
            recorder(UnitFailed(symbol, message))
    run.update_metadata(
        symbols=list(markets),
        unread=recorder.failures,
        distorted=[symbol for symbol in distorted if symbol in markets],
        input_warnings={symbol: text for symbol, text in input_warnings.items() if symbol in markets},
        versions=get_library_versions(),
    )
    return snapshot


def copy_snapshot(source: RunDirectory, run: RunDirectory) -> None:
    """Give `run`, unless it has a snapshot, that of `source`, whose sources may have changed since."""
    if run.symbols or not source.symbols:
        return
    if base := read_base(source):
        store_base(run, base)
    for bars in source.iterate_bars(source.symbols):
        run.save_bars(bars)
    metadata = {key: value for key, value in source.metadata.items() if key in _SOURCE_KEYS}
    run.update_metadata(**cast(RunMetadataChanges, metadata))


def _copy_bars(run: RunDirectory, frames: Sequence[pd.DataFrame], recorder: RunRecorder) -> Iterator[Bars]:
    """Yield the bars of the run's sources and of `frames`, each after it is saved in `run`."""

    def save_bars(bars: Bars) -> Bars:
        run.save_bars(bars)
        return bars

    all_bars = load_bars([*run.config.sources, *frames], run.config, recorder, recorder)
    # A universe reports no single symbol, so one can be saved while the next is cleaned.
    return map_ahead(save_bars, all_bars) if run.config.universe else map(save_bars, all_bars)


class _SeriesReport:
    """Emits the notes and warnings of each symbol."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._input_warnings: dict[str, str] = {}

    def add_bars(self, bars: Bars) -> None:
        self._emit(_build_loaded_event(bars, in_universe=False))
        for note in bars.notes:
            self._emit(Note(f"{bars.symbol}: {note}"))
        if warning := _describe_missing_inputs(bars):
            self._input_warnings[bars.symbol] = warning
            self._emit(Note(warning, warning=True))

    def finish(self) -> dict[str, str]:
        """Return a warning for each symbol whose last bar lacks an input."""
        return self._input_warnings


class _UniverseReport:
    """Emits one summary of all symbols. Their notes stay in the snapshot."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._member_dates: dict[str, pd.DatetimeIndex] = {}
        self._input_warnings: dict[str, str] = {}
        self._is_simulated = False

    def add_bars(self, bars: Bars) -> None:
        self._emit(_build_loaded_event(bars, in_universe=True))
        self._member_dates[bars.symbol] = get_member_dates(bars)
        self._is_simulated |= bars.simulated
        if bars.frame["is_member"].iloc[-1] == 1 and (warning := _describe_missing_inputs(bars)):
            self._input_warnings[bars.symbol] = warning

    def finish(self) -> dict[str, str]:
        """Emit the summary, and return a warning for each current member whose last bar lacks an input."""
        first_session = min(dates[0] for dates in self._member_dates.values())
        last_session = max(dates[-1] for dates in self._member_dates.values())
        members = {symbol for symbol, dates in self._member_dates.items() if dates[-1] == last_session}
        row_count = sum(map(len, self._member_dates.values()))
        label = "Simulated universe (not real prices)" if self._is_simulated else "Universe"
        self._emit(
            Note(
                f"{label}: {format_count(len(self._member_dates), 'symbol')} and {row_count:,} member rows, "
                f"{first_session:%Y-%m-%d} to {last_session:%Y-%m-%d}; {len(members):,} on the last session."
            )
        )
        warnings = {symbol: text for symbol, text in self._input_warnings.items() if symbol in members}
        if warnings:
            text = f"{format_list(warnings)}: the last bar lacks an input column that earlier bars have."
            self._emit(Note(text, warning=True))
        return warnings


def _build_loaded_event(bars: Bars, *, in_universe: bool) -> Loaded:
    first_date, last_date = (f"{bars.frame.index[row]:%Y-%m-%d}" for row in (0, -1))
    return Loaded(
        bars.symbol,
        bars.name,
        len(bars.frame),
        first_date,
        last_date,
        bars.market,
        bars.simulated,
        in_universe,
    )


def _describe_missing_inputs(bars: Bars) -> str | None:
    """Return a warning if the last bar lacks a column that the earlier bars have."""
    if not (missing_columns := find_missing_inputs(bars, bars)):
        return None
    return (
        f"{bars.symbol}: the bar of {bars.frame.index[-1]:%Y-%m-%d} has no {', '.join(missing_columns)}, so "
        "the next forecast is made without them. Run `stocktui predict` when the source has them."
    )
