"""The inputs and targets of the pretrained network, which read only a stock's own bars.

They are scaled by formula, by the stock's recent volatility, and not by a fitted scaler. The same weights
therefore apply to any stock and market.
"""

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.features.candidates import HAR_WINDOWS
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.targets import MAX_STANDARDISED_TARGET

_VARIANCE_INPUTS = [f"range_var_{window}" for window in HAR_WINDOWS]
# The reference log variance is this weighted mean of `_VARIANCE_INPUTS`.
_VARIANCE_WEIGHTS = np.array([0.15, 0.2, 0.2, 0.2, 0.25], np.float32)
# These log variances are read relative to the reference.
_RELATIVE_VARIANCES = [
    *_VARIANCE_INPUTS,
    "long_run_variance",
    *(f"history_close_var_{window}" for window in (5, 22, 66)),
    "history_gap_var",
    "history_typical_range_var",
]
# These features are in units of a log return, and are divided by the reference sigma. A gain gives its
# feature a standard deviation near 1.
_RETURN_GAINS = {
    "daily_return": 1.5,
    "daily_gap": 3,
    "daily_body": 1.5,
    "daily_upper_shadow": 3,
    "daily_lower_shadow": 3,
    "daily_close_over_vwap": 4,
    **{f"history_return_{window}": 1.5 for window in (5, 20, 60, 250)},
    "history_below_high": 0.25,
    "history_above_low": 0.25,
    "history_gap": 8,
    "history_close_over_vwap_5": 6,
    "history_close_over_vwap_20": 10,
    "history_return_with_turnover": 6,
}
_DIMENSIONLESS_GAINS = {
    "volume_rel_22": 2,
    "daily_abnormal_turnover": 2,
    "daily_turnover_change": 2,
    "history_turnover_trend_60": 2,
    "history_turnover_trend_250": 2,
    "history_turnover_volatility": 2,
    "history_autocorrelation": 10,
    "history_vwap_reversal": 10,
    "history_unchanged": 20,
    "coming_closure": 1,
    "days_since_last_bar": 1,
}
_FEATURES = [*_RELATIVE_VARIANCES, *_RETURN_GAINS, *_DIMENSIONLESS_GAINS, "daily_close_location"]
_GAINS = np.array([*_RETURN_GAINS.values(), *_DIMENSIONLESS_GAINS.values()], np.float32)
_TYPICAL_LOG_VARIANCE = -7.5
# Unscaled returns reveal a price limit.
_TYPICAL_LARGE_RETURN = 0.05
_MAX_INPUT = 3
_MAX_SCALED_RETURN = 6

#: The features, and four values that are derived from them.
INPUT_WIDTH = len(_FEATURES) + 4
#: The outputs. The first three estimate `read_targets`, and the last is the log of the expected absolute
#: return in reference sigmas. The variance target only trains the hidden layers, as it has the least noise.
MEAN, LOG_VARIANCE, DIRECTION, LOG_SCALE = range(4)
OUTPUT_COUNT = 4


def read_inputs(table: FeatureTable, rows: Rows) -> Floats32:
    """Return the inputs, with the shape `(*rows.shape, INPUT_WIDTH)`. They are 0 for the row -1."""
    features = table.get_features(rows, _FEATURES)
    variances, values, close_locations = np.split(features, [len(_RELATIVE_VARIANCES), -1], axis=-1)
    log_variance = _compute_reference_log_variance(table, rows)[..., None]
    scaled = values * _GAINS
    scaled[..., : len(_RETURN_GAINS)] /= np.exp(log_variance / 2)
    scaled, returns = np.arcsinh(scaled), values[..., :1]
    blocks = [
        variances - log_variance,
        scaled,
        3 * (close_locations - 0.5),
        log_variance - _TYPICAL_LOG_VARIANCE,
        returns / _TYPICAL_LARGE_RETURN,
        # An unchanged close counts as a rise, and is frequent if the price has few ticks.
        2 * (returns == 0),
        np.abs(scaled[..., :1]) - 0.8,
    ]
    inputs = np.concatenate(blocks, -1, dtype=np.float32).clip(-_MAX_INPUT, _MAX_INPUT)
    inputs[np.isnan(inputs)] = 0
    inputs[rows < 0] = 0
    return inputs


def compute_reference_sigma(table: FeatureTable, rows: Rows, horizon: int) -> Floats32:
    """Return the unit of the network's targets: a weighted mean of recent volatility, over `horizon` days."""
    return np.exp(_compute_reference_log_variance(table, rows) / 2) * np.float32(np.sqrt(horizon))


def read_targets(table: FeatureTable, rows: Rows, horizon: int) -> Floats32:
    """Return the target of each output. That of `LOG_SCALE` is the absolute return in reference sigmas."""
    sigma = compute_reference_sigma(table, rows, horizon)
    returns = table.get_metadata_column("actual_return", rows)
    log_variance = table.get_metadata_column("log_variance", rows) - 2 * np.log(sigma)
    columns = [
        (returns / sigma).clip(-MAX_STANDARDISED_TARGET, MAX_STANDARDISED_TARGET),
        log_variance.clip(-MAX_STANDARDISED_TARGET, MAX_STANDARDISED_TARGET),
        np.where(returns >= 0, 1, -1),
        np.minimum(np.abs(returns / sigma), _MAX_SCALED_RETURN),
    ]
    return np.stack(columns, -1, dtype=np.float32)


def compute_residuals(outputs: Floats, targets: Floats32) -> Floats:
    """Return the Newton step of the training loss for each of `outputs`."""
    residuals = targets - outputs
    residuals[..., LOG_SCALE] = targets[..., LOG_SCALE] * np.exp(-outputs[..., LOG_SCALE]) - 1
    return residuals


def _compute_reference_log_variance(table: FeatureTable, rows: Rows) -> Floats32:
    # A matrix product could round a row differently in another batch.
    return (table.get_features(rows, _VARIANCE_INPUTS) * _VARIANCE_WEIGHTS).sum(axis=-1)
