"""The splits and cash dividends that a source states, and whether its prices still contain them."""

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.data.adjustment.measures import (
    ALREADY_ADJUSTED_SCORE,
    estimate_gap_sigma,
    estimate_rounding_step,
    find_contradictions,
    get_first_trade,
    score_adjustments,
)
from stocktui.engine.data.raw_bars import RawBars, lag_values

# Above this `score_adjustments` result, the prices are unadjusted.
_UNADJUSTED_SCORE = 9


def read_split_ratios(rows: RawBars) -> Floats:
    """Return new shares per old share: 1 where the source states no split, and NaN where it does not say."""
    ratios = np.where(rows["split_ratio"] == 0, 1, rows["split_ratio"])
    if "split_increment" in rows.values:
        ratios = 1 + np.nan_to_num(rows["split_increment"])
    if "split_divisor" in rows.values:
        divisor = np.where(rows["split_divisor"] > 0, rows["split_divisor"], np.nan)
        steps = lag_values(divisor) / divisor
        ratios = np.where(np.isnan(steps), ratios, steps)
    return np.where(ratios > 0, ratios, np.nan)


def select_unadjusted_splits(rows: RawBars, ratios: Floats, confirmed: Floats) -> Floats:
    """Return `ratios`, with 1 for each split that the prices are already adjusted for.

    `confirmed` is 1 where another column's reference price contains the split, 0 where it does not, and
    NaN where there is no such column.
    """
    selected = ratios.copy()
    gaps = np.log(lag_values(rows["close"]) / get_first_trade(rows))
    was_unadjusted: bool | None = None
    for index in np.flatnonzero(np.abs(ratios - 1) > 0).tolist():
        gap, log_ratio = gaps[index], np.log(ratios[index])
        is_distinct = abs(log_ratio) > max(0.03, 6 * estimate_gap_sigma(rows, index))
        if is_distinct and confirmed[index] != 1 and abs(gap + log_ratio) < abs(log_ratio) / 5:
            # Some vendors state old shares per new share.
            selected[index], log_ratio = 1 / ratios[index], -log_ratio
        is_unadjusted = bool(abs(gap - log_ratio) < abs(gap))
        if confirmed[index] == 1:
            is_unadjusted = True
        if is_distinct:
            was_unadjusted = is_unadjusted
        elif not np.isnan(confirmed[index]):
            is_unadjusted = bool(confirmed[index])
        elif was_unadjusted is not None:
            # A small stock dividend is within the daily noise, so it follows the last distinct split.
            is_unadjusted = was_unadjusted
        if not is_unadjusted:
            selected[index] = 1
    return selected


def select_unadjusted_dividends(rows: RawBars) -> Floats:
    """Return the stated dividends that the prices are not adjusted for, and 0 on every other row.

    Prices in whole cents count as unadjusted, and others as adjusted, until the ex-date gaps refute it.
    """
    previous_close = lag_values(rows["close"])
    dividends = rows["cash_dividend"]
    dividends = np.where((dividends > 0) & (dividends < previous_close), dividends, 0)
    if not dividends.any():
        return dividends
    contradicted = find_contradictions(rows, previous_close - dividends)
    score = score_adjustments(rows, previous_close - dividends)
    in_cents = lag_values(estimate_rounding_step(rows["close"])) >= 0.01
    min_score = np.where(in_cents, ALREADY_ADJUSTED_SCORE, _UNADJUSTED_SCORE)
    return np.where((score > min_score) & ~contradicted, dividends, 0)
