"""The part of a network that a forecast needs, which TensorFlow or an exported graph provides."""

import pkgutil
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from stocktui.engine.arrays import Floats32


class Predictor(Protocol):
    def predict_on_batch(self, weights: Floats32, windows: Floats32) -> tuple[Floats32, Floats32]:
        """Return the outputs and the hidden states of the network with the flat `weights`."""


# Maps a `NetworkSpec` to its predictor.
type PredictorLoader = Callable[[Any], Predictor]


def load_tensorflow_predictor(spec: Hashable) -> Predictor:
    """Return the `CompiledNetwork` of `spec`. As in the registry, its module is imported on first use."""
    return pkgutil.resolve_name(f"{__package__}.neural.compiled:get_compiled_network")(spec)
