"""Wide tables whose header has further rows of units, names or fields."""

import numpy as np
import pandas as pd
import pytest

from stocktui import load
from tests.engine.data.generators import generate_bars, list_exchange_sessions

TICKERS = ["AAPL", "MSFT", "IBM"]


@pytest.mark.parametrize(
    "header",
    [
        "Date,AAPL,MSFT,IBM\n,USD,USD,USD",
        "Date,AAPL,MSFT,IBM\nCurrency,USD,EUR,GBp",
        ",AAPL,MSFT,IBM\n,USD,EUR,GBP",
        "Date,AAPL,MSFT,IBM\nyyyy-mm-dd,$,$,$",
        ",USD,USD,USD\nDate,AAPL,MSFT,IBM",
        "Date,AAPL,MSFT,IBM\n,Apple,Microsoft,Business Machines",
        "Date,AAPL,MSFT,IBM\n,Close,Close,Close",
        ",AAPL,MSFT,IBM\n,Last Price,Last Price,Last Price\nDates,PX_LAST,PX_LAST,PX_LAST",
        "Ticker,AAPL,MSFT,IBM\nDate,,,",
    ],
)
def test_tickers_are_found_among_the_header_rows(header, tmp_path):
    dates = list_exchange_sessions("XNYS")[:100]
    closes = pd.DataFrame({name: generate_bars(dates, seed)["close"] for seed, name in enumerate(TICKERS)})
    path = tmp_path / "closes.csv"
    path.write_text(f"{header}\n{closes.to_csv(header=False)}")
    loaded = load(path)
    assert [bars.symbol for bars in loaded] == TICKERS
    for bars in loaded:
        np.testing.assert_array_equal(bars.frame["close"], closes[bars.symbol])
