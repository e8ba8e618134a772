"""A return distribution with a given mean, sigma and up probability, so that all forecast columns agree."""

from dataclasses import dataclass
from math import gamma
from typing import Self

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS, INTERVAL_COVERAGE
from stocktui.engine.models.forecast import compute_up_probability

# A lookup table of Weibull shape parameters and their ratios of mean square to squared mean.
_WEIBULL_SHAPES = np.linspace(2.5, 0.6, 96)
_MOMENT_RATIOS = [gamma(1 + 2 / shape) / gamma(1 + 1 / shape) ** 2 for shape in _WEIBULL_SHAPES]
_UP_PROBABILITY_RANGE = (0.2, 0.8)
# The largest probability mass that a model's up probability may move across the mean.
_MAX_SKEW = 0.1


@dataclass(frozen=True)
class DistributionShape:
    """A two-sided Weibull distribution of standardised returns, with a shape parameter for each side."""

    up_probability: float
    upper_shape: float
    lower_shape: float

    @classmethod
    def fit(cls, returns: Floats) -> Self:
        """Estimate the shape of the standardised `returns` by the method of moments."""
        up_probability = np.clip((np.sum(returns >= 0) + 1) / (len(returns) + 2), *_UP_PROBABILITY_RANGE)
        return cls(
            up_probability=float(up_probability),
            upper_shape=_estimate_weibull_shape(returns[returns > 0]),
            lower_shape=_estimate_weibull_shape(-returns[returns < 0]),
        )

    def build_distribution(
        self, mean: Floats, sigma: Floats, up_probability: Floats | None = None
    ) -> ReturnDistribution:
        """Return a distribution for each row, skewed toward `up_probability` where that is given."""
        unskewed = ReturnDistribution(self, mean, sigma, np.full(len(mean), self.up_probability))
        if up_probability is None:
            return unskewed
        skew = np.nan_to_num(up_probability - (1 - unskewed.cdf(0))).clip(-_MAX_SKEW, _MAX_SKEW)
        return ReturnDistribution(self, mean, sigma, self.up_probability + skew)

    def infer_sigma(self, tail_probability: Floats, thresholds: tuple[float, float]) -> Floats:
        """Return the sigma at which a zero-mean return is outside `thresholds` with `tail_probability`."""
        lower, upper = thresholds
        sigmas = np.geomspace(0.1, 10, 200) * (upper - lower) / 2
        grid = self.build_distribution(np.zeros_like(sigmas), sigmas)
        return np.interp(tail_probability, grid.cdf(lower) + 1 - grid.cdf(upper), sigmas)


def _estimate_weibull_shape(magnitudes: Floats) -> float:
    if not len(magnitudes):
        return 1.0
    moment_ratio = np.mean(magnitudes**2) / np.mean(magnitudes) ** 2
    return float(np.interp(moment_ratio, _MOMENT_RATIOS, _WEIBULL_SHAPES))


class ReturnDistribution:
    """A distribution per row with exactly `mean` and `sigma`, and probability `upper_mass` above the mean."""

    def __init__(self, shape: DistributionShape, mean: Floats, sigma: Floats, upper_mass: Floats) -> None:
        self.shape, self.mean, self.upper_mass = shape, mean, upper_mass
        # With these scales the expected deviations of the two sides cancel.
        upper_scale = 1 / (upper_mass * gamma(1 + 1 / shape.upper_shape))
        lower_scale = 1 / ((1 - upper_mass) * gamma(1 + 1 / shape.lower_shape))
        variance = upper_mass * upper_scale**2 * gamma(1 + 2 / shape.upper_shape)
        variance += (1 - upper_mass) * lower_scale**2 * gamma(1 + 2 / shape.lower_shape)
        self.upper_scale = upper_scale * sigma / np.sqrt(variance)
        self.lower_scale = lower_scale * sigma / np.sqrt(variance)

    def cdf(self, value: float) -> Floats:
        distance = np.abs(value - self.mean)
        lower_tail = (1 - self.upper_mass) * np.exp(
            -((distance / self.lower_scale) ** self.shape.lower_shape)
        )
        upper_tail = self.upper_mass * np.exp(-((distance / self.upper_scale) ** self.shape.upper_shape))
        return np.where(value < self.mean, lower_tail, 1 - upper_tail)

    def compute_quantile(self, level: float) -> Floats:
        lower_mass = 1 - self.upper_mass
        lower_distance = np.abs(np.log(level / lower_mass)) ** (1 / self.shape.lower_shape)
        upper_distance = np.abs(np.log((1 - level) / self.upper_mass)) ** (1 / self.shape.upper_shape)
        return self.mean + np.where(
            level < lower_mass, -self.lower_scale * lower_distance, self.upper_scale * upper_distance
        )

    def compute_class_probabilities(self, thresholds: tuple[float, float]) -> Floats:
        cumulative = np.column_stack([self.cdf(thresholds[0]), self.cdf(0), self.cdf(thresholds[1])])
        return np.diff(cumulative, prepend=0, append=1)


def complete_forecast(
    forecast: pd.DataFrame, shape: DistributionShape, thresholds: tuple[float, float]
) -> pd.DataFrame:
    """Return `forecast` with the interval bounds `low` and `high`, and class probabilities if it has none."""
    mean, sigma, up_probability = (forecast[name].to_numpy() for name in ("mean", "sigma", "up"))
    distribution = shape.build_distribution(mean, sigma, up_probability)
    tail_probability = (1 - INTERVAL_COVERAGE) / 2
    completed = forecast.assign(
        low=np.maximum(distribution.compute_quantile(tail_probability), -1),
        high=distribution.compute_quantile(1 - tail_probability),
    )
    if forecast[CLASS_PROBABILITY_COLUMNS[0]].isna().all() and not np.isnan(mean + sigma).all():
        probabilities = distribution.compute_class_probabilities(thresholds)
        completed[CLASS_PROBABILITY_COLUMNS] = probabilities
        completed["up"] = compute_up_probability(probabilities)
    return completed
