"""The evaluation of a factor by how it orders the dates of each symbol, if there is no cross-section."""

import math
from typing import ClassVar

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.ranks import FloatMatrix, SortedMatrix
from stocktui.engine.evaluation.factor_statistics import (
    MAX_QUANTILE_COUNT,
    FactorInputs,
    FactorMode,
    FactorStatistics,
    YearStatistics,
    fit_known_factors,
    get_direction,
    get_years,
)
from stocktui.engine.evaluation.rank_ic import RankIc, compute_rank_ic
from stocktui.engine.evaluation.row_statistics import (
    MIN_SYMBOL_COUNT,
    average_known,
    centre_rows,
    compute_quantile_means,
    count_cells,
)
from stocktui.engine.evaluation.significance import MeanTestResult

# A value is ranked among the earlier ones only once there are this many.
_MIN_HISTORY_COUNT = 60


class TimeSeriesAnalyser:
    """Works on symbol x date matrices.

    A daily IC is the product of the standardised factor and return, so that its mean is their correlation.
    """

    mode: ClassVar[FactorMode] = "time_series"

    def __init__(self, inputs: FactorInputs) -> None:
        self._inputs = inputs
        self._years = get_years(inputs.panel)
        self._returns = {horizon: self._to_matrix(returns) for horizon, returns in inputs.returns.items()}
        known_factors = [SortedMatrix(self._to_matrix(values)) for values in inputs.known_factors.values()]
        self._known_ranks = np.stack([item.compute_ranks(item.is_known) for item in known_factors], axis=1)

    def _to_matrix(self, values: FloatMatrix) -> Floats:
        matrix = self._inputs.panel.to_matrix(values).T
        return np.ascontiguousarray(np.where(np.isfinite(matrix), matrix, np.nan), float)

    def compute_statistics(self, values: FloatMatrix) -> FactorStatistics:
        factor, returns = self._to_matrix(values), self._returns[1]
        daily_rank_ics = {
            horizon: _compute_daily_rank_ic(factor, horizon_returns)
            for horizon, horizon_returns in self._returns.items()
        }
        decay = {horizon: compute_rank_ic(daily, horizon) for horizon, daily in daily_rank_ics.items()}
        daily_ic = _compute_daily_ic(factor, returns)
        # Each value's percentile among the values up to its date, which a trader would have known.
        history = pd.DataFrame(factor.T).expanding(_MIN_HISTORY_COUNT)
        percentiles = ((history.rank() - 0.5) / history.count()).to_numpy().T
        quantiles = np.where(
            np.isnan(percentiles + returns), -1, np.nan_to_num(percentiles) * MAX_QUANTILE_COUNT
        ).astype(np.int8)
        daily_spread, daily_cost, turnover = self._trade_extreme_quantiles(quantiles, decay[1])
        correlations, residual = self._compare_with_known_factors(factor)
        return FactorStatistics(
            ic=compute_rank_ic(daily_ic, 1),
            rank_ic=decay[1],
            confirmation=_run_recursive_test(percentiles, returns),
            by_year={
                int(year): _evaluate_year(factor[:, self._years == year], returns[:, self._years == year])
                for year in np.unique(self._years[~np.isnan(daily_ic)])
            },
            decay=decay,
            daily_ic=daily_ic,
            daily_rank_ic=daily_rank_ics[1],
            quantile_returns=average_known(
                compute_quantile_means(quantiles, returns, MAX_QUANTILE_COUNT)
            ).tolist(),
            daily_spread=daily_spread,
            daily_cost=daily_cost,
            turnover=turnover,
            coverage=float(np.isfinite(values).mean()),
            correlations=dict(zip(self._inputs.known_factors, correlations.tolist(), strict=True)),
            residual=residual,
        )

    def _trade_extreme_quantiles(
        self, quantiles: np.typing.NDArray[np.int8], rank_ic: RankIc
    ) -> tuple[Floats, Floats, float]:
        """Return the daily spread, its daily cost, and the fraction of the days in a leg that enter it.

        Each leg is weighted by the inverse of its frequency, so the mean spread is the difference between the
        two quantiles' mean returns.
        """
        is_ranked = quantiles >= 0
        spread, entries, blocked_returns = np.zeros((3, *quantiles.shape))
        blocked_sides = self._to_matrix(self._inputs.blocked_sides.astype(float))
        for quantile, sign in ((MAX_QUANTILE_COUNT - 1, 1), (0, -1)):
            is_held = quantiles == quantile
            day_counts = count_cells(is_held)
            scales = count_cells(is_ranked) / np.where(day_counts > 0, day_counts, np.nan)
            weights = np.where(is_ranked, is_held * scales[:, None], np.nan)
            spread += sign * weights * self._returns[1]
            side = sign * get_direction(rank_ic)
            blocked_returns += side * weights * self._returns[1] * (blocked_sides == side)
            entries += weights * (np.diff(is_held, prepend=False) & is_held)
        daily_entries = average_known(entries)
        turnover = float(average_known(daily_entries)) / 2
        daily_cost = daily_entries * self._inputs.round_trip_costs + average_known(blocked_returns)
        return average_known(spread), np.nan_to_num(daily_cost), turnover

    def _compare_with_known_factors(self, factor: Floats) -> tuple[Floats, RankIc]:
        cells = ~np.isnan(factor + self._returns[1])
        ranks, return_ranks = (SortedMatrix(item).compute_ranks(cells) for item in (factor, self._returns[1]))
        fit = fit_known_factors(ranks, self._known_ranks, cells)
        residuals = centre_rows(ranks - np.vecmat(fit.coefficients, self._known_ranks), cells)
        daily = _multiply_standardised(residuals * fit.residual_scale[:, None], return_ranks, cells)
        return average_known(fit.correlations), compute_rank_ic(daily, 1)


