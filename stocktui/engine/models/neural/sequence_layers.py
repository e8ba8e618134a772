"""The layers of a universe's networks.

They work on matrices whose rows are ordered by time step and then by sequence. Each dense layer is then one
matrix product, and a delay is a shift of whole rows, which is faster on a CPU than batch-major tensors.
"""

from typing import Any

import tensorflow as tf
from keras import layers, ops

from stocktui.engine.models.neural.sequences import OUTPUT_FACTOR
from stocktui.engine.models.neural.spec import NetworkSpec

_DILATIONS = (1, 2, 4)


class FusedLSTM(layers.Layer):
    """An LSTM over `step_count` time steps as one operation, which traces faster than an unrolled loop."""

    def __init__(self, unit_count: int, step_count: int) -> None:
        super().__init__(name="lstm")
        self.cell = layers.LSTMCell(unit_count)
        self.step_count = step_count

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.cell.build(input_shape)

    def call(self, inputs: Any) -> Any:
        cell, steps = self.cell, tf.reshape(inputs, (self.step_count, -1, inputs.shape[-1]))
        initial_state, no_peephole = tf.zeros((tf.shape(steps)[1], cell.units)), tf.zeros(cell.units)
        # `BlockLSTMV2` has Keras's gate order, but its registered gradient assumes that of `BlockLSTM`.
        result = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.constant(self.step_count, tf.int64),
            x=steps,
            cs_prev=initial_state,
            h_prev=initial_state,
            w=_reorder_gates(tf.concat([cell.kernel, cell.recurrent_kernel], 0)),
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            b=_reorder_gates(cell.bias),
            forget_bias=0,
            cell_clip=-1,
        )
        return tf.reshape(result.h, (-1, cell.units))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], self.cell.units


def _reorder_gates(weights: Any) -> Any:
    """Convert the last axis of `weights` from Keras's gate order to that of `BlockLSTM`."""
    input_gate, forget_gate, cell_input, output_gate = tf.split(weights, 4, -1)
    return tf.concat([input_gate, cell_input, forget_gate, output_gate], -1)


class CausalConvolution(layers.Layer):
    """A dense layer on delayed copies of its input, which trains faster on a CPU than `Conv1D`."""

    def __init__(self, filter_count: int, kernel_size: int, dilation: int, step_count: int) -> None:
        super().__init__(name=f"convolution_{dilation}")
        self.dense = layers.Dense(filter_count, "relu")
        self.delays = range(dilation, kernel_size * dilation, dilation)
        self.step_count = step_count

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.dense.build((None, input_shape[-1] * (len(self.delays) + 1)))

    def call(self, inputs: Any) -> Any:
        row_count = tf.shape(inputs)[0]
        copies = [inputs]
        for delay in self.delays:
            shift = delay * (row_count // self.step_count)
            earlier_rows = tf.slice(inputs, (0, 0), (row_count - shift, inputs.shape[-1]))
            copies.append(tf.ensure_shape(tf.pad(earlier_rows, ((shift, 0), (0, 0))), inputs.shape))
        return self.dense(tf.concat(copies, 1))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], self.dense.units


def apply_sequence_layers(windows: Any, spec: NetworkSpec) -> list[Any]:
    """Return the outputs and the hidden state of each day. They depend only on that day and earlier days."""
    width = spec.lstm_units or spec.tcn_filters
    hidden = layers.Dense(width)(ops.reshape(ops.transpose(windows, (1, 0, 2)), (-1, spec.input_width)))
    if spec.lstm_layers:
        hidden = hidden + FusedLSTM(width, spec.window)(hidden)
    if spec.tcn_filters:
        for dilation in _DILATIONS:
            hidden = hidden + CausalConvolution(width, spec.tcn_kernel, dilation, spec.window)(hidden)
    hidden = layers.Dense(width, "relu")(hidden)
    outputs = layers.Dense(spec.output_count, spec.style.output_activation)(hidden) * OUTPUT_FACTOR
    return [
        ops.transpose(ops.reshape(matrix, (spec.window, -1, matrix.shape[-1])), (1, 0, 2))
        for matrix in (outputs, hidden)
    ]
