"""Whether the last bar is current, finished and complete."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import BAR_COLUMNS, Bars
from stocktui.engine.data.completeness import find_missing_inputs
from stocktui.engine.data.freshness import drop_unfinished_bar, require_current_bars


def create_bars(market, last_date, **extras):
    dates = pd.date_range(end=last_date, periods=100, name="date")
    return Bars("TEST", pd.DataFrame(1.0, dates, BAR_COLUMNS).assign(**extras), market=market)


@pytest.mark.parametrize(
    ("market", "last_date", "now"),
    [
        ("cn", "2024-02-08", "2024-02-16T20:00+08:00"),
        ("cn", "2024-02-08", "2024-02-19T14:59+08:00"),
        ("us", "2024-07-05", "2024-07-07T20:00-04:00"),
        ("us", "2024-07-08", "2024-07-09T20:00+08:00"),
        ("crypto", "2024-07-05", "2024-07-06T23:59Z"),
        ("other", "2024-02-07", "2024-02-14T20:00Z"),
        ("cn", "2059-02-07", "2059-02-14T20:00+08:00"),
    ],
)
def test_weekends_holidays_and_open_sessions_are_not_stale(market, last_date, now):
    bars, now = create_bars(market, last_date), pd.Timestamp(now)
    require_current_bars(bars, now)
    assert drop_unfinished_bar(bars, now) is bars


@pytest.mark.parametrize(
    ("market", "last_date", "now", "expected"),
    [
        ("cn", "2024-02-08", "2024-02-19T15:00+08:00", "2024-02-19"),
        ("cn", "2020-02-07", "2024-02-16T20:00+08:00", "2024-02-08"),
        ("us", "2024-07-02", "2024-07-03T13:30-04:00", "2024-07-03"),
        ("crypto", "2024-07-05", "2024-07-07T00:10Z", "2024-07-06"),
        ("other", "2024-01-05", "2024-02-14T20:00Z", "2024-02-13"),
    ],
)
def test_the_error_for_stale_bars_names_both_dates(market, last_date, now, expected):
    with pytest.raises(InputError, match=f"{last_date}.*{expected}"):
        require_current_bars(create_bars(market, last_date), pd.Timestamp(now))


@pytest.mark.parametrize(
    ("market", "now", "row_count"),
    [
        ("cn", "2024-07-03T14:00+08:00", 99),
        ("cn", "2024-07-03T15:00+08:00", 100),
        ("us", "2024-07-03T13:30-04:00", 100),
        ("crypto", "2024-07-03T00:10Z", 99),
        ("other", "2024-07-03T08:00Z", 100),
    ],
)
def test_the_bar_of_an_open_session_is_dropped(market, now, row_count):
    assert len(drop_unfinished_bar(create_bars(market, "2024-07-03"), pd.Timestamp(now)).frame) == row_count


@pytest.mark.parametrize(
    ("now", "row_count"), [("2024-07-06T11:00+05:30", 99), ("2024-07-06T18:00+05:30", 100)]
)
def test_an_unlisted_session_ends_at_the_regular_close(now, row_count):
    assert len(drop_unfinished_bar(create_bars("in", "2024-07-06"), pd.Timestamp(now)).frame) == row_count


@pytest.mark.parametrize("market", ["cn", "crypto", "other"])
def test_a_future_bar_is_an_error(market):
    with pytest.raises(InputError, match="dated 2024-07-05, but today is 2024-07-03"):
        drop_unfinished_bar(create_bars(market, "2024-07-05"), pd.Timestamp("2024-07-03T12:00Z"))


@pytest.mark.parametrize(
    ("empty_columns", "expected"),
    [
        (["net_mf_vol"], ["net_mf_vol"]),
        (["volume"], ["volume"]),
        (["pe", "total_mv"], ["pe", "total_mv"]),
        (["pe"], []),
        (["sparse", "cash_dividend", "is_st"], []),
    ],
)
@pytest.mark.parametrize("late_row_count", [1, 30])
def test_missing_inputs_are_the_required_columns_without_a_last_value(
    empty_columns, expected, late_row_count
):
    extras = {"pe": 1.0, "total_mv": 1.0, "net_mf_vol": 1.0, "sparse": [np.nan, 1.0] * 50}
    reference, bars = (create_bars("cn", "2024-07-03", **extras) for _ in range(2))
    bars.frame.loc[bars.frame.index[-late_row_count:], empty_columns] = np.nan
    assert find_missing_inputs(bars, reference) == expected
