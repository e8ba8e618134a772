"""Repair of contradictory open, high, low and close prices."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import OHLC_COLUMNS
from tests.engine.data.helpers import has_note, read_bars


@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.parametrize("role", OHLC_COLUMNS)
@pytest.mark.parametrize("row", [50, 299])
def test_outlier_price_is_equivalent_to_a_missing_value(prices, row, role, factor):
    emptied = prices.copy()
    emptied.loc[row, role] = np.nan
    prices.loc[row, role] *= factor
    bars = read_bars(prices)
    pd.testing.assert_frame_equal(bars.frame, read_bars(emptied).frame)
    assert has_note(bars, f"{pd.Timestamp(prices['trade_date'][row]):%F}", role)


def test_open_high_and_low_on_another_scale_are_ignored(prices):
    bars = read_bars(prices.assign(close=prices["close"] / 3))
    assert bars.frame[["open", "high", "low"]].isna().all().all()
    assert has_note(bars, "open, high and low")
