"""Detection of the market from the symbol and the holidays."""

import pandas as pd
import pytest

from stocktui.engine.data.calendars import list_sessions
from tests.engine.data.helpers import read_bars


@pytest.mark.parametrize(
    ("calendar", "symbol", "market"),
    [
        ("cn", "x", "cn"), ("us", "x", "us"), ("crypto", "x", "crypto"), ("de", "x", "other"),
        ("other", "000660", "other"), ("cn", "000651", "cn"), ("other", "sh600000", "cn"),
        ("hk", "0700.HK", "hk"),
    ],
)  # fmt: skip
def test_market_is_detected_from_symbol_or_holidays(prices, calendar, symbol, market):
    table = prices.assign(ts_code=symbol, trade_date=list_sessions(calendar, pd.Timestamp("2018-01-02"), 300))
    assert read_bars(table).market == market
    assert read_bars(table, market="jp").market == "jp"
