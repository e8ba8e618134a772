"""Detection of closes that were interpolated on trading days, such as weekly bars resampled to weekdays.

An interpolated close depends on a later close, so a model would appear to forecast it.
"""

from typing import NamedTuple

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.adjustment.measures import estimate_rounding_step
from stocktui.engine.data.cleaning.filled_rows import FLOAT32_PRECISION, match_interpolation
from stocktui.engine.data.cleaning.spacing import format_daily_rows_hint
from stocktui.engine.data.raw_bars import RawBars, find_runs

_MIN_RUN_LENGTH = 3
_MIN_LONG_RUN_LENGTH = 5
# Accrued interest gives equal log returns below this range, and consecutive price limits above it.
_MIN_STEP, _MAX_STEP = 0.0004, 0.019
_MIN_STEP_TICKS = 2.5
# Mainland stocks closed at these daily limits for months until 1992, so such returns are no evidence.
_NARROW_PRICE_LIMITS = (0.005, 0.01)
_PRICE_LIMIT_TOLERANCE = 0.03
# Upper bounds, over all volatilities, on the probability that a random walk repeats a step of one unit:
# exactly, on a grid of that unit, and within the error of rounding to that unit.
_GRID_MATCH_PROBABILITY, _ROUNDING_MATCH_PROBABILITY = 0.25, 1.2
_GRID_WINDOW_ROWS = 30
_MAX_FALSE_POSITIVE_RATE = 0.001
_MAX_ROWS_BETWEEN_RUNS = 25
# Single rows are tested only where a match has at most this probability, and must exceed it by this factor.
_MAX_SCATTERED_PROBABILITY = 0.1
_MIN_SCATTERED_EXCESS = 2
# A segment with this many runs consists of longer bars, and is not an isolated gap.
_MIN_RESAMPLED_RUN_COUNT = 3
# A series needs this fraction of moves in each direction. A steady trend is smooth without interpolation.
_MIN_DIRECTION_FRACTION = 0.2
# A traded volume's second difference is below this fraction of the volume on about 2% of rows.
_MAX_SMOOTH_VOLUME_CURVATURE = 0.02
_MAX_SMOOTH_VOLUME_FRACTION = 0.06
_BLOCK_ROWS = 120
# It is about 0.8 for weekly bars interpolated to weekdays (less after rounding), and 0 for traded prices.
_MAX_AUTOCORRELATION = 0.66
# Consecutive price limits are autocorrelated too, so larger returns are left out of the estimate.
_MAX_BLOCK_RETURN = 0.04


class _Segment(NamedTuple):
    """Rows `start` to `stop`, exclusive, which contain `run_count` runs of equal steps."""

    start: int
    stop: int
    run_count: int
    log_likelihood_ratio: float


def find_interpolated_rows(rows: RawBars, in_range: BoolArray) -> BoolArray:
    """Return the mask of the rows that fill isolated gaps.

    Raises `InputError` if the rows `in_range` include resampled longer bars, or many interpolated rows.
    """
    interpolated = np.zeros(len(rows), bool)
    close = rows["close"]
    if len(rows) < _MIN_LONG_RUN_LENGTH + 2 or _has_traded_bars(rows) or not (close > 0).all():
        return interpolated
    returns = np.diff(np.log(close), prepend=np.log(close[0]))
    if not _has_both_directions(returns):
        return interpolated
    at_limit = _find_consecutive_limit_moves(returns)
    returns[at_limit] = 0
    tick = np.maximum(estimate_rounding_step(close), 5 * FLOAT32_PRECISION * close)
    matches = match_interpolation(close, rows.dates, tick)
    resampled = np.zeros(len(rows), bool)
    for start, stop, run_count, _ in _find_segments(close, returns, tick, matches):
        if run_count >= _MIN_RESAMPLED_RUN_COUNT:
            resampled[start:stop] = True
        else:
            interpolated[start:stop] = matches[start:stop]
    interpolated |= _find_long_runs(rows, tick, matches & ~at_limit)
    resampled &= in_range
    if not resampled.any():
        traded_returns = np.where(interpolated, 0, returns)[in_range]
        # An interpolation over calendar time moves three times as far on Mondays.
        day_counts = np.append(1, np.diff(rows.dates).astype(int))[in_range]
        for durations in (np.ones(len(day_counts)), day_counts):
            resampled[in_range] |= _find_smooth_blocks(traded_returns, durations)
    if resampled.any():
        first_row, last_row = np.flatnonzero(resampled[in_range])[[0, -1]]
        dates = rows.dates[in_range]
        raise InputError(
            f"its closes from {dates[first_row]} to {dates[last_row]} are interpolated or smoothed, as when "
            "weekly or monthly bars are resampled to daily rows.\n"
            + format_daily_rows_hint(dates, first_row, last_row)
        )
    _reject_scattered_matches(rows, np.where(in_range & ~interpolated, returns, 0), tick, matches)
    return interpolated


