"""Conversion of a network's TensorFlow trace to an ONNX graph, which takes the weights as an input."""

import threading
from typing import Any
from unittest.mock import patch

import numpy as np
from tf2onnx import tfonnx
from tf2onnx.handler import tf_op
from tf2onnx.utils import make_name

from stocktui.engine.models.neural.compiled import get_compiled_network
from stocktui.engine.models.neural.spec import NetworkSpec

# The index in `BlockLSTM`'s gates (input, cell, forget, output) of ONNX's (input, output, forget, cell).
_ONNX_GATE_ORDER = [0, 3, 2, 1]
# tf2onnx keeps the functions and the node names of a conversion in global variables.
_CONVERSION_LOCK = threading.Lock()


def export_network(spec: NetworkSpec) -> bytes:
    """Return the serialized ONNX model of `CompiledNetwork.predict_on_batch` for `spec`."""
    function = get_compiled_network(spec).trace_prediction()
    # The rewriters fuse operations. That doubles the time, and fails on a loop whose weights are inputs.
    with _CONVERSION_LOCK, patch.object(tfonnx, "run_rewriters"):
        graph = tfonnx.process_tf_graph(
            function.graph,
            input_names=[tensor.name for tensor in function.inputs],
            output_names=[tensor.name for tensor in function.outputs],
        )
        for node in graph.get_nodes():
            # tf2onnx renames a loop's `TensorListFromTensor` to `Identity`, and leaves its second input.
            if node.type == "Identity":
                graph.replace_inputs(node, node.input[:1])
        return graph.make_model("network").SerializeToString()


@tf_op("BlockLSTM")
class _BlockLstmHandler:
    """Maps `BlockLSTM` to ONNX's `LSTM`, for an initial state of 0 and no peepholes or forget bias."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        def add_node(operator: str, *inputs: Any, **attributes: Any) -> str:
            names = [
                value
                if isinstance(value, str)
                else graph.make_const(make_name("constant"), np.array(value, np.int64)).output[0]
                for value in inputs
            ]
            return graph.make_node(operator, names, attributes).output[0]

        steps, kernels, bias, hidden_states = node.input[1], node.input[4], node.input[8], node.output[6]
        row_count, gate_width = graph.get_shape(kernels)
        unit_count = gate_width // len(_ONNX_GATE_ORDER)
        columns = np.arange(gate_width).reshape(-1, unit_count)[_ONNX_GATE_ORDER].reshape(1, -1)
        # ONNX's weights have the axes (direction, gate unit, input).
        kernels = add_node("Gather", add_node("Transpose", kernels), columns)
        outputs = add_node(
            "LSTM",
            steps,
            add_node("Slice", kernels, [0], [-unit_count], [2]),
            add_node("Slice", kernels, [-unit_count], [row_count], [2]),
            # ONNX has a second bias, for the recurrent kernel.
            add_node("Pad", add_node("Gather", bias, columns), [0, 0, 0, gate_width]),
            hidden_size=unit_count,
        )
        graph.replace_all_inputs(hidden_states, add_node("Squeeze", outputs, [1]))
        graph.remove_node(node.name)
