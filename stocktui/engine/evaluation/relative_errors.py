"""Relative errors of price forecasts."""

import pandas as pd


def compute_relative_errors(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return `pred_close / actual_close - 1` for one symbol, with a row per date and a column per model."""
    rows = predictions.dropna(subset=["actual_return", "pred_close"])
    errors = rows.assign(error=rows["pred_close"] / rows["actual_close"] - 1)
    return errors.pivot(index="date", columns="model", values="error")
