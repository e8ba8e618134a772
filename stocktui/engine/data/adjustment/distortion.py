"""Detection of prices that were adjusted by subtracting or adding dividends, not by a ratio."""

import numpy as np

from stocktui.engine.data.raw_bars import OHLC_ROLES, RawBars
from stocktui.engine.data.symbols import is_index

_LAG_ROWS = 5
# Smaller changes in the traded price are dominated by its position within the day's range.
_MIN_CHANGE = 0.03
_BLOCK_SIZE = 60
_MIN_BLOCK_SIZE = 20
_MAX_SCALE_ERROR = np.log(1.1)


def measure_distortion(rows: RawBars) -> float | None:
    """Return the largest factor between the prices' returns and those of `amount / volume`, or else None.

    Ratio adjustment changes the relation on ex-dates only. An offset scales every return, so the test is
    that most changes in a block of rows are scaled alike.
    """
    if not {"amount", "volume"} <= rows.values.keys() or is_index(rows.symbol):
        return None
    mean_price = np.mean([rows[role] for role in OHLC_ROLES if role in rows.values], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        prices = np.log([mean_price, rows["amount"] / rows["volume"]])
        quoted, traded = prices[:, _LAG_ROWS:] - prices[:, :-_LAG_ROWS]
        scales = (quoted / traded)[np.isfinite(quoted + traded) & (np.abs(traded) > _MIN_CHANGE)]
    if len(scales) < _MIN_BLOCK_SIZE:
        return None
    block_size = min(_BLOCK_SIZE, len(scales))
    blocks = np.sort(
        np.vstack(
            [scales[: len(scales) // block_size * block_size].reshape(-1, block_size), scales[-block_size:]]
        )
    )
    lower, median, upper = np.log(
        np.maximum(blocks[:, [block_size // 4, block_size // 2, block_size * 3 // 4]], 1e-3)
    ).T
    errors = np.abs(median)
    # An amount that is unrelated to the price, such as an index's, gives scattered scales.
    consistent = (upper - lower < np.minimum(1.5 * errors, 0.5)) & (median > np.log(0.2))
    distorted = median[consistent & (errors > _MAX_SCALE_ERROR)]
    return float(np.exp(distorted[np.abs(distorted).argmax()])) if len(distorted) else None
