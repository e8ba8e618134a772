"""Parsing of dates with a two-digit year."""

import pandas as pd
import pytest

from tests.engine.data.generators import assert_dates, generate_bars
from tests.engine.data.helpers import get_error_message, read_bars


@pytest.mark.parametrize("start", ["1999-06-01", "2009-06-01", "2021-01-04"])
@pytest.mark.parametrize(("pattern", "order"), [("%y%m%d", "ymd"), ("%d%m%y", "dmy")])
def test_six_digit_dates(write, pattern, order, start):
    expected = generate_bars(pd.bdate_range(start, periods=300), 8)
    path = write(expected.to_csv(date_format=pattern))
    assert_dates(read_bars(path), expected)
    assert_dates(read_bars(path, date_order=order), expected)


def test_year_and_month_without_a_day_are_rejected(write):
    monthly = generate_bars(pd.date_range("2001-01-01", periods=100, freq="MS"), 9)
    assert "not a date" in get_error_message(write(monthly.to_csv(date_format="%Y%m")))
