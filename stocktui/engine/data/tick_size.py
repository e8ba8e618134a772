"""Estimation of a price series' tick size, the spacing of the grid on which its prices lie."""

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from stocktui.engine.arrays import Floats

# The number of price changes that an estimate uses. They share a coarser grid with probability 2**-30.
_WINDOW_SIZE = 30
# With fewer prices than `_WINDOW_SIZE`, round numbers may be coincidence, so the estimate is capped.
_MAX_EARLY_TICK = 0.01
_DECIMAL_TICKS = 10.0 ** np.arange(-8, -1)
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# A grid is detectable only if the rounding error of a price is below this fraction of its spacing.
_MAX_RELATIVE_ERROR = 0.15
_COMMON_TICKS = np.array([*_DECIMAL_TICKS, 0.005, 0.05, 0.1, 0.25, 0.5, 1, 5, 10, 50, 100, 500, 1000])


def estimate_tick_size(prices: npt.ArrayLike) -> Floats:
    """Return the tick size at each row of the 1-D `prices`, from that row and earlier rows only.

    The result is 0 where recent prices lie on no grid. A NaN price repeats the previous estimate.
    Prices may have been stored as float32, or multiplied by a constant adjustment factor.
    """
    values = np.asarray(prices, dtype=np.float64)
    valid_rows = np.flatnonzero(np.isfinite(values) & (values > 0))
    # A repeated price is no additional evidence of a grid.
    change_rows = valid_rows[np.diff(values[valid_rows], prepend=0) != 0]
    changed_prices = values[change_rows]
    ticks = _find_common_tick(changed_prices)
    if len(changed_prices) > _WINDOW_SIZE:
        ticks[_WINDOW_SIZE:] = np.maximum(
            ticks[_WINDOW_SIZE:], _find_scaled_tick(changed_prices, ticks[_WINDOW_SIZE:])
        )
    return np.append(0.0, ticks)[np.searchsorted(change_rows, np.arange(len(values)), "right")]


def _find_common_tick(prices: Floats) -> Floats:
    """Return the largest of `_COMMON_TICKS` that divides each of the last `_WINDOW_SIZE` prices, or 0."""
    grids, rows = _COMMON_TICKS[:, None], np.arange(len(prices))
    error = prices * _FLOAT32_EPSILON
    on_grid = np.abs(prices - np.rint(prices / grids) * grids) <= error
    on_grid &= error < _MAX_RELATIVE_ERROR * grids
    last_mismatch = np.maximum.accumulate(np.where(on_grid, -_WINDOW_SIZE, rows), axis=1)
    fits = (rows - last_mismatch >= _WINDOW_SIZE) & ((rows >= _WINDOW_SIZE - 1) | (grids <= _MAX_EARLY_TICK))
    ticks: Floats = (fits * grids).max(axis=0)
    return ticks


def _find_scaled_tick(prices: Floats, common_ticks: Floats) -> Floats:
    """Return the smallest of the last `_WINDOW_SIZE` price changes if it divides all of them, or 0.

    This detects fractional ticks and adjusted prices, which may also be rounded to `common_ticks`.
    Both `common_ticks` and the result start at row `_WINDOW_SIZE`.
    """
    changes = sliding_window_view(np.abs(np.diff(prices)), _WINDOW_SIZE)
    min_change = changes.min(axis=1)
    error = common_ticks + 2 * prices[_WINDOW_SIZE:] * _FLOAT32_EPSILON
    # The error of `min_change` is multiplied by the number of ticks in a change.
    tolerance = error * (1 + changes.max(axis=1) / min_change) / min_change
    rows = np.flatnonzero(tolerance < _MAX_RELATIVE_ERROR)
    multiples = changes[rows] / min_change[rows, None]
    rows = rows[np.abs(multiples - np.rint(multiples)).max(axis=1) <= tolerance[rows]]
    ticks = np.zeros(len(min_change))
    ticks[rows] = min_change[rows]
    return ticks
