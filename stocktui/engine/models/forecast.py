"""The forecast table that every model returns."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS

CLASS_COUNT = len(CLASS_PROBABILITY_COLUMNS)
FORECAST_COMPONENTS = ["mean", "sigma", "up", "score", *CLASS_PROBABILITY_COLUMNS]


def build_forecast(
    rows: Rows, class_probabilities: ArrayLike | None = None, **components: ArrayLike
) -> pd.DataFrame:
    """Return a table of `FORECAST_COMPONENTS` indexed by `rows`, with NaN for each omitted component.

    Args:
        rows: The feature table rows that are forecast.
        class_probabilities: One column per return class. It also gives the default of `up`.
        **components: `mean` and `sigma` of the return, `up` (the probability that the return is at least
            0) and `score` (which ranks the symbols of a date).
    """
    if class_probabilities is not None:
        probabilities = np.broadcast_to(class_probabilities, (len(rows), CLASS_COUNT))
        components = {
            "up": compute_up_probability(probabilities),
            **dict(zip(CLASS_PROBABILITY_COLUMNS, probabilities.T, strict=True)),
            **components,
        }
    columns = {name: components.get(name, np.nan) for name in FORECAST_COMPONENTS}
    return pd.DataFrame(columns, index=rows, dtype=float)


def compute_up_probability(class_probabilities: Floats) -> Floats:
    """Return the total probability of the two rising classes."""
    return class_probabilities[:, 2:].sum(axis=1)
