"""A mainland file without a code is recognised although a halt covers the National Day holiday."""

import pytest

from tests.engine.data.generators import generate_bars, list_exchange_sessions
from tests.engine.data.helpers import read_bars


@pytest.mark.parametrize(("exchange", "market"), [("XSHG", "cn"), ("XNYS", "us"), ("XLON", "other")])
def test_market_is_detected_despite_a_halt_in_october(exchange, market):
    dates = list_exchange_sessions(exchange)[:300]
    frame = generate_bars(dates[(dates < "2015-09-20") | (dates > "2015-10-20")], 0)
    assert read_bars(frame).market == market
