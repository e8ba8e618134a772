"""Rejection of bars that are not daily."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import (
    assert_dates,
    generate_bars,
    generate_exchange_bars,
    list_exchange_sessions,
)
from tests.engine.data.helpers import get_error_message, read_bars


@pytest.mark.parametrize(("period", "name"), [("W", "weekly"), ("M", "monthly")])
@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("start", [0, 200, 400])
def test_weekly_and_monthly_bars_among_daily_bars_are_rejected(start, keep, period, name):
    for seed, exchange in enumerate(["XNYS", "XSHG", "XLON"]):
        frame = generate_exchange_bars(exchange, seed, 600)
        dates = frame.index[start : start + 200]
        dropped = dates[dates.to_period(period).duplicated(keep)]
        message = get_error_message(mixed := frame.drop(dropped))
        assert name in message
        assert f"{dates.difference(dropped)[1]:%F}" in message
        option = "start" if start == 0 else "end"
        assert len(read_bars(mixed, **{option: message.split(f"--{option} ")[1][:10]}).frame) >= 195


@pytest.mark.parametrize("traded_fraction", [0.12, 0.2, 0.4, 0.7])
def test_a_thinly_traded_stock_is_not_weekly(traded_fraction):
    for seed in range(25):
        expected = generate_bars(list_exchange_sessions("XNYS"), seed).sample(
            frac=traded_fraction, random_state=seed
        )
        assert_dates(read_bars(expected.sort_index()), expected.sort_index())


def test_intraday_bars_are_rejected(prices):
    closes = prices[["close"]]
    hourly = closes.set_axis(pd.date_range("2024-01-02", periods=300, freq="h"))
    assert "intraday" in get_error_message(hourly, duplicates="last")
    dates = np.repeat(prices["trade_date"][:150].to_numpy(), 2)
    assert "intraday" in get_error_message(closes.assign(date=dates, time=["10:00", "14:00"] * 150))


def test_weekly_bars_are_rejected(prices):
    weekly = prices[["close"]].set_axis(pd.date_range("2010-01-01", periods=300, freq="W"))
    assert "weekly" in get_error_message(weekly)
