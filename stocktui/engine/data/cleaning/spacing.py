"""Validation that rows are daily bars, not intraday, weekly or monthly ones."""

from typing import NamedTuple

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray, Floats
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.raw_bars import RawBars, find_runs, lag_values


class _Period(NamedTuple):
    """Inclusive bounds on the days between two bars: on the regular schedule, and when holidays move one."""

    name: str
    regular_days: tuple[int, int]
    shifted_days: tuple[int, int]


class _PeriodicRun(NamedTuple):
    first_row: int
    last_row: int
    regular_step_count: int
    period_name: str


_PERIODS = (
    _Period("weekly", (7, 7), (3, 18)),
    _Period("fortnightly", (14, 14), (11, 17)),
    _Period("monthly", (28, 33), (21, 40)),
    _Period("quarterly", (88, 95), (80, 100)),
    _Period("yearly", (362, 369), (355, 375)),
)
# The regular steps that a run needs. An illiquid stock has short regular runs by chance.
_MIN_REGULAR_STEPS = 3
_MIN_REGULAR_STEPS_IF_ILLIQUID = 8
# Above this fraction of rows with a later time on the same date, the bars are intraday.
_MAX_SAME_DATE_FRACTION = 0.3
# An error suggests --start or --end only if that leaves this many rows.
_MIN_DAILY_ROW_COUNT = 5


def reject_intraday_bars(rows: RawBars) -> None:
    is_same_date_later = (rows.dates[1:] == rows.dates[:-1]) & (rows.timestamps[1:] != rows.timestamps[:-1])
    if is_same_date_later.sum() > max(1, _MAX_SAME_DATE_FRACTION * len(rows)):
        date = rows.dates[np.argmax(is_same_date_later)]
        line_numbers = format_list(rows.line_numbers[rows.dates == date])
        raise InputError(
            f"these are intraday bars: {date} is on lines {line_numbers}.\n"
            "Export daily bars, or resample to one row a day."
        )


def reject_longer_periods(dates: DateArray) -> None:
    """Raise `InputError` if any part of the sorted, unique `dates` is spaced like weekly or longer bars."""
    steps = np.diff(dates).astype(int)
    if not _has_consecutive_long_steps(steps):
        return
    runs = _find_all_periodic_runs(steps)
    is_outside_runs = np.ones(len(steps), bool)
    for run in runs:
        is_outside_runs[run.first_row : run.last_row] = False
    is_illiquid = (steps[is_outside_runs] > 5).sum() > max(5, 0.05 * is_outside_runs.sum())
    runs = [
        run for run in runs if not is_illiquid or run.regular_step_count >= _MIN_REGULAR_STEPS_IF_ILLIQUID
    ]
    if runs:
        raise InputError(_describe_periodic_runs(dates, runs))
    if (median := np.median(steps)) > 5 and (steps == 1).mean() < 0.02:
        raise InputError(
            f"its rows are about {median:.0f} days apart, like weekly or monthly bars.\nExport daily bars."
        )


def reject_repeated_periods(dates: DateArray, close: Floats) -> None:
    """Raise `InputError` if `close` changes only weekly or less often, on a regular schedule."""
    change_rows = np.flatnonzero(close != lag_values(close))
    steps = np.diff(dates[change_rows]).astype(int)
    # Repeated weekly values leave at least three unchanged rows in each week.
    if len(close) - len(change_rows) < 3 * _MIN_REGULAR_STEPS_IF_ILLIQUID or not _has_consecutive_long_steps(
        steps
    ):
        return
    runs = [
        run
        for run in _find_all_periodic_runs(steps)
        if run.regular_step_count >= _MIN_REGULAR_STEPS_IF_ILLIQUID
    ]
    if runs:
        first_row, last_row = change_rows[[runs[0].first_row, max(run.last_row for run in runs)]]
        raise InputError(
            f"its closes from {dates[first_row]} to {dates[last_row]} are {runs[0].period_name} values that "
            f"are repeated on the days in between.\n{format_daily_rows_hint(dates, first_row, last_row)}"
        )


def format_daily_rows_hint(dates: DateArray, first_row: int, last_row: int) -> str:
    """Return the fix for an error on rows `first_row` to `last_row`, with the options that exclude them."""
    options = []
    if first_row >= _MIN_DAILY_ROW_COUNT:
        options.append(f"--end {dates[first_row - 1]}")
    if last_row + _MIN_DAILY_ROW_COUNT < len(dates):
        options.append(f"--start {dates[last_row + 1]}")
    alternative = f", or keep the daily rows with {' or '.join(options)}" if options else ""
    return f"Export daily bars{alternative}."


def _has_consecutive_long_steps(steps: np.ndarray) -> bool:
    is_long_step = steps >= 3
    return len(steps) >= 8 and bool((is_long_step[:-2] & is_long_step[1:-1] & is_long_step[2:]).any())


def _find_all_periodic_runs(steps: np.ndarray) -> list[_PeriodicRun]:
    return sorted(run for period in _PERIODS for run in _find_periodic_runs(steps, period))


def _describe_periodic_runs(dates: DateArray, runs: list[_PeriodicRun]) -> str:
    """Return an error message on the first of `runs`, with the options that select the daily rows."""
    first_run = runs[0]
    run_dates = dates[first_run.first_row : first_run.last_row + 1]
    hint = format_daily_rows_hint(dates, first_run.first_row, max(run.last_row for run in runs))
    return (
        f"its rows are {first_run.period_name} bars from {run_dates[0]} to {run_dates[-1]} "
        f"({format_list(run_dates)}).\n{hint}"
    )


def _find_periodic_runs(steps: np.ndarray, period: _Period) -> list[_PeriodicRun]:
    """Return the runs of rows whose `steps`, the days between consecutive rows, match `period`."""

    def is_between(bounds: tuple[int, int]) -> BoolArray:
        return (steps >= bounds[0]) & (steps <= bounds[1])

    is_regular = is_between(period.regular_days)
    if is_regular.sum() < _MIN_REGULAR_STEPS:
        return []
    runs = []
    for start, stop in find_runs(is_between(period.shifted_days), min_length=_MIN_REGULAR_STEPS):
        regular_step_count = int(is_regular[start:stop].sum())
        if regular_step_count >= max(_MIN_REGULAR_STEPS, 0.5 * (stop - start)):
            # A shorter step at either end is a weekend of the daily rows.
            long_steps = start + np.flatnonzero(steps[start:stop] > 4)
            runs.append(
                _PeriodicRun(int(long_steps[0]), int(long_steps[-1]) + 1, regular_step_count, period.name)
            )
    return runs
