"""Validation of negative prices."""

from tests.engine.data.generators import OHLC_COLUMNS
from tests.engine.data.helpers import get_dates, get_error_message, read_bars


def test_negative_prices_are_rejected_only_in_the_date_range(prices):
    prices.loc[10:12, OHLC_COLUMNS] -= 100
    message = get_error_message(prices)
    assert all(value in message for value in ("3 rows", "line 11, 12, 13", "ratio", "--start 2017-01-20"))
    later = read_bars(prices, start="2017-01-20")
    assert get_dates(later)[0] == "20170120"
    assert later.distorted
    assert len(read_bars(prices, end="2017-01-16").frame) == 10


def test_one_negative_close_does_not_mark_later_rows_distorted(prices):
    prices.loc[10, "close"] *= -1
    assert not read_bars(prices, start="2017-01-20").distorted
