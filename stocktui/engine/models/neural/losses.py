"""Training losses. Each maps a batch's output and target tensors to a scalar tensor."""

from typing import Any

import tensorflow as tf

from stocktui.engine.models.neural.own_inputs import LOG_SCALE
from stocktui.engine.models.neural.sequences import RANK_COLUMNS, WARM_UP_SESSIONS

# The weights of the correlations with the 1-session and the 5-session rank labels.
_CORRELATION_WEIGHTS = (1.0, 0.5)

# The weight of the error that a session's symbols share, for each output before `LOG_SCALE`. That error is
# one draw per session, so at full weight the network memorises the market's history.
_SHARED_ERROR_WEIGHTS = (0.25, 0.4, 0.25)

_SQUARED_ERROR_WEIGHT = 1.0
_EPSILON = 1e-6


def compute_ranking_loss(outputs: Any, targets: Any) -> Any:
    """Return minus the mean daily correlation with the rank labels, plus a squared error of all targets.

    Both tensors have the shape (symbol, session, target). `targets` omits the warm-up sessions, and is NaN
    where a label is unknown. The squared error trains the other outputs, and fixes the mean and the scale
    of the rank outputs, which a correlation leaves free.
    """
    outputs = outputs[:, WARM_UP_SESSIONS:]
    is_known = tf.math.is_finite(targets)
    mask, targets = tf.cast(is_known, tf.float32), tf.where(is_known, targets, 0)
    squared_errors = tf.reduce_sum(mask * tf.square(outputs - targets), (0, 1))
    mean_squared_errors = squared_errors / (tf.reduce_sum(mask, (0, 1)) + _EPSILON)
    correlations = _compute_daily_correlations(
        outputs[..., RANK_COLUMNS], targets[..., RANK_COLUMNS], mask[..., RANK_COLUMNS]
    )
    correlation = tf.reduce_sum(tf.reduce_mean(correlations, 0) * _CORRELATION_WEIGHTS)
    return _SQUARED_ERROR_WEIGHT * tf.reduce_mean(mean_squared_errors) - correlation


def compute_pretraining_loss(outputs: Any, targets: Any) -> Any:
    """Return the loss of the `own_inputs` outputs, for sequences of several symbols on the same sessions."""
    return _compute_own_input_loss(outputs, targets, _SHARED_ERROR_WEIGHTS)


def compute_fine_tuning_loss(outputs: Any, targets: Any) -> Any:
    """Return the loss of the `own_inputs` outputs, for sequences of one symbol on different sessions."""
    return _compute_own_input_loss(outputs, targets, (1.0,))


def _compute_own_input_loss(outputs: Any, targets: Any, shared_error_weights: tuple[float, ...]) -> Any:
    """Return the squared errors, plus twice the negative Laplace log likelihood under `LOG_SCALE`."""
    outputs = outputs[:, WARM_UP_SESSIONS:]
    is_known = tf.reduce_all(tf.math.is_finite(targets), -1, keepdims=True)
    mask, targets = tf.cast(is_known, tf.float32), tf.where(is_known, targets, 0)
    errors = mask * (outputs - targets)[..., :LOG_SCALE]
    shared_errors = tf.reduce_sum(errors, 0) / (tf.reduce_sum(mask, 0) + _EPSILON)
    squared_errors = tf.square(errors - shared_errors) + tf.square(shared_errors) * shared_error_weights
    log_scales = outputs[..., LOG_SCALE:]
    deviances = 2 * (log_scales + targets[..., LOG_SCALE:] * tf.exp(-log_scales))
    total = tf.reduce_sum(mask * squared_errors) + tf.reduce_sum(mask * deviances)
    return total / (tf.reduce_sum(mask) + _EPSILON)


def _compute_daily_correlations(outputs: Any, targets: Any, mask: Any) -> Any:
    """Return the Pearson correlations over axis 0 of the elements whose `mask` is 1."""
    counts = tf.reduce_sum(mask, 0) + _EPSILON
    outputs, targets = (
        mask * (values - tf.reduce_sum(mask * values, 0) / counts) for values in (outputs, targets)
    )
    variance_product = tf.reduce_sum(tf.square(outputs), 0) * tf.reduce_sum(tf.square(targets), 0)
    return tf.reduce_sum(outputs * targets, 0) * tf.math.rsqrt(variance_product + _EPSILON)
