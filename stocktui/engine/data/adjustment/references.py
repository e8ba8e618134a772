"""The reference prices implied by a source's pre_close, return, factor and adjusted close columns."""

from typing import NamedTuple

import bottleneck
import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.adjustment.measures import (
    ALREADY_ADJUSTED_SCORE,
    LARGE_MOVE,
    ROUNDING_TOLERANCE,
    compute_log_distance,
    count_in_trailing_window,
    estimate_rounding_step,
    find_contradictions,
    get_first_trade,
    score_adjustments,
)
from stocktui.engine.data.raw_bars import INFERENCE_ROW_COUNT, RawBars, lag_values

_FLOAT_TOLERANCE = 1e-9
# Outside mainland China, only a percentage that is this far from the close's own change shows a split.
_MIN_SPLIT_DISTANCE = 0.1


class Reference(NamedTuple):
    """One column's reference prices: NaN where it states none, the previous close where it states no action.

    `rejected` marks the rows on which the quoted prices contradict the column.
    """

    label: str
    prices: Floats
    rejected: BoolArray


def read_references(rows: RawBars, market: str, resumed: BoolArray) -> dict[str, Reference]:
    """Return the references by role, in ascending precedence. `resumed` marks the rows after a gap."""
    implied = _derive_reference_from_percentage(rows)
    # Beside an exchange's own reference price, smaller steps in a vendor's factor are rounding.
    tolerance = ROUNDING_TOLERANCE if "pre_close" in rows.values else _FLOAT_TOLERANCE
    # No limit applies after a mainland halt, so the first trade can be far from a correct reference.
    unlimited = resumed & (market == "cn")
    references = {}
    if implied is not None:
        references["pct_chg"] = _read_percentage(rows, implied, market, resumed)
    if "adj_factor" in rows.values:
        references["adj_factor"] = _read_factor(rows, tolerance, unlimited)
    if "adj_close" in rows.values:
        references["adj_close"] = _read_adjusted_close(rows, tolerance, unlimited)
    if "total_return" in rows.values:
        prices = _snap_to_previous_close(rows, _discount_close(rows, rows["total_return"]), 1e-4)
        references["total_return"] = _build_reference("the return column", prices, np.zeros(len(rows), bool))
    if "pre_close" in rows.values:
        references["pre_close"] = _read_pre_close(rows, implied)
    return references


def _build_reference(label: str, prices: Floats, rejected: BoolArray) -> Reference:
    return Reference(label, np.where(rejected, np.nan, prices), rejected)


def _snap_to_previous_close(rows: RawBars, prices: Floats, tolerance: Floats | float) -> Floats:
    previous_close = lag_values(rows["close"])
    return np.where(compute_log_distance(prices, previous_close) <= tolerance, previous_close, prices)


def _read_pre_close(rows: RawBars, implied: Floats | None) -> Reference:
    close, stated, previous_close = rows["close"], rows["pre_close"], lag_values(rows["close"])
    # A reference rounded to cents, beside closes with more decimals, only repeats the previous close.
    rounded = np.abs(stated - previous_close.round(2)) < _FLOAT_TOLERANCE
    if implied is not None:
        distance = compute_log_distance(implied, stated)
        agrees = compute_log_distance(implied, previous_close) < np.minimum(1e-4, distance / 2)
        rounded = np.where(np.isnan(implied), rounded, agrees | (rounded & (distance < _FLOAT_TOLERANCE)))
    stated = _snap_to_previous_close(rows, np.where(rounded, previous_close, stated), _FLOAT_TOLERANCE)

    move = compute_log_distance(close, stated)
    implausible = (move > LARGE_MOVE) & (compute_log_distance(close, previous_close) < move / 4)
    consecutive = _find_consecutive_weekdays(rows)
    persistent = _find_persistent(
        compute_log_distance(stated, previous_close) > ROUNDING_TOLERANCE, consecutive
    )
    return _build_reference("pre_close", stated, persistent | (implausible & consecutive))


def _read_percentage(rows: RawBars, implied: Floats, market: str, resumed: BoolArray) -> Reference:
    """Return the reference of `pct_chg`, which mainland vendors compute from the exchange's reference."""
    distance = compute_log_distance(implied, lag_values(rows["close"]))
    differs = distance > ROUNDING_TOLERANCE
    unusable = _find_persistent(differs, _find_consecutive_weekdays(rows)) | np.isnan(distance)
    if market != "cn":
        unusable |= differs & (distance < _MIN_SPLIT_DISTANCE) & ~resumed
    prices = np.where(unusable, np.nan, _snap_to_previous_close(rows, implied, ROUNDING_TOLERANCE))
    return _build_reference("the percentage change", prices, find_contradictions(rows, prices) & ~resumed)


