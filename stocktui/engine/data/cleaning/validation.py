"""Reduction of raw rows to one valid row per trading day."""

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray, Floats
from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.cleaning.date_order import check_date_order, reject_swapped_dates
from stocktui.engine.data.cleaning.filled_rows import find_filled_rows
from stocktui.engine.data.cleaning.interpolation import find_interpolated_rows
from stocktui.engine.data.cleaning.negative_prices import check_negative_prices
from stocktui.engine.data.cleaning.ohlc import repair_ohlc
from stocktui.engine.data.cleaning.spacing import (
    reject_intraday_bars,
    reject_longer_periods,
    reject_repeated_periods,
)
from stocktui.engine.data.cleaning.time_zones import localize_dates
from stocktui.engine.data.raw_bars import RawBars, find_runs, get_date_range_mask, lag_values

# A run of flat bars with this many price changes is a quoted series, whose unchanged closes are sessions too.
_MIN_QUOTED_MOVES = 5
_MIN_CONSTANT_PRICE_ROW_COUNT = 5
# More conflicting dates than this suggest that the file has several symbols.
_MAX_SINGLE_SYMBOL_CONFLICTS = 3


def normalize_dates(rows: RawBars) -> RawBars:
    """Return `rows` with the exchange's local dates. Raise `InputError` for intraday or swapped dates."""
    reject_intraday_bars(rows)
    rows = localize_dates(rows)
    reject_swapped_dates(rows)
    return rows


def clean_rows(rows: RawBars, settings: DataSettings) -> RawBars:
    """Return `rows`, whose dates are normalized, with one row per trading day and a note on each change.

    Raises `InputError` if the rows from `settings.start` to `settings.end` are not usable daily bars.
    """
    in_range = get_date_range_mask(rows, settings)
    if not in_range.any():
        raise InputError(
            f"it has no rows in the selected date range; it runs from {rows.dates[0]} to {rows.dates[-1]}.\n"
            "Change --start or --end."
        )
    rows = check_date_order(rows, in_range)
    rows = check_negative_prices(rows, in_range)
    has_no_price = np.isnan(rows["close"]) | (rows["close"] == 0)
    rows = _drop_rows(rows, has_no_price, "with an empty or zero price", settings)
    rows = _drop_duplicate_dates(rows, settings)
    is_filled, fill_method = find_filled_rows(rows, settings.market)
    rows = _drop_rows(rows, is_filled, f"{fill_method} on days without a session", settings)
    in_range = get_date_range_mask(rows, settings)
    reject_longer_periods(rows.dates[in_range])
    reject_repeated_periods(rows.dates[in_range], rows["close"][in_range])
    rows = _drop_rows(rows, find_interpolated_rows(rows, in_range), "with interpolated prices", settings)
    rows = _drop_rows(rows, _find_suspensions(rows), "of suspension, flat with no volume", settings)
    rows = repair_ohlc(rows, get_date_range_mask(rows, settings))
    _require_varying_prices(rows["close"][get_date_range_mask(rows, settings)])
    return rows


def _require_varying_prices(closes: Floats) -> None:
    if not len(closes):
        raise InputError(
            "no row has both a price and any trading.\nCheck the dates, and --set columns=close:NAME."
        )
    if len(closes) >= _MIN_CONSTANT_PRICE_ROW_COUNT and closes.min() == closes.max():
        raise InputError(
            f"the price is constant: all {len(closes):,} closes are {closes[0]:g}.\n"
            "If that is the wrong column, use --set columns=close:NAME."
        )


def _drop_rows(rows: RawBars, is_dropped: BoolArray, reason: str, settings: DataSettings) -> RawBars:
    if not is_dropped.any():
        return rows
    if len(dates := rows.dates[is_dropped & get_date_range_mask(rows, settings)]):
        rows = rows.with_notes(f"Dropped {format_count(len(dates), 'row')} {reason}: {format_list(dates)}.")
    return rows.select_rows(~is_dropped)


def _find_suspensions(rows: RawBars) -> BoolArray:
    """Return the mask of flat bars without volume, except where the close moves, as a fund's does."""
    if "volume" not in rows.values:
        return np.zeros(len(rows), bool)
    close, has_range = rows["close"], rows["high"] > 0
    is_suspended = ~(rows["volume"] > 0) & ~(rows["high"] > rows["low"])
    # A dividend during a suspension changes the close and pre_close alike.
    has_moved = (close != lag_values(close)) & (close != rows["pre_close"])
    # A vendor's isolated placeholder also has a close that moves.
    is_quoted = (is_suspended & has_moved).sum() >= max(_MIN_QUOTED_MOVES, 0.01 * len(rows))
    for start, stop in find_runs(is_suspended):
        moves = has_moved[start:stop]
        # The first row of a file has no previous close to move from.
        move_count = moves[int(start == 0) :].sum()
        if move_count >= _MIN_QUOTED_MOVES:
            is_suspended[start:stop] = False
        elif move_count > 1 or (is_quoted and move_count == len(moves)):
            is_suspended[start:stop] = ~moves
    return is_suspended & (has_range | (close == lag_values(close)))


def _drop_duplicate_dates(rows: RawBars, settings: DataSettings) -> RawBars:
    """Return the last row of each date. `settings.duplicates` decides whether different closes raise."""
    is_duplicate = np.append(rows.dates[:-1] == rows.dates[1:], False)[: len(rows)]
    if not is_duplicate.any():
        return rows
    close = rows["close"]
    is_reported = is_duplicate & get_date_range_mask(rows, settings)
    conflict_indices = np.flatnonzero(is_reported & ~np.isclose(close, np.roll(close, -1), rtol=1e-7, atol=0))
    conflict_dates = np.unique(rows.dates[conflict_indices])
    notes = []
    if len(conflict_dates):
        if settings.duplicates == "refuse":
            raise InputError(_describe_conflict(rows, conflict_dates, int(conflict_indices[0])))
        notes.append(f"Kept the last of the different closes for {format_list(conflict_dates)}.")
    if identical_count := is_reported.sum() - len(conflict_indices):
        notes.append(f"Dropped {format_count(identical_count, 'repeated row')}.")
    return rows.select_rows(~is_duplicate).with_notes(*notes)


def _describe_conflict(rows: RawBars, dates: DateArray, index: int) -> str:
    """Return the error message for `dates` with two closes, quoting the rows `index` and `index + 1`."""
    close, line_numbers = rows["close"], rows.line_numbers
    message = (
        f"two different closes for {format_list(dates)}: {close[index]:.10g} on line {line_numbers[index]} "
        f"and {close[index + 1]:.10g} on line {line_numbers[index + 1]}.\n"
        "Delete the wrong row, or keep the last with --set duplicates=last."
    )
    if len(dates) > _MAX_SINGLE_SYMBOL_CONFLICTS:
        message += "\nIf the file contains several symbols, use --set columns=symbol:NAME."
    return message
