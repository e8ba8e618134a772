"""Walk-forward splits: the rows that each fold trains on, and the rows that it forecasts.

`row_metadata` parameters are the `row_metadata` of a `FeatureTable`, in which `origin_date` is the date of a
row's features and `date` is the date on which its label ends.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.pretrained_weights import PretrainedWeights
from stocktui.engine.model_selection.pool import select_shared_dates

# The pandas frequency of the refit dates for each value of the `refit` setting.
_REFIT_FREQUENCIES = {"yearly": "YS", "quarterly": "QS", "monthly": "MS"}
_DEFAULT_TEST_YEARS = 3
_MIN_TRAINING_FRACTION = 0.6


@dataclass(frozen=True)
class Fold:
    """One refit, whose models are trained only on labels that end on or before `cutoff`.

    It forecasts from the origin dates in [`cutoff`, `next_cutoff`). `start` is the first target date.
    In a pretrained run, `assign_network` sets `pretrained_weights`.
    """

    number: int
    start: pd.Timestamp
    cutoff: pd.Timestamp
    next_cutoff: pd.Timestamp | None
    pretrained_weights: PretrainedWeights | None = None

    @property
    def is_last(self) -> bool:
        return self.next_cutoff is None

    def get_train_rows(self, row_metadata: pd.DataFrame) -> Rows:
        """Return the training rows in date order. Rows whose label ends after the cutoff are purged."""
        has_known_label = (row_metadata["date"] <= self.cutoff) & row_metadata["actual_return"].notna()
        return _select_usable_rows(row_metadata, has_known_label)

    def get_test_rows(self, row_metadata: pd.DataFrame) -> Rows:
        """Return the rows that this fold forecasts, in date order."""
        origin_dates = row_metadata["origin_date"]
        is_in_fold = origin_dates >= self.cutoff
        if self.next_cutoff is not None:
            is_in_fold &= origin_dates < self.next_cutoff
        return _select_usable_rows(row_metadata, is_in_fold)


def _select_usable_rows(row_metadata: pd.DataFrame, mask: pd.Series) -> Rows:
    """Return the indices of the usable rows in `mask`, sorted by origin date."""
    rows = np.flatnonzero(mask & row_metadata["usable"])
    return rows[np.argsort(row_metadata["origin_date"].to_numpy()[rows], kind="stable")]


def get_default_test_start(dates: pd.DatetimeIndex) -> pd.Timestamp:
    """Return 1 January three years before the last year of `dates`, or later to leave 60% for training."""
    last_training_date = dates[int(np.ceil(_MIN_TRAINING_FRACTION * len(dates))) - 1]
    earliest_start = pd.offsets.MonthBegin().rollforward(last_training_date + pd.Timedelta(days=1))
    return max(pd.Timestamp(dates[-1].year - _DEFAULT_TEST_YEARS, 1, 1), earliest_start)


def plan_folds(row_metadata: pd.DataFrame, config: RunConfig, unit: str) -> list[Fold]:
    """Return the folds of `unit`. Raise `InputError` if it has too few training rows or no test rows.

    All symbols are split on the same dates, so that none is trained on another's future.
    """
    dates = pd.DatetimeIndex(np.unique(row_metadata["origin_date"]))
    if config.test_start:
        test_start = pd.Timestamp(config.test_start)
    else:
        # A minority of longer files must not move a pool's test period to dates that the other symbols lack.
        shared_dates = select_shared_dates(row_metadata["origin_date"].to_numpy(), min_fraction=0.5)
        test_start = get_default_test_start(shared_dates)
    _validate_test_start(row_metadata, dates, test_start, config, unit)

    fold_dates = [test_start]
    if config.refit != "never":
        fold_dates.extend(pd.date_range(test_start, dates[-1], freq=_REFIT_FREQUENCIES[config.refit]))
    # Refit dates that map to the same trading day produce one fold.
    start_indices = np.unique(dates.searchsorted(fold_dates))
    cutoffs = list(dates[start_indices - config.days_ahead])
    next_cutoffs = [*cutoffs[1:], None]
    return [
        Fold(number=number, start=dates[index], cutoff=cutoffs[number], next_cutoff=next_cutoffs[number])
        for number, index in enumerate(start_indices)
    ]


def list_later_cutoffs(
    dates: pd.DatetimeIndex, last_cutoff: pd.Timestamp, config: RunConfig
) -> list[pd.Timestamp]:
    """Return the cutoffs after `last_cutoff` that `plan_folds` gives for the sessions `dates`."""
    if config.refit == "never":
        return []
    fold_dates = pd.date_range(last_cutoff, dates[-1], freq=_REFIT_FREQUENCIES[config.refit])
    cutoff_indices = np.unique(dates.searchsorted(fold_dates)) - config.days_ahead
    return [cutoff for cutoff in dates[cutoff_indices[cutoff_indices >= 0]] if cutoff > last_cutoff]


def _validate_test_start(
    row_metadata: pd.DataFrame,
    dates: pd.DatetimeIndex,
    test_start: pd.Timestamp,
    config: RunConfig,
    unit: str,
) -> None:
    days_ahead = config.days_ahead
    # Each validation block must be longer than the rows that are purged at its boundaries.
    required_count = max(100 + 12 * days_ahead, round((12 + 2 * days_ahead) / (config.holdout or 1)))
    is_training_row = (
        row_metadata["usable"] & row_metadata["actual_return"].notna() & (row_metadata["date"] < test_start)
    )
    training_date_count = row_metadata["origin_date"][is_training_row].nunique()
    if training_date_count < required_count:
        advice = (
            "Use a longer history, or a later test_start." if config.test_start else "Use a longer history."
        )
        raise InputError(
            f"{unit} is too short: its {len(dates)} rows ({dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}) leave "
            f"{training_date_count} training days before {test_start:%Y-%m-%d}, "
            f"and {required_count} are required. {advice}"
        )
    if test_start > dates[-1]:
        raise InputError(
            f"{unit} ends on {dates[-1]:%Y-%m-%d}, before the test starts on {test_start:%Y-%m-%d}. "
            "Set an earlier test_start."
        )


def split_chronologically(row_metadata: pd.DataFrame, rows: Rows, later_fraction: float) -> tuple[Rows, Rows]:
    """Split the date-ordered `rows` into an earlier part and a later part of about `later_fraction`.

    Earlier rows whose label ends after the later part starts are purged.
    """
    origin_dates = row_metadata["origin_date"].to_numpy()[rows]
    label_end_dates = row_metadata["date"].to_numpy()[rows]
    boundary = origin_dates[min(int(len(rows) * (1 - later_fraction)), len(rows) - 1)]
    return rows[label_end_dates <= boundary], rows[origin_dates >= boundary]
