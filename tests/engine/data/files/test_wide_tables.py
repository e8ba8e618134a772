"""Tables with one column of closes per symbol."""

import numpy as np
import pandas as pd
import pytest

from stocktui import load
from tests.engine.data.generators import (
    OHLC_COLUMNS,
    generate_bars,
    generate_exchange_bars,
    list_exchange_sessions,
)
from tests.engine.data.helpers import get_error_message, read_bars


@pytest.mark.parametrize(
    "names", [["AAA.O", "BBB.N", "CCC"], ["C", "V", "LOW"], ["Acme", "Bolt Inc"], ["600000", "000001"]]
)
def test_a_wide_table_has_one_symbol_per_column(write, names):
    dates = list_exchange_sessions("XSHG")[:100]
    wide = pd.DataFrame({name: generate_bars(dates, seed)["close"] for seed, name in enumerate(names)})
    wide.iloc[:30, 1:] = np.nan
    wide.iloc[:2] = np.nan
    for source in (wide, write(wide.to_csv()), write(wide.to_csv(sep=";", decimal=","), "comma.csv")):
        closes = {bars.symbol: bars.frame["close"].tolist() for bars in load(source)}
        assert closes == {name: wide[name].dropna().tolist() for name in names}


def test_one_value_column_is_the_close(write):
    closes = generate_exchange_bars("XNYS", 10)["close"]
    assert read_bars(write(closes.rename("ABC Index").to_csv(index_label=""))).frame[
        "close"
    ].tolist() == list(closes)


@pytest.mark.parametrize("columns", [OHLC_COLUMNS, [*OHLC_COLUMNS, "volume"], ["high", "low"], ["volume"]])
def test_unknown_column_names_are_not_read_as_symbols(columns):
    frame = generate_exchange_bars("XNYS", 11)[columns]
    assert "no close column" in get_error_message(frame.rename(columns=lambda name: name[::-1]))
