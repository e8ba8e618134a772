"""Removal of rows that were filled in on days without a session."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import (
    OHLC_COLUMNS,
    assert_dates,
    generate_bars,
    generate_exchange_bars,
    list_exchange_sessions,
)
from tests.engine.data.helpers import get_error_message, has_note, read_bars

FILLS = {
    "ffill": lambda frame: frame.ffill(),
    "bfill": lambda frame: frame.bfill(),
    "linear": lambda frame: frame.interpolate(),
    "time": lambda frame: frame.interpolate("time"),
    "rounded": lambda frame: frame.interpolate().round(2),
    "geometric": lambda frame: np.exp(np.log(frame).interpolate()).round(6),
}


@pytest.mark.parametrize("layout", ["same_volume", "zero_volume", "no_volume", "close_only"])
@pytest.mark.parametrize("frequency", ["D", "B"])
@pytest.mark.parametrize("fill", FILLS)
def test_filled_days_are_dropped(fill, frequency, layout):
    for seed, (exchange, market) in enumerate([("XNYS", "us"), ("XSHG", "cn"), ("XLON", "other")]):
        expected = generate_exchange_bars(exchange, seed)
        resampled = expected.asfreq(frequency)
        filled = FILLS[fill](resampled)
        if layout == "zero_volume":
            filled["volume"] = resampled["volume"].fillna(0)
        bars = read_bars(
            filled[{"no_volume": OHLC_COLUMNS, "close_only": ["close"]}.get(layout, filled.columns)]
        )
        assert_dates(bars, expected)
        assert bars.market == market
        assert has_note(bars, f" {len(filled) - len(expected)} rows")


@pytest.mark.parametrize("fill", ["ffill", "bfill", "linear"])
def test_special_saturday_session_is_retained(fill):
    dates = list_exchange_sessions("XBOM")[:400].union(pd.to_datetime(["2015-02-28"]))
    expected = generate_bars(dates, 1)
    assert_dates(read_bars(expected, symbol="ABC.NS"), expected)
    assert_dates(read_bars(FILLS[fill](expected.asfreq("D")), symbol="ABC.NS"), expected)


@pytest.mark.parametrize("fill", ["ffill", "linear"])
def test_a_friday_and_saturday_weekend_is_dropped(fill):
    expected = generate_bars(pd.bdate_range("2018-01-07", periods=300, freq="C", weekmask="1111001"), 2)
    assert_dates(read_bars(FILLS[fill](expected.asfreq("D"))), expected)


@pytest.mark.parametrize("fill", ["ffill", "linear"])
def test_filled_rows_are_dropped_without_an_exchange_calendar(fill):
    expected = generate_exchange_bars("BVMF", 3)[["close"]]
    dates = read_bars(FILLS[fill](expected.asfreq("D"))).frame.index
    assert dates.isin(expected.index).all()
    assert len(dates) > 0.95 * len(expected)


@pytest.mark.parametrize("fill", ["ffill", "linear"])
def test_a_filled_halt_is_dropped(fill):
    closes = generate_exchange_bars("XNYS", 3)[["close"]]
    expected = closes.drop(closes.index[100:112])
    assert_dates(read_bars(FILLS[fill](expected.asfreq("D"))), expected)


@pytest.mark.parametrize("method", ["cubic", "quadratic", "pchip", "akima"])
def test_spline_interpolation_is_rejected(method):
    closes = generate_exchange_bars("XNYS", 4)[["close"]]
    assert "interpolated" in get_error_message(closes.asfreq("D").interpolate(method))


@pytest.mark.parametrize("price", [0.3, 2, 30_000])
@pytest.mark.parametrize("columns", [["close"], OHLC_COLUMNS, [*OHLC_COLUMNS, "volume"]])
def test_unfilled_table_retains_all_rows(columns, price):
    for seed in range(4):
        for dates in (pd.date_range("2018-01-01", periods=400), list_exchange_sessions("XLON")[:400]):
            expected = generate_bars(dates, seed, price)[columns]
            assert_dates(read_bars(expected), expected)


@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Shanghai"])
def test_filled_weekends_in_utc(zone):
    expected = generate_exchange_bars("XLON" if "London" in zone else "XSHG", 6)
    assert_dates(read_bars(expected.asfreq("D").ffill().tz_localize(zone).tz_convert("UTC")), expected)
