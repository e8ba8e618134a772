"""Overnight jumps that no column explains: changes of price unit, price spikes and suspected splits."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.adjustment.halts import find_gap_ends
from stocktui.engine.data.adjustment.measures import (
    VOLUME_SURGE,
    compute_log_distance,
    compute_trailing_median,
    compute_volume_ratio,
    estimate_gap_sigma,
    estimate_recent_volatility,
    estimate_rounding_step,
    get_first_trade,
)
from stocktui.engine.data.raw_bars import RawBars
from stocktui.engine.data.tick_size import estimate_tick_size

_UNIT_RATIOS = (100, 1000, 1 / 100, 1 / 1000)
_UNIT_TOLERANCE = 0.15
_WHOLE_RATIOS = (*range(2, 11), 12, 15, 20, 25, 30, 35, 40, 50, 60, 75, 80, 100, 150, 200, 250, 500, 1000)
_COMMON_RATIOS = (
    Fraction(3, 2),
    Fraction(5, 2),
    *(Fraction(ratio) for ratio in _WHOLE_RATIOS),
    *(Fraction(1, ratio) for ratio in _WHOLE_RATIOS),
)
_SMALL_RATIOS = (Fraction(5, 4), Fraction(4, 3), Fraction(8, 5))
# Mainland companies issue a whole number of bonus shares per ten shares.
_BONUS_RATIOS = tuple(Fraction(shares, 10) for shares in range(12, 30))
_RARE_SMALL_RATIOS = tuple(map(Fraction, ("6/5", "7/5", "5/3", "7/4", "9/5", "4/5", "3/4", "2/3", "2/5")))
_RARE_LARGE_RATIOS = (Fraction(7, 2), *map(Fraction, range(11, 50)))
_MIN_SPLIT_GAP = np.log(1.4)
# Slightly below 6 for 5. Smaller ratios are indistinguishable from ordinary gaps.
_MIN_UNCOMMON_SPLIT_GAP = np.log(1.18)
_MIN_SIGMAS_WITH_VOLUME = 8
_MIN_SIGMAS_WITHOUT_VOLUME = 12
# The traded value on the day of a split, relative to its trailing median.
_MAX_ORDINARY_VOLUME = 2
_MAX_SPIKE_ROWS = 5
# The largest log return that remains of a spike after it reverts.
_MAX_SPIKE_RESIDUAL = 0.1
# A penny stock can double in a few ticks.
_MIN_SPLIT_TICKS = 3.5
# News multiplies the day's range by more than this factor. A split does not.
_RANGE_SURGE = 3
_MIN_WIDE_RANGE = 0.08


def find_unit_changes(rows: RawBars, reference: Floats) -> Floats:
    """Return each change of price unit as a split ratio, such as 100 from pence to pounds, and else 1."""
    ratios = np.ones(len(rows))
    gaps = np.log(reference / get_first_trade(rows))
    for index in np.flatnonzero(np.abs(gaps) > np.log(_UNIT_RATIOS[0]) - _UNIT_TOLERANCE).tolist():
        for ratio in _UNIT_RATIOS:
            if abs(gaps[index] - np.log(ratio)) < _UNIT_TOLERANCE:
                ratios[index] = ratio
    return ratios


def find_jumps(rows: RawBars, reference: Floats) -> BoolArray:
    """Return the mask of the first trades that are far enough from `reference` to be a split or a spike."""
    return compute_log_distance(get_first_trade(rows), reference) > _MIN_UNCOMMON_SPLIT_GAP


def find_price_spikes(rows: RawBars, reference: Floats, eligible: BoolArray) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of rows that jumps on ordinary volume and then reverts."""
    gaps = np.log(reference / get_first_trade(rows))
    jumps = np.flatnonzero(eligible & (np.abs(gaps) > _MIN_SPLIT_GAP)).tolist()
    spikes: list[tuple[int, int]] = []
    for start, stop in pairwise(jumps):
        if stop - start > _MAX_SPIKE_ROWS or (spikes and spikes[-1][1] == start):
            continue
        if (
            abs(gaps[start] + gaps[stop]) < _MAX_SPIKE_RESIDUAL
            and abs(gaps[start]) > _MIN_SIGMAS_WITHOUT_VOLUME * estimate_recent_volatility(gaps, start)
            and not compute_volume_ratio(rows, start) > VOLUME_SURGE
            and _spans_many_ticks(rows, reference, start)
        ):
            spikes.append((start, stop))
    return spikes


