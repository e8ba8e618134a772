"""Statistical properties of the simulated bars."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.simulation import simulate_bars


@pytest.mark.parametrize("autocorrelation", [0, 0.3])
def test_simulated_returns_have_the_requested_autocorrelation(autocorrelation):
    tables = [simulate_bars(2500, seed, autocorrelation=autocorrelation) for seed in range(8)]
    returns = pd.concat([table["pct_chg"] / 100 for table in tables], ignore_index=True)
    assert returns.autocorr() == pytest.approx(autocorrelation, abs=0.03)
    assert abs(returns.mean()) < 4 * returns.sem()
    assert returns.abs().autocorr() > 0.05
    assert np.isclose(returns.abs(), 0.1, atol=0.001).any()
    for table in tables:
        assert (table["high"] >= table[["open", "close"]].max(axis=1)).all()
        assert (table["low"] <= table[["open", "close"]].min(axis=1)).all()