def _multiply_standardised(first: Floats, second: Floats, cells: BoolArray) -> Floats:
    """Return each date's mean product of two centred matrices, after scaling their rows to unit variance."""
    counts = count_cells(cells)[:, None]
    norms = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))[:, None]
    products = first * second * counts / np.where(norms == 0, math.inf, norms)
    return average_known(np.where(cells & (counts >= MIN_SYMBOL_COUNT), products, np.nan))


def _compute_daily_ic(factor: Floats, returns: Floats) -> Floats:
    cells = ~np.isnan(factor + returns)
    return _multiply_standardised(centre_rows(factor, cells), centre_rows(returns, cells), cells)


def _compute_daily_rank_ic(factor: Floats, returns: Floats) -> Floats:
    cells = ~np.isnan(factor + returns)
    ranks, return_ranks = (SortedMatrix(values).compute_ranks(cells) for values in (factor, returns))
    return _multiply_standardised(ranks, return_ranks, cells)


def _evaluate_year(factor: Floats, returns: Floats) -> YearStatistics:
    ic = float(average_known(_compute_daily_ic(factor, returns)))
    return YearStatistics(ic, compute_rank_ic(_compute_daily_rank_ic(factor, returns), 1))


def _run_recursive_test(percentiles: Floats, returns: Floats) -> MeanTestResult:
    """Test the product of the factor, centred on earlier values, and the return, centred on later ones.

    Centring on the whole sample biases the correlation of a persistent factor such as the price: a price is
    above its mean only if later returns were low. These two centres share no date, so they have no such bias.
    """
    cells = ~np.isnan(percentiles + returns)
    ranks = SortedMatrix(returns).compute_ranks(cells)
    later_sums, later_counts = (np.cumsum(values[:, ::-1], axis=1)[:, ::-1] for values in (ranks, cells))
    products = (percentiles - 0.5) * (ranks - later_sums / np.maximum(later_counts, 1))
    return compute_rank_ic(average_known(np.where(cells, products, np.nan)), 1).test
