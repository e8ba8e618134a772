"""A network as pure TensorFlow functions of one flat weight vector.

The functions are stateless, so one trace serves every fold, seed, run and thread.
"""

import math
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from stocktui.engine.arrays import Floats32
from stocktui.engine.models.neural.architectures import build_keras_model
from stocktui.engine.models.neural.spec import NetworkSpec

type LossFunction = Callable[[Any, Any], Any]

_ADAM_BETA_1 = 0.9
_ADAM_BETA_2 = 0.999
_ADAM_EPSILON_SQUARED = 1e-14
# LSTMs with a ReLU activation diverge without gradient clipping.
_MAX_GRADIENT_NORM = 1.0
# A search with the default budget tries fewer architectures than this.
_MAX_CACHED_NETWORKS = 24

_GPUS = tf.config.list_physical_devices("GPU")
# TensorFlow rejects these calls if the host program has already initialised it. Its settings then apply.
with suppress(RuntimeError):
    # Folds run in parallel. One thread per operation makes the results independent of the core count.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    for _gpu in _GPUS:
        tf.config.experimental.set_memory_growth(_gpu, True)

_BUILD_LOCK = threading.Lock()


class AdamState(NamedTuple):
    """The flat weight vector and the optimizer's moments, as arrays or tensors."""

    weights: Any
    first_moment: Any
    second_moment: Any
    step_count: int