def _read_factor(rows: RawBars, tolerance: float, unlimited: BoolArray) -> Reference:
    prices = _derive_reference_from_factor(rows, rows["adj_factor"])
    previous_close = lag_values(rows["close"])
    snapped_prices = _snap_to_previous_close(rows, prices, tolerance)
    # Bonus shares granted during a halt need not show in the first trade, so they are not evidence that
    # the prices are already adjusted.
    trusted = unlimited & (snapped_prices < previous_close)
    if trusted.any():
        trusted &= _find_traded_prices(rows) | rows.is_unadjusted
    score = score_adjustments(rows, np.where(trusted, previous_close, prices))
    already_adjusted = (score < ALREADY_ADJUSTED_SCORE) & (not rows.is_unadjusted)
    # A factor comes from announcements, so it is rejected only if the close contradicts it too.
    rejected = find_contradictions(rows, prices) & ~already_adjusted
    rejected &= compute_log_distance(rows["close"], prices) > compute_log_distance(
        rows["close"], previous_close
    )
    prices = np.where(already_adjusted & ~trusted, previous_close, snapped_prices)
    return _build_reference("the adjustment factor", prices, rejected & ~trusted)


def _read_adjusted_close(rows: RawBars, tolerance: float, unlimited: BoolArray) -> Reference:
    adjusted = rows["adj_close"]
    rounding_error = bottleneck.push(estimate_rounding_step(adjusted) / 2 / adjusted)
    max_error = 1.05 * (rounding_error + lag_values(rounding_error))
    prices = _derive_reference_from_factor(rows, adjusted / rows["close"])
    prices = _snap_to_previous_close(rows, prices, np.fmax(max_error, tolerance))
    # A ratio to the close that changes daily comes from subtracted dividends or a rounded close.
    differs = compute_log_distance(prices, lag_values(rows["close"])) > 2e-4
    persistent = _find_persistent(differs, _find_consecutive_weekdays(rows))
    contradicted = find_contradictions(rows, prices)
    if unlimited.any():
        contradicted &= ~(unlimited & (get_first_trade(rows) < lag_values(rows["close"])))
    return _build_reference("the adjusted close", prices, persistent | contradicted)


def _find_traded_prices(rows: RawBars) -> BoolArray:
    """Return the mask where `amount / volume` is near the close, up to a power of ten, on two rows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        exponent = np.log10(rows["amount"] / rows["volume"] / rows["close"])
        error = np.abs(exponent - exponent.round())
    return (error < 0.1) & (lag_values(error) < 0.02)


def _find_consecutive_weekdays(rows: RawBars) -> BoolArray:
    return np.append(False, np.busday_count(rows.dates[:-1], rows.dates[1:]) <= 1)


def _find_persistent(differs: BoolArray, consecutive: BoolArray) -> BoolArray:
    """Return the rows that `differs` marks on three of the last five rows, too often for dividends."""
    return (count_in_trailing_window(differs & consecutive, 5) >= 3) & (
        differs | (np.arange(len(differs)) == 0)
    )


def _derive_reference_from_percentage(rows: RawBars) -> Floats | None:
    """Return None unless `pct_chg`, in percent or as a fraction, is the change from the previous close."""
    if "pct_chg" not in rows.values:
        return None
    close, change = rows["close"], rows["pct_chg"]
    moves = (close / lag_values(close) - 1)[:INFERENCE_ROW_COUNT]
    informative = np.abs(moves) > 0.002
    for unit in (100, 1):
        fits = np.abs(change[:INFERENCE_ROW_COUNT] / unit - moves) < np.abs(moves) / 4
        if fits[informative].sum() > 0.7 * informative.sum():
            return _discount_close(rows, change / unit)
    return None


def _discount_close(rows: RawBars, returns: Floats) -> Floats:
    return rows["close"] / np.where(returns > -1, 1 + returns, np.nan)


def _derive_reference_from_factor(rows: RawBars, factor: Floats) -> Floats:
    factor = bottleneck.push(factor)
    return lag_values(rows["close"]) * lag_values(factor) / factor
