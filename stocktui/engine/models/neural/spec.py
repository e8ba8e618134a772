"""A network's architecture as hashable data, which needs no TensorFlow."""

from dataclasses import dataclass

from stocktui.engine.models.network_style import NetworkStyle


@dataclass(frozen=True)
class NetworkSpec:
    """LSTM layers, a temporal convolutional network (TCN), or LSTM layers followed by a TCN.

    There is an output for each of the window's last `output_steps` days, which reads no later day.
    With `returns_sequences` the layers are residual, and there is an output for each day of the window.
    """

    window: int
    input_width: int
    output_count: int
    style: NetworkStyle
    lstm_layers: int = 0
    lstm_units: int = 0
    lstm_activation: str = "tanh"
    lstm_dropout: float = 0
    tcn_filters: int = 0
    tcn_kernel: int = 0
    tcn_dropout: float = 0
    output_steps: int = 1
    returns_sequences: bool = False