class CompiledNetwork:
    def __init__(self, spec: NetworkSpec) -> None:
        self.spec = spec
        self.model = build_keras_model(spec)
        self._weight_sizes = [int(np.prod(weight.shape)) for weight in self.model.trainable_variables]
        self._dropout_count = len(self.model.non_trainable_variables)
        self._traces: dict[Hashable, Any] = {}

    def initialize_weights(
        self, rng: np.random.Generator, feature_count: int, target_means: Floats32
    ) -> Floats32:
        """Return random flat weights. The input columns after the first `feature_count` are zero padding.

        The output kernel is 0, so the network starts by predicting its output bias.
        """
        values: list[Any] = []
        *hidden_weights, output_kernel, _ = self.model.trainable_variables
        for weight in hidden_weights:
            if weight.name == "kernel":
                is_input_layer = all(value.ndim == 1 for value in values)
                std = self._compute_kernel_std(weight.shape, feature_count if is_input_layer else None)
                values.append(rng.normal(0, std, weight.shape))
            elif weight.name == "recurrent_kernel":
                values.append(np.linalg.qr(rng.normal(size=weight.shape[::-1])).Q.T)
            else:
                values.append(weight.numpy())
        output_bias = target_means if self.spec.style.starts_at_target_mean else np.zeros_like(target_means)
        values += [np.zeros(output_kernel.shape), output_bias]
        return np.concatenate([np.ravel(value) for value in values], dtype=np.float32)

    def initialize_optimizer(self, weights: Floats32) -> AdamState:
        return AdamState(weights, np.zeros_like(weights), np.zeros_like(weights), step_count=0)

    def train_on_batch(
        self,
        state: AdamState,
        batch: tuple[Floats32, Floats32],
        compute_loss: LossFunction,
        learning_rate: float,
        rng: np.random.Generator,
        weight_decay: float = 0,
    ) -> tuple[AdamState, float]:
        """Take one AdamW step on `batch` (inputs and targets). Return the new state and the batch's loss."""
        step = state.step_count + 1
        # Adam's bias correction.
        step_size = learning_rate * math.sqrt(1 - _ADAM_BETA_2**step) / (1 - _ADAM_BETA_1**step)
        dropout_seeds = rng.integers(2**31, size=(self._dropout_count, 2))
        arguments = (
            state.weights,
            state.first_moment,
            state.second_moment,
            *batch,
            dropout_seeds,
            np.float32(step_size),
            np.float32(1 - learning_rate * weight_decay),
        )
        tensors = [tf.convert_to_tensor(argument) for argument in arguments]
        # A fixed batch size halves the tracing time, but a batch of sequences has any number of symbols.
        shapes = [(None if self.spec.returns_sequences else len(array), *array.shape[1:]) for array in batch]

        def build_signature() -> list[Any]:
            signature = [tf.TensorSpec.from_tensor(tensor) for tensor in tensors]
            signature[3:5] = map(tf.TensorSpec, shapes)
            return signature

        step_function = partial(self._apply_adam_step, compute_loss)
        function = self._get_trace((compute_loss, *shapes), step_function, build_signature)
        with _use_calling_thread():
            weights, first_moment, second_moment, loss = function(*tensors)
        return AdamState(weights, first_moment, second_moment, step), float(loss)

    def predict_on_batch(self, weights: Floats32, windows: Floats32) -> tuple[Floats32, Floats32]:
        """Return the outputs and the hidden states."""
        function = self.trace_prediction()
        with _use_calling_thread():
            outputs, hidden_states = function(tf.convert_to_tensor(weights), tf.convert_to_tensor(windows))
        return outputs.numpy(), hidden_states.numpy()

    def trace_prediction(self) -> Any:
        """Return the concrete function from flat weights and windows to the outputs and the hidden states."""
        shapes = [sum(self._weight_sizes)], self.model.input_shape
        return self._get_trace("predict", self._apply_model, lambda: list(map(tf.TensorSpec, shapes)))

    def _compute_kernel_std(self, shape: tuple[int, ...], feature_count: int | None) -> float:
        """`feature_count` is the fan-in of the input layer, and None for the other layers."""
        kernel_size, fan_in = np.prod(shape[:-2]), feature_count or shape[-2]
        if self.spec.style.kernel_initializer == "glorot":
            return np.sqrt(2 / (kernel_size * (fan_in + shape[-1])))
        return (1 if feature_count else 2) / np.sqrt(kernel_size * fan_in)

    def _get_trace(
        self, key: Hashable, function: Callable[..., Any], build_signature: Callable[[], list[Any]]
    ) -> Any:
        """Return the graph of `function`, which is traced once for each `key`."""
        if key not in self._traces:
            with _BUILD_LOCK, _use_calling_thread():
                if key not in self._traces:
                    traced = tf.function(function, autograph=False)
                    self._traces[key] = traced.get_concrete_function(*build_signature())
        return self._traces[key]

    def _unflatten_weights(self, flat_weights: Any) -> list[Any]:
        parts = tf.split(flat_weights, self._weight_sizes)
        variables = self.model.trainable_variables
        return [tf.reshape(part, variable.shape) for part, variable in zip(parts, variables, strict=True)]

    def _apply_model(self, flat_weights: Any, windows: Any) -> Any:
        unused_seeds = [tf.zeros(state.shape, state.dtype) for state in self.model.non_trainable_variables]
        weights = self._unflatten_weights(flat_weights)
        return self.model.stateless_call(weights, unused_seeds, windows, training=False)[0]

    def _apply_adam_step(
        self,
        compute_loss: LossFunction,
        flat_weights: Any,
        first_moment: Any,
        second_moment: Any,
        windows: Any,
        targets: Any,
        dropout_seeds: Any,
        step_size: Any,
        decay_factor: Any,
    ) -> Any:
        weights, seeds = self._unflatten_weights(flat_weights), tf.unstack(dropout_seeds, self._dropout_count)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            (outputs, _), _ = self.model.stateless_call(weights, seeds, windows, training=True)
            loss = compute_loss(outputs, targets)
        gradient = tf.concat([tf.reshape(part, [-1]) for part in tape.gradient(loss, weights)], 0)
        gradient = tf.clip_by_norm(gradient, _MAX_GRADIENT_NORM)
        first_moment = _ADAM_BETA_1 * first_moment + (1 - _ADAM_BETA_1) * gradient
        second_moment = _ADAM_BETA_2 * second_moment + (1 - _ADAM_BETA_2) * tf.square(gradient)
        update = step_size * first_moment * tf.math.rsqrt(second_moment + _ADAM_EPSILON_SQUARED)
        return decay_factor * flat_weights - update, first_moment, second_moment, loss


def _use_calling_thread() -> AbstractContextManager[Any]:
    return nullcontext() if _GPUS else tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")


def compute_masked_squared_error(outputs: Any, targets: Any) -> Any:
    """Return the mean squared error over the `targets` that are not NaN."""
    is_known = tf.math.is_finite(targets)
    errors = tf.where(is_known, outputs - targets, 0)
    return tf.reduce_sum(tf.square(errors)) / tf.reduce_sum(tf.cast(is_known, tf.float32))


_build_cached_network = lru_cache(maxsize=_MAX_CACHED_NETWORKS)(CompiledNetwork)


def get_compiled_network(spec: NetworkSpec) -> CompiledNetwork:
    with _BUILD_LOCK:
        return _build_cached_network(spec)
