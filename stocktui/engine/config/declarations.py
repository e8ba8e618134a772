"""Parsing of the entries of the `splits` and `real_moves` settings."""

import re
from datetime import date
from fractions import Fraction
from typing import NamedTuple

# [SYMBOL:]YYYY-MM-DD[:RATIO], where RATIO is a decimal number or a fraction such as 1/8.
_ENTRY_PATTERN = re.compile(r"(?:(?P<symbol>.+):)?(?P<day>\d{4}-\d\d-\d\d)(?::(?P<ratio>[\d./]{1,20}))?")


class Declaration(NamedTuple):
    """A declared split or real move. `symbol` is None if the entry applies to every symbol.

    `ratio` is new shares per old share, and 1 for a real move.
    """

    symbol: str | None
    day: date
    ratio: float


def parse_split(entry: str) -> Declaration:
    try:
        if (match := _ENTRY_PATTERN.fullmatch(entry)) and (ratio := float(Fraction(match["ratio"] or 0))):
            return Declaration(match["symbol"], date.fromisoformat(match["day"]), ratio)
    except ValueError, ZeroDivisionError:
        pass
    raise ValueError(
        f"write {entry!r} as DATE:RATIO or SYMBOL:DATE:RATIO, where RATIO is new shares per old share, "
        "like 2020-08-31:4 or AAPL:2020-08-31:1/20"
    )


def parse_real_move(entry: str) -> Declaration:
    try:
        if (match := _ENTRY_PATTERN.fullmatch(entry)) and not match["ratio"]:
            return Declaration(match["symbol"], date.fromisoformat(match["day"]), 1.0)
    except ValueError:
        pass
    raise ValueError(f"write {entry!r} as DATE or SYMBOL:DATE, like 2000-09-29 or AAPL:2000-09-29")
