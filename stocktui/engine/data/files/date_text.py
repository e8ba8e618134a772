"""Parsing of one cell's text as a date. A time zone is ignored, because the local date is the trading day."""

import re
import unicodedata
from datetime import datetime, timedelta
from typing import NamedTuple

from stocktui.engine.data.files.vocabulary import MONTHS_BY_PREFIX, normalize_name

# A time of day in lower case. The groups are the hour, minute, second and am/pm.
TIME_PATTERN = re.compile(
    r"t?(?<![\d:])(\d{1,2}):(\d\d)"  # ISO 8601's optional "t", the hour and the minute
    r"(?::(\d\d)(?:[.,]\d+)?)?"  # the second and its fraction
    r"\s*([ap]m)?"
    r"\s*(?:gmt|utc)?(?:z|[+-]\d\d?:?\d*)?"  # the time zone
)
# An integer or a decimal number with an optional exponent, as in "2.0170106e7".
NUMBER_PATTERN = re.compile(r"-?\d+([.,]\d+)?(e\+?\d\d?)?")
# A YYYYMMDD date that a spreadsheet formatted with thousands separators, as in "20,240,208".
_GROUPED_DIGITS = re.compile(r"\d\d([., '])\d{3}\1\d{3}")
# A number of at most seven integer digits. "e0" is the suffix of a workbook's numeric cells.
_SMALL_NUMBER = re.compile(r"\d{1,7}([.,]\d*)?(e0)?")
# Three or more consecutive letters in any script.
_WORD = re.compile(r"[^\W\d]{3,}")

MAX_DATE_LENGTH = 80
DATE_ORDERS = ("dmy", "mdy", "ymd")
_VALID_YEARS = range(1800, 2200)
# Two-digit years below this are in the 2000s, and the others are in the 1900s.
_CENTURY_PIVOT = 50
# Taiwan's Minguo calendar counts years from 1911, and so has three-digit years.
_MINGUO_YEAR_OFFSET = 1911
_EXCEL_EPOCH = datetime(1899, 12, 30)
_MIN_EXCEL_SERIAL, _MAX_EXCEL_SERIAL = 1000, 80_000
_SECONDS_PER_DAY = 86_400
_UNIX_EPOCH = datetime(1970, 1, 1)
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 1e8, 5e9
# The lengths of YYYYMMDD alone, and followed by the time to the minute, second or millisecond.
_COMPACT_DATE_LENGTHS = (8, 12, 14, 17)


class AmbiguousDate(NamedTuple):
    """A date such as 01/02/03, whose field order must be inferred from the rest of its column."""

    fields: tuple[int, int, int]
    time_of_day: timedelta

    def to_datetime(self, order: str) -> datetime | None:
        """Return the date under `order` (one of `DATE_ORDERS`), or None if that is not a valid date."""
        fields = dict(zip(order, self.fields, strict=True))
        return _build_datetime(fields["y"], fields["m"], fields["d"], self.time_of_day)


def looks_like_date(text: str) -> bool:
    """Return whether `text` is a date. Small numbers are excluded, although they are valid serial dates."""
    return not _SMALL_NUMBER.fullmatch(text) and parse_date_text(text) is not None


def normalize_date_text(text: str) -> str:
    """Convert full-width characters and upper case, and strip the quoting that spreadsheets add."""
    return unicodedata.normalize("NFKC", text).lower().strip("'\"= ")


def parse_date_text(text: str) -> datetime | AmbiguousDate | None:
    """Return the date in `text`, an `AmbiguousDate` if its field order is unknown, or None if it has none."""
    if len(text) > MAX_DATE_LENGTH:
        return None
    text = normalize_date_text(text)
    if _GROUPED_DIGITS.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if NUMBER_PATTERN.fullmatch(text):
        return _parse_numeric_date(float(text.replace(",", ".")))
    text, time_of_day = _extract_time(text)
    fields = re.findall(r"\d+", text)
    if len(fields) == 1 and len(fields[0]) == len("YYYYMMDD"):
        fields = [fields[0][:4], fields[0][4:6], fields[0][6:]]
    if len(fields) == 2 and (month := _find_month(text)):
        year, day = fields if len(fields[0]) == 4 else fields[::-1]
        return _build_datetime(int(year), month, int(day), time_of_day)
    if len(fields) != 3 or max(map(len, fields)) > 4:
        return None
    first, second, third = map(int, fields)
    if len(fields[0]) == 4:
        return _build_datetime(first, second, third, time_of_day)
    if len(fields[0]) == 3:
        return _build_datetime(first + _MINGUO_YEAR_OFFSET, second, third, time_of_day)
    date = AmbiguousDate((first, second, third), time_of_day)
    return date if any(map(date.to_datetime, DATE_ORDERS)) else None


def _extract_time(text: str) -> tuple[str, timedelta]:
    """Return `text` without its time of day, and that time, which is zero if there is none."""
    match = TIME_PATTERN.search(text)
    if not match:
        return text, timedelta()
    hour, minute, second, meridiem = match.groups()
    hours = int(hour)
    if meridiem:
        hours = hours % 12 + (12 if meridiem == "pm" else 0)
    time_of_day = timedelta(hours=hours, minutes=int(minute), seconds=int(second or 0))
    return f"{text[: match.start()]} {text[match.end() :]}", time_of_day


def _find_month(text: str) -> int | None:
    # Search from the end: a weekday precedes the month, and "mar." is Tuesday in French and Spanish.
    for name in map(normalize_name, reversed(_WORD.findall(text))):
        if month := MONTHS_BY_PREFIX.get(name[:4]) or MONTHS_BY_PREFIX.get(name[:3]):
            return month
    return None


def _parse_numeric_date(number: float) -> datetime | None:
    """Interpret `number` as a spreadsheet serial date, as YYYYMMDD[hhmm...] or as a Unix timestamp."""
    if _MIN_EXCEL_SERIAL <= number < _MAX_EXCEL_SERIAL:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * _SECONDS_PER_DAY))
    digits = f"{number:.0f}"
    if len(digits) in _COMPACT_DATE_LENGTHS and digits.startswith(("19", "20")):
        time_of_day = timedelta(hours=int(digits[8:10] or 0), minutes=int(digits[10:12] or 0))
        return _build_datetime(int(digits[:4]), int(digits[4:6]), int(digits[6:8]), time_of_day)
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if _MIN_UNIX_SECONDS <= abs(number) / ticks_per_second < _MAX_UNIX_SECONDS:
            return _UNIX_EPOCH + timedelta(seconds=number // ticks_per_second)
    return None


def _build_datetime(year: int, month: int, day: int, time_of_day: timedelta) -> datetime | None:
    """Return None if the fields are not a valid date within `_VALID_YEARS`."""
    if year < 100:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    try:
        return datetime(year, month, day) + time_of_day if year in _VALID_YEARS else None
    except ValueError:
        return None