def _has_traded_bars(rows: RawBars) -> bool:
    """Return True for the common case: bars with a range, and a volume too irregular to be interpolated."""
    if not {"high", "low", "volume"} <= rows.values.keys():
        return False
    volume = rows["volume"]
    is_smooth = ~(np.abs(np.diff(volume, 2)) > _MAX_SMOOTH_VOLUME_CURVATURE * volume[1:-1])
    is_smooth |= volume[1:-1] == 0
    return not (is_smooth.mean() > _MAX_SMOOTH_VOLUME_FRACTION or find_runs(is_smooth, _MIN_RUN_LENGTH))


def _find_consecutive_limit_moves(returns: Floats) -> BoolArray:
    sizes = np.abs(returns)
    at_limit = np.any(
        [np.abs(sizes - limit) < _PRICE_LIMIT_TOLERANCE * limit for limit in _NARROW_PRICE_LIMITS], axis=0
    )
    return np.asarray(at_limit & (np.roll(at_limit, 1) | np.roll(at_limit, -1)))


def _has_both_directions(returns: Floats) -> bool:
    rise_count, fall_count = np.count_nonzero(returns > 0), np.count_nonzero(returns < 0)
    return bool(min(rise_count, fall_count) > _MIN_DIRECTION_FRACTION * (rise_count + fall_count))


def _find_segments(close: Floats, returns: Floats, tick: Floats, matches: BoolArray) -> list[_Segment]:
    """Return the groups of nearby runs of `matches` that are too long or too frequent for chance."""
    steps = np.abs(returns) * close
    informative = matches & _is_informative(returns) & (steps > _MIN_STEP_TICKS * tick)
    segments: list[_Segment] = []
    for start, stop in find_runs(informative, _MIN_RUN_LENGTH):
        # The exchange's tick can be coarser than the decimals show. The smallest nearby step bounds it.
        nearby_steps = steps[max(0, start - _GRID_WINDOW_ROWS) : stop + _GRID_WINDOW_ROWS]
        grid = nearby_steps[nearby_steps > 0].min()
        resolution = _compute_resolution(grid, tick[start:stop])
        segment = _Segment(start, stop, 1, float(np.log(steps[start:stop] / resolution).sum()))
        if segments and (distance := start - segments[-1].stop) <= _MAX_ROWS_BETWEEN_RUNS:
            previous = segments[-1]
            # The run could have started on any row in between, which weakens the evidence.
            combined = previous.log_likelihood_ratio + segment.log_likelihood_ratio - np.log(2 * distance)
            if combined > max(previous.log_likelihood_ratio, segment.log_likelihood_ratio):
                segment = _Segment(segments.pop().start, stop, previous.run_count + 1, combined)
        segments.append(segment)
    threshold = _get_threshold(len(close))
    return [segment for segment in segments if segment.log_likelihood_ratio > threshold]


