"""Exported graphs with the interfaces of the networks and estimators that they replace."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import Floats, Floats32

_FATAL_LOG_LEVEL = 4


@dataclass(frozen=True)
class ExportedNetwork:
    """A `Predictor` that runs the serialized ONNX model `graph`."""

    graph: bytes

    def predict_on_batch(self, weights: Floats32, windows: Floats32) -> tuple[Floats32, Floats32]:
        outputs, hidden_states = _run_graph(self.graph, weights, windows)
        return outputs, hidden_states


@dataclass(frozen=True)
class ExportedEstimator:
    """A tree ensemble as the serialized ONNX model `graph`. Only a classifier has `classes_`."""

    graph: bytes
    classes_: NDArray[Any] | None

    def predict(self, X: Floats | Floats32) -> Floats:
        return _run_graph(self.graph, np.asarray(X, float))[0]

    # A classifier's graph computes its probabilities.
    predict_proba = predict


def _run_graph(graph: bytes, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
    session = create_session(graph)
    return session.run(None, dict(zip((node.name for node in session.get_inputs()), inputs, strict=True)))


@lru_cache(maxsize=16)
def create_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One thread makes the results independent of the core count.
    options.intra_op_num_threads = 1
    # Optimizing a graph takes longer than a day's forecasts.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_LOG_LEVEL
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
