"""Parsing and classification of symbols."""

import pytest

from stocktui.engine.data.price_limits import get_board
from stocktui.engine.data.samples import INDEX_SAMPLES
from stocktui.engine.data.symbols import extract_symbol, is_index, parse_symbol

INDEX_SYMBOLS = [
    *["000300.SH", "sh000001", "000905.XSHG", "399006.SZ", "399001", "899050.BJ", "932000.CSI", "H30269.CSI"],
    *["^GSPC", "^HSI", "^N225", "^KS11", ".SPX", "SPX Index", "HSTECH.HK", "NIFTY 50", "csi300"],
    *(index.symbol for index in INDEX_SAMPLES.values()),
]


TRADABLE_SYMBOLS = ["000001", "000300.SZ", "600000.SH", "510300.SH", "920163.BJ", "SPY", "SPX.L", "D05.SI"]


@pytest.mark.parametrize("symbol", INDEX_SYMBOLS + TRADABLE_SYMBOLS)
def test_is_index(symbol):
    assert is_index(symbol) == (symbol in INDEX_SYMBOLS)


def test_a_csi_code_in_a_file_name_is_not_a_shenzhen_stock():
    assert extract_symbol("000985.CSI daily") == ("000985.CSI", "")


def test_symbol_spellings_are_parsed():
    assert {parse_symbol(text) for text in ("601318", "sh601318", "601318.sh", "SH.601318", "601318.SS")} == {
        "601318.SH"
    }
    assert [parse_symbol(text) for text in ("000001", "sh000001", "920001")] == [
        "000001.SZ",
        "000001.SH",
        "920001.BJ",
    ]
    assert [parse_symbol(text) for text in ("BTC-USD", "^GSPC", "prices", "AAPL.CSV")] == [
        "BTC-USD",
        "^GSPC",
        None,
        None,
    ]
    assert [get_board(text) for text in ("000001", "sh000001", "301001")] == ["main", None, "chinext"]
