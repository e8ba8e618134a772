"""Likelihood-ratio tests of a sequence of VaR breaches."""

import math
from dataclasses import dataclass

import numpy as np

from stocktui.engine.arrays import BoolArray


@dataclass(frozen=True)
class CoverageTest:
    """The breaches of the VaR at `confidence`. A p-value is NaN if there are too few days to compute it.

    Kupiec's test is of the breach rate. Christoffersen's independence test is of a breach's dependence on
    the previous day's, and his conditional coverage test is of both together.
    """

    confidence: float
    day_count: int
    breach_count: int
    kupiec_p_value: float
    independence_p_value: float
    conditional_coverage_p_value: float

    @property
    def breach_rate(self) -> float:
        return self.breach_count / self.day_count if self.day_count else math.nan

    @property
    def expected_breach_count(self) -> float:
        return self.day_count * (1 - self.confidence)


def run_coverage_test(is_breach: BoolArray, confidence: float) -> CoverageTest:
    """Test whether the days in `is_breach` are independent breaches with probability 1 - `confidence`."""
    day_count, breach_count = len(is_breach), int(is_breach.sum())
    if day_count < 2:
        return CoverageTest(confidence, day_count, breach_count, math.nan, math.nan, math.nan)
    counts = np.array([day_count - breach_count, breach_count])
    nominal_likelihood = float(counts @ np.log([confidence, 1 - confidence]))
    rate_statistic = max(2 * (_compute_log_likelihood(counts) - nominal_likelihood), 0)
    # Element (i, j) counts the days in state j that follow a day in state i.
    transitions = np.bincount(2 * is_breach[:-1] + is_breach[1:], minlength=4).reshape(2, 2)
    markov_likelihood = sum(map(_compute_log_likelihood, transitions))
    independence_statistic = max(2 * (markov_likelihood - _compute_log_likelihood(transitions.sum(0))), 0)
    # The p-values are the chi-squared tails with 1, 1 and 2 degrees of freedom, in closed form.
    return CoverageTest(
        confidence,
        day_count,
        breach_count,
        kupiec_p_value=math.erfc(math.sqrt(rate_statistic / 2)),
        independence_p_value=math.erfc(math.sqrt(independence_statistic / 2)),
        conditional_coverage_p_value=math.exp(-(rate_statistic + independence_statistic) / 2),
    )


def _compute_log_likelihood(counts: np.ndarray) -> float:
    """Return the Bernoulli log-likelihood of the two `counts` at their own frequencies."""
    counts = counts[counts > 0]
    return float(counts @ np.log(counts / counts.sum()))
