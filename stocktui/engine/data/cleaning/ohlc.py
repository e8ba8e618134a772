"""Repair of open, high, low and close prices that contradict each other."""

from dataclasses import replace
from functools import reduce

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.text import format_list
from stocktui.engine.data.raw_bars import INFERENCE_ROW_COUNT, OHLC_ROLES, RawBars

_POSITIVE_ROLES = {*OHLC_ROLES, "pre_close", "adj_close", "adj_factor"}
_NON_NEGATIVE_ROLES = {"volume", "amount"}
_RANGE_TOLERANCE = 0.001
# Rounding and closing auctions can put a price slightly outside the day's range, but not by this factor.
_MAX_OUT_OF_RANGE_FACTOR = 1.1
# A high or low that is beyond the other prices by this factor has a misplaced decimal point.
_MAX_SHADOW_FACTOR = 5
_MIN_SCALE_CHECK_ROW_COUNT = 5


def repair_ohlc(rows: RawBars, in_range: BoolArray) -> RawBars:
    """Return `rows` without invalid values and outliers, and with ranges that contain the open and close.

    Notes concern only the rows `in_range`.
    """
    rows = _mask_invalid_values(rows)
    if _are_bars_consistent(rows):
        return rows
    is_close_outside = _is_above(rows["close"], rows["high"]) | _is_below(rows["close"], rows["low"])
    if len(rows) >= _MIN_SCALE_CHECK_ROW_COUNT and is_close_outside[:INFERENCE_ROW_COUNT].mean() > 0.5:
        values = {role: column for role, column in rows.values.items() if role not in ("open", "high", "low")}
        return replace(rows, values=values).with_notes(
            "Ignored open, high and low: most closes lie outside the day's range, so they are adjusted "
            "differently or the columns are mislabelled."
        )
    if not {"high", "low"} <= rows.values.keys():
        return rows
    # Consecutive closes outside the range are a change of scale, not outliers.
    is_dropped = _find_outliers(rows, "close") & ~np.append(False, is_close_outside[:-1])
    if dates := format_list(rows.dates[is_dropped & in_range]):
        rows = rows.with_notes(f"Dropped {dates}: the close lies far outside the day's range.")
    rows = _mask_outliers(rows, in_range & ~is_dropped)
    if is_dropped.any():
        rows, in_range = rows.select_rows(~is_dropped), in_range[~is_dropped]
    return _widen_ranges(rows, in_range)


def _are_bars_consistent(rows: RawBars) -> bool:
    """Return True for the common case: every bar has a plausible range that contains its open and close."""
    open_price, high, low, close = (rows[role] for role in OHLC_ROLES)
    is_contained = (low <= np.minimum(open_price, close)) & (high >= np.maximum(open_price, close))
    return bool((is_contained & (2 * high <= _MAX_SHADOW_FACTOR * low)).all())


def _is_above(prices: Floats, bounds: Floats) -> BoolArray:
    return prices > bounds * (1 + _RANGE_TOLERANCE)


def _is_below(prices: Floats, bounds: Floats) -> BoolArray:
    return prices < bounds * (1 - _RANGE_TOLERANCE)


def _mask_invalid_values(rows: RawBars) -> RawBars:
    values = dict(rows.values)
    for role in values.keys() & (_POSITIVE_ROLES | _NON_NEGATIVE_ROLES):
        is_invalid = values[role] <= 0 if role in _POSITIVE_ROLES else values[role] < 0
        if is_invalid.any():
            values[role] = np.where(is_invalid, np.nan, values[role])
    return replace(rows, values=values)


def _find_outliers(rows: RawBars, role: str) -> BoolArray:
    """Return the mask of the rows whose other prices contradict the price in `role`."""
    other_prices = [rows[other_role] for other_role in OHLC_ROLES if other_role != role]
    upper_factor = _MAX_SHADOW_FACTOR if role == "high" else _MAX_OUT_OF_RANGE_FACTOR
    lower_factor = _MAX_SHADOW_FACTOR if role == "low" else _MAX_OUT_OF_RANGE_FACTOR
    is_too_high = rows[role] > reduce(np.fmax, other_prices) * upper_factor
    is_too_low = rows[role] < reduce(np.fmin, other_prices) / lower_factor
    return (is_too_high | is_too_low) & ~np.isnan(rows["high"] + rows["low"])


def _mask_outliers(rows: RawBars, is_reported: BoolArray) -> RawBars:
    """Return `rows` with NaN for each outlying open, high and low, and notes on those that `is_reported`."""
    values, notes = dict(rows.values), []
    for role in ("open", "high", "low"):
        if role not in values or not (is_outlier := _find_outliers(rows, role)).any():
            continue
        values[role] = np.where(is_outlier, np.nan, values[role])
        if dates := format_list(rows.dates[is_outlier & is_reported]):
            notes.append(f"Ignored the {role} on {dates}: it is far from the day's other prices.")
    return replace(rows, values=values).with_notes(*notes)


def _widen_ranges(rows: RawBars, in_range: BoolArray) -> RawBars:
    prices = [rows[role] for role in OHLC_ROLES]
    high = np.where(np.isnan(rows["high"]), np.nan, reduce(np.fmax, prices))
    low = np.where(np.isnan(rows["low"]), np.nan, reduce(np.fmin, prices))
    is_widened = _is_above(high, rows["high"]) | _is_below(low, rows["low"])
    if dates := format_list(rows.dates[is_widened & in_range]):
        rows = rows.with_notes(f"Widened high and low to contain the open and close on {dates}.")
    return replace(rows, values=rows.values | {"high": high, "low": low})
