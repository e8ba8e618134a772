"""A statistical screen for scores that saw sessions after their date.

Each test compares a daily rank correlation across symbols with a limit that honest scores stay below.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats, Floats32, Rows
from stocktui.engine.data.ranks import compute_percentile_ranks
from stocktui.engine.evaluation.rank_ic import MAX_PLAUSIBLE_RANK_IC
from stocktui.engine.evaluation.row_statistics import MIN_SYMBOL_COUNT
from stocktui.engine.evaluation.significance import SIGNIFICANCE_LEVEL, run_mean_test

type Quantity = Literal["return", "tradable_return", "isolated_return", "volume", "range"]

_MAX_LEAD = 5
_MIN_DATE_COUNT = 10
# The next session's return includes the overnight gap, which cannot be traded and is easier to predict.
_MAX_NEXT_SESSION_CORRELATION = 0.2
# The limit for the tradable return over each number of sessions.
_MAX_CUMULATIVE_CORRELATIONS = {5: 0.25, 20: 0.3}
_MAX_ACTIVITY_CORRELATION = 0.15
# Information decays over days, whereas a label that is mixed into the scores predicts one session alone.
# This limits the correlation with the tradable return, less that with the better of the adjacent returns.
_MAX_ISOLATED_CORRELATION = 0.1
# A leak in part of the period is found in blocks of this many dates, where the limits are twice as high.
_BLOCK_LENGTH = 60
_BLOCK_LIMIT_FACTOR = 2
# Both are high, because there are many tests, and because a few symbols give noisy correlations.
_MIN_T_STATISTIC = 4
_MIN_BLOCK_T_STATISTIC = 6


@dataclass(frozen=True, kw_only=True)
class MarketMatrices:
    """Session x symbol matrices of each session's values, and by horizon of the tradable returns after it."""

    returns: Floats
    log_volumes: Floats
    ranges: Floats
    tradable_returns: dict[int, Floats]


@dataclass(frozen=True, kw_only=True)
class ScoreLeak:
    """The scores, or their changes if `is_change`, correlate with `quantity` beyond `limit`.

    `lead` is the number of sessions after the score's date, or the horizon of a tradable return.
    `sessions` has the first and the last session index, if only that part of the period is affected.
    """

    quantity: Quantity
    lead: int
    is_change: bool
    correlation: float
    limit: float
    sessions: tuple[int, int] | None


@dataclass(frozen=True)
class _Test:
    quantity: Quantity
    lead: int
    is_change: bool
    daily: Floats
    limit: float


TRADABLE_HORIZONS = (1, *_MAX_CUMULATIVE_CORRELATIONS)