def _find_long_runs(rows: RawBars, tick: Floats, matches: BoolArray) -> BoolArray:
    """Return the mask of the long runs of small steps that interrupt a volatile series."""
    close, volume = rows["close"], rows["volume"]
    filled = np.zeros(len(rows), bool)
    if runs := find_runs(matches, _MIN_LONG_RUN_LENGTH):
        # A price that is pinned by a takeover bid has a real volume, and a suspension has none.
        is_volume_filled = np.isnan(volume) | match_interpolation(volume, rows.dates, np.ones(len(rows)))
        runs = find_runs(matches & is_volume_filled & (volume != 0), _MIN_LONG_RUN_LENGTH)
    changes = np.diff(close, prepend=np.nan)
    for start, stop in runs:
        run_changes = changes[start : stop + 1]
        before = np.abs(changes[max(1, start - _GRID_WINDOW_ROWS) : start])
        after = np.abs(changes[stop + 1 : stop + _GRID_WINDOW_ROWS])
        if min(len(before), len(after)) < _MIN_LONG_RUN_LENGTH or run_changes.min() < 0 < run_changes.max():
            continue
        typical_step = min(np.median(before), np.median(after))
        # Repeated closes reveal no later price, and are how vendors list a halt.
        if not 0 < np.abs(run_changes).max() <= min(typical_step, _MAX_STEP * close[start]):
            continue
        nearby_steps = np.append(before, after)
        resolution = nearby_steps[nearby_steps > 0].min() + 2 * tick[start:stop].min()
        if (stop - start) * np.log(typical_step / resolution) > _get_threshold(len(rows)):
            filled[start:stop] = True
    return filled


def _reject_scattered_matches(rows: RawBars, returns: Floats, tick: Floats, matches: BoolArray) -> None:
    """Raise `InputError` if far more single rows lie midway between their neighbours than chance allows."""
    steps = np.abs(np.diff(rows["close"], prepend=rows["close"][0]))
    starts = np.arange(0, len(rows), 2 * _GRID_WINDOW_ROWS)
    grids = np.minimum.reduceat(np.where(steps > 0, steps, np.inf), starts)
    resolution = _compute_resolution(grids.repeat(2 * _GRID_WINDOW_ROWS)[: len(rows)], tick)
    informative = _is_informative(returns) & (steps * _MAX_SCATTERED_PROBABILITY > resolution)
    expected_count = (resolution[informative] / steps[informative]).sum()
    dates = rows.dates[matches & informative]
    if len(dates) <= _MIN_SCATTERED_EXCESS * expected_count:
        return
    # The log likelihood ratio of two Poisson rates.
    if len(dates) * (np.log(len(dates) / expected_count) - 1) + expected_count > _get_threshold(len(rows)):
        raise InputError(
            f"its closes on {format_list(dates)} lie midway between the adjacent closes, so missing prices "
            "were interpolated from later ones.\nExport the prices without filling missing values."
        )


def _is_informative(returns: Floats) -> BoolArray:
    return (np.abs(returns) > _MIN_STEP) & (np.abs(returns) < _MAX_STEP)


def _compute_resolution(grid: Floats | float, tick: Floats) -> Floats:
    """Return the price distance that, divided by a step, bounds the probability that the step repeats."""
    return _GRID_MATCH_PROBABILITY * grid + _ROUNDING_MATCH_PROBABILITY * tick


def _get_threshold(row_count: int) -> float:
    return float(np.log(row_count / _MAX_FALSE_POSITIVE_RATE))


def _find_smooth_blocks(returns: Floats, durations: Floats) -> BoolArray:
    """Return the mask of the blocks of rows whose `returns / durations` are strongly autocorrelated."""
    smooth = np.zeros(len(returns), bool)
    if len(returns) < _BLOCK_ROWS:
        return smooth
    # The last block overlaps its predecessor, so that it ends at the last row.
    starts = np.append(np.arange(0, len(returns) - _BLOCK_ROWS, _BLOCK_ROWS), len(returns) - _BLOCK_ROWS)
    blocks = np.where(np.abs(returns) < _MAX_BLOCK_RETURN, returns / durations, 0)[
        starts[:, None] + np.arange(_BLOCK_ROWS)
    ]
    deviations = blocks - blocks.mean(axis=1, keepdims=True)
    covariances = (deviations[:, 1:] * deviations[:, :-1]).sum(axis=1)
    for index in np.flatnonzero(covariances > _MAX_AUTOCORRELATION * (deviations**2).sum(axis=1)):
        smooth[starts[index] : starts[index] + _BLOCK_ROWS] |= _has_both_directions(blocks[index])
    return smooth
