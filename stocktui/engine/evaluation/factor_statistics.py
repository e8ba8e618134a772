"""The inputs and the result of one factor's evaluation, and the interface of the two ways to evaluate it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.ranks import FloatMatrix
from stocktui.engine.evaluation.rank_ic import RankIc
from stocktui.engine.evaluation.row_statistics import average_known
from stocktui.engine.evaluation.significance import MeanTestResult

type FactorMode = Literal["cross_section", "time_series"]

MAX_QUANTILE_COUNT = 5
# A regression with fewer residual degrees of freedom fits any factor.
_MIN_RESIDUAL_COUNT = 5
# Below this fraction of the factor's variance, the residual consists of differences in how ranks are rounded.
_MIN_RESIDUAL_VARIANCE = 0.01
# Added to the diagonal of the correlation matrix, which is singular if a known factor is missing.
_RIDGE_PENALTY = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorInputs:
    """What every factor is evaluated against. Arrays have one element per row of `panel`.

    - `returns`: the tradable returns, by holding period in sessions. It includes 1.
    - `known_factors`: the values of each known factor, by name.
    - `is_flagged`: the rows of the symbols whose returns are unreliable.
    - `blocked_sides`: 1 where a price limit blocks the entry of a purchase, -1 of a sale, and otherwise 0.
    - `round_trip_costs`: for each date of `panel`, the cost of buying and selling, as a fraction.
    """

    panel: Panel
    returns: Mapping[int, Floats]
    known_factors: Mapping[str, FloatMatrix]
    is_flagged: BoolArray
    blocked_sides: NDArray[np.int8]
    round_trip_costs: Floats


class YearStatistics(NamedTuple):
    ic: float
    rank_ic: RankIc


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorStatistics:
    """One factor's figures. All but `decay` concern the one-day return. Daily series are NaN without data.

    - `confirmation`: a second test of the RankIC that a significant result must also pass, or None.
    - `decay`: the RankIC by holding period.
    - `quantile_returns`: the mean return in each quantile, starting with the lowest values.
    - `daily_spread`, `daily_cost`: the return of the top quantile less the bottom one, and its trading cost.
      The cost includes the return of the positions that a price limit keeps from being opened.
    - `turnover`: the mean fraction of those two quantiles that is replaced in a day.
    - `coverage`: the fraction of the rows that have a value.
    - `correlations`: the rank correlation with each known factor.
    - `residual`: the RankIC of what a regression on the known factors leaves.
    """

    ic: RankIc
    rank_ic: RankIc
    confirmation: MeanTestResult | None
    by_year: dict[int, YearStatistics]
    decay: dict[int, RankIc]
    daily_ic: Floats
    daily_rank_ic: Floats
    quantile_returns: list[float]
    daily_spread: Floats
    daily_cost: Floats
    turnover: float
    coverage: float
    correlations: dict[str, float]
    residual: RankIc

    @property
    def is_constant(self) -> bool:
        """Whether the factor has values, but they never order any returns."""
        return self.rank_ic.test.day_count > 0 and not np.nan_to_num(self.daily_rank_ic).any()

    @property
    def direction(self) -> int:
        return get_direction(self.rank_ic)

    @property
    def spread(self) -> float:
        return float(average_known(self.daily_spread))

    @property
    def cost(self) -> float:
        return float(average_known(np.where(np.isnan(self.daily_spread), math.nan, self.daily_cost)))

    @property
    def net_spread(self) -> float:
        """The spread after costs, traded in the `direction` of the RankIC."""
        return self.direction * self.spread - self.cost


class FactorAnalyser(Protocol):
    """Evaluates any number of factors against one `FactorInputs`. It may be called from several threads."""

    mode: ClassVar[FactorMode]

    def compute_statistics(self, values: FloatMatrix) -> FactorStatistics:
        """Evaluate a factor that has one of `values` for each row of the panel."""


def get_direction(rank_ic: RankIc) -> int:
    """Return -1 if higher values precede lower returns, else 1."""
    return -1 if rank_ic.test.mean < 0 else 1


def get_years(panel: Panel) -> Floats:
    """Return the calendar year of each date of `panel`."""
    return panel.dates.astype("datetime64[Y]").astype(float) + 1970


class KnownFactorFit(NamedTuple):
    """For each sample: the factor's `correlations` with the known factors, and its regression on them.

    The `coefficients` apply to the centred known factors. `residual_scale` divides the residual by its norm,
    and is 0 if the known factors explain the factor, or NaN if the sample is too small.
    """

    correlations: Floats
    coefficients: Floats
    residual_scale: Floats


def fit_known_factors(ranks: Floats, known_ranks: FloatMatrix, cells: BoolArray) -> KnownFactorFit:
    """Regress each row of the centred `ranks` on the sample x factor x cell `known_ranks`, over `cells`."""
    known_ranks = known_ranks * cells[:, None]
    counts = cells.sum(axis=1)
    sums = known_ranks.sum(axis=2).astype(float)
    gram = known_ranks @ known_ranks.mT - sums[:, :, None] * (sums / np.maximum(counts, 1)[:, None])[:, None]
    products = np.matvec(known_ranks, ranks.astype(known_ranks.dtype)).astype(float)
    variance, known_variances = np.vecdot(ranks, ranks), gram.diagonal(axis1=1, axis2=2)
    scales = np.sqrt(np.maximum(known_variances, 0) * variance[:, None])
    penalty = _RIDGE_PENALTY * (1 + known_variances[:, None]) * np.eye(gram.shape[1])
    coefficients = np.linalg.solve(gram + penalty, products[:, :, None])[:, :, 0]
    residual_variance = variance - np.vecdot(coefficients, products)
    has_residual = residual_variance > _MIN_RESIDUAL_VARIANCE * variance
    residual_scale = has_residual / np.sqrt(np.where(has_residual, residual_variance, 1))
    return KnownFactorFit(
        correlations=products / np.where(scales > 0, scales, np.nan),
        coefficients=coefficients,
        residual_scale=np.where(counts > gram.shape[1] + _MIN_RESIDUAL_COUNT, residual_scale, np.nan),
    )
