"""Conversion of volume and amount to the units of the first row, where a source changes units."""

from dataclasses import replace

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.text import format_list
from stocktui.engine.data.adjustment.measures import compute_trailing_median
from stocktui.engine.data.raw_bars import RawBars, lag_values

# The powers of ten between common units: shares or lots, and currency units, thousands or ten thousands.
_VOLUME_EXPONENTS = (0, 2, -2, 3, -3, 4, -4)
_AMOUNT_EXPONENTS = (0, 3, -3, 4, -4, 6, -6)
_EXPONENT_TOLERANCE = 0.15
# The converted volume and amount must be within this log10 distance of their trailing medians.
_MAX_LEVEL_ERROR = 1.5
_WINDOW_ROWS = 40
_MIN_ROWS_AFTER = 10


def unify_volume_units(rows: RawBars, in_range: BoolArray) -> RawBars:
    """Return `rows` with volume and amount in the first row's units. Notes concern the rows `in_range`."""
    if "volume" not in rows.values or _has_steady_units(rows):
        return rows
    volume, amount = (np.log10(np.where(rows[role] > 0, rows[role], np.nan)) for role in ("volume", "amount"))
    if np.isnan(amount).all():
        exponents = {"volume": _find_level_shifts(rows, volume)}
    else:
        exponents = _find_exponents(volume, amount, np.log10(rows["close"]))
    for role, exponent in exponents.items():
        if not exponent.any():
            continue
        rows = replace(rows, values=rows.values | {role: rows[role] / 10**exponent})
        if dates := format_list(rows.dates[(np.diff(exponent, prepend=0) != 0) & in_range]):
            rows = rows.with_notes(
                f"The unit of {role} changes on {dates}; converted it to the first row's unit."
            )
    return rows


def _has_steady_units(rows: RawBars) -> bool:
    """Return True for the common case: `amount / volume / close` varies by less than half a power of ten."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = rows["amount"] / rows["volume"] / rows["close"]
    return bool(ratios.max() < 3 * ratios.min())


def _find_exponents(volume: Floats, amount: Floats, close: Floats) -> dict[str, Floats]:
    """Return each row's unit as a power of ten, from steps in `amount / volume / close`. Inputs are log10."""
    volume_exponents, amount_exponents = np.zeros((2, len(volume)))
    indices = np.flatnonzero(np.isfinite(volume + amount))
    steps = np.diff((amount - volume - close)[indices])
    # A step that comes from the close alone is a change of price unit or of adjustment.
    is_unit_change = (np.abs(steps) > 0.5) & (np.abs(np.diff((amount - volume)[indices])) > 0.5)
    is_unit_change &= np.abs(steps - steps.round()) < _EXPONENT_TOLERANCE
    for index, difference in zip(
        indices[1:][is_unit_change].tolist(), steps[is_unit_change].round().cumsum(), strict=True
    ):
        volume_change = volume[index] - compute_trailing_median(volume - volume_exponents, index)
        amount_change = amount[index] - compute_trailing_median(amount - amount_exponents, index)
        candidates = [
            (np.hypot(volume_change - volume_unit, amount_change - amount_unit), volume_unit, amount_unit)
            for volume_unit in _VOLUME_EXPONENTS
            for amount_unit in _AMOUNT_EXPONENTS
            if amount_unit - volume_unit == difference
        ]
        error, volume_unit, amount_unit = min(candidates, default=(0, 0, 0))
        is_plausible = error < _MAX_LEVEL_ERROR and difference != 0
        volume_exponents[index:] = volume_unit if is_plausible else 0
        amount_exponents[index:] = amount_unit if is_plausible else 0
    return {"volume": volume_exponents, "amount": amount_exponents}


def _find_level_shifts(rows: RawBars, volume: Floats) -> Floats:
    """Return each row's unit as a power of ten, from abrupt, lasting 100-fold shifts of `volume` (log10)."""
    exponents = np.zeros(len(volume))
    # A split or a run of limit days also shifts the volume, but not without moving the price.
    price_moves = np.abs(np.log(rows["close"] / lag_values(rows["close"])))
    for index in np.flatnonzero((np.abs(volume - lag_values(volume)) > 1.2) & (price_moves < 0.09)).tolist():
        levels_before = (volume - exponents)[max(0, index - _WINDOW_ROWS) : index]
        levels_after = (volume - exponents)[index : index + _WINDOW_ROWS]
        levels_before, levels_after = (
            levels_before[np.isfinite(levels_before)],
            levels_after[np.isfinite(levels_after)],
        )
        if len(levels_before) < _WINDOW_ROWS / 2 or len(levels_after) < _MIN_ROWS_AFTER:
            continue
        shift = np.median(levels_after) - np.median(levels_before)
        separation = max(levels_after.min() - levels_before.max(), levels_before.min() - levels_after.max())
        if abs(abs(shift) - 2) < 0.35 and separation > 0.3:
            exponents[index:] += 2 * np.sign(shift)
    return exponents
