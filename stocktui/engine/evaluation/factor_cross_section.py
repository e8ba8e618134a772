"""The evaluation of a factor by how it orders each date's symbols."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.concurrency import run_in_daemon_thread
from stocktui.engine.data.ranks import CrossSectionLayout, FloatMatrix, SortedMatrix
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
    assign_quantiles,
    average_known,
    centre_rows,
    compute_quantile_means,
    compute_rank_correlations,
    correlate_rows,
    count_cells,
)


class CrossSectionAnalyser:
    """Sorts the returns and ranks the known factors once, so that each factor needs only one sort."""

    mode: ClassVar[FactorMode] = "cross_section"

    def __init__(self, inputs: FactorInputs) -> None:
        panel = inputs.panel
        self._layout = layout = CrossSectionLayout(panel.date_indices, len(panel.dates))
        self._years = get_years(panel)
        self._quantile_count = min(MAX_QUANTILE_COUNT, layout.shape[1])
        self._round_trip_costs = inputs.round_trip_costs
        self._daily_returns = layout.to_matrix(inputs.returns[1])
        self._sorted_returns = {
            horizon: SortedMatrix(layout.to_matrix(returns)) for horizon, returns in inputs.returns.items()
        }
        is_flagged = inputs.is_flagged | (inputs.blocked_sides != 0)
        self._is_unflagged = layout.to_matrix(~is_flagged, False) if is_flagged.any() else None
        self._blocked_sides = layout.to_matrix(inputs.blocked_sides, 0)
        self._known_names = list(inputs.known_factors)
        self._known_ranks = np.empty((len(panel.dates), len(self._known_names), layout.shape[1]), np.float32)
        for index, values in enumerate(inputs.known_factors.values()):
            known_factor = SortedMatrix(layout.to_matrix(values))
            self._known_ranks[:, index] = known_factor.compute_ranks(known_factor.is_known)
        # The cell of the same symbol on the previous date, or -1.
        is_consecutive = (np.diff(panel.date_indices) == 1) & (np.diff(panel.symbol_indices) == 0)
        previous_cells = np.append(-1, np.where(is_consecutive, layout.cell_indices[:-1], -1))
        self._previous_cells = layout.to_matrix(previous_cells, -1)

    def compute_statistics(self, values: FloatMatrix) -> FactorStatistics:
        matrix = self._layout.to_matrix(values)
        factor, returns = SortedMatrix(matrix), self._sorted_returns[1]
        # NumPy releases the GIL, so the longer horizons use a second core.
        longer_horizons = run_in_daemon_thread(lambda: self._compute_longer_horizons(factor))
        cells = factor.is_known & returns.is_known
        counts = count_cells(cells)
        ranks, return_ranks = factor.compute_ranks(cells), returns.compute_ranks(cells)
        daily_rank_ic = correlate_rows(ranks, return_ranks, counts)
        daily_ic = correlate_rows(centre_rows(matrix, cells), centre_rows(self._daily_returns, cells), counts)
        quantiles = assign_quantiles(ranks, cells, self._quantile_count)
        quantile_returns = compute_quantile_means(quantiles, self._daily_returns, self._quantile_count)
        turnover = self._compute_turnover(factor)
        correlations, daily_residual = self._compare_with_known_factors(ranks, return_ranks, cells)
        rank_ic, confirmation = compute_rank_ic(daily_rank_ic, 1), None
        if self._is_unflagged is not None:
            unflagged_rank_ic = compute_rank_correlations(factor, returns, self._is_unflagged)
            confirmation = compute_rank_ic(unflagged_rank_ic, 1).test
        blocked_returns = self._compute_blocked_returns(quantiles, get_direction(rank_ic))
        return FactorStatistics(
            ic=compute_rank_ic(daily_ic, 1),
            rank_ic=rank_ic,
            confirmation=confirmation,
            by_year={
                int(year): YearStatistics(
                    float(average_known(daily_ic[self._years == year])),
                    compute_rank_ic(daily_rank_ic[self._years == year], 1),
                )
                for year in np.unique(self._years[~np.isnan(daily_rank_ic)])
            },
            decay={1: rank_ic, **longer_horizons.result()},
            daily_ic=daily_ic,
            daily_rank_ic=daily_rank_ic,
            quantile_returns=_average_quantile_returns(quantile_returns).tolist(),
            daily_spread=_compute_spread(quantile_returns),
            daily_cost=2 * np.nan_to_num(turnover) * self._round_trip_costs + blocked_returns,
            turnover=float(average_known(turnover)),
            coverage=np.count_nonzero(factor.is_known) / len(values),
            correlations=dict(zip(self._known_names, correlations.tolist(), strict=True)),
            residual=compute_rank_ic(daily_residual, 1),
        )

    def _compute_longer_horizons(self, factor: SortedMatrix) -> dict[int, RankIc]:
        return {
            horizon: compute_rank_ic(compute_rank_correlations(factor, returns), horizon)
            for horizon, returns in self._sorted_returns.items()
            if horizon > 1
        }

    def _compute_blocked_returns(self, quantiles: NDArray[np.int8], direction: int) -> Floats:
        """Return the part of each date's spread, traded in `direction`, that comes from blocked orders."""
        blocked_returns = np.zeros(len(quantiles))
        for is_held, side in zip(_select_extreme_quantiles(quantiles), (direction, -direction), strict=True):
            is_blocked = is_held & (self._blocked_sides == side)
            sums = self._daily_returns.sum(axis=1, where=is_blocked)
            blocked_returns += side * sums / np.maximum(count_cells(is_held), 1)
        return blocked_returns

    def _compute_turnover(self, factor: SortedMatrix) -> Floats:
        """Return the fraction of the extreme quantiles' equal weights that is replaced on each date.

        Every symbol with a value counts, because a missing return is not known on that date.
        """
        cells = factor.is_known
        quantiles = assign_quantiles(factor.compute_ranks(cells), cells, self._quantile_count)
        legs = _select_extreme_quantiles(quantiles)
        has_position = legs[0].any(axis=1)
        turnover = np.where(has_position, 1 - np.mean([*map(self._compute_overlap, legs)], axis=0), np.nan)
        # The first position has no predecessor.
        turnover[np.argmax(has_position)] = np.nan
        return turnover

    def _compute_overlap(self, is_held: BoolArray) -> Floats:
        """Return the weight that each date's equal-weight portfolio has in common with the previous one."""
        was_held = np.append(is_held, False).take(self._previous_cells)
        counts = count_cells(is_held)
        return count_cells(is_held & was_held) / np.maximum(counts, np.append(1, counts[:-1])).clip(1)

    def _compare_with_known_factors(
        self, ranks: Floats, return_ranks: Floats, cells: BoolArray
    ) -> tuple[Floats, Floats]:
        """Return the mean correlation with each known factor, and the daily RankIC of the residual."""
        fit = fit_known_factors(ranks, self._known_ranks, cells)
        known_products = np.matvec(self._known_ranks, return_ranks.astype(np.float32))
        covariance = np.vecdot(ranks, return_ranks) - np.vecdot(fit.coefficients, known_products)
        return_norms = np.sqrt(np.vecdot(return_ranks, return_ranks))
        daily_residual = covariance * fit.residual_scale / np.where(return_norms > 0, return_norms, np.inf)
        return average_known(fit.correlations), daily_residual


