"""Convert scores to expected returns, with an information coefficient (IC) from earlier forecasts only."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from stocktui.engine.arrays import Floats
from stocktui.engine.data.ranks import rank_rows

# The number of sessions after a trade for which the IC is estimated.
LAG_COUNT = 20
_HALF_LIFE_SESSIONS = 250
# Trading on the part of a score that is gone the next day does not repay its costs. Scores are therefore
# mixed with their exponential moving average, which has this weight and this daily decay.
_AVERAGE_WEIGHT, _AVERAGE_DECAY = 0.7, 0.85
_MIN_SESSION_COUNT = 10
_MAX_STANDARDIZED_RETURN = 4


@dataclass(frozen=True, eq=False)
class ScoreCalibration:
    """Each array has a row per order date, which depends only on returns that ended by its signal date.

    - `standardized_scores`: date x symbol normal quantiles of the smoothed scores, and 0 without a score
    - `information_coefficients`: date x lag. The IC with the one-session return that starts `lag` sessions
      after the trade.
    - `confidence`: from 0 to 1. It is 0 until the IC is more than one standard error above zero.
    """

    standardized_scores: Floats
    information_coefficients: Floats
    confidence: Floats

    @classmethod
    def fit(cls, scores: Floats, forward_returns: Floats, volatility: Floats) -> Self:
        """Row t of `forward_returns` is from the execution price of order date t to that of t + 1."""
        standardized_scores = standardize_scores(_smooth_scores(scores))
        is_known = ~np.isnan(forward_returns) & ~np.isnan(scores)
        counts = is_known.sum(axis=1, keepdims=True)
        divisors = np.maximum(counts, 1)
        returns = np.where(is_known, forward_returns, 0)
        excess_returns = (returns - returns.sum(axis=1, keepdims=True) / divisors) * is_known
        limit = _MAX_STANDARDIZED_RETURN
        outcomes = np.clip(excess_returns / volatility, -limit, limit) / divisors

        date_count = len(scores)
        daily_ics = np.zeros((date_count, LAG_COUNT))
        for lag in range(min(LAG_COUNT, date_count)):
            daily_ics[lag:, lag] = np.einsum(
                "ij,ij->i", standardized_scores[: date_count - lag], outcomes[lag:]
            )

        ics, confidence = np.zeros_like(daily_ics), np.zeros(date_count)
        decay = 0.5 ** (1 / _HALF_LIFE_SESSIONS)
        sums, square_sum, weight_sum, square_weight_sum = np.zeros(LAG_COUNT), 0.0, 0.0, 0.0
        # The return of row t ends in session t + 1, so the first order date that can use it is t + 2.
        for row in range(date_count - 2):
            if counts.item(row) > 1:
                sums = decay * sums + daily_ics[row]
                square_sum = decay * square_sum + daily_ics.item(row, 0) ** 2
                weight_sum, square_weight_sum = decay * weight_sum + 1, decay**2 * square_weight_sum + 1
            if weight_sum >= _MIN_SESSION_COUNT:
                ics[row + 2] = sums / weight_sum
                mean = ics.item(row + 2, 0)
                mean_variance = (square_sum / weight_sum - mean**2) * square_weight_sum / weight_sum**2
                confidence[row + 2] = max(1 - mean_variance / mean**2, 0) if mean > 0 else 0
        return cls(standardized_scores, ics, confidence)

    def compute_expected_returns(self, day: int, volatility: Floats, holding_sessions: int) -> Floats:
        """Return each symbol's expected excess return over the `holding_sessions` after order date `day`."""
        total_ic = max(self.information_coefficients[day, :holding_sessions].sum(), 0)
        expected_returns: Floats = (
            self.confidence[day] * total_ic * volatility * self.standardized_scores[day]
        )
        return expected_returns


def _smooth_scores(scores: Floats) -> Floats:
    smoothed, average = standardize_scores(scores), np.zeros(scores.shape[1])
    for row in smoothed:
        average += (1 - _AVERAGE_DECAY) * (row - average)
        row += _AVERAGE_WEIGHT * (average - row)
    return np.where(np.isnan(scores), np.nan, smoothed)


def standardize_scores(scores: Floats) -> Floats:
    """Return the normal quantile of each score's rank within its row, or 0 where the score is NaN."""
    counts = np.count_nonzero(~np.isnan(scores), axis=1, keepdims=True)
    standardized: Floats = np.nan_to_num(scipy.special.ndtri(rank_rows(scores) / (counts + 1)))
    return standardized
