"""A replay of the daily update on past nights, which is stored apart from the live forward test."""

import shutil
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from threading import Event as ThreadEvent

import numpy as np
import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.prediction_schema import PREDICTION_COLUMNS
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.freshness import drop_unfinished_bar
from stocktui.engine.data.loader import Source
from stocktui.engine.events import Emit, Note, ignore_event
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.inference import get_last_fold, group_by_unit, predict_from_saved_models
from stocktui.engine.training.refit import list_cutoffs, list_session_dates, truncate_unit
from stocktui.engine.workflows.daily_update import (
    DailyUpdateResult,
    FailureCollector,
    ReplayEntry,
    acquire_update_lock,
    build_update_result,
)
from stocktui.engine.workflows.forward_test import report_forward_test, rescale_prices
from stocktui.engine.workflows.predict import list_forecast_symbols, load_current_bars
from stocktui.engine.workflows.scheduled_forecasts import ONE_DAY, ScheduledForecaster

DEFAULT_VERIFICATION_INTERVAL = 20

# The prices are left out, because a table with the next bar bases them on that bar's `pre_close`.
_VERIFIED_COLUMNS = ["pred_return", "p_up", "sigma", "score"]


def replay_nights(
    run: RunDirectory,
    start: date | str,
    end: date | str | None = None,
    sources: Sequence[Source] = (),
    verification_interval: int = DEFAULT_VERIFICATION_INTERVAL,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> DailyUpdateResult:
    """Replay the nights from `start` to `end`, by default the last bar, and replace any earlier replay.

    Each fold is fitted on bars that end on its cutoff, and forecasts its nights in one pass. Its first night,
    and then one in `verification_interval`, is forecast again from bars that end on that night.
    """
    first_date, last_date = _parse_date(start, "--replay"), end and _parse_date(end, "--end")
    if verification_interval < 1:
        raise InputError(f"--verify-every must be at least 1; got {verification_interval}.")
    cancel, collector = cancel or ThreadEvent(), FailureCollector(emit)
    log = ForwardTestLog(run, is_replay=True)
    with acquire_update_lock(run, log, emit, cancel):
        # No refit is stored there, so the bars continue the run's own.
        no_refits = Refits(run, log.directory / "none")
        bars = load_current_bars(run, sources or run.config.sources, collector, cancel, refits=no_refits)
        now = pd.Timestamp.now("UTC")
        bars = {
            symbol: item if item.simulated else drop_unfinished_bar(item, now)
            for symbol, item in bars.items()
        }
        nights = _select_nights(run, bars, first_date, last_date or None)
        bars = truncate_unit(bars, nights[-1])
        shutil.rmtree(log.directory, ignore_errors=True)
        replay = _Replay(
            ScheduledForecaster(run, Refits(run, log.directory), emit, cancel), verification_interval
        )
        units = group_by_unit(run.config, bars).items()
        forecasts = pd.concat(replay.forecast_unit(unit, unit_bars, nights[0]) for unit, unit_bars in units)
        is_replayed, history = forecasts["origin_date"] >= nights[0], ForwardHistory(log.directory)
        assert replay.forecaster.feature_counts is not None
        history.write_feature_counts(replay.forecaster.feature_counts.loc[nights[0] :])
        history.write_backfill(forecasts[~is_replayed])
        log.record_replayed_forecasts(forecasts[is_replayed].sort_values("origin_date", kind="stable"))
        report, table = report_forward_test(run, log, bars, emit), log.read_table()
        path = log.directory / "predictions.parquet"
        write_atomically(path, rescale_prices(table)[PREDICTION_COLUMNS].assign(replayed=True).to_parquet())
    last_bars = {symbol: bars[symbol] for symbol in list_forecast_symbols(run, bars)}
    result = build_update_result(run, report, "replayed", table, last_bars, collector)
    result["replay"] = ReplayEntry(
        first_night=f"{nights[0]:%Y-%m-%d}",
        nights=len(nights),
        verified_nights=[f"{night:%Y-%m-%d}" for night in sorted(replay.verified_nights)],
        refits=[f"{cutoff:%Y-%m-%d}" for cutoff in sorted(replay.fitted_cutoffs)],
        predictions_file=str(path),
    )
    return result


class _Replay:
    """Forecasts the nights of each training unit, fold by fold."""

    def __init__(self, forecaster: ScheduledForecaster, verification_interval: int) -> None:
        self.forecaster, self._verification_interval = forecaster, verification_interval
        self.verified_nights: set[pd.Timestamp] = set()
        self.fitted_cutoffs: set[pd.Timestamp] = set()

    def forecast_unit(
        self, unit: str, unit_bars: Mapping[str, Bars], first_night: pd.Timestamp
    ) -> pd.DataFrame:
        """Return the forecasts from `first_night` on, after any from earlier sessions that the run lacks."""
        run, sessions = self.forecaster.run, list_session_dates(unit_bars)
        since = min(run.next()["origin_date"].max(), first_night - ONE_DAY)
        run_cutoff, tables = get_last_fold(run, next(iter(unit_bars))).cutoff, []
        for cutoff, next_cutoff in pairwise([*list_cutoffs(run, unit, unit_bars), sessions[-1] + ONE_DAY]):
            nights = sessions[(sessions >= max(cutoff, first_night)) & (sessions < next_cutoff)]
            if nights.empty:
                continue
            self.forecaster.emit(Note(f"{unit}: replaying {nights[0]:%Y-%m-%d} to {nights[-1]:%Y-%m-%d}."))
            forecasts = self.forecaster.forecast_unit(unit, truncate_unit(unit_bars, nights[-1]), since)
            tables.append(forecasts[forecasts["origin_date"] > since])
            for night in nights[:: self._verification_interval]:
                self._verify_night(truncate_unit(unit_bars, night), forecasts, night)
            self.forecaster.refits.delete_replaced(unit)
            since = nights[-1]
            if cutoff != run_cutoff:
                self.fitted_cutoffs.add(cutoff)
        return pd.concat(tables) if tables else run.next().iloc[:0]

    def _verify_night(
        self, past_bars: Mapping[str, Bars], forecasts: pd.DataFrame, night: pd.Timestamp
    ) -> None:
        forecaster = self.forecaster
        nightly = predict_from_saved_models(
            forecaster.run, past_bars, cancel=forecaster.cancel, refits=forecaster.refits
        )
        actual, expected = (
            table[table["origin_date"] == night]
            .set_index(["symbol", "model"])
            .sort_index()[_VERIFIED_COLUMNS]
            for table in (forecasts, nightly)
        )
        is_equal = actual.index.equals(expected.index) and np.allclose(
            actual, expected, 1e-4, 1e-5, equal_nan=True
        )
        if not is_equal:
            raise StocktuiError(
                f"The forecasts of {night:%Y-%m-%d} change when later bars are removed, so the replay is "
                "invalid. Find the model or feature that reads them with `stocktui audit`."
            )
        self.verified_nights.add(night)


def _parse_date(value: date | str, option: str) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(str(value).strip().replace("/", "-")[:10]))
    except ValueError:
        raise InputError(f"{option} must be a date such as 2024-02-08; got {value!r}.") from None


def _select_nights(
    run: RunDirectory, bars: Mapping[str, Bars], first_date: pd.Timestamp, last_date: pd.Timestamp | None
) -> pd.DatetimeIndex:
    if options := run.config.leakage_options:
        raise InputError(f"A run with {', '.join(options)} learns from later rows, so it cannot be replayed.")
    sessions = list_session_dates(bars)
    first_cutoff = min(cutoffs[0] for cutoffs in run.metadata["cutoffs"].values())
    nights = sessions[(sessions >= first_date) & (sessions <= (last_date or sessions[-1]))]
    if nights.empty or nights[0] < pd.Timestamp(first_cutoff):
        raise InputError(
            f"Cannot replay from {first_date:%Y-%m-%d} to {last_date or sessions[-1]:%Y-%m-%d}. "
            f"Choose sessions from {first_cutoff}, when the run's test starts, "
            f"to {sessions[-1]:%Y-%m-%d}, when the bars end."
        )
    return nights
