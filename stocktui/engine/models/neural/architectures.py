"""The papers' networks as Keras models."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from tcn import TCN

from stocktui.engine.models.neural.sequence_layers import apply_sequence_layers
from stocktui.engine.models.neural.spec import NetworkSpec

# Unrolling speeds up a short window, and makes a long one slow to trace.
_MAX_UNROLLED_WINDOW = 20
_MAX_DECAY_DAYS = 10


class WeightNormTCN(layers.Layer):
    """keras-tcn's layer with the paper's weight normalisation: each filter is gain x kernel / |kernel|."""

    def __init__(self, initial_gain: float = 1.0, **tcn_options: Any) -> None:
        super().__init__()
        self.gain_initializer = keras.initializers.Constant(initial_gain)
        # The paper's blocks are sequential, whereas keras-tcn sums their outputs by default.
        self.tcn = TCN(return_sequences=True, use_skip_connections=False, **tcn_options)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.tcn.build(input_shape)
        # Keyed by index in the TCN's weights. As in the paper, the 1x1 convolutions are not normalised.
        self.gains = {
            str(index): self.add_weight(
                name="gain", shape=weight.shape[-1:], initializer=self.gain_initializer
            )
            for index, weight in enumerate(self.tcn.trainable_variables)
            if weight.ndim == 3 and weight.shape[0] > 1
        }

    def call(self, inputs: Any, training: bool = False) -> Any:
        weights = [weight.value for weight in self.tcn.trainable_variables]
        for index, gain in self.gains.items():
            kernel = weights[int(index)]
            weights[int(index)] = kernel * (gain * ops.rsqrt(ops.sum(ops.square(kernel), axis=(0, 1))))
        states = self.tcn.non_trainable_variables
        outputs, new_states = self.tcn.stateless_call(
            weights, [state.value for state in states], inputs, training=training
        )
        for state, new_state in zip(states, new_states, strict=True):
            state.assign(new_state)
        return outputs

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.tcn.nb_filters)


def compute_dilations(window: int, kernel_size: int) -> tuple[int, ...]:
    """Return the shortest sequence 1, 2, 4, ... whose receptive field covers `window`."""
    dilations = [1]
    while 1 + 2 * (kernel_size - 1) * sum(dilations) < window:
        dilations.append(2 * dilations[-1])
    return tuple(dilations)


def build_keras_model(spec: NetworkSpec) -> keras.Model:
    """Return a model that maps input windows to outputs and hidden states.

    The outputs have the shape (window, step, output). Without `spec.returns_sequences`, only the last step's
    hidden state is returned.
    """
    windows = keras.Input((spec.window, spec.input_width))
    if spec.returns_sequences:
        return keras.Model(windows, apply_sequence_layers(windows, spec))
    hidden = _apply_lstm_layers(windows, spec)
    hidden = _apply_tcn(hidden, spec) if spec.tcn_filters else hidden[:, -spec.output_steps :]
    outputs = layers.Dense(spec.output_count, spec.style.output_activation)(hidden)
    return keras.Model(windows, [outputs, hidden[:, -1]])


def _apply_lstm_layers(hidden: Any, spec: NetworkSpec) -> Any:
    for layer_index in range(spec.lstm_layers):
        if layer_index and spec.lstm_dropout:
            hidden = layers.Dropout(spec.lstm_dropout)(hidden)
        hidden = layers.LSTM(
            spec.lstm_units,
            activation=spec.lstm_activation,
            unit_forget_bias=False,
            bias_initializer=partial(_initialize_gate_biases, spec.style.forget_gate_bias),
            return_sequences=True,
            unroll=spec.window <= _MAX_UNROLLED_WINDOW,
        )(hidden)
    return hidden


def _initialize_gate_biases(forget_gate_bias: float, shape: tuple[int], dtype: Any = None) -> Any:
    """Return an LSTM's biases in Keras's order: input gate, forget gate, cell, output gate."""
    gate_biases = [0, forget_gate_bias, 0, 0]
    return ops.cast(np.repeat(gate_biases, shape[0] // len(gate_biases)), dtype)


def _apply_tcn(hidden: Any, spec: NetworkSpec) -> Any:
    """Return, for each output step, the flattened TCN outputs of the `spec.window` days that end there."""
    hidden = WeightNormTCN(
        initial_gain=spec.style.tcn_initial_gain,
        nb_filters=spec.tcn_filters,
        kernel_size=spec.tcn_kernel,
        dilations=compute_dilations(spec.window, spec.tcn_kernel),
        dropout_rate=spec.tcn_dropout,
    )(hidden)
    padded = layers.ZeroPadding1D((spec.output_steps - 1, 0))(hidden)
    hidden = ops.stack([padded[:, step : step + spec.window] for step in range(spec.output_steps)], axis=1)
    if spec.style.tcn_decay_per_day is not None:
        # The output layer can undo this scaling. It only slows the learning of weights for older days.
        ages = np.arange(spec.window, dtype=np.float32).clip(max=_MAX_DECAY_DAYS)[::-1, None]
        hidden = hidden * spec.style.tcn_decay_per_day**ages
    return layers.Reshape((spec.output_steps, spec.window * spec.tcn_filters))(hidden)
