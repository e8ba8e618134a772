"""The bars and forecasts of the close at which orders are planned or risk is assessed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import get_last_closed_session
from stocktui.engine.data.freshness import drop_unfinished_bar, require_current_bars
from stocktui.engine.data.loader import Source
from stocktui.engine.data.samples import SAMPLES
from stocktui.engine.data.symbols import get_symbol_key
from stocktui.engine.data.universe import find_last_session
from stocktui.engine.events import Emit, UnitFailed, ignore_event
from stocktui.engine.storage.run_directory import RunDirectory


@dataclass(frozen=True, eq=False)
class SignalDay:
    """The close of `date`. On a past day, `bars` and the forecasts continue after it.

    `next_forecasts` are those from the run's last bars and from any newer ones.
    """

    date: pd.Timestamp
    bars: Mapping[str, Bars]
    predictions: pd.DataFrame
    next_forecasts: pd.DataFrame

    def resolve_symbols(self, symbols: Iterable[str]) -> list[str]:
        """Return the run's spelling of each of `symbols`, or the symbol itself if the run lacks it."""
        spellings = {get_symbol_key(symbol): symbol for symbol in self.bars}
        return [name if name in self.bars else spellings.get(get_symbol_key(name), name) for name in symbols]

    def get_last_bar(self, symbol: str) -> pd.Series | None:
        """Return the last bar of `symbol` up to `date`, whose name is its date, or None if there is none."""
        if symbol not in self.bars or (frame := self.bars[symbol].frame.loc[: self.date]).empty:
            return None
        return frame.iloc[-1]


def load_signal_day(
    run: RunDirectory,
    sources: Sequence[Source] = (),
    signal_date: date | str | None = None,
    *,
    require_current: bool,
    model: str | None = None,
    held_symbols: Collection[str] | None = None,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    now: datetime | None = None,
) -> SignalDay:
    """Return the close of `signal_date`, or else the last one. Only newer bars than the run's are forecast.

    With `require_current` and no `signal_date`, the run's own sources are read again if its bars are stale,
    and `InputError` is raised if they still are. `predictions` are those of `model`, by default the primary.
    `held_symbols` is passed to `load_current_bars`.
    """
    next_forecasts = run.next()
    model = model or run.config.primary_model
    if model not in (models := next_forecasts["model"].unique().tolist()):
        raise InputError(f"trade_model: the run has no forecasts by {model!r}. It has {', '.join(models)}.")
    stored = SignalDay(
        pd.Timestamp(next_forecasts["origin_date"].max()),
        {bars.symbol: bars for bars in run.iterate_bars(run.metadata["markets"])},
        run.predictions(models=[model]),
        next_forecasts,
    )
    current_time = pd.Timestamp(now or datetime.now(UTC))
    requested_date = _parse_date(signal_date)
    if requested_date and requested_date <= stored.date:
        return _select_stored_day(stored, requested_date)

    config = run.config
    has_new_inputs = bool(sources or requested_date) or config != RunDirectory(run.path).config
    is_sample = not sources and all(name in SAMPLES for name in config.sources or [""])
    require_current = require_current and not requested_date and not is_sample
    if not has_new_inputs:
        if not require_current:
            return stored
        last_bars = _get_bars_on(stored.bars.values(), stored.date)
        stale_error = _find_stale_error(last_bars, stored.date, current_time, config.has_imported_scores)
        if not stale_error:
            closed_date = _get_closed_date(last_bars, stored.date, current_time)
            return _select_stored_day(stored, closed_date)
        if config.has_imported_scores or not config.sources:
            raise stale_error

    # Imported here because stored forecasts need neither features nor models.
    from stocktui.engine.workflows.predict import load_current_bars

    end = requested_date and f"{requested_date:%Y-%m-%d}"
    try:
        loaded = load_current_bars(
            run, sources or config.sources, emit, cancel, end, held_symbols=held_symbols, run_bars=stored.bars
        )
    except InputError as error:
        if has_new_inputs:
            raise
        raise InputError(f"{stale_error}\nThe run's sources cannot be read: {error}") from None
    # A symbol that `sources` lack keeps its stored bars, and counts as halted.
    bars = {**stored.bars, **{name: drop_unfinished_bar(item, current_time) for name, item in loaded.items()}}
    bars = {symbol: item for symbol, item in bars.items() if len(item.frame)}
    last_date = (
        find_last_session(bars.values())
        if config.universe
        else max(item.frame.index[-1] for item in bars.values())
    )
    if requested_date and requested_date != last_date:
        raise _build_missing_day_error(requested_date, last_date)
    last_bars = _get_bars_on(bars.values(), last_date)
    if require_current and (stale_error := _find_stale_error(last_bars, last_date, current_time)):
        if last_date > stored.date:
            raise InputError(f"{stale_error} The run's own last day is --date {stored.date:%Y-%m-%d}.")
        raise stale_error
    if last_date < stored.date or all(_is_stored(item, stored) for item in bars.values()):
        return _select_stored_day(stored, last_date)
    forecasts = _forecast_newer_bars(run, bars, last_bars, last_date, has_new_inputs, emit, cancel)
    return SignalDay(last_date, bars, stored.predictions, forecasts)


