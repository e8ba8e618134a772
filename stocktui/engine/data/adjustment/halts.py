"""Gaps between rows, and mainland moves beyond the price limit."""

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, DateArray, Floats
from stocktui.engine.data.adjustment.measures import (
    VOLUME_SURGE,
    compute_log_distance,
    compute_volume_ratio,
    get_first_trade,
)
from stocktui.engine.data.calendars import get_next_trading_day
from stocktui.engine.data.price_limits import LIMIT_RULES, get_board, get_limit_band, get_widest_limit_band
from stocktui.engine.data.raw_bars import RawBars
from stocktui.engine.data.symbols import is_index

# Limit prices are rounded to the cent, which takes cheap stocks past their band.
LIMIT_MARGIN = 0.02
_MIN_HALT_DAYS = 8
# No public holiday is this long, so a gap of this length needs no calendar lookup.
_MAX_HOLIDAY_DAYS = 14
_LONG_GAP_DAYS = 28
# Mainland halts of months are common, and exports have no rows for them.
_LONG_MAINLAND_GAP_DAYS = 183
_MAX_UNLIMITED_SESSIONS = 5
# A series is liquid if at most this fraction of its recent rows follow more than a long weekend.
_MAX_LIQUID_GAP_FRACTION = 0.1
_LIQUIDITY_ROWS = 60
_MAX_WEEKEND_DAYS = 4
# A larger log move across a gap of a few weeks shows news, and therefore a halt.
_MIN_NEWS_MOVE = np.log(1.2)


def find_gap_ends(rows: RawBars) -> BoolArray:
    """Return the mask of the rows that follow more than a week without rows."""
    return _count_gap_days(rows.dates) >= _MIN_HALT_DAYS


def find_long_gaps(rows: RawBars, market: str, suspension_dates: DateArray) -> BoolArray:
    """Return the mask of the rows that follow a long period with neither rows nor `suspension_dates`.

    Outside mainland China, any gap in a liquid series that is longer than a holiday counts,
    unless news ends it.
    """
    is_stock = market == "cn" and not is_index(rows.symbol)
    max_days = _LONG_MAINLAND_GAP_DAYS if is_stock else _LONG_GAP_DAYS
    gap_days = _count_gap_days(rows.dates)
    long_gaps = gap_days > (max_days if market == "cn" else _MAX_HOLIDAY_DAYS)
    for index in np.flatnonzero(long_gaps).tolist():
        gap_bounds = rows.dates[index - 1 : index + 1]
        dates_in_gap = suspension_dates[
            (suspension_dates > gap_bounds[0]) & (suspension_dates < gap_bounds[1])
        ]
        missing_days = _count_gap_days(np.union1d(gap_bounds, dates_in_gap)).max()
        long_gaps[index] = missing_days > max_days or (
            not len(dates_in_gap) and _is_liquid(gap_days, index) and not _shows_news(rows, index)
        )
    return long_gaps


def _is_liquid(gap_days: Floats, index: int) -> bool:
    recent_gaps = gap_days[max(0, index - _LIQUIDITY_ROWS) : max(index, _LIQUIDITY_ROWS)]
    return bool((recent_gaps > _MAX_WEEKEND_DAYS).mean() <= _MAX_LIQUID_GAP_FRACTION)


def _shows_news(rows: RawBars, index: int) -> bool:
    move = compute_log_distance(rows["close"][index], rows["close"][index - 1])
    return bool(move > _MIN_NEWS_MOVE or compute_volume_ratio(rows, index) > VOLUME_SURGE)


def select_resumptions(rows: RawBars, market: str, candidates: BoolArray) -> BoolArray:
    """Return the `candidates` that follow a halt of more than a week, and not merely a holiday."""
    gap_days = _count_gap_days(rows.dates)
    resumed = candidates & (gap_days >= _MIN_HALT_DAYS)
    for index in np.flatnonzero(resumed & (gap_days < _MAX_HOLIDAY_DAYS)).tolist():
        previous_date, date = pd.DatetimeIndex(rows.dates[index - 1 : index + 1])
        resumed[index] = get_next_trading_day(market, previous_date) < date
    return resumed


def get_max_moves(rows: RawBars, market: str) -> Floats:
    """Return the largest move that each day's price limit allows, plus a margin; NaN without a limit."""
    if market != "cn" or is_index(rows.symbol):
        return np.full(len(rows), np.nan)
    # The narrower ST band is not used, because a file's flags may be a day off. Row 0 may be the listing.
    if get_board(rows.symbol):
        return get_limit_band(rows.symbol, rows.dates, is_st=False, listing_date=rows.dates[0]) + LIMIT_MARGIN
    may_be_new_listing = np.arange(len(rows)) < _MAX_UNLIMITED_SESSIONS
    return np.where(may_be_new_listing, np.nan, get_widest_limit_band(rows.dates)) + LIMIT_MARGIN


def find_limit_opens(rows: RawBars, reference: Floats) -> BoolArray:
    """Return the mask of the first trades that are within a cent of the limit price of any mainland board."""
    move = np.abs(get_first_trade(rows) - reference)
    bands = {rule.band for rule in LIMIT_RULES}
    # Adjusted prices have a scaled tick, hence the relative tolerance.
    tolerance = np.maximum(0.01, 0.001 * reference)
    return np.asarray(np.any([np.abs(move - band * reference) <= tolerance for band in bands], axis=0))


def _count_gap_days(dates: DateArray) -> Floats:
    return np.append(0.0, np.diff(dates.view(np.int64)))
