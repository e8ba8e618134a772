"""The network hyper-parameters that a training protocol chooses."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class NetworkStyle:
    """The choices that depend on the kind of target.

    Attributes:
        output_activation: The Keras activation of the output layer, or None for a linear output.
        forget_gate_bias: The initial bias of the LSTM's forget gate.
        tcn_initial_gain: The initial weight-normalisation gain of the TCN's filters.
        tcn_decay_per_day: The factor that scales the TCN's outputs for each day of age, or None.
        kernel_initializer: The rule that gives the standard deviation of the initial kernels.
        starts_at_target_mean: Whether the initial output bias is the mean target, as opposed to 0.
        max_output_steps: The largest number of a training window's last days that have a target.
    """

    output_activation: str | None
    forget_gate_bias: float
    tcn_initial_gain: float
    tcn_decay_per_day: float | None
    kernel_initializer: Literal["glorot", "fan_in"]
    starts_at_target_mean: bool
    max_output_steps: int = 1
