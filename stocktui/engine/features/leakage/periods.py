"""Detection of a weekly or monthly statistic that is repeated on every day of its period.

A short file has too few periods for a regression with controls, but a near-exact match needs only a few.
"""

import numpy as np
import pandas as pd

from stocktui.engine.data.bars import Bars
from stocktui.engine.features.leakage.statistics import MIN_Z_SCORE
from stocktui.engine.features.leakage.targets import standardize_ranks

MIN_PERIOD_COUNT = 10
MIN_CORRELATION = 0.93
# The limit on the coefficient of variation of the period lengths.
_MAX_LENGTH_VARIATION = 0.35


def has_regular_periods(is_period_start: np.ndarray) -> bool:
    """Return whether the periods have similar lengths, as calendar periods do and rolling extremes do not."""
    lengths = np.diff(np.flatnonzero(is_period_start))
    return len(lengths) >= MIN_PERIOD_COUNT and bool(lengths.std() < _MAX_LENGTH_VARIATION * lengths.mean())


def compute_period_changes(bars: Bars, is_period_start: np.ndarray) -> pd.DataFrame:
    """Return the change of each statistic from the previous period, with one row per period."""
    periods = bars.frame.assign(returns=bars.returns).groupby(is_period_start.cumsum())
    statistics = {
        "return": periods["returns"].sum(),
        "volatility": periods["returns"].std(),
        "last close": periods["close"].last(),
        "mean close": periods["close"].mean(),
        "high": periods["high"].max(),
        "low": periods["low"].min(),
        "total volume": periods["volume"].sum(),
        "mean volume": periods["volume"].mean(),
    }
    # Period 0 precedes the first start.
    return pd.DataFrame(statistics).loc[1:].diff()


def match_period_statistic(values: np.ndarray, changes: pd.DataFrame) -> tuple[str, float, float]:
    """Return the name, rank correlation and score of the column of `changes` that best matches `values`."""
    ranks = standardize_ranks(np.column_stack([np.diff(values), changes[1:]]))
    counts = changes.notna().sum().to_numpy()
    coefficients = (ranks[:, 0] @ ranks[:, 1:] / np.sqrt(len(ranks) * counts.clip(1))).clip(-0.9999, 0.9999)
    thresholds = np.maximum(np.arctanh(MIN_CORRELATION), MIN_Z_SCORE / np.sqrt((counts - 3).clip(1)))
    scores = np.arctanh(np.abs(coefficients)) / thresholds
    best_index = scores.argmax()
    return changes.columns[best_index], coefficients[best_index], scores[best_index]