def _parse_date(value: date | str | None) -> pd.Timestamp | None:
    if isinstance(value, str):
        try:
            value = date.fromisoformat(value.strip().replace("/", "-"))
        except ValueError:
            raise InputError(f"--date must be a date such as 2024-02-08; got {value!r}.") from None
    return None if value is None else pd.Timestamp(value.year, value.month, value.day)


def _select_stored_day(stored: SignalDay, signal_date: pd.Timestamp) -> SignalDay:
    first_date = stored.predictions["origin_date"].min()
    if signal_date < first_date:
        raise InputError(
            f"The run has no forecast from {signal_date:%Y-%m-%d}. "
            f"Give --date a trading day from {first_date:%Y-%m-%d} to {stored.date:%Y-%m-%d}."
        )
    if not _get_bars_on(stored.bars.values(), signal_date):
        earlier_frames = (bars.frame.loc[:signal_date] for bars in stored.bars.values())
        last_date = max(frame.index[-1] for frame in earlier_frames if len(frame))
        raise _build_missing_day_error(signal_date, last_date)
    return SignalDay(signal_date, stored.bars, stored.predictions, stored.next_forecasts)


def _build_missing_day_error(signal_date: pd.Timestamp, last_date: pd.Timestamp) -> InputError:
    return InputError(
        f"There is no finished bar of {signal_date:%Y-%m-%d}. The last one before it is of "
        f"{last_date:%Y-%m-%d}.\nUse --date {last_date:%Y-%m-%d}, or name a source that has that day."
    )


def _get_bars_on(all_bars: Iterable[Bars], session: pd.Timestamp) -> list[Bars]:
    return [bars for bars in all_bars if session in bars.frame.index]


def _truncate_to_session(bars: Bars, session: pd.Timestamp) -> Bars:
    return Bars(bars.symbol, bars.frame.loc[:session], market=bars.market)


def _get_closed_date(last_bars: list[Bars], last_date: pd.Timestamp, now: pd.Timestamp) -> pd.Timestamp:
    """Return `last_date`, or the session before it while it is still open."""
    frames = (drop_unfinished_bar(_truncate_to_session(bars, last_date), now).frame for bars in last_bars)
    return max(frame.index[-1] for frame in frames if len(frame))


def _find_stale_error(
    last_bars: list[Bars], last_date: pd.Timestamp, now: pd.Timestamp, has_imported_scores: bool = False
) -> InputError | None:
    """Return the error to raise if a later session than `last_date` has closed, and otherwise None."""
    bars = _truncate_to_session(last_bars[0], last_date)
    try:
        require_current_bars(bars, now)
    except InputError:
        subject, fix = "bars", "Update the source, or name a newer one"
        if has_imported_scores:
            subject, fix = "scores", "Import newer scores with `stocktui import-scores`"
        return InputError(
            f"The {subject} are stale: they end on {last_date:%Y-%m-%d}, and the last closed session "
            f"is {get_last_closed_session(bars.market, now):%Y-%m-%d}.\n"
            f"{fix}. For the orders of that past day, add --date {last_date:%Y-%m-%d}."
        )
    return None


def _is_stored(bars: Bars, stored: SignalDay) -> bool:
    """Compare every row, because a corrected earlier bar changes the forecast too."""
    return bars.symbol in stored.bars and bars.frame.equals(stored.bars[bars.symbol].frame)


def _forecast_newer_bars(
    run: RunDirectory,
    bars: Mapping[str, Bars],
    last_bars: list[Bars],
    last_date: pd.Timestamp,
    has_new_inputs: bool,
    emit: Emit,
    cancel: Cancel | None,
) -> pd.DataFrame:
    """Return the forecasts since the run's last, except from those `last_bars` that lack an input.

    The optimizer averages recent scores. Those that the daily update stored are not computed again,
    except those from `last_date` if `has_new_inputs`.
    """
    from stocktui.engine.storage.forward_test import ForwardTestLog
    from stocktui.engine.storage.refits import Refits
    from stocktui.engine.training.inference import predict_from_saved_models
    from stocktui.engine.workflows.predict import list_forecast_symbols, require_trained_inputs
    from stocktui.engine.workflows.scheduled_forecasts import find_previous_origin, read_stored_forecasts

    complete_bars, failures = {}, []
    for symbol_bars in last_bars:
        try:
            require_trained_inputs(run, symbol_bars)
            complete_bars[symbol_bars.symbol] = symbol_bars
        except InputError as error:
            failures.append(UnitFailed(symbol_bars.symbol, str(error)))
    if not complete_bars:
        raise InputError(failures[0].message)
    for failure in failures:
        emit(failure)
    inputs = bars if run.config.pooled else complete_bars
    stored_forecasts = read_stored_forecasts(run, ForwardTestLog(run))
    stored_symbols = set(stored_forecasts.loc[stored_forecasts["origin_date"] == last_date, "symbol"])
    if not has_new_inputs and stored_symbols == set(list_forecast_symbols(run, complete_bars)):
        return stored_forecasts[stored_forecasts["origin_date"] <= last_date]
    since = find_previous_origin(stored_forecasts, last_date)
    forecasts = predict_from_saved_models(run, inputs, emit, cancel, since=since, refits=Refits(run))
    is_failed = forecasts["symbol"].isin([failure.unit for failure in failures])
    return pd.concat([stored_forecasts[stored_forecasts["origin_date"] <= since], forecasts[~is_failed]])
