"""The covariance of one session's returns: a statistical factor model, scaled to volatility forecasts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.process_state import isolate_process_state

# The daily volatility of a symbol or market without enough history for an estimate.
DEFAULT_VOLATILITY = 0.02
_MAX_COMPONENT_COUNT = 20
_MIN_OBSERVATIONS_PER_COMPONENT = 10
_MIN_OBSERVATION_COUNT = 20
# A symbol's estimates are shrunk toward the members' mean, which has the weight of this many sessions.
_PRIOR_SESSION_COUNT = 20
_MAX_STANDARDIZED_RESIDUAL = 4
# The factors explain at most this fraction of a symbol's forecast variance.
_MAX_COMMON_FRACTION = 0.9
_MIN_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix `loadings @ loadings.T + diag(specific_variance)`, with a row of `loadings` per symbol.

    The factors are uncorrelated and have unit variance. The first is the index.
    """

    loadings: Floats
    specific_variance: Floats


@dataclass(frozen=True, eq=False)
class FactorModel:
    """The index and the principal components of the residuals, as estimated on one window of sessions.

    The residuals are relative to the index, so the leading component is the difference between the typical
    member and the largest ones. A limit on tracking risk therefore controls size without market values.
    """

    loadings: Floats
    variance: Floats

    @classmethod
    @isolate_process_state()
    def fit(cls, returns: Floats, index_returns: Floats, is_member: BoolArray) -> Self:
        """`returns` is session x symbol, with NaN where it is unknown. Only members define the factors."""
        is_observed = ~np.isnan(returns) & ~np.isnan(index_returns)[:, None]
        counts = is_observed.sum(axis=0)
        is_fitted = is_member & (counts >= _MIN_OBSERVATION_COUNT)
        if not is_fitted.any():
            variance = np.full(len(counts), DEFAULT_VOLATILITY**2)
            return cls(np.sqrt(variance / 2)[:, None], variance)

        def shrink_estimates(estimates: Floats) -> Floats:
            weights = counts / (counts + _PRIOR_SESSION_COUNT)
            prior = estimates[..., is_fitted].mean(axis=-1, keepdims=True)
            shrunk: Floats = weights * estimates + (1 - weights) * prior
            return shrunk

        index_volatility = float(np.sqrt(np.nanmean(index_returns**2) + _MIN_VARIANCE))
        index_factor = np.nan_to_num(index_returns) / index_volatility
        returns, divisors = np.where(is_observed, returns, 0), np.maximum(counts, 1)
        index_loadings = index_factor @ returns / np.maximum(index_factor**2 @ is_observed, 1)
        residuals = (returns - np.outer(index_factor, index_loadings)) * is_observed
        scales = np.sqrt(_sum_squares(residuals.T) / divisors + _MIN_VARIANCE)
        standardized = np.clip(residuals / scales, -_MAX_STANDARDIZED_RESIDUAL, _MAX_STANDARDIZED_RESIDUAL)
        components = _find_components(standardized[:, is_fitted])
        loadings = np.vstack([index_loadings, components.T @ standardized / divisors * scales])
        variance = shrink_estimates(_sum_squares(returns.T) / divisors) + _MIN_VARIANCE
        return cls(shrink_estimates(loadings).T.copy(), variance)

    def scale_to_forecasts(self, volatility: Floats, is_member: BoolArray) -> Covariance:
        """Return the covariance whose diagonal is `volatility` squared.

        The loadings follow the members' mean forecast, so that one symbol's noise does not move its beta.
        """
        variance = volatility**2 + _MIN_VARIANCE
        scale = float(np.sqrt(variance / self.variance)[is_member].mean()) if is_member.any() else 1.0
        common_variance = _sum_squares(self.loadings) * scale**2 + _MIN_VARIANCE
        symbol_scales = scale * np.sqrt(np.minimum(_MAX_COMMON_FRACTION * variance / common_variance, 1))
        loadings = self.loadings * symbol_scales[:, None]
        return Covariance(loadings, variance - _sum_squares(loadings))


def _find_components(standardized: Floats) -> Floats:
    """Return session x component series of unit variance. The time is linear in the number of symbols."""
    session_count, symbol_count = standardized.shape
    count = min(min(session_count, symbol_count) // _MIN_OBSERVATIONS_PER_COMPONENT, _MAX_COMPONENT_COUNT)
    _, vectors = np.linalg.eigh(standardized @ standardized.T)
    components: Floats = vectors[:, ::-1][:, : max(count, symbol_count > 1)] * np.sqrt(session_count)
    return components


def _sum_squares(matrix: Floats) -> Floats:
    sums: Floats = np.einsum("ij,ij->i", matrix, matrix)
    return sums
