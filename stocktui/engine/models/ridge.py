"""Ridge regression without scikit-learn, whose import would double the time of a forecast."""

import numpy as np

from stocktui.engine.arrays import Floats, Floats32


def solve_ridge(inputs: Floats | Floats32, targets: Floats, penalty: float) -> Floats:
    """Return the coefficients of `targets` on `inputs`. The intercept is not penalised or returned."""
    centered = inputs - inputs.mean(axis=0, dtype=float)
    return np.linalg.solve(centered.T @ centered + penalty * np.eye(inputs.shape[1]), centered.T @ targets)