def find_score_leak(scores: Floats, market: MarketMatrices) -> ScoreLeak | None:
    """Return the strongest evidence that `scores`, a session x symbol matrix, saw later sessions."""
    sessions = np.flatnonzero(~np.isnan(scores).all(axis=1))
    tests = list(_generate_tests(scores[sessions], sessions, market))
    spans = [slice(None)] + [
        slice(start, start + _BLOCK_LENGTH) for start in range(0, len(sessions), _BLOCK_LENGTH // 2)
    ]
    leaks = (_run_test(test, sessions, span) for span in spans for test in tests)
    return max(
        filter(None, leaks),
        key=lambda leak: (
            leak.sessions is None,
            leak.quantity != "isolated_return",
            abs(leak.correlation) / leak.limit,
        ),
        default=None,
    )


def _generate_tests(scores: Floats, sessions: Rows, market: MarketMatrices) -> Iterator[_Test]:
    # A slow score that is dated too early hardly correlates with the next return, but its change does.
    levels = _rank_rows(scores)
    changes = _rank_rows(np.diff(levels, axis=0, prepend=np.nan))
    for horizon, returns in market.tradable_returns.items():
        limit = _MAX_CUMULATIVE_CORRELATIONS.get(horizon, MAX_PLAUSIBLE_RANK_IC)
        yield _Test(
            "tradable_return", horizon, False, _correlate(levels, _rank_rows(returns[sessions])), limit
        )
    yield _build_isolation_test(levels, sessions, market.tradable_returns[1])
    return_ranks = _rank_rows(market.returns)
    for lead in range(1, _MAX_LEAD + 1):
        later_ranks = _take_sessions(return_ranks, sessions + lead)
        limit = _MAX_NEXT_SESSION_CORRELATION if lead == 1 else MAX_PLAUSIBLE_RANK_IC
        yield _Test("return", lead, False, _correlate(levels, later_ranks), limit)
        yield _Test("return", lead, True, _correlate(changes, later_ranks), MAX_PLAUSIBLE_RANK_IC)
    activities: dict[Quantity, Floats] = {"volume": market.log_volumes, "range": market.ranges}
    for quantity, values in activities.items():
        ranks = _rank_rows(np.diff(values, axis=0, prepend=np.nan))
        same_day, next_day = (_correlate(changes, _take_sessions(ranks, sessions + lead)) for lead in (0, 1))
        # Activity reverts to its mean, so a score that follows today's also anticipates some of tomorrow's.
        if abs(np.nansum(next_day)) > abs(np.nansum(same_day)):
            yield _Test(quantity, 1, True, next_day, _MAX_ACTIVITY_CORRELATION)


def _build_isolation_test(levels: Floats32, sessions: Rows, tradable_returns: Floats) -> _Test:
    ranks = _rank_rows(tradable_returns)
    daily, *adjacent = (_correlate(levels, _take_sessions(ranks, sessions + shift)) for shift in (0, -1, 1))
    sign = np.sign(np.nansum(daily))
    strongest = max([np.zeros(len(daily)), *adjacent], key=lambda values: sign * np.nansum(values))
    # A stronger adjacent correlation is no evidence, so it must not appear as one of the opposite sign.
    is_isolated = sign * np.nansum(daily - strongest) > 0
    return _Test("isolated_return", 1, False, (daily - strongest) * is_isolated, _MAX_ISOLATED_CORRELATION)


def _run_test(test: _Test, sessions: Rows, span: slice) -> ScoreLeak | None:
    is_block = span != slice(None)
    limit = test.limit * (_BLOCK_LIMIT_FACTOR if is_block else 1)
    is_known: BoolArray = ~np.isnan(test.daily[span])
    daily, known_sessions = test.daily[span][is_known], sessions[span][is_known]
    if len(daily) < (_BLOCK_LENGTH // 2 if is_block else _MIN_DATE_COUNT) or abs(daily.mean()) <= limit:
        return None
    horizon = test.lead if test.quantity == "tradable_return" else 1
    overlap = int(np.ceil(horizon / np.median(np.diff(known_sessions))))
    min_statistic = _MIN_BLOCK_T_STATISTIC if is_block else _MIN_T_STATISTIC
    result = run_mean_test(daily, overlap)
    # The verdict's own test needs no more evidence to suspect leakage than to report skill.
    is_verdict_test = not is_block and test.quantity == "tradable_return" and test.lead == 1
    is_significant = abs(result.statistic) > min_statistic or (
        is_verdict_test and result.p_above < SIGNIFICANCE_LEVEL
    )
    # This limit is close to honest scores' RankIC, so the whole confidence interval must exceed it.
    if test.quantity == "isolated_return" and (is_block or max(result.lower, -result.upper) <= limit):
        return None
    # A nearly constant series may have no t-statistic.
    if not (is_significant or np.ptp(daily) < limit):
        return None
    return ScoreLeak(
        quantity=test.quantity,
        lead=test.lead,
        is_change=test.is_change,
        correlation=float(daily.mean()),
        limit=limit,
        sessions=(int(known_sessions[0]), int(known_sessions[-1])) if is_block else None,
    )


def _rank_rows(values: Floats | Floats32) -> Floats32:
    return compute_percentile_ranks(values).astype(np.float32)


def _take_sessions(matrix: Floats32, sessions: Rows) -> Floats32:
    """Return the rows `sessions` of `matrix`, with NaN for a session that it lacks."""
    is_present = (sessions >= 0) & (sessions < len(matrix))
    return np.where(is_present[:, None], matrix.take(sessions, 0, mode="clip"), np.nan)


def _correlate(left: Floats32, right: Floats32) -> Floats:
    """Return the correlation within each row, or NaN if it has too few pairs or no variation."""
    is_pair = ~np.isnan(left + right)
    counts = is_pair.sum(axis=1, keepdims=True)
    left, right = (np.where(is_pair, values, 0) for values in (left, right))
    with np.errstate(invalid="ignore", divide="ignore"):
        left, right = (
            is_pair * (values - values.sum(1, float, keepdims=True) / counts) for values in (left, right)
        )
        correlations = np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
    return np.where(counts[:, 0] >= MIN_SYMBOL_COUNT, correlations, np.nan)
