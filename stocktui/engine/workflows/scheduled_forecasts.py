"""Forecasts from the sessions after a run's last, with the models that its walk-forward schedule assigns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.prediction_schema import PREDICTION_COLUMNS
from stocktui.engine.data.bars import Bars
from stocktui.engine.events import Emit
from stocktui.engine.features.feature_bins import add_counts, count_feature_bins
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.forward_test import FORECAST_KEY, ForwardTestLog
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.inference import get_last_fold, predict_from_saved_models, read_feature_profile
from stocktui.engine.training.refit import fit_fold, list_cutoffs, list_session_dates, truncate_unit

ONE_DAY = pd.Timedelta(days=1)


@dataclass
class ScheduledForecaster:
    """Fits the folds that are due into `refits`. `feature_counts` sums those of the forecast sessions."""

    run: RunDirectory
    refits: Refits
    emit: Emit
    cancel: Cancel
    feature_counts: pd.DataFrame | None = field(default=None, init=False)

    def forecast_unit(self, unit: str, unit_bars: Mapping[str, Bars], since: pd.Timestamp) -> pd.DataFrame:
        """Return the forecasts from the last bars of a training unit, and from each session after `since`.

        Only the last session's fold is fitted. The sessions before its cutoff get the previous models,
        which the caller deletes once it has stored the forecasts.
        """
        cutoffs, symbol = list_cutoffs(self.run, unit, unit_bars), next(iter(unit_bars))
        sessions = list_session_dates(unit_bars)
        cutoffs = [cutoff for cutoff in cutoffs if cutoff <= sessions[-1]]
        previous_end = cutoffs[-1] - ONE_DAY
        previous_cutoff = get_last_fold(self.refits.find_models(unit, previous_end), symbol).cutoff
        tables = []
        if ((sessions > since) & (sessions >= previous_cutoff) & (sessions <= previous_end)).any():
            earlier = self._predict_sessions(truncate_unit(unit_bars, previous_end), since)
            tables.append(earlier[earlier["origin_date"] > since])
        if get_last_fold(self.refits.find_models(unit, sessions[-1]), symbol).cutoff != cutoffs[-1]:
            fit_fold(self.run, self.refits, unit, unit_bars, cutoffs, self.emit, self.cancel)
        tables.append(self._predict_sessions(unit_bars, max(since, previous_end)))
        return pd.concat(tables, ignore_index=True)

    def _predict_sessions(self, unit_bars: Mapping[str, Bars], since: pd.Timestamp) -> pd.DataFrame:
        edges = read_feature_profile(self.run, next(iter(unit_bars))).edges

        def count_features(table: FeatureTable) -> None:
            self.feature_counts = add_counts(self.feature_counts, count_feature_bins(table, edges, since))

        return predict_from_saved_models(
            self.run,
            unit_bars,
            self.emit,
            self.cancel,
            since=since,
            refits=self.refits,
            on_table=count_features,
        )


def read_stored_forecasts(run: RunDirectory, log: ForwardTestLog) -> pd.DataFrame:
    """Return the forecasts of `log`, of its backfill, and from the run's last bars, in that precedence."""
    tables = [log.read_table(), *ForwardHistory(log.directory).read_backfill(), run.next()]
    table = pd.concat([table[PREDICTION_COLUMNS] for table in tables if len(table)], ignore_index=True)
    return table.drop_duplicates([*FORECAST_KEY, "model"])


def find_previous_origin(stored_forecasts: pd.DataFrame, last_date: pd.Timestamp) -> pd.Timestamp:
    """Return the date after which sessions have no stored forecast, which is before `last_date`."""
    return min(pd.Timestamp(stored_forecasts["origin_date"].max()), last_date - ONE_DAY)
