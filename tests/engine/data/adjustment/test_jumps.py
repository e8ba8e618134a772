"""Small unstated splits, price spikes and short gaps, and the real moves that resemble them."""

import numpy as np
import pytest

from tests.engine.data.generators import OHLC_COLUMNS, generate_bars, generate_exchange_bars
from tests.engine.data.helpers import get_error_message, read_bars


def scale_prices(frame, factor, start, stop=None):
    frame = frame.copy()
    frame.loc[frame.index[start:stop], OHLC_COLUMNS] *= factor
    return frame.round(2)


def generate_prices(seed=0):
    """Return US bars whose opens are near the previous close."""
    frame = generate_exchange_bars("XNYS", seed)
    gaps = np.random.default_rng(seed).normal(0, 0.004, len(frame))
    frame["open"] = (frame["close"].shift().bfill() * np.exp(gaps)).round(2)
    frame["high"], frame["low"] = frame[OHLC_COLUMNS].max(axis=1), frame[OHLC_COLUMNS].min(axis=1)
    return frame


def assert_returns(bars, expected):
    np.testing.assert_allclose(bars.returns, expected["close"].pct_change(), atol=2e-3)


@pytest.mark.parametrize("index", [3, 200, 399])
@pytest.mark.parametrize("ratio", [6 / 5, 5 / 4, 1.3, 4 / 3, 8 / 5, 1.8, 3.5, 11, 2 / 3])
def test_uncommon_split_is_rejected_until_declared(ratio, index):
    prices = generate_prices()
    frame, date = scale_prices(prices, 1 / ratio, index), f"{prices.index[index]:%F}"
    assert f"splits=DATA:{date}" in get_error_message(frame)
    assert_returns(read_bars(frame, splits=f"{date}:{ratio}"), prices)
    assert_returns(read_bars(frame, real_moves=date), frame)


@pytest.mark.parametrize("ratio", [5 / 4, 4 / 3, 8 / 5])
def test_small_split_in_quoted_closes_is_rejected(ratio):
    frame = scale_prices(generate_prices(), 1 / ratio, 200)[["close"]]
    assert f"{frame.index[200]:%F}" in get_error_message(frame)
    adjusted = frame * 0.987654321
    assert_returns(read_bars(adjusted), adjusted)


@pytest.mark.parametrize("factor", [0.8, 0.75, 0.625])
@pytest.mark.parametrize("evidence", ["volume", "range", "locked", "column"])
def test_crash_of_the_size_of_a_small_split_is_real(factor, evidence):
    frame = scale_prices(generate_prices(), factor, 200)
    date = frame.index[200]
    if evidence == "volume":
        frame.loc[date, "volume"] = 5 * frame["volume"].median()
    elif evidence == "range":
        frame.loc[date, "high"] *= 1.1
    elif evidence == "locked":
        frame.loc[date, OHLC_COLUMNS] = frame.loc[date, "close"]
    else:
        frame["Stock Splits"] = 0
    assert_returns(read_bars(frame), frame)


def test_bonus_issue_within_the_widest_mainland_limit_is_rejected():
    prices = generate_prices()
    prices.index = np.busday_offset("2022-01-04", np.arange(len(prices)))
    prices = prices.rename_axis("date")
    assert ":13/10" in get_error_message(scale_prices(prices, 1 / 1.3, 200), market="cn")
    limit_down = scale_prices(prices, 0.8 * prices["close"].iloc[199] / prices["open"].iloc[200], 200)
    assert_returns(read_bars(limit_down, market="cn"), limit_down)


@pytest.mark.parametrize("columns", [["close"], [*OHLC_COLUMNS, "volume"]])
@pytest.mark.parametrize(("factor", "row_count"), [(10, 1), (3, 1), (1.7, 1), (0.1, 3)])
def test_price_spike_is_reported_as_a_data_error(columns, factor, row_count):
    frame = scale_prices(generate_prices(), factor, 200, 200 + row_count)[columns]
    message = get_error_message(frame)
    assert f"{frame.index[200]:%F}" in message
    assert "data error" in message
    assert "split" not in message
    assert_returns(read_bars(frame, real_moves=message.rpartition("real_moves=")[2].rstrip(".")), frame)


@pytest.mark.parametrize(
    ("market", "missing_count", "is_unknown"),
    [("us", 2, False), ("us", 10, True), ("us", 15, True), ("jp", 6, False), ("jp", 15, True)],
)
def test_return_across_missing_weeks_is_unknown(market, missing_count, is_unknown):
    prices = generate_prices()
    frame = prices.drop(prices.index[200 : 200 + missing_count])
    assert np.isnan(read_bars(frame, market=market).returns.iloc[200]) == is_unknown


@pytest.mark.parametrize(("factor", "volume_factor"), [(0.45, 1), (0.9, 10)])
def test_news_after_missing_weeks_shows_a_halt(factor, volume_factor):
    frame = scale_prices(generate_prices(), factor, 210)
    frame.loc[frame.index[210], "volume"] *= volume_factor
    frame.loc[frame.index[210], "high"] *= 1.2
    frame = frame.drop(frame.index[200:210])
    assert_returns(read_bars(frame), frame)


def test_illiquid_series_keeps_its_returns_across_weeks():
    dates = np.busday_offset("2018-01-02", np.random.default_rng(0).choice([1, 1, 2, 6], 200).cumsum())
    frame = generate_bars(np.delete(dates, [100, 101, 102]), 0)
    assert_returns(read_bars(frame, market="us"), frame)
