"""Detect prices whose tick size is so large that rounding makes their returns predictable.

A close lies up to half a tick from the underlying price, through rounding or bid-ask bounce, and the next
return reverses that error. A model can predict the reversal, but a trader pays the spread to trade it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stocktui.engine.arrays import Floats
from stocktui.engine.data.tick_size import estimate_tick_size

# At this ratio of tick size to RMS return, bid-ask bounce gives returns an autocorrelation of -0.04.
_MAX_TICK_TO_RETURN = 0.4
# Above this fraction of the price, the price grid decides which return classes can occur in a day.
_MAX_TICK_TO_PRICE = 0.01


def has_coarse_tick(prices: Floats, returns: Floats, horizon: int) -> bool:
    """Return whether rounding can mimic skill on one symbol's `prices` and `horizon`-day `returns`."""
    if not returns.any():
        return False
    limit = min(_MAX_TICK_TO_RETURN * np.sqrt(np.mean(returns**2)), _MAX_TICK_TO_PRICE * np.sqrt(horizon))

    def exceeds_limit(ticks: Floats) -> bool:
        ratios = np.divide(ticks, prices * limit, out=np.zeros(len(ticks)), where=prices > 0)
        # The spurious R² grows with the fourth power of the ratio. The cap limits the weight of outliers.
        return bool(np.mean(np.minimum(ratios, 2) ** 4) > 1)

    # The upper bound is much faster than the estimate, and rules out most symbols.
    return exceeds_limit(_compute_tick_upper_bound(prices)) and exceeds_limit(estimate_tick_size(prices))


def _compute_tick_upper_bound(prices: Floats, window: int = 20) -> Floats:
    """Return the smallest nonzero price change in the last `window` rows, or infinity if there is none."""
    changes = np.abs(np.diff(prices, prepend=np.full(window, np.nan)))
    bounds: Floats = sliding_window_view(np.where(changes > 0, changes, np.inf), window).min(axis=1)
    return bounds
