"""Recovery of the exchange's own date from timestamps that were stored in another time zone."""

from dataclasses import replace

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray
from stocktui.engine.core.text import format_count
from stocktui.engine.data.cleaning.filled_rows import find_filled_weekends
from stocktui.engine.data.raw_bars import RawBars

_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86_400
# Fewer timestamps than this at a time of day are too little evidence.
_MIN_ROW_COUNT = 11


def localize_dates(rows: RawBars) -> RawBars:
    """Shift dates by a day where the weekdays show that the timestamps crossed midnight.

    East of UTC, local midnight or the open is on the previous UTC date, so weeks run from Sunday to Thursday.
    West of it, an evening is on the next date. With daylight saving time, only one season may be affected.
    """
    time_of_day = rows.timestamps % _SECONDS_PER_DAY
    if not time_of_day.any():
        return rows
    is_late = time_of_day >= 10 * _SECONDS_PER_HOUR
    is_early = time_of_day <= 6 * _SECONDS_PER_HOUR
    if is_late.any():
        # The latest row of a download often has the time of the download.
        is_late &= np.abs(time_of_day - np.median(time_of_day[is_late])) <= 2 * _SECONDS_PER_HOUR
    if _is_weekday_dominant(rows.dates[is_early], "Sat", "Mon") and is_early.sum() >= _MIN_ROW_COUNT:
        day_offsets = -is_early.astype(int)
    elif is_late.any() and _is_previous_evening(rows, time_of_day, is_late):
        day_offsets = is_late.astype(int)
    else:
        return rows
    date_count = format_count(np.count_nonzero(day_offsets), "date")
    direction = "forward" if day_offsets.max() > 0 else "back"
    return replace(rows, dates=rows.dates + day_offsets.astype("timedelta64[D]")).with_notes(
        f"The timestamps are not in the exchange's time zone, so {date_count} moved {direction} by one day."
    )


def _is_previous_evening(rows: RawBars, time_of_day: np.ndarray, is_late: BoolArray) -> bool:
    """Return whether the `is_late` rows are dated one day before their local date."""
    # Local midnight in London is 23:00 UTC in summer and 00:00 UTC in winter.
    is_summer_midnight = (time_of_day[is_late] == 23 * _SECONDS_PER_HOUR).all()
    if is_summer_midnight and min((time_of_day == 0).sum(), is_late.sum()) >= _MIN_ROW_COUNT:
        return True
    dates = rows.dates[is_late]
    if np.is_busday(dates, "Sat").mean() > 0.1:
        dates = rows.dates[is_late & ~find_filled_weekends(rows)]
    # Exchanges in the Middle East trade from Sunday to Thursday and close at these hours. Those whose
    # midnight is at these hours in UTC are closed on 1 January.
    next_dates = dates + np.timedelta64(1, "D")
    includes_new_year = (next_dates == next_dates.astype("datetime64[Y]")).any()
    if time_of_day[is_late].max() < 16 * _SECONDS_PER_HOUR and includes_new_year:
        return False
    return _is_weekday_dominant(dates, "Sun", "Fri")


def _is_weekday_dominant(dates: DateArray, weekday: str, other_weekday: str) -> bool:
    """Return whether `weekday` far outnumbers `other_weekday`, which special sessions may still contain."""
    return bool(np.is_busday(dates, weekday).sum() > 4 * np.is_busday(dates, other_weekday).sum())
