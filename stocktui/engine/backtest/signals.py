"""Align one model's stored forecasts with each symbol's bars."""

from collections.abc import Iterable
from typing import NamedTuple

import bottleneck
import numpy as np
import pandas as pd

from stocktui.engine.arrays import DateArray, Floats, to_date_array
from stocktui.engine.backtest.market_data import SymbolMarketData
from stocktui.engine.portfolio.strategies import Signals

SIGNAL_COLUMNS = list(Signals._fields)


class SymbolSignals(NamedTuple):
    """`values` has one element per close for each of `SIGNAL_COLUMNS`. `test_dates` are the target dates."""

    values: dict[str, Floats]
    test_dates: DateArray


def align_signals(
    forecasts: pd.DataFrame, symbol_data: Iterable[SymbolMarketData], horizon: int
) -> dict[str, SymbolSignals]:
    """Return the signals by symbol. A close without a forecast reuses one at most `horizon` bars old.

    Of several rows with the same symbol and origin date, the first is used.
    """
    origin_dates, test_dates = to_date_array(forecasts["origin_date"]), to_date_array(forecasts["date"])
    columns = {name: forecasts[name].to_numpy(float) for name in SIGNAL_COLUMNS}
    rows_by_symbol = forecasts.groupby("symbol", sort=False).indices
    signals = {}
    for data in symbol_data:
        rows = np.asarray(rows_by_symbol.get(data.symbol, []), np.intp)
        _, bar_indices, matches = np.intersect1d(data.dates, origin_dates[rows], return_indices=True)
        rows = rows[matches]
        values = {}
        for name, column in columns.items():
            aligned = np.full(len(data.dates), np.nan)
            aligned[bar_indices] = column[rows]
            values[name] = bottleneck.push(aligned, horizon)
        signals[data.symbol] = SymbolSignals(values, test_dates[rows])
    return signals
