"""The look-ahead screen's regression data: controls known at each close, and later outcomes."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stocktui.engine.arrays import Floats32
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.ranks import rank_rows
from stocktui.engine.features.daily_series import DailySeries, compute_rolling_mean

WINDOW_LENGTHS = (2, 3, 5, 10, 20, 60)


@dataclass(frozen=True)
class Outcome:
    """A daily series whose later values a column may contain.

    `max_lead` is the latest single day tested. `min_effect` is the smallest partial correlation reported:
    legitimate inputs predict volatility and volume far better than returns.
    """

    name: str
    max_lead: int
    min_effect: float
    window_lengths: tuple[int, ...] = ()


RETURN = Outcome("return", 260, 0.15, WINDOW_LENGTHS)
ABSOLUTE_RETURN = Outcome("absolute return", 66, 0.25, WINDOW_LENGTHS)
VOLATILITY = Outcome("volatility", 66, 0.4, WINDOW_LENGTHS)
OPENING_GAP = Outcome("opening gap", 5, 0.5)
VOLUME = Outcome("volume", 22, 0.6)
OUTCOMES = (RETURN, ABSOLUTE_RETURN, VOLATILITY, OPENING_GAP, VOLUME)


@dataclass(frozen=True)
class Target:
    """`outcome` over the `length` trading days that end `lead` days after a row."""

    outcome: Outcome
    lead: int
    length: int = 1

    def format_description(self) -> str:
        if self.length > 1:
            return f"the {self.outcome.name} of the next {self.length} days"
        if self.lead == 1:
            return f"the {self.outcome.name} of the next day"
        return f"the {self.outcome.name} {self.lead} days later"


TARGETS = [
    target
    for outcome in OUTCOMES
    for target in (
        *(Target(outcome, lead) for lead in range(1, outcome.max_lead + 1)),
        *(Target(outcome, length, length) for length in outcome.window_lengths),
    )
]


@dataclass(frozen=True)
class RegressionData:
    """A row for each bar. `targets` has a column for each of `TARGETS`, with 0 for an unknown value."""

    controls: Floats32
    targets: Floats32


def standardize_ranks(values: np.ndarray) -> Floats32:
    """Return each column's ranks, scaled to mean 0 and variance 1. NaN and constant columns become 0."""
    is_missing = ~np.isfinite(values)
    ranks = rank_rows(values.T).T
    counts = (~is_missing).sum(axis=0, dtype=np.float32)
    ranks -= (counts + 1) / 2
    ranks[is_missing] = 0
    deviations = np.sqrt((ranks**2).sum(axis=0) / np.maximum(counts, 1))
    ranks /= np.maximum(deviations, 1e-6)
    return ranks


def compute_basis(controls: Floats32) -> Floats32:
    """Return an orthonormal basis of the column space of `controls`, which may be rank-deficient."""
    controls_float64 = controls.astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(controls_float64.T @ controls_float64)
    is_nonzero = eigenvalues > 1e-8 * eigenvalues[-1]
    return (controls_float64 @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))).astype(
        np.float32
    )


def build_regression_data(bars: Bars) -> RegressionData:
    """Return the controls and targets for `bars`.

    A single-day target is the outcome's residual after regression on the previous day's controls.
    """
    series = DailySeries(bars)
    with np.errstate(all="ignore"):
        controls = _build_controls(series)
        prior_sigma = series.daily_sigma.shift()
        daily_values = {
            RETURN: series.log_return / prior_sigma,
            ABSOLUTE_RETURN: series.log_return**2,
            VOLATILITY: series.range_variance,
            OPENING_GAP: series.gap / prior_sigma,
            VOLUME: series.volume / compute_rolling_mean(series.volume, 22).shift(),
        }
    basis, blocks = compute_basis(controls), []
    for outcome, values in daily_values.items():
        sums = [values.rolling(length).sum().shift(-length) for length in (1, *outcome.window_lengths)]
        ranks = standardize_ranks(np.column_stack(sums))
        innovations = ranks[:, 0] - basis @ (basis.T @ ranks[:, 0])
        innovations /= max(float(innovations.std()), 1e-6)
        padded = np.pad(innovations, (0, outcome.max_lead - 1))
        blocks += [sliding_window_view(padded, outcome.max_lead), ranks[:, 1:]]
    return RegressionData(controls, np.hstack(blocks))


def _build_controls(series: DailySeries) -> Floats32:
    """Return an intercept and the standardized ranks of past returns, candles, volatility and volume."""
    returns, close, sigma = series.log_return, series.close, series.daily_sigma
    controls = [
        *(returns.shift(lag) for lag in (0, 1, 2)),
        *(compute_rolling_mean(returns, window) / sigma for window in (5, 22, 66)),
        *(close / compute_rolling_mean(close, window) for window in (5, 22)),
        *(compute_rolling_mean(series.range_variance, window) for window in (1, 5, 22, 66)),
        *(compute_rolling_mean(returns**2, window) for window in (1, 5, 22)),
        (close - series.low) / (series.high - series.low),
        series.gap,
        series.volume / compute_rolling_mean(series.volume, 22),
    ]
    return np.column_stack([np.ones(len(close), np.float32), standardize_ranks(np.column_stack(controls))])
