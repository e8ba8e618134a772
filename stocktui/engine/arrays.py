"""Type aliases for the NumPy arrays that the engine uses."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
BoolArray = NDArray[np.bool_]
DateArray = NDArray[np.datetime64]
# Zero-based row indices.
Rows = NDArray[np.intp]


def to_date_array(dates: pd.Index | pd.Series) -> DateArray:
    return dates.to_numpy().astype("datetime64[D]")
