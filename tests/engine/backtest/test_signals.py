import numpy as np
import pandas as pd
import pytest

from stocktui.engine.backtest.market_data import SymbolMarketData
from stocktui.engine.backtest.signals import SIGNAL_COLUMNS, align_signals
from tests.engine.backtest.builders import build_random_forecasts, load_simulated_bars


@pytest.mark.parametrize("horizon", [1, 2, 5])
def test_alignment_matches_pandas(horizon):
    stocks = [load_simulated_bars(seed) for seed in range(3)]
    # The last symbol has no forecasts, and the others have gaps and duplicates.
    tables = [build_random_forecasts(bars, seed) for bars in stocks[:2] for seed in range(2)]
    forecasts = pd.concat(tables).sample(frac=0.2, random_state=horizon)
    signals = align_signals(forecasts, map(SymbolMarketData, stocks), horizon)
    for bars in stocks:
        rows = forecasts[forecasts["symbol"] == bars.symbol].drop_duplicates("origin_date")
        expected = (
            rows.set_index("origin_date")[SIGNAL_COLUMNS].reindex(bars.frame.index).ffill(limit=horizon)
        )
        for column in SIGNAL_COLUMNS:
            np.testing.assert_array_equal(signals[bars.symbol].values[column], expected[column])
