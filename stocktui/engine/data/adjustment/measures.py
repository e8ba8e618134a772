"""Measurements of quoted prices, against which a source's statements are tested.

Each uses only a row and the rows before it.
"""

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.raw_bars import RawBars, lag_values

# Two reference prices within this log distance differ only by rounding.
ROUNDING_TOLERANCE = 1.5e-3
# Moves beyond this log distance, -25% or +33%, are listed in the notes.
LARGE_MOVE = np.log(4 / 3)
# News multiplies the traded value by more than this factor. A split does not.
VOLUME_SURGE = 2.5
# Below this `score_adjustments` result, the prices are already adjusted.
ALREADY_ADJUSTED_SCORE = -4
_TRAILING_ROWS = 60
_MIN_VOLATILITY_ROWS = 20
_MIN_CONTRADICTION_DISTANCE = 0.03
_MIN_CONTRADICTION_SIGMAS = 5
# The ratio of the standard deviation to the median absolute value, for a normal distribution.
_MAD_TO_SIGMA = 1.4826


def compute_log_distance(first: Floats, second: Floats) -> Floats:
    return np.abs(np.log(first / second))


def get_first_trade(rows: RawBars) -> Floats:
    """Return the open, or the close where there is no open."""
    return np.where(np.isnan(rows["open"]), rows["close"], rows["open"])


def compute_trailing_median(values: Floats, index: int) -> float:
    """Return the median of the finite `values` in the rows before `index`, or NaN if there are none."""
    window = values[max(0, index - _TRAILING_ROWS) : index]
    window = window[np.isfinite(window)]
    return float(np.median(window)) if len(window) else np.nan


def estimate_gap_sigma(rows: RawBars, index: int) -> float:
    """Return the robust standard deviation of the log gap from close to first trade, before `index`."""
    window = rows.select_rows(slice(max(0, index - _TRAILING_ROWS - 1), index))
    gaps = compute_log_distance(get_first_trade(window), lag_values(window["close"]))
    return _MAD_TO_SIGMA * float(np.nan_to_num(compute_trailing_median(gaps, len(gaps))))


def estimate_recent_volatility(gaps: Floats, index: int) -> float:
    """Return the root mean square of the `gaps` before `index`: of the last five rows, if that is larger.

    The first rows use one full window, without its two largest gaps. The result is NaN for a short series.
    """
    window = gaps[max(0, index - _TRAILING_ROWS) : max(index, _MIN_VOLATILITY_ROWS + 3)]
    window = window[np.isfinite(window)]
    if index < _MIN_VOLATILITY_ROWS + 3:
        window = window[np.argsort(np.abs(window))[:-2]]
        return float(np.sqrt(np.mean(window**2))) if len(window) >= _MIN_VOLATILITY_ROWS else np.nan
    return float(np.sqrt(max(np.mean(window**2), np.mean(window[-5:] ** 2))))


def compute_volume_ratio(rows: RawBars, index: int) -> float:
    """Return the volume at `index` over its trailing median, or NaN if the source has no volume."""
    median_volume = compute_trailing_median(rows["volume"], index)
    return float(rows["volume"][index] / median_volume) if median_volume > 0 else np.nan


def find_contradictions(rows: RawBars, reference: Floats) -> BoolArray:
    """Return the mask of first trades that are far from `reference` and much nearer the previous close."""
    first_trade = get_first_trade(rows)
    distance = compute_log_distance(first_trade, reference)
    contradicted = (distance > _MIN_CONTRADICTION_DISTANCE) & (
        distance > 2 * compute_log_distance(first_trade, lag_values(rows["close"]))
    )
    for index in np.flatnonzero(contradicted).tolist():
        contradicted[index] = distance[index] > _MIN_CONTRADICTION_SIGMAS * estimate_gap_sigma(rows, index)
    return contradicted


def score_adjustments(rows: RawBars, reference: Floats) -> Floats:
    """Return the cumulative reduction in squared gaps from using `reference`, over the mean squared gap.

    It is negative if the prices do not gap where `reference` says so, as when they are already adjusted.
    """
    first_trade = get_first_trade(rows)
    squared_gaps = compute_log_distance(first_trade, lag_values(rows["close"])) ** 2
    reduction = np.nancumsum(squared_gaps - compute_log_distance(first_trade, reference) ** 2)
    variance = np.nancumsum(squared_gaps) / np.arange(1, len(rows) + 1)
    return reduction / np.maximum(variance, 1e-12)


def estimate_rounding_step(prices: Floats) -> Floats:
    """Return the power of ten to which each price and the nine before it are rounded; 0 below 0.0001."""
    step = np.zeros(len(prices))
    for decimals in (4, 3, 2, 1, 0):
        # The relative tolerance allows for prices that were stored as float32.
        unrounded = np.abs(prices - prices.round(decimals)) > 1e-7 * prices
        step[count_in_trailing_window(unrounded, 10) == 0] = 10.0**-decimals
    return step


def count_in_trailing_window(mask: BoolArray, row_count: int) -> Floats:
    """Return the number of true values in the last `row_count` rows. The first rows use one full window."""
    counts = np.cumsum(mask).astype(np.float64)
    counts[row_count:] -= counts[:-row_count].copy()
    counts[:row_count] = counts[:row_count].max()
    return counts
