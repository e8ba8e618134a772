"""Walk-forward folds and chronological validation splits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.model_selection.walk_forward import (
    get_default_test_start,
    plan_folds,
    split_chronologically,
)


def build_row_metadata(first_date, last_date, horizon=1):
    origin_dates = pd.Series(pd.bdate_range(first_date, last_date))
    label_end_dates = origin_dates.shift(-horizon)
    returns = np.where(label_end_dates.notna(), 0.01, np.nan)
    return pd.DataFrame(
        {"origin_date": origin_dates, "date": label_end_dates, "actual_return": returns, "usable": True}
    )


@pytest.mark.parametrize(
    ("first_date", "last_date", "expected"),
    [("2001-01-01", "2020-12-31", "2017-01-01"), ("2020-01-01", "2024-02-08", "2022-07-01")],
)
def test_default_test_start(first_date, last_date, expected):
    assert get_default_test_start(pd.bdate_range(first_date, last_date)) == pd.Timestamp(expected)


def test_quarterly_folds_have_expected_starts_and_cutoffs():
    config = RunConfig.from_settings(test_start="2015-11-15", refit="quarterly", horizon=2)
    folds = plan_folds(build_row_metadata("2014-01-01", "2016-05-01", 2), config, "X")
    assert [f"{fold.start:%F} {fold.cutoff:%F}" for fold in folds] == [
        "2015-11-16 2015-11-12",
        "2016-01-01 2015-12-30",
        "2016-04-01 2016-03-30",
    ]


@given(st.integers(1, 20), st.sampled_from(["never", "yearly", "quarterly", "monthly"]), st.integers(0, 300))
def test_folds_partition_the_test_period_without_label_overlap(horizon, refit, offset):
    row_metadata = build_row_metadata("2010-01-01", "2013-06-30", horizon)
    start = pd.Timestamp("2012-01-01") + pd.Timedelta(days=offset)
    folds = plan_folds(
        row_metadata, RunConfig.from_settings(test_start=start.date(), refit=refit, horizon=horizon), "X"
    )
    test_rows = np.concatenate([fold.get_test_rows(row_metadata) for fold in folds])
    assert list(row_metadata["date"].iloc[test_rows].dropna()) == list(pd.bdate_range(start, "2013-06-30"))
    for fold in folds:
        train_rows = fold.get_train_rows(row_metadata)
        fit_rows, validation_rows = split_chronologically(row_metadata, train_rows, 0.3)
        for earlier_rows, later_rows in (
            (train_rows, fold.get_test_rows(row_metadata)),
            (fit_rows, validation_rows),
        ):
            assert (
                row_metadata["date"].iloc[earlier_rows].max()
                == row_metadata["origin_date"].iloc[later_rows].min()
            )


@pytest.mark.parametrize(
    ("settings", "expected_date"),
    [({"test_start": "2010-02-01"}, "2010-02-01"), ({"test_start": "2014-01-01"}, "2014-01-01")],
)
def test_out_of_range_test_start_is_rejected(settings, expected_date):
    with pytest.raises(InputError, match=expected_date):
        plan_folds(build_row_metadata("2010-01-01", "2013-06-30"), RunConfig.from_settings(**settings), "X")
