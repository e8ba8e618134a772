"""Sessions and closing times, compared with exchange_calendars and known holidays."""

import exchange_calendars
import pandas as pd
import pytest

from stocktui.engine.data.calendars import (
    EXCHANGES,
    count_days_to_next_session,
    get_exchange_rules,
    get_last_closed_session,
    get_next_trading_day,
    is_provisional,
    list_sessions,
)
from stocktui.engine.data.simulation import simulate_bars
from tests.engine.data.helpers import read_bars


def test_next_trading_day_skips_spring_festival():
    bars = read_bars(simulate_bars(60, 0, "601318.SH", "2023-12-01", events=False), end="2024-02-08")
    assert get_next_trading_day(bars.market, bars.frame.index[-1]) == pd.Timestamp("2024-02-19")


@pytest.mark.parametrize(
    ("market", "date", "offset", "expected"),
    [
        ("cn", "2024-02-08", 3, "2024-02-21"),
        ("cn", "2024-02-10", 1, "2024-02-19"),
        ("cn", "2040-09-28", 1, "2040-10-08"),
        ("us", "2018-12-31", 1, "2019-01-02"),
        ("crypto", "2024-02-09", 1, "2024-02-10"),
        ("other", "2024-02-09", 1, "2024-02-12"),
    ],
)
def test_next_trading_day(market, date, offset, expected):
    assert get_next_trading_day(market, pd.Timestamp(date), offset) == pd.Timestamp(expected)


@pytest.mark.parametrize(("market", "exchange"), [("cn", "XSHG"), ("us", "XNYS"), ("jp", "XTKS")])
def test_sessions_match_exchange_calendars(market, exchange):
    expected = exchange_calendars.get_calendar(exchange, start="2010-01-01", end="2024-12-31").sessions
    assert list(list_sessions(market, expected[0], len(expected))) == list(expected)


def test_days_to_next_session_ignore_unscheduled_closures():
    assert list(count_days_to_next_session("us", pd.to_datetime(["2001-09-10", "2001-08-31"]))) == [1, 4]


@pytest.mark.parametrize("market", EXCHANGES)
def test_sessions_and_closes_match_the_public_calendar(market):
    calendar = exchange_calendars.get_calendar(EXCHANGES[market], start="2025-01-01", end="2025-12-31")
    # Special sessions on a weekend, such as India's budget day, are not forecast dates.
    expected = calendar.sessions[calendar.sessions.day_of_week < 5]
    assert list(list_sessions(market, expected[0], len(expected))) == list(expected)
    close = calendar.closes[expected[100]]
    assert get_last_closed_session(market, close) == expected[100]
    assert get_last_closed_session(market, close - pd.Timedelta(minutes=1)) == expected[99]


def test_a_date_after_the_published_calendar_is_provisional():
    last_published = get_exchange_rules("cn").bound_max()
    following_day = last_published + pd.Timedelta(days=1)
    assert (is_provisional("cn", last_published), is_provisional("cn", following_day)) == (False, True)
    assert not is_provisional("us", following_day) and not is_provisional("crypto", following_day)
