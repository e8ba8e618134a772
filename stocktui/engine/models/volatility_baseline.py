"""The baseline volatility forecast by which the return targets are standardised."""

import numpy as np

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.features.candidates import HAR_INPUTS
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.distribution import DistributionShape
from stocktui.engine.models.feature_scaler import FeatureScaler
from stocktui.engine.models.ridge import solve_ridge

_RIDGE_PENALTY = 10
_MIN_SCALE = 1e-3
# Standardised returns are clipped at this multiple of their mean absolute value, so that a single crash
# does not determine the scale.
_OUTLIER_MULTIPLE = 12


def clip_outliers(standardised_returns: Floats) -> Floats:
    limit = _OUTLIER_MULTIPLE * np.mean(np.abs(standardised_returns))
    return standardised_returns.clip(-limit, limit)


class VolatilityBaseline:
    """A ridge regression of log variance on `HAR_INPUTS`, fitted on `rows` of `table`.

    Attributes:
        residual_std: The standard deviation of the regression's residuals.
        shape: The distribution shape of the returns after division by the predicted volatility.
    """

    def __init__(self, table: FeatureTable, rows: Rows, scaler: FeatureScaler) -> None:
        self._scaler = scaler
        inputs = self._get_inputs(table, rows)
        log_variance = table.get_metadata_column("log_variance", rows)
        self._coefficients = solve_ridge(inputs, log_variance, _RIDGE_PENALTY)
        self._intercept = float(log_variance.mean() - inputs.mean(axis=0) @ self._coefficients)
        fitted_log_variance = inputs @ self._coefficients + self._intercept
        self.residual_std = max(float(np.std(log_variance - fitted_log_variance)), _MIN_SCALE)

        standardised = table.get_metadata_column("actual_return", rows) / np.exp(fitted_log_variance / 2)
        standardised = clip_outliers(standardised)
        self._sigma_scale = max(float(np.sqrt(np.mean(standardised**2))), _MIN_SCALE)
        self.shape = DistributionShape.fit(standardised)

    def predict_log_variance(self, table: FeatureTable, rows: Rows) -> Floats:
        return self._get_inputs(table, rows) @ self._coefficients + self._intercept

    def predict_sigma(self, table: FeatureTable, rows: Rows) -> Floats:
        return self._sigma_scale * np.exp(self.predict_log_variance(table, rows) / 2)

    def _get_inputs(self, table: FeatureTable, rows: Rows) -> Floats:
        return self._scaler.transform(table, rows, HAR_INPUTS).astype(float)
