"""Checks of the last bar against the exchange's clock: it may be stale, unfinished or in the future."""

from dataclasses import replace

import pandas as pd

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import (
    get_last_closed_session,
    get_next_trading_day,
    get_timezone,
    has_closed,
    is_provisional,
)

# Where the holidays are unknown, this many weekdays without a bar may be a closure.
_MAX_HOLIDAY_WEEKDAYS = 10
_MAX_UTC_OFFSET = pd.Timedelta(hours=14)


def drop_unfinished_bar(bars: Bars, now: pd.Timestamp) -> Bars:
    """Return `bars` without the bar of a session open at `now`. Raise `InputError` for a future date."""
    last_date = bars.frame.index[-1]
    local_time = now.tz_convert(get_timezone(bars.market)).tz_localize(None)
    # The time zone and the close of an unknown market are not known.
    is_unknown_market = bars.market == "other"
    if last_date > (local_time + _MAX_UTC_OFFSET if is_unknown_market else local_time):
        raise InputError(
            f"{bars.symbol}: the last bar is dated {last_date:%Y-%m-%d}, but today is {local_time:%Y-%m-%d}."
            "\nCheck the source's dates and the system clock."
        )
    if not is_unknown_market and not has_closed(bars.market, last_date, now):
        return replace(bars, frame=bars.frame.iloc[:-1])
    return bars


def require_current_bars(bars: Bars, now: pd.Timestamp) -> None:
    """Raise `InputError` if `bars` end before the last session that has closed at `now`."""
    last_date, expected = bars.frame.index[-1], get_last_closed_session(bars.market, now)
    has_unknown_holidays = bars.market == "other" or is_provisional(bars.market, expected)
    max_missing_sessions = _MAX_HOLIDAY_WEEKDAYS if has_unknown_holidays else 0
    if last_date < get_next_trading_day(bars.market, expected, -max_missing_sessions):
        raise InputError(
            f"{bars.symbol}: the bars are stale. The last bar is of {last_date:%Y-%m-%d}, but a bar of "
            f"{expected:%Y-%m-%d} is expected.\nUpdate the source, or wait until the vendor publishes the "
            "bar or a halt ends. `stocktui predict` forecasts from old bars without recording."
        )
