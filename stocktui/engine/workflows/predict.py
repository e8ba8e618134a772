"""Forecasts from a finished run's saved models, on newer bars or after a hypothetical bar."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stocktui.engine.config.imported_scores import NO_SAVED_MODEL_MESSAGE
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.core.text import format_list
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import get_next_trading_day
from stocktui.engine.data.completeness import has_all_inputs, require_complete_inputs
from stocktui.engine.data.context import KnownSymbols
from stocktui.engine.data.loader import Source, load_bars
from stocktui.engine.data.merging import compute_return_differences, merge_bars
from stocktui.engine.data.raw_bars import OHLC_ROLES
from stocktui.engine.data.symbols import get_symbol_key
from stocktui.engine.data.universe import find_last_session, list_current_members
from stocktui.engine.events import Emit, Note, UnitFailed, ignore_event
from stocktui.engine.features.daily_series import VWAP_MEDIAN_WINDOW
from stocktui.engine.model_selection.pool import find_excluded_indices, truncate_bars
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.inference import get_last_fold, group_by_unit, predict_from_saved_models
from stocktui.engine.workflows.universe_update import update_universe

_MAX_CHANGE = 10
_MAX_VOLUME_FACTOR = 1000
_BARS_PER_MONTH = 22
# A former member that was halted when it left may be held, and so needs its bars, for this long.
_FORMER_MEMBER_PERIOD = pd.Timedelta(days=365)


def predict_next(
    run: RunDirectory,
    sources: Sequence[Source] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    end: str | None = None,
) -> pd.DataFrame:
    """Return each model's forecast from the last bar up to `end`.

    Without `sources`, those of `run` are read again. Unchanged bars give the forecast that `run` stored.
    """
    if run.config.has_imported_scores and not (sources or end):
        return run.next()
    bars_by_symbol = load_current_bars(run, sources, emit, cancel, end, held_symbols=())
    symbols = list_forecast_symbols(run, bars_by_symbol)
    failures = []
    for symbol in symbols:
        try:
            require_trained_inputs(run, bars_by_symbol[symbol])
        except InputError as error:
            failures.append(UnitFailed(symbol, str(error)))
    if len(failures) == len(symbols):
        raise InputError(failures[0].message)
    if not failures and _has_stored_forecast(run, bars_by_symbol):
        stored = run.next()
        return stored[stored["symbol"].isin(bars_by_symbol)].reset_index(drop=True)
    for failure in failures:
        emit(failure)
        # The symbol's earlier rows remain an input of the pool's features.
        bars = bars_by_symbol[failure.unit]
        bars_by_symbol[failure.unit] = replace(bars, frame=bars.frame.iloc[:-1])
    forecasts = predict_from_saved_models(run, bars_by_symbol, emit, cancel, refits=Refits(run))
    is_failed = forecasts["symbol"].isin([failure.unit for failure in failures])
    return forecasts[~is_failed].reset_index(drop=True)


def _has_stored_forecast(run: RunDirectory, bars_by_symbol: Mapping[str, Bars]) -> bool:
    """Return whether `bars_by_symbol` are the bars of `run`, and its own models are those to use on them."""
    refits = Refits(run)
    last_date = find_last_session(bars_by_symbol.values())
    return (
        not run.has_legacy_pool
        and last_date <= run.next()["origin_date"].max()
        and bars_by_symbol.keys() <= run.metadata["markets"].keys()
        and all(
            refits.find_models(unit, last_date) is run for unit in group_by_unit(run.config, bars_by_symbol)
        )
        and all(
            bars.frame.equals(bars_by_symbol[bars.symbol].frame) for bars in run.iterate_bars(bars_by_symbol)
        )
    )


def list_forecast_symbols(run: RunDirectory, bars_by_symbol: Mapping[str, Bars]) -> list[str]:
    """Return the symbols that get a next forecast: a universe's current members, and otherwise all."""
    return list_current_members(bars_by_symbol.values()) if run.config.universe else list(bars_by_symbol)


def require_trained_inputs(run: RunDirectory, bars: Bars) -> None:
    """Raise `InputError` if the last bar lacks an input of the stored bars, or a new member's own."""
    if has_all_inputs(bars):
        return
    is_stored = run.get_bars_path(bars.symbol).exists()
    require_complete_inputs(bars, run.bars(bars.symbol) if is_stored else bars)


