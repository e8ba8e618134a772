"""Removal of suspension and duplicate rows, and rejection of unusable series."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import OHLC_COLUMNS, assert_dates, generate_exchange_bars
from tests.engine.data.helpers import get_dates, get_error_message, has_note, read_bars


@pytest.mark.parametrize("flat_rows", [slice(None), slice(250), slice(100, 103), slice(4, None, 9)])
def test_flat_bars_whose_close_moves_are_kept(flat_rows):
    expected = generate_exchange_bars("XNYS", 7)
    expected["close"] += np.arange(len(expected)) % 2 / 1000
    expected.iloc[flat_rows, :3] = expected[["close"] * 3].to_numpy()[flat_rows]
    expected.iloc[flat_rows, 4] = 0
    assert_dates(read_bars(expected), expected)


def test_no_rows_are_added_for_closed_days(prices):
    bars = read_bars(prices)
    assert get_dates(bars) == list(prices["trade_date"])
    assert bars.frame[[*OHLC_COLUMNS, "pre_close", "volume", "amount"]].notna().all().all()


@pytest.mark.parametrize("price", [np.nan, 0, 25.0])
def test_suspension_rows_are_equivalent_to_missing_rows(prices, price):
    halted = prices.copy()
    halted.loc[50:52, OHLC_COLUMNS], halted.loc[50:52, "vol"] = price, 0
    bars = read_bars(halted)
    pd.testing.assert_frame_equal(bars.frame, read_bars(prices.drop([50, 51, 52])).frame)
    assert has_note(bars, "3 rows", f"{pd.Timestamp(prices['trade_date'][50]):%F}")


def test_a_range_without_volume_and_a_locked_limit_day_are_kept(prices):
    prices.loc[50, "vol"] = 0
    prices.loc[60, OHLC_COLUMNS] = prices.loc[60, "close"]
    assert len(read_bars(prices).frame) == 300


def test_duplicate_rows_are_dropped(prices):
    bars = read_bars(pd.concat([prices, prices[100:]]))
    pd.testing.assert_frame_equal(bars.frame, read_bars(prices).frame)
    assert has_note(bars, "200 repeated rows")


def test_constant_price_is_rejected(prices):
    assert "5.25" in get_error_message(prices.assign(close=5.25))


def test_empty_date_range_is_rejected_with_the_available_dates(prices):
    assert "2017-01-03" in get_error_message(prices, start="2030-01-01")


def test_close_only_table_is_loaded(prices):
    bars = read_bars(prices[["trade_date", "close"]])
    assert bars.frame["close"].tolist() == prices["close"].tolist()
    assert has_note(bars, "open, high, low, volume")
