"""Seeded bars on real exchange calendars."""

from functools import cache

import exchange_calendars
import numpy as np
import pandas as pd

OHLC_COLUMNS = ["open", "high", "low", "close"]


@cache
def list_exchange_sessions(exchange):
    return exchange_calendars.get_calendar(exchange, start="2015-01-01", end="2019-12-31").sessions


def generate_bars(dates, seed, price=80.0):
    generator = np.random.default_rng(seed)
    close = price * np.exp(generator.normal(0, 0.012, len(dates)).cumsum())
    opening = close * np.exp(generator.normal(0, 0.006, len(dates)))
    shadows = np.exp(generator.uniform(0.001, 0.01, (2, len(dates))))
    columns = {
        "open": opening,
        "high": np.maximum(opening, close) * shadows[0],
        "low": np.minimum(opening, close) / shadows[1],
        "close": close,
        "volume": generator.integers(500_000, 2_000_000, len(dates)).astype(float),
    }
    return pd.DataFrame(columns, pd.DatetimeIndex(dates, name="date")).round(2)


def generate_exchange_bars(exchange, seed, row_count=400):
    start = np.random.default_rng(seed).integers(0, 600)
    return generate_bars(list_exchange_sessions(exchange)[start : start + row_count], seed)


def assert_dates(bars, expected):
    assert list(bars.frame.index) == list(expected.index)
