import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.evaluation.metrics import compute_qlike_losses


@pytest.mark.parametrize("columns", [None, ["ts_code", "trade_date", "close"]])
def test_volatility_baselines_stay_near_the_constant_sigma_on_a_short_history(columns):
    frames = [simulate_bars(300, seed, f"SIM{seed:03}", events=False) for seed in range(8)]
    frames = [frame[columns or frame.columns] for frame in frames]
    table = stocktui.run(frames, preset="quick", models="linear", features="return_1").predictions()
    table["qlike"] = compute_qlike_losses(table["actual_return"], table["sigma"])
    losses = table.pivot_table("qlike", "symbol", "model")
    sigmas = table.pivot_table("sigma", ["symbol", "date"], "model")
    for model in ("har", "garch"):
        loss_reductions = losses["frequency"] - losses[model]
        assert loss_reductions.mean() > -0.02 and loss_reductions.min() > -0.3
        assert pd.Series(np.log(sigmas[model] / sigmas["frequency"])).abs().max() < np.log(4)
