"""Significance tests. Each is one-sided at 5% by default, so its confidence interval covers 90%.

They run after every run and every change of an instant setting, so they avoid statsmodels and arch, which
take seconds to import. The test suite checks them against those libraries.
`scipy.special` is loaded on first use, so reading a stored result does not import it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import NDArray

from stocktui.engine.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05

_MIN_TEST_DAYS = 100
_MIN_NON_OVERLAPPING_PERIODS = 25
_RESAMPLE_COUNT = 1000
_MIN_BOOTSTRAP_BLOCKS = 4
# The standard normal quantiles of a one-sided test at 5% with a power of 80%.
_Z_SIGNIFICANCE, _Z_POWER = 1.645, 0.842
# Below this test statistic, the estimated sample size is too large to be useful.
_MIN_STATISTIC_FOR_POWER = 0.01


@dataclass(frozen=True)
class MeanTestResult:
    """A test of the mean of a daily series, with its confidence interval from `lower` to `upper`.

    `p_above` is the p-value for the alternative that the mean is above 0, and `p_below` for below 0.
    """

    day_count: int
    mean: float
    standard_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    statistic: float = math.nan
    p_above: float = 1.0
    p_below: float = 1.0


def get_min_test_days(horizon: int) -> int:
    """Return the smallest number of test days for which these tests are reliable."""
    return max(_MIN_TEST_DAYS, _MIN_NON_OVERLAPPING_PERIODS * horizon)


def get_lag_count(day_count: int, horizon: int) -> int:
    """Return the Newey-West lag count. Bartlett weights decay, so it far exceeds the forecasts' overlap."""
    return min(day_count - 1, max(math.ceil(day_count ** (1 / 3)), 4 * (horizon - 1)))


def run_mean_test(series: Floats, horizon: int = 1, level: float = SIGNIFICANCE_LEVEL) -> MeanTestResult:
    """Run a t-test with a Newey-West variance. On loss differences this is the Diebold-Mariano test.

    It applies the Harvey-Leybourne-Newbold correction, and uses the equivalent degrees of freedom of the
    Bartlett kernel. `level` is the significance level of each tail.
    """
    day_count = len(series)
    mean = float(np.mean(series)) if day_count else math.nan
    if day_count <= 2 * horizon:
        return MeanTestResult(day_count=day_count, mean=mean)
    bandwidth = get_lag_count(day_count, horizon) + 1
    # The sum of squared moving sums weights the autocovariances by the Bartlett kernel.
    moving_sums = np.convolve(series - mean, np.ones(bandwidth))
    correction = (day_count + 1 - 2 * horizon + horizon * (horizon - 1) / day_count) / day_count
    standard_error = math.sqrt(moving_sums @ moving_sums / bandwidth / correction) / day_count
    if standard_error == 0:
        return MeanTestResult(
            day_count=day_count,
            mean=mean,
            standard_error=0,
            lower=mean,
            upper=mean,
            p_above=float(mean <= 0),
            p_below=float(mean >= 0),
        )
    degrees_of_freedom = 1.5 * day_count / bandwidth
    statistic = mean / standard_error
    margin = standard_error * float(scipy.special.stdtrit(degrees_of_freedom, 1 - level))
    return MeanTestResult(
        day_count=day_count,
        mean=mean,
        standard_error=standard_error,
        lower=mean - margin,
        upper=mean + margin,
        statistic=statistic,
        p_above=float(scipy.special.stdtr(degrees_of_freedom, -statistic)),
        p_below=float(scipy.special.stdtr(degrees_of_freedom, statistic)),
    )


def run_bootstrap_test(series: Floats, horizon: int = 1, level: float = SIGNIFICANCE_LEVEL) -> MeanTestResult:
    """Return the more conservative of `run_mean_test` and a studentised circular block bootstrap.

    Differences of QLIKE or log loss are skewed: a forecast that underestimates the variance gains a little
    on most days and loses much on a few. A t-test alone rejects too often on such a series.
    """
    t_test = run_mean_test(series, horizon, level)
    block_length = get_lag_count(t_test.day_count, horizon) + 1
    if not t_test.standard_error > 0 or t_test.day_count < _MIN_BOOTSTRAP_BLOCKS * block_length:
        return t_test
    statistics = _resample_t_statistics(series - t_test.mean, block_length)
    tail_count = round(level * _RESAMPLE_COUNT)
    return replace(
        t_test,
        lower=min(t_test.lower, t_test.mean - t_test.standard_error * statistics[-tail_count]),
        upper=max(t_test.upper, t_test.mean - t_test.standard_error * statistics[tail_count - 1]),
        p_above=max(t_test.p_above, float(np.mean(statistics >= t_test.statistic))),
        p_below=max(t_test.p_below, float(np.mean(statistics <= t_test.statistic))),
    )


def _resample_t_statistics(centred: Floats, block_length: int) -> Floats:
    """Return the sorted t-statistics of circular block resamples of the zero-mean series `centred`."""
    wrapped = np.concatenate([centred, centred[: block_length - 1]])
    block_sums = np.convolve(wrapped, np.ones(block_length), "valid")
    samples = block_sums[_draw_block_starts(len(centred), block_length)]
    block_count, means = samples.shape[1], samples.mean(axis=1)
    variances = np.einsum("ij,ij->i", samples, samples) / block_count - means**2
    # A resample of identical blocks has no variance, and must not divide by 0.
    min_variance = 1e-12 * block_sums.var() + 1e-300
    return np.sort(means / np.sqrt(np.maximum(variances, min_variance) / (block_count - 1)))


@lru_cache(maxsize=8)
def _draw_block_starts(day_count: int, block_length: int) -> NDArray[np.int64]:
    # The seed is fixed so that the same forecasts always get the same verdict.
    return np.random.default_rng(0).integers(day_count, size=(_RESAMPLE_COUNT, day_count // block_length))


def run_pesaran_timmermann_test(actual_up: Floats, predicted_up: Floats) -> tuple[float, float]:
    """Return the statistic and p-value for a positive association of two serially independent 0/1 series."""
    statistic = math.sqrt(len(actual_up)) * float(np.corrcoef(actual_up, predicted_up)[0, 1])
    return statistic, float(scipy.special.ndtr(-statistic))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return Holm-adjusted p-values, which are valid under any dependence between the tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def estimate_required_days(test: MeanTestResult) -> int | None:
    """Return the test days, to two significant digits, that detect the measured gain with 80% power."""
    if not test.statistic > _MIN_STATISTIC_FOR_POWER:
        return None
    day_count = test.day_count * ((_Z_SIGNIFICANCE + _Z_POWER) / test.statistic) ** 2
    return int(float(f"{day_count:.2g}"))