def load_current_bars(
    run: RunDirectory,
    sources: Sequence[Source] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    end: str | None = None,
    *,
    refits: Refits | None = None,
    held_symbols: Collection[str] | None = None,
    run_bars: Mapping[str, Bars] | None = None,
) -> dict[str, Bars]:
    """Return the bars stored with the newest models, extended with the newer bars of `sources` up to `end`.

    `refits` are by default those of the daily update. If `held_symbols` is given, any other symbol that left
    the universe long ago keeps its stored bars. `run_bars` are those of `run`, if the caller has read them.
    """
    _require_saved_models(run)
    refits = refits or Refits(run)
    run_symbols = list(run.metadata["markets"])
    known_symbols = None if held_symbols is None else _find_known_symbols(run, held_symbols)
    latest_bars = _match_symbols(
        run, run_symbols, _read_sources(run, sources, emit, cancel, end, known_symbols)
    )
    if not latest_bars:
        raise InputError("The run was given its bars directly. Name a source.")
    pool_end = max(bars.frame.index[-1] for bars in latest_bars)
    if run.config.universe:
        models = refits.find_models(POOL, find_last_session(latest_bars))
        stored = dict(run_bars) if run_bars and models is run else read_stored_bars(models)
        return update_universe(models, stored, latest_bars, emit)
    merged, failures = {}, []
    for bars in latest_bars:
        try:
            if bars.symbol not in run_symbols:
                raise InputError(f"The run has no model of {bars.symbol}. Train one with `stocktui run`.")
            last_date = pool_end if run.config.pooled else bars.frame.index[-1]
            models = refits.find_models(run.config.get_training_unit(bars.symbol), last_date)
            stored_bars = (models if bars.symbol in models.symbols else run).bars(bars.symbol)
            # A pool's symbol may be halted on the cutoff.
            cutoff = min(get_last_fold(models, bars.symbol).cutoff, stored_bars.frame.index[-1])
            extended = merge_bars(stored_bars, bars, cutoff, emit)
            merged[bars.symbol] = replace(extended, distorted=extended.distorted or bars.distorted)
        except InputError as error:
            failures.append(UnitFailed(bars.symbol, str(error)))
    if not merged:
        raise InputError(failures[0].message)
    for failure in failures:
        emit(failure)
    return merged


def read_stored_bars(run: RunDirectory) -> dict[str, Bars]:
    """Return the bars of every symbol that `run` was trained on."""
    return {bars.symbol: bars for bars in run.iterate_bars(run.metadata["markets"])}


def _find_known_symbols(run: RunDirectory, held_symbols: Collection[str]) -> KnownSymbols | None:
    symbols = list(run.metadata["markets"])
    # Unless the symbols are sorted, a new member's index among them is known only from the whole source.
    if not run.config.universe or symbols != sorted(symbols):
        return None
    held_keys = set(map(get_symbol_key, held_symbols))
    start_date = run.next()["origin_date"].max() - _FORMER_MEMBER_PERIOD
    return KnownSymbols(
        [symbol for symbol in symbols if get_symbol_key(symbol) not in held_keys],
        start_date.to_datetime64().astype("datetime64[D]"),
    )