def _select_extreme_quantiles(quantiles: NDArray[np.int8]) -> list[BoolArray]:
    """Return the cells of each date's highest and lowest occupied quantile, or none if that is the same."""
    # As an unsigned integer, -1 exceeds every quantile.
    top, bottom = quantiles.max(axis=1), quantiles.view(np.uint8).min(axis=1)
    return [(quantiles == extreme[:, None]) & (top > bottom)[:, None] for extreme in (top, bottom)]


def _average_quantile_returns(quantile_returns: Floats) -> Floats:
    """Return each quantile's mean return over the dates.

    Ties leave a quantile empty on some dates. Its mean is therefore taken relative to each date's mean, so
    that the market's return on the other dates does not set it apart.
    """
    daily_means = average_known(quantile_returns.T)
    return average_known(quantile_returns - daily_means[:, None]) + average_known(daily_means)


def _compute_spread(quantile_returns: Floats) -> Floats:
    """Return each date's highest occupied quantile's return less its lowest's. Ties may empty a quantile."""
    is_occupied, dates = ~np.isnan(quantile_returns), np.arange(len(quantile_returns))
    top = quantile_returns[dates, -1 - is_occupied[:, ::-1].argmax(axis=1)]
    return top - quantile_returns[dates, is_occupied.argmax(axis=1)]
