"""Synthetic predictions tables with a known data-generating process."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS, PREDICTION_COLUMNS


def build_normal_forecast(mean, sigma, last_close, threshold=0.03):
    """Return the forecast columns of a normal return distribution. `threshold` bounds the big moves."""
    cdf = ndtr((np.array([[-np.inf], [-threshold], [0], [threshold], [np.inf]]) - mean) / sigma)
    return {
        "pred_return": mean,
        "pred_close": last_close * (1 + mean),
        "close_lo": last_close * (1 + mean - 1.6449 * sigma),
        "close_hi": last_close * (1 + mean + 1.6449 * sigma),
        "p_up": 1 - cdf[2],
        **dict(zip(CLASS_PROBABILITY_COLUMNS, np.diff(cdf, axis=0), strict=True)),
        "sigma": sigma,
    }


def build_predictions(days=600, symbols=1, seed=0, signal=0.0, noise=0.05, models=("blend",), pooled=False):
    """Return a table in which `models` forecast the true sigma, and the true mean with an error.

    `signal` and `noise` are the standard deviations of that mean and of the error, in sigmas.
    """
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2015-01-02", periods=days + 1)
    zeros, tables = np.zeros(days), []
    for index in range(symbols):
        sigma = 0.018 * np.exp(0.5 * np.sin(np.arange(days) / 25 + index))
        mean = signal * sigma * rng.standard_normal(days)
        returns = mean + sigma * rng.standard_normal(days)
        close = 20 * np.cumprod(1 + returns)
        last_close = close / (1 + returns)
        constant = build_normal_forecast(zeros, zeros + 0.0205, last_close)
        noisy = build_normal_forecast(zeros, sigma * np.exp(0.3 * rng.standard_normal(days)), last_close)
        distribution_columns = ["p_up", *CLASS_PROBABILITY_COLUMNS, "sigma"]
        forecasts = {
            "no-change": {"pred_return": zeros, "pred_close": last_close},
            "frequency": {key: constant[key] for key in distribution_columns},
            "har": {key: noisy[key] for key in distribution_columns},
            "garch": {"sigma": sigma * np.exp(0.4 * rng.standard_normal(days))},
        }
        for model in models:
            predicted_mean = mean + noise * sigma * rng.standard_normal(days)
            forecasts[model] = build_normal_forecast(predicted_mean, sigma, last_close) | (
                {"score": predicted_mean} if pooled else {}
            )
        common_columns = {
            "date": dates[1:],
            "origin_date": dates[:-1],
            "symbol": f"S{index:03}",
            "horizon": 1,
        }
        common_columns |= {"fold": 0, "actual_return": returns, "actual_close": close}
        tables += [
            pd.DataFrame({**common_columns, "model": name, **columns}) for name, columns in forecasts.items()
        ]
    return pd.concat(tables, ignore_index=True).reindex(columns=PREDICTION_COLUMNS)


def round_prices(table, symbols):
    """Replace the closes of `symbols` by prices near 0.10, rounded to a tick of 0.01."""
    coarse = (0.1 * np.exp(table["actual_return"] * 10)).round(2)
    return table.assign(actual_close=table["actual_close"].mask(table["symbol"].isin(symbols), coarse))
