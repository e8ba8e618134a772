"""Loss functions and error metrics on arrays."""

import numpy as np
from numpy.typing import ArrayLike

from stocktui.engine.arrays import Floats

# The floor of a probability or variance. It keeps a loss finite where a forecast of 0 was wrong.
_EPSILON = 1e-15


def compute_nanmean(values: Floats) -> float:
    """Return `np.nanmean(values)`, but without a warning if every value is NaN."""
    known_values = values[~np.isnan(values)]
    return float(known_values.mean()) if len(known_values) else np.nan


def compute_rmse(actual: ArrayLike, forecast: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(actual, float) - np.asarray(forecast, float)))))


def compute_mape_pct(actual: ArrayLike, forecast: ArrayLike) -> float:
    return float(100 * np.mean(np.abs(np.asarray(forecast, float) / np.asarray(actual, float) - 1)))


def has_soft_probabilities(probabilities: Floats) -> bool:
    """Return false for hard labels encoded as 0 and 1, whose log loss is meaningless."""
    return bool(((probabilities > 0) & (probabilities < 1)).any())


def compute_log_losses(labels: ArrayLike, probabilities: ArrayLike) -> Floats:
    """Return each row's log loss. `probabilities` has a column per class, and `labels` are column indices."""
    probabilities = np.asarray(probabilities, float)
    label_probabilities = probabilities[np.arange(len(probabilities)), np.asarray(labels, int)]
    return -np.log(np.maximum(label_probabilities, _EPSILON))


def compute_qlike_losses(returns: ArrayLike, sigma: ArrayLike) -> Floats:
    """Return each row's QLIKE loss, in the form that is finite for a return of 0."""
    variance = np.maximum(np.square(np.asarray(sigma, float)), _EPSILON)
    return np.log(variance) + np.square(np.asarray(returns, float)) / variance
