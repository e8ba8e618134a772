"""Validation of negative prices."""

from dataclasses import replace

import numpy as np

from stocktui.engine.arrays import BoolArray
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.bars import DIVIDENDS_SUBTRACTED
from stocktui.engine.data.raw_bars import OHLC_ROLES, RawBars

# This many negative rows may be typing errors or real prices, such as oil futures in April 2020.
_MAX_ISOLATED_NEGATIVE_ROWS = 2


def unsign_midpoints(rows: RawBars) -> RawBars:
    """Return `rows` with absolute prices if they are from CRSP, which negates a day's bid/ask midpoint."""
    midpoint_count = (rows["signed_close"] < 0).sum()
    if not midpoint_count:
        return rows
    prices = {role: np.abs(rows[role]) for role in OHLC_ROLES if role in rows.values}
    return replace(rows, values=rows.values | prices).with_notes(
        f"Read the negative price on {format_count(midpoint_count, 'row')} as CRSP's bid/ask midpoint."
    )


def check_negative_prices(rows: RawBars, in_range: BoolArray) -> RawBars:
    """Raise `InputError` if a price `in_range` is negative. Negative prices before the range add a note."""
    is_negative = np.any([rows[role] < 0 for role in OHLC_ROLES], axis=0)
    is_invalid = is_negative & in_range
    if is_invalid.any():
        dates = rows.dates[is_invalid]
        later_dates = rows.dates[(rows.dates > dates[-1]) & (rows["close"] > 0)]
        alternative = f", or exclude those rows with --start {later_dates[0]}" if len(later_dates) else ""
        raise InputError(
            f"negative prices on {format_count(len(dates), 'row')}, from {dates[0]} to {dates[-1]} "
            f"(line {format_list(rows.line_numbers[is_invalid])}). Subtracting dividends from old prices "
            f"does this.\nExport it unadjusted, or adjusted by ratio (等比复权){alternative}."
        )
    if (is_negative & (rows.dates <= rows.dates[in_range][0])).sum() > _MAX_ISOLATED_NEGATIVE_ROWS:
        return rows.with_notes(DIVIDENDS_SUBTRACTED)
    return rows