def predict_scenario(
    run: RunDirectory,
    symbol: str,
    change: float,
    volume_factor: float = 1,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> pd.DataFrame:
    """Return the forecast after a hypothetical bar with return `change` and `volume_factor` x mean volume.

    An empty `symbol` stands for the run's first symbol, or for a universe's first current member.
    """
    _require_saved_models(run)
    run_symbols = list(run.metadata["markets"])
    pool = read_stored_bars(run) if run.config.pooled else {}
    forecast_symbols = list_forecast_symbols(run, pool) or run_symbols
    if run.config.universe:
        # The hypothetical bar follows the last session, so later bars without a spell are dropped.
        last_session = find_last_session(pool.values())
        pool = {name: truncate_bars(bars, last_session) for name, bars in pool.items()}
    symbol = _resolve_symbol(symbol, run_symbols) or forecast_symbols[0]
    if symbol not in run_symbols:
        raise InputError(f"The run has no model of {symbol}. It has {format_list(run_symbols)}.")
    if symbol not in forecast_symbols:
        raise InputError(
            f"{symbol} is not a member with a bar on the last session. "
            f"Choose from {format_list(forecast_symbols)}."
        )
    if not -1 < change <= _MAX_CHANGE:
        raise InputError(f"change must be in (-100%, {_MAX_CHANGE:.0%}]; got {100 * change:g}%.")
    if not 0 < volume_factor <= _MAX_VOLUME_FACTOR:
        raise InputError(f"volume_factor must be in (0, {_MAX_VOLUME_FACTOR}]; got {volume_factor:g}.")
    stored = pool.get(symbol) or run.bars(symbol)
    inputs = pool | {symbol: _append_hypothetical_bar(stored, change, volume_factor)}
    # A pool's other symbols that traded on the last date get an unchanged price and their mean volume.
    for other in forecast_symbols if pool else ():
        if other != symbol and pool[other].frame.index[-1] == stored.frame.index[-1]:
            inputs[other] = _append_hypothetical_bar(pool[other], change=0, volume_factor=1)
    forecasts = predict_from_saved_models(run, inputs, emit, cancel)
    return forecasts[forecasts["symbol"] == symbol].reset_index(drop=True)


def _require_saved_models(run: RunDirectory) -> None:
    run.require_done()
    if run.config.has_imported_scores:
        raise InputError(NO_SAVED_MODEL_MESSAGE)


def _read_sources(
    run: RunDirectory,
    sources: Sequence[Source],
    emit: Emit,
    cancel: Cancel | None,
    end: str | None,
    known_symbols: KnownSymbols | None,
) -> list[Bars]:
    """Read `sources`, or else the run's own sources, whose stored bars are used if they cannot be read."""
    config = run.config
    if sources or end:
        config = config.with_changes(end=end, test_start=None)
    try:
        return list(load_bars(sources or config.sources, config, emit, cancel, known_symbols))
    except InputError as error:
        if sources:
            raise
        emit(Note(f"Using the bars that the run stored. {error}", warning=True))
        return list(read_stored_bars(run).values())


def _match_symbols(run: RunDirectory, run_symbols: list[str], all_bars: list[Bars]) -> list[Bars]:
    """Rename `all_bars` to the run's spelling of their symbols, and drop the indices that a pool excludes."""
    all_bars = [replace(bars, symbol=_resolve_symbol(bars.symbol, run_symbols)) for bars in all_bars]
    # A file without a symbol column is named after the file, which may have been renamed.
    is_single_symbol = len(all_bars) == len(run_symbols) == 1
    if is_single_symbol and compute_return_differences(run.bars(run_symbols[0]), all_bars[0]).size:
        return [replace(all_bars[0], symbol=run_symbols[0])]
    if not run.config.pooled:
        return all_bars
    indices = find_excluded_indices({bars.symbol: bars.name for bars in all_bars})
    return [bars for bars in all_bars if bars.symbol in run_symbols or bars.symbol not in indices]


def _resolve_symbol(symbol: str, run_symbols: Collection[str]) -> str:
    """Return the run's spelling of `symbol`, or `symbol` itself if the run does not have it."""
    if symbol in run_symbols:
        return symbol
    return next((name for name in run_symbols if get_symbol_key(name) == get_symbol_key(symbol)), symbol)


def _append_hypothetical_bar(bars: Bars, change: float, volume_factor: float) -> Bars:
    """Append a bar that opens at the last close, returns `change`, and has last month's median shadows."""
    last_month = bars.frame.tail(_BARS_PER_MONTH)
    bodies = last_month[["open", "close"]]
    bar = bars.frame.iloc[-1].copy()
    previous_close = bar["close"]
    close = previous_close * (1 + change)
    bar[["pre_close", "close"]] = previous_close, close
    bar["open"] = previous_close if last_month["open"].notna().any() else np.nan
    bar["high"] = max(previous_close, close) * (last_month["high"] / bodies.max(axis=1)).median()
    bar["low"] = min(previous_close, close) * (last_month["low"] / bodies.min(axis=1)).median()
    bar[["volume", "amount"]] = volume_factor * last_month[["volume", "amount"]].mean()
    # The mean amount would put the VWAP at last month's price, which the models would read as a signal.
    recent = last_month.tail(VWAP_MEDIAN_WINDOW - 1)
    amount_ratio = (recent["amount"] / recent["volume"] / recent[[*OHLC_ROLES]].mean(axis=1)).median()
    if np.isfinite(amount_ratio):
        bar["amount"] = amount_ratio * bar["volume"] * bar[[*OHLC_ROLES]].mean()
    # The benchmark is unchanged. Without a benchmark, the value stays NaN.
    bar["benchmark_return"] *= 0
    frame = bars.frame.copy()
    frame.loc[get_next_trading_day(bars.market, frame.index[-1])] = bar
    return replace(bars, frame=frame)
