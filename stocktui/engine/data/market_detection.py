"""Detection of a series' market from its symbol, or else from the holidays in its first year."""

import re
from collections.abc import Sequence

import numpy as np

from stocktui.engine.arrays import DateArray
from stocktui.engine.data.raw_bars import INFERENCE_ROW_COUNT, RawBars, lag_values
from stocktui.engine.data.symbols import is_simulated, parse_mainland_symbol

_SUFFIX_PATTERNS = {
    "us": r"\.US",
    "hk": r"\.HK",
    "tw": r"\.TWO?",
    "jp": r"\.(T|JP)",
    "kr": r"\.K[SQ]",
    "in": r"\.(NS|BO)",
    "uk": r"\.(L|UK)",
    "de": r"\.DE",
    "fr": r"\.PA",
    "crypto": r"-USD|USD[TC]",
}
# Memorial Day, Labor Day and Thanksgiving as (month, weekday, offset from that weekday's first occurrence).
_US_HOLIDAYS = (("06", "Mon", -1), ("09", "Mon", 0), ("11", "Thu", 3))
# A market that trades every day has about 1/7 of its rows on each day of the weekend.
_MIN_WEEKEND_DAY_FRACTION = 0.1
# A holiday inside a longer gap is no evidence, because the symbol may have been suspended.
_MAX_HOLIDAY_GAP = np.timedelta64(14, "D")
_MIN_SPANNED_HOLIDAY_COUNT = 5
# The zero-based days of the year on which the last session before the Spring Festival can fall.
_SPRING_FESTIVAL_START_DAYS = (14, 49)
# About 0.78 of the rows of a liquid series are followed by the next calendar day.
_MIN_CONSECUTIVE_FRACTION = 0.7


def find_market_by_symbol(symbol: str) -> str | None:
    """Return the market that the exchange suffix of `symbol` names, or None if it has no such suffix."""
    symbol = symbol.upper()
    if is_simulated(symbol) or (parse_mainland_symbol(symbol) and not symbol.isdigit()):
        return "cn"
    for market, pattern in _SUFFIX_PATTERNS.items():
        if re.search(f"({pattern})$", symbol):
            return market
    return None


def detect_market(rows: RawBars) -> str:
    """Return the market of `rows`, or "other" if neither the symbol nor the dates identify it."""
    if market := find_market_by_symbol(rows.symbol):
        return market
    first_rows = rows.select_rows(slice(INFERENCE_ROW_COUNT))
    # Some files fill closed days with the previous close.
    close = first_rows["close"]
    dates = first_rows.dates[(close != lag_values(close)) | (first_rows["high"] > first_rows["low"])]
    years = np.unique(dates.astype("datetime64[Y]")).astype(str).tolist()

    is_mainland_code = parse_mainland_symbol(rows.symbol) is not None
    if is_mainland_code and not any(_check_holiday_trading(dates, _list_national_days(years, day_count=2))):
        return "cn"
    if all(np.is_busday(dates, weekday).mean() > _MIN_WEEKEND_DAY_FRACTION for weekday in ("Sat", "Sun")):
        return "crypto"
    if _is_closed_on(dates, _list_national_days(years, day_count=5), min_holiday_count=3):
        return "cn"
    if _spans_without_trading(dates, _list_national_days(years, day_count=5)) and _has_spring_festival(dates):
        return "cn"
    if _is_closed_on(dates, _list_us_holidays(years), min_holiday_count=2):
        return "us"
    return "other"


def _list_national_days(years: Sequence[str], day_count: int) -> DateArray:
    """Return the first `day_count` days of China's National Day holiday in each of `years`."""
    return np.array(
        [f"{year}-10-{day:02}" for year in years for day in range(1, day_count + 1)], "datetime64[D]"
    )


def _list_us_holidays(years: Sequence[str]) -> DateArray:
    holidays = [
        np.busday_offset(f"{year}-{month}", offset, "forward", weekmask=weekday)
        for year in years
        for month, weekday, offset in _US_HOLIDAYS
    ]
    return np.array(holidays, "datetime64[D]")


def _spans_without_trading(dates: DateArray, holidays: DateArray) -> bool:
    """Return whether `dates` span some of `holidays` and contain none, whatever the length of the gap."""
    holidays = holidays[(holidays > dates[0]) & (holidays < dates[-1])]
    return len(holidays) >= _MIN_SPANNED_HOLIDAY_COUNT and not np.isin(holidays, dates).any()


def _has_spring_festival(dates: DateArray) -> bool:
    """Return whether a liquid series has a gap of a week or two that starts near the lunar new year."""
    gaps = np.diff(dates)
    starts = dates[:-1][(gaps > np.timedelta64(7, "D")) & (gaps <= _MAX_HOLIDAY_GAP)]
    days_of_year = (starts - starts.astype("datetime64[Y]")).astype(int)
    is_liquid = (gaps == np.timedelta64(1, "D")).mean() > _MIN_CONSECUTIVE_FRACTION
    first_day, last_day = _SPRING_FESTIVAL_START_DAYS
    return bool(is_liquid and ((days_of_year >= first_day) & (days_of_year <= last_day)).any())


def _is_closed_on(dates: DateArray, holidays: DateArray, min_holiday_count: int) -> bool:
    """Return whether `dates` span at least `min_holiday_count` of `holidays` and contain none of them."""
    was_traded = _check_holiday_trading(dates, holidays)
    return len(was_traded) >= min_holiday_count and not any(was_traded)


def _check_holiday_trading(dates: DateArray, holidays: DateArray) -> list[bool]:
    """Return, for each weekday holiday with `dates` shortly before and after it, whether it is in `dates`."""
    holidays = holidays[np.is_busday(holidays) & (holidays > dates[0]) & (holidays < dates[-1])]
    next_indices = np.searchsorted(dates, holidays)
    has_adjacent_rows = dates[next_indices] - dates[next_indices - 1] < _MAX_HOLIDAY_GAP
    return (dates[next_indices] == holidays)[has_adjacent_rows].tolist()
