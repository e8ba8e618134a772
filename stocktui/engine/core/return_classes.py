"""Classification of returns into the four return classes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def classify_returns(returns: ArrayLike, thresholds: tuple[float, float]) -> NDArray[np.int64]:
    """Return each return's index in `CLASS_NAMES`, given the (big fall, big rise) `thresholds`.

    A return of exactly 0 is a rise, and a return equal to a threshold is not a big move.
    """
    values = np.asarray(returns, dtype=float)
    return (values >= thresholds[0]).astype(np.int64) + (values >= 0) + (values > thresholds[1])
