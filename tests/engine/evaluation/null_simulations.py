"""Simulate the null hypothesis: forecasts that are exactly as good as their baselines."""

import numpy as np
from scipy.signal import lfilter

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS
from stocktui.engine.core.return_classes import classify_returns
from stocktui.engine.data.panel import Panel
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.verdicts import compute_primary_verdicts
from tests.engine.evaluation.builders import build_normal_forecast


def simulate_null_predictions(seed, config, days=1000, symbols=1):
    """Simulate heavy-tailed returns with volatility clustering. A market factor has half of each variance."""
    rng, horizon = np.random.default_rng(seed), config.horizon

    def draw_correlated(draw, length=days):
        return (draw((1, length)) + draw((symbols, length))) / np.sqrt(2)

    def draw_ar1(autocorrelation):
        noise = draw_correlated(rng.standard_normal, days + 100)
        return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise)[:, 100:].ravel()

    daily_shocks = draw_correlated(lambda size: rng.standard_t(5, size) * np.sqrt(0.6), days + horizon - 1)
    shock = np.lib.stride_tricks.sliding_window_view(daily_shocks, horizon, axis=1).sum(axis=2).ravel()
    scale = 0.018 * np.exp(0.3 * draw_ar1(0.97))
    sigma = scale * np.sqrt(horizon)
    # So small a forecast adds a negligible squared error, so it ties with the random walk.
    tiny_forecast = 1e-4 * sigma * draw_ar1(0.5)
    returns = scale * shock
    zeros = np.zeros(days * symbols)

    def build_noisy_forecast():
        forecast = build_normal_forecast(
            zeros, sigma * np.exp(0.2 * draw_ar1(0.7)), 1, config.class_thresholds[1]
        )
        return {name: forecast[name] for name in (*CLASS_PROBABILITY_COLUMNS, "sigma")}

    forecasts = {
        "blend": {**build_noisy_forecast(), "p_up": 0.5 + 0.02 * draw_ar1(0.7), "pred_return": tiny_forecast},
        "frequency": {**build_noisy_forecast(), "p_up": zeros + 0.51},
        "har": build_noisy_forecast(),
    }
    dates = np.arange(days).astype("datetime64[D]")
    return AlignedPredictions(
        panel=Panel.from_bar_dates({f"S{index}": dates for index in range(symbols)}),
        horizon=horizon,
        class_labels=classify_returns(returns, config.class_thresholds),
        actual_return=returns,
        actual_close=1 + returns,
        distorted=zeros > 0,
        coarse_tick=zeros > 0,
        forecasts=forecasts,
    )


def measure_false_positive_rates(repeats, days=1000, symbols=1, horizon=1):
    """Return, by target, the fraction of `repeats` null simulations whose result is "beats_baseline"."""
    config = RunConfig.from_settings(horizon=horizon)
    simulations = [
        compute_primary_verdicts(simulate_null_predictions(seed, config, days, symbols), config)
        for seed in range(repeats)
    ]
    return {
        target: np.mean([verdicts[target].result == "beats_baseline" for verdicts in simulations])
        for target in simulations[0]
    }
