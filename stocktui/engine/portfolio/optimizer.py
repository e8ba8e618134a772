"""The quadratic program that trades expected return against costs and tracking risk."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.portfolio.covariance import Covariance

# The loss per unit of idle cash. It exceeds ordinary costs, so cash is held only if a limit requires it.
CASH_PENALTY = 0.05
# The solver works in percent of equity and in basis points of return, where its tolerances are meaningful.
_WEIGHT_UNIT, _RETURN_UNIT = 1e-2, 1e-4
_EXPOSURE_UNIT = 1e-2
_TOLERANCE = 1e-6
# A smaller change of weight is the solver's residue.
_MIN_TRADE = 1e-6


class SolverError(Exception):
    """The solver found no optimum. The message is its status."""


class TradeTerms(NamedTuple):
    """By symbol, trading the weight x costs `linear * x + quadratic * x**2`, and x is at most `capacity`."""

    linear: Floats
    quadratic: Floats
    capacity: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class PortfolioProblem:
    """Maximize expected return - costs - `risk_aversion` x tracking variance - `CASH_PENALTY` x cash.

    Every array has an element per symbol. `weights` are fractions of equity, and the remainder is cash.
    The new weights are long only and within `max_weights`. Sales total at most `max_turnover`, and each group
    has at most `max_group_weight`. `groups` has each symbol's group index, or -1. The tracking
    variance is that of the new weights minus `index_weights`.

    A weight or group that is above its limit is sold down as far as `sales.capacity` allows, even if that
    exceeds `max_turnover`. The problem is therefore always feasible.
    """

    weights: Floats
    expected_returns: Floats
    covariance: Covariance
    index_weights: Floats
    risk_aversion: float
    purchases: TradeTerms
    sales: TradeTerms
    max_weights: Floats
    max_turnover: float
    groups: Rows
    max_group_weight: float

    def sum_by_group(self, values: Floats) -> Floats:
        return np.bincount(self.groups + 1, values, self.groups.max() + 2)[1:].astype(float)

    def compute_max_trades(self, targets: Floats) -> Floats:
        """Return the largest change of each weight that keeps the limits when `targets` are rounded to lots.

        A negative value is a required sale. A group's remaining room is divided equally among its trades.
        """
        trades = targets - self.weights
        group_room = np.maximum(self.max_group_weight - self.sum_by_group(targets), 0)
        group_room /= np.maximum(self.sum_by_group(np.abs(np.sign(trades))), 1)
        max_trades = np.minimum(self.max_weights - self.weights, self.purchases.capacity)
        return np.minimum(max_trades, trades + np.append(group_room, np.inf)[self.groups])


def optimize_weights(problem: PortfolioProblem) -> Floats:
    """Return the optimal weights, or raise `SolverError`.

    The variables are the purchases, the sales, the cash and the active factor exposures. The quadratic term
    is then diagonal, and the time is linear in the number of symbols.
    """
    # Importing SciPy takes longer than backtesting one symbol, which does not call this function.
    import piqp
    from scipy.sparse import csc_matrix

    weights, covariance = problem.weights, problem.covariance
    active_weights = weights - problem.index_weights
    max_sales = np.minimum(weights, problem.sales.capacity)
    min_sales = np.clip(weights - problem.max_weights, 0, max_sales)
    max_purchases = np.minimum(problem.max_weights - weights, problem.purchases.capacity)
    group_room = problem.max_group_weight - problem.sum_by_group(weights)
    group_room = np.maximum(group_room, -problem.sum_by_group(max_sales))
    required_sales = min_sales.sum() + np.maximum(-group_room - problem.sum_by_group(min_sales), 0).sum()

    bought, sold = np.flatnonzero(max_purchases > _MIN_TRADE), np.flatnonzero(max_sales > 0)
    traded = np.concatenate([bought, sold])
    signs = np.repeat([1.0, -1.0], [len(bought), len(sold)])
    trade_count, factor_count = len(traded), covariance.loadings.shape[1]
    variable_count = trade_count + 1 + factor_count
    # No optimum both buys and sells a symbol, so the cross term of its specific variance is omitted.
    specific_risk = problem.risk_aversion * covariance.specific_variance[traded]
    linear = np.concatenate([problem.purchases.linear[bought], problem.sales.linear[sold]])
    linear += signs * (2 * specific_risk * active_weights[traded] - problem.expected_returns[traded])
    quadratic = np.concatenate([problem.purchases.quadratic[bought], problem.sales.quadratic[sold]])
    exposure_risk = np.full(factor_count, problem.risk_aversion * _EXPOSURE_UNIT**2)
    diagonal = 2 * np.concatenate([quadratic + specific_risk, [0], exposure_risk])

    # The rows are the budget and the definitions of the exposures.
    equalities = np.zeros((1 + factor_count, variable_count))
    equalities[0, :trade_count] = signs
    equalities[1:, :trade_count] = covariance.loadings[traded].T * (signs / _EXPOSURE_UNIT)
    equalities[:, trade_count:] = np.diag([1.0] + [-1.0] * factor_count)
    exposures = active_weights @ covariance.loadings / _EXPOSURE_UNIT
    # The rows are the turnover and the groups.
    grouped = np.flatnonzero(problem.groups[traded] >= 0)
    rows = np.concatenate([np.zeros(len(sold), int), problem.groups[traded[grouped]] + 1])
    columns = np.concatenate([np.arange(len(bought), trade_count), grouped])
    coefficients = np.concatenate([np.ones(len(sold)), signs[grouped]])
    unbounded = np.full(factor_count, np.inf)

    solver = piqp.SparseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = _TOLERANCE
    # The units already scale the problem, so further equilibration only costs time.
    solver.settings.preconditioner_iter = 2
    indices = np.arange(variable_count + 1, dtype=np.int32)
    dense_rows = np.tile(indices[: len(equalities)], variable_count)
    solver.setup(
        P=csc_matrix((diagonal * _WEIGHT_UNIT / _RETURN_UNIT, indices[:-1], indices)),
        c=np.concatenate([linear, [CASH_PENALTY], np.zeros(factor_count)]) / _RETURN_UNIT,
        A=csc_matrix((equalities.ravel("F"), dense_rows, indices * len(equalities))),
        b=np.append(max(1 - weights.sum(), 0), -exposures) / _WEIGHT_UNIT,
        G=csc_matrix((coefficients, (rows, columns)), (1 + len(group_room), variable_count)),
        h_u=np.append(max(problem.max_turnover, required_sales), group_room) / _WEIGHT_UNIT,
        x_l=np.concatenate([np.zeros(len(bought)), min_sales[sold], [0], -unbounded]) / _WEIGHT_UNIT,
        x_u=np.concatenate([max_purchases[bought], max_sales[sold], [np.inf], unbounded]) / _WEIGHT_UNIT,
    )
    if (status := solver.solve()) != piqp.PIQP_SOLVED:
        raise SolverError(status.name.removeprefix("PIQP_").lower().replace("_", " "))
    trades = np.bincount(traded, signs * solver.result.x[:trade_count] * _WEIGHT_UNIT, len(weights))
    new_weights = weights + np.clip(trades, -max_sales, np.maximum(max_purchases, -min_sales))
    new_weights[new_weights < _MIN_TRADE] = 0
    return np.where(np.abs(trades) < _MIN_TRADE, weights - min_sales, new_weights)
