"""Closes that were derived from later closes are dropped or rejected, and traded closes are kept."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import assert_dates, generate_bars, list_exchange_sessions
from tests.engine.data.helpers import get_error_message, has_note, read_bars

DATES = list_exchange_sessions("XNYS")[:500]
ROW_INDICES = np.arange(len(DATES))
column_sets = pytest.mark.parametrize("columns", [["close"], ["open", "high", "low", "close", "volume"]])


def interpolate_rows(frame, missing):
    frame = frame.copy()
    frame[missing] = np.nan
    return frame.interpolate().round(2)


@column_sets
@pytest.mark.parametrize("price", [5, 80, 3000])
@pytest.mark.parametrize(
    ("period", "method"), [("W-FRI", "linear"), ("W-FRI", "time"), ("W-FRI", "cubic"), ("BME", "linear")]
)
def test_longer_bars_interpolated_to_weekdays_are_rejected(columns, price, period, method):
    frame = generate_bars(DATES, price, price)[columns].resample(period).last()
    assert "Export daily bars" in get_error_message(frame.asfreq("B").interpolate(method).round(2))


@column_sets
@pytest.mark.parametrize("method", ["interpolate", "ffill", "bfill"])
def test_error_on_a_weekly_part_gives_the_start_of_the_daily_rows(columns, method):
    prices = generate_bars(DATES, 0)[columns]
    frame = prices.copy()
    frame[(ROW_INDICES > 100) & (ROW_INDICES < 250) & (DATES.day_of_week != 4)] = np.nan
    frame = getattr(frame, method)().round(2)
    start = get_error_message(frame).rpartition("--start ")[2].rstrip(".")
    assert DATES[235] <= pd.Timestamp(start) <= DATES[255]
    assert_dates(read_bars(frame, start=DATES[255].strftime("%F")), prices[255:])


@pytest.mark.parametrize("seed", range(5))
def test_interpolated_gap_is_dropped_and_its_return_is_unknown(seed):
    prices = generate_bars(DATES, seed)[["close"]]
    missing = (ROW_INDICES >= 300) & (ROW_INDICES < 315)
    bars = read_bars(interpolate_rows(prices, missing))
    assert_dates(bars, prices[~missing])
    assert has_note(bars, "15 rows with interpolated prices")
    assert np.flatnonzero(bars.returns.isna()).tolist() == [0, 300]


def test_scattered_interpolated_closes_are_rejected():
    frame = interpolate_rows(generate_bars(DATES, 0, 300)[["close"]], ROW_INDICES % 9 == 2)
    assert "midway" in get_error_message(frame)


@pytest.mark.parametrize("tick", [0.01, 0.05, 0.125, 1])
@pytest.mark.parametrize("price", [20, 100, 500])
def test_random_walk_on_any_tick_grid_is_kept(tick, price):
    for seed in range(5):
        prices = (generate_bars(DATES, seed, price)[["close"]] / tick).round() * tick
        assert_dates(read_bars(prices), prices)


@pytest.mark.parametrize("daily_return", [0.0002, 0.005, -0.05, 0.1])
def test_accrued_interest_and_consecutive_price_limits_are_kept(daily_return):
    returns = np.random.default_rng(0).normal(0, 0.01 if abs(daily_return) > 0.001 else 0.0001, len(DATES))
    returns[200:220] = daily_return
    prices = pd.DataFrame({"close": 100 * np.cumprod(1 + returns)}, DATES.rename("date")).round(4)
    assert_dates(read_bars(prices), prices)
