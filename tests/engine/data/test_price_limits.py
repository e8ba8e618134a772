"""A-share price limits by board, date and ST status."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.calendars import list_sessions
from stocktui.engine.data.price_limits import get_limit_band


@pytest.mark.parametrize(
    ("symbol", "date", "is_st", "band"),
    [
        ("600000.SH", "1996-12-13", 0, np.nan), ("600000.SH", "1996-12-16", np.nan, 0.1),
        ("000001.SZ", "2026-07-03", 1, 0.05), ("000001.SZ", "2026-07-06", 1, 0.1),
        ("300015.SZ", "2020-08-21", 0, 0.1), ("300015.SZ", "2020-08-24", 1, 0.2),
        ("688001.SH", "2020-01-02", 0, 0.2), ("920001.BJ", "2025-01-02", 0, 0.3),
        ("000300.SH", "2020-01-02", 0, np.nan), ("AAPL", "2020-01-02", 0, np.nan),
    ],
)  # fmt: skip
def test_limits_follow_board_date_and_status(symbol, date, is_st, band):
    np.testing.assert_array_equal(get_limit_band(symbol, pd.to_datetime([date]), [is_st]), [band])


@pytest.mark.parametrize(("listing_date", "unlimited_session_count"), [("2022-06-01", 1), ("2023-06-01", 5)])
def test_a_new_listing_has_no_limit(listing_date, unlimited_session_count):
    dates = list_sessions("cn", pd.Timestamp(listing_date), 8)
    assert list(np.isnan(get_limit_band("603000.SH", dates, False, dates[0]))) == [
        index < unlimited_session_count for index in range(8)
    ]
