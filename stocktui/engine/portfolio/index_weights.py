"""Estimate an index's weights from its returns and those of its members."""

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.process_state import isolate_process_state

# Only this many members, those closest to the index, are fitted. That bounds the time of a large universe.
_MAX_FITTED_COUNT = 500
# The ridge penalty toward equal weights, as a number of sessions of a typical member's excess return.
_PRIOR_SESSION_COUNT = 10
_MIN_SESSION_COUNT = 60
# The weight of the squared difference between the sum of the weights and 1.
_SUM_PENALTY = 100


@isolate_process_state()
def estimate_index_weights(returns: Floats, index_returns: Floats, is_member: BoolArray) -> Floats:
    """Return the non-negative weights of the members that best replicate the index, as of the last session.

    `returns` is session x symbol, with NaN for a halt. Share counts are assumed to be constant, so a weight
    on an earlier session is the last one, scaled by the relative price change since. Without enough
    sessions or a solution, the weights are equal.
    """
    # PIQP imports SciPy, which takes longer than backtesting one symbol.
    import piqp

    weights = is_member.astype(float) / max(int(is_member.sum()), 1)
    is_known = ~np.isnan(index_returns)
    if is_known.sum() < _MIN_SESSION_COUNT or not is_member.any():
        return weights
    members = np.flatnonzero(is_member)
    index_returns = index_returns[is_known, None]
    member_returns = np.nan_to_num(returns[np.ix_(is_known, members)])
    relative_growth = np.cumprod(((1 + member_returns) / (1 + index_returns))[::-1], axis=0)[::-1]
    excess_returns = (member_returns - index_returns) / np.clip(relative_growth, 0.1, 10)
    variances = (excess_returns**2).mean(axis=0)
    fitted = np.argsort(variances, kind="stable")[:_MAX_FITTED_COUNT]
    ridge = np.sqrt(_PRIOR_SESSION_COUNT * np.median(variances)) + 1e-9
    design = excess_returns[:, fitted] / ridge
    solver = piqp.DenseSolver()
    solver.setup(
        P=np.asfortranarray(design.T @ design + np.eye(len(fitted)) + _SUM_PENALTY),
        c=np.full(len(fitted), -1 / len(fitted) - _SUM_PENALTY),
        x_l=np.zeros(len(fitted)),
    )
    if solver.solve() != piqp.PIQP_SOLVED:
        return weights
    solution = np.maximum(solver.result.x, 0)
    weights[members] = 0
    weights[members[fitted]] = solution / solution.sum()
    return weights