def find_suspected_splits(
    rows: RawBars, reference: Floats, market: str, eligible: BoolArray, denied: BoolArray
) -> dict[int, Fraction]:
    """Return the nearest split ratio, by row index, for each `eligible` jump that looks like a split.

    On `denied` rows a column states that there was no split, so only a common ratio is suspected, and the
    volume must match it.
    """
    gaps = np.log(reference / get_first_trade(rows))
    suspected = {}
    for index in np.flatnonzero(eligible).tolist():
        ratio = _match_common_ratio(rows, gaps, index, denied[index])
        if not ratio and not denied[index]:
            ratio = _match_uncommon_ratio(rows, gaps, index, market)
        if ratio and _spans_many_ticks(rows, reference, index):
            suspected[index] = ratio
    return suspected


def _match_common_ratio(rows: RawBars, gaps: Floats, index: int, is_denied: bool) -> Fraction | None:
    """Return the one of `_COMMON_RATIOS` that explains the gap at `index`, unless the day shows news."""
    gap_ratio, volume_ratio = np.exp(gaps[index]), compute_volume_ratio(rows, index)
    if abs(gaps[index]) <= _MIN_SPLIT_GAP or volume_ratio > VOLUME_SURGE * max(gap_ratio, 1):
        return None
    if is_denied and not (2 / 3 < volume_ratio / gap_ratio < 2):
        return None
    ratio, error = _find_nearest_ratio(gaps[index], _COMMON_RATIOS)
    tolerance = np.clip(3 * estimate_gap_sigma(rows, index), 0.04, 0.1) * (0.6 if 1 < ratio < 2 else 1)
    # Stocks that need a large reverse split are volatile, and no price quadruples on ordinary volume.
    if gap_ratio < 1 / 4 or (error < tolerance and not _has_wide_range(rows, index, _MIN_WIDE_RANGE)):
        return ratio
    return None


def _match_uncommon_ratio(rows: RawBars, gaps: Floats, index: int, market: str) -> Fraction | None:
    """Return the nearest ratio if the gap at `index` is an extreme outlier on an otherwise ordinary day.

    Earnings gaps have these sizes too, so this needs more evidence than `_match_common_ratio`.
    """
    gap, volatility = gaps[index], estimate_recent_volatility(gaps, index)
    # A bar that is locked at a price limit has little volume and no range, whatever the news.
    is_locked = rows["high"][index] == rows["low"][index] and rows["high"][index - 1] > rows["low"][index - 1]
    if is_locked or find_gap_ends(rows)[index] or _has_wide_range(rows, index, _MIN_WIDE_RANGE / 2):
        return None
    ratios = (*(_BONUS_RATIOS if market == "cn" else _SMALL_RATIOS), *_RARE_LARGE_RATIOS)
    volume_ratio = compute_volume_ratio(rows, index)
    if volume_ratio > 0:
        is_ordinary_volume = volume_ratio < _MAX_ORDINARY_VOLUME * max(np.exp(gap), 1)
        if not (is_ordinary_volume and abs(gap) > _MIN_SIGMAS_WITH_VOLUME * volatility):
            return None
        return _find_nearest_ratio(gap, (*_COMMON_RATIOS, *ratios, *_RARE_SMALL_RATIOS))[0]
    # Prices with more than four decimals were adjusted by their vendor, so they contain no split.
    is_quoted = estimate_rounding_step(rows["close"][:index])[-1] > 0
    ratio, error = _find_nearest_ratio(gap, ratios)
    if is_quoted and gap > _MIN_SIGMAS_WITHOUT_VOLUME * volatility and error < 2 * volatility:
        return ratio
    return None


def _find_nearest_ratio(gap: float, ratios: Sequence[Fraction]) -> tuple[Fraction, float]:
    """Return the one of `ratios` whose logarithm is nearest to `gap`, and the distance."""
    errors = np.abs(gap - np.log(np.array(ratios, float)))
    return ratios[int(errors.argmin())], float(errors.min())


def _spans_many_ticks(rows: RawBars, reference: Floats, index: int) -> bool:
    tick_size = estimate_tick_size(rows["close"][: index + 1])[-1]
    return bool(abs(reference[index] - get_first_trade(rows)[index]) >= _MIN_SPLIT_TICKS * tick_size)


def _has_wide_range(rows: RawBars, index: int, min_range: float) -> bool:
    ranges = compute_log_distance(rows["high"], rows["low"])
    return bool(ranges[index] > np.fmax(min_range, _RANGE_SURGE * compute_trailing_median(ranges, index)))
