"""Detection of mistyped dates and of swapped days and months. Sorting such rows would misdate prices."""

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, DateArray
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.raw_bars import RawBars

_MIN_ROW_COUNT = 30
# The weekdays between the first or last row and its neighbour, above which there is a note or an error.
_NOTE_GAP_WEEKDAYS = 200
_MAX_GAP_WEEKDAYS = 2600
# A file counts as ordered if this fraction of its consecutive lines are consecutive by date.
_MIN_ORDERED_FRACTION = 0.9
# With more weekend rows than this, the market trades on weekends.
_MAX_WEEKEND_FRACTION = 0.05
# Consecutive sessions are at most this many days apart, and swapping makes them about a month apart.
_MAX_ADJACENT_DAYS = 5
_MIN_SWAPPED_STEP_DAYS = 20


def reject_swapped_dates(rows: RawBars) -> None:
    """Raise `InputError` if a spreadsheet has swapped day and month wherever the day is 12 or less."""
    file_order = np.argsort(rows.line_numbers, kind="stable")
    dates = rows.dates[file_order]
    index = _find_swapped_date(dates)
    if index is not None:
        raise InputError(
            f"day and month are swapped where the day is 12 or less: line "
            f"{rows.line_numbers[file_order[index]]} reads as {dates[index]}, but the other rows imply "
            f"{_swap_day_and_month(dates)[index]}. A spreadsheet in another locale does this.\n"
            "Use the file as it was first exported, or write its dates like 2024-02-08."
        )


def _find_swapped_date(dates: DateArray) -> int | None:
    """Return the index of an example in `dates`, which are in file order, or None if they are not swapped."""
    steps = np.diff(dates).astype(int)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    is_weekend = ~np.is_busday(dates)
    if is_sorted and not is_weekend.any():
        return None
    swapped_dates = _swap_day_and_month(dates)
    is_adjacent = np.abs(steps) <= _MAX_ADJACENT_DAYS
    is_adjacent_if_swapped = np.abs(np.diff(swapped_dates).astype(int)) <= _MAX_ADJACENT_DAYS
    is_repaired = is_adjacent_if_swapped & (np.abs(steps) > _MIN_SWAPPED_STEP_DAYS)
    if not is_sorted and is_repaired.sum() >= 3 and (is_adjacent | is_adjacent_if_swapped).mean() > 0.8:
        index = int(np.argmax(is_repaired))
        return index + 1 if dates[index] == swapped_dates[index] else index
    # In a sorted file, weekend dates are the only evidence. Monthly bars dated the 1st have no adjacent rows.
    if is_weekend.sum() >= 5 and np.is_busday(swapped_dates).all() and is_adjacent.mean() > 0.5:
        return int(np.argmax(is_weekend))
    return None


def _swap_day_and_month(dates: DateArray) -> DateArray:
    years, months = dates.astype("datetime64[Y]"), dates.astype("datetime64[M]")
    day_offset, month_offset = (dates - months).astype(int), (months - years).astype(int)
    swapped_dates = years + day_offset.astype("timedelta64[M]") + month_offset.astype("timedelta64[D]")
    return np.where(day_offset < 12, swapped_dates, dates)


def check_date_order(rows: RawBars, in_range: BoolArray) -> RawBars:
    """Raise `InputError` for a mistyped date, and return `rows` with a note on an isolated first or last row.

    Only the rows `in_range` are reported.
    """
    if len(rows) < _MIN_ROW_COUNT:
        return rows
    dates, boundary_indices = rows.dates, [0, len(rows) - 1]
    gap_weekdays = np.zeros(len(rows), int)
    gap_weekdays[boundary_indices] = np.busday_count(dates[[0, -2]], dates[[1, -1]])
    is_mistyped = _find_mistyped_dates(rows, in_range, is_isolated=gap_weekdays > 1)
    is_mistyped |= in_range & (gap_weekdays > _MAX_GAP_WEEKDAYS)
    if is_mistyped.any():
        index = np.argmax(is_mistyped)
        raise InputError(
            f"the date {dates[index]} on line {rows.line_numbers[index]} looks mistyped: it is far from the "
            "dates around it.\n"
            "Correct it. If it is correct, sort the rows by date, or exclude it with --start or --end."
        )
    notes = [
        f"Kept {dates[index]}, but check that date: it is {gap_weekdays[index]:,} weekdays from any other."
        for index in boundary_indices
        if in_range[index] and gap_weekdays[index] > _NOTE_GAP_WEEKDAYS
    ]
    return rows.with_notes(*notes)


def _find_mistyped_dates(rows: RawBars, in_range: BoolArray, is_isolated: BoolArray) -> BoolArray:
    """Return the mask of the rows that are out of order in an otherwise ordered file, and look mistyped.

    Such a row leaves a gap at its position in the file, falls on a closed weekend, or `is_isolated`.
    """
    is_mistyped = np.zeros(len(rows), bool)
    # The date rank of each line. The arrays below are in file order too.
    file_order = np.argsort(rows.line_numbers, kind="stable")
    rank_steps = np.abs(np.diff(file_order))
    if not _MIN_ORDERED_FRACTION <= np.mean(rank_steps == 1) < 1:
        return is_mistyped
    dates = rows.dates[file_order]
    has_consecutive_neighbors = np.abs(file_order[2:] - file_order[:-2]) == 1
    is_out_of_order = np.concatenate([[rank_steps[0] > 2], has_consecutive_neighbors, [rank_steps[-1] > 2]])
    leaves_gap = np.pad(has_consecutive_neighbors & (np.abs(np.busday_count(dates[:-2], dates[2:])) > 1), 1)
    # Two transposed rows around a holiday also leave a gap, but they stay near their positions.
    is_distant = np.append(True, rank_steps > 2) & np.append(rank_steps > 2, True)
    is_weekend = ~np.is_busday(dates)
    is_closed_weekend = is_weekend & (is_weekend.mean() < _MAX_WEEKEND_FRACTION)
    is_suspect = is_out_of_order & ((leaves_gap & is_distant) | is_closed_weekend | is_isolated[file_order])
    # Duplicate dates are reported separately.
    is_suspect &= ~pd.Index(dates).duplicated(keep=False)
    is_mistyped[file_order] = is_suspect & (in_range[file_order] | np.roll(in_range[file_order], 1))
    return is_mistyped
