"""Daily price limits of A-shares, by board, date and special-treatment (ST) status."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from stocktui.engine.arrays import DateArray, Floats
from stocktui.engine.data.symbols import is_simulated, parse_mainland_symbol

# Slightly above 0.5, because binary floating point can represent an exact half as a little less.
ROUND_HALF_UP_OFFSET = 0.500001

_BOARD_PATTERNS = {
    "main": r"60[0135]\d{3}\.SH|00[0-3]\d{3}\.SZ",
    "chinext": r"30[0-2]\d{3}\.SZ",
    "star": r"68[89]\d{3}\.SH",
    "bse": r"(43|8[378]|92)\d{4}\.BJ",
}


class LimitRule(NamedTuple):
    """A board's price limits, as fractions, from `effective_date` until the board's next rule.

    The first `unlimited_session_count` sessions of a new listing have no limit.
    """

    board: str
    effective_date: str
    band: float
    st_band: float
    unlimited_session_count: int


LIMIT_RULES = (
    LimitRule("main", "1996-12-16", 0.10, 0.10, 1),
    LimitRule("main", "1998-04-22", 0.10, 0.05, 1),
    LimitRule("main", "2023-04-10", 0.10, 0.05, 5),
    LimitRule("main", "2026-07-06", 0.10, 0.10, 5),
    LimitRule("chinext", "2009-10-30", 0.10, 0.05, 1),
    LimitRule("chinext", "2020-08-24", 0.20, 0.20, 5),
    LimitRule("star", "2019-07-22", 0.20, 0.20, 5),
    LimitRule("bse", "2021-11-15", 0.30, 0.30, 1),
)


@lru_cache
def get_board(symbol: str) -> str | None:
    """Return `main`, `chinext`, `star` or `bse`, or None for indices, funds and other markets."""
    if is_simulated(symbol):
        return "main"
    code = parse_mainland_symbol(symbol) or ""
    return next((name for name, pattern in _BOARD_PATTERNS.items() if re.fullmatch(pattern, code)), None)


def get_widest_limit_band(dates: DateArray) -> Floats:
    """Return the largest move that any board allowed on each of `dates`, or NaN before the first rule."""
    return np.fmax.reduce(
        [np.where(dates >= np.datetime64(rule.effective_date), rule.band, np.nan) for rule in LIMIT_RULES]
    )


def compute_limit_price(reference: Floats, change: Floats | float, board: str | None = None) -> Floats:
    """Return `reference * (1 + change)` rounded half up to the cent.

    The `bse` board rounds towards `reference` instead, so that the price stays inside the band.
    """
    price_in_cents = reference * (1 + change) * 100
    if board == "bse":
        side = np.sign(change)
        return side * np.floor(side * price_in_cents + (ROUND_HALF_UP_OFFSET - 0.5)) / 100
    return np.floor(price_in_cents + ROUND_HALF_UP_OFFSET) / 100


def get_limit_band(
    symbol: str,
    dates: pd.DatetimeIndex | DateArray,
    is_st: npt.ArrayLike,
    listing_date: pd.Timestamp | np.datetime64 | None = None,
) -> Floats:
    """Return the largest move allowed on each of `dates`, as a fraction, or NaN where no limit applies.

    `dates` are the symbol's ascending trading days. `is_st` is one flag or one flag per date, and NaN counts
    as false. With `listing_date`, the sessions without a limit after the listing are NaN.
    """
    dates = np.asarray(dates)
    has_st_status = np.asarray(is_st, dtype=float) > 0
    listing_day = None if listing_date is None else np.datetime64(listing_date, "D")
    band = np.full(len(dates), np.nan)
    unlimited_session_count = 0
    board = get_board(symbol)
    for rule in LIMIT_RULES:
        if rule.board != board:
            continue
        effective_date = np.datetime64(rule.effective_date)
        rows = slice(dates.searchsorted(effective_date), None)
        band[rows] = np.where(
            has_st_status[rows] if has_st_status.ndim else has_st_status, rule.st_band, rule.band
        )
        if listing_day is not None and listing_day >= effective_date:
            unlimited_session_count = rule.unlimited_session_count
    if listing_day is not None and len(dates) and dates[0] <= listing_day:
        band[: dates.searchsorted(listing_day) + unlimited_session_count] = np.nan
    return band
