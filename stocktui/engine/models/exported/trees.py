"""Conversion of fitted tree ensembles to ONNX graphs in double precision."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.models.estimators.cascade import CascadeForestClassifier
from stocktui.engine.models.estimators.forest import LightForest

EXPORTABLE_TYPES = (
    CascadeForestClassifier,
    HistGradientBoostingRegressor,
    LightForest,
    RandomForestRegressor,
)
_ML_DOMAIN = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid(_ML_DOMAIN, 5)]
_IR_VERSION = 10
_INPUT = "X"


class _Tree(NamedTuple):
    """Arrays with an element for each node, the root first. `values` has a row of outputs for each."""

    is_leaf: BoolArray
    features: NDArray[Any]
    thresholds: Floats
    left_children: NDArray[Any]
    right_children: NDArray[Any]
    missing_goes_left: NDArray[Any]
    values: Floats


def export_estimator(estimator: Any) -> bytes:
    """Return the serialized ONNX model of `predict`, or of a classifier's `predict_proba`.

    `estimator` is an instance of one of `EXPORTABLE_TYPES`.
    """
    graph = _GraphBuilder()
    match estimator:
        case HistGradientBoostingRegressor():
            trees = [_read_boosted_tree(predictor.nodes) for (predictor,) in estimator._predictors]
            total = graph.add_trees(_INPUT, trees, "ReduceSum")
            output = graph.add_node("Add", total, estimator._baseline_prediction.ravel())
        case RandomForestRegressor():
            output = graph.add_forest(_INPUT, [tree.tree_ for tree in estimator.estimators_])
            if estimator.n_outputs_ == 1:
                output = graph.add_node("Squeeze", output, np.array([1]))
        case LightForest():
            output = graph.add_forest(_INPUT, estimator.trees_)
        case _:
            inputs = _INPUT
            for layer in estimator.layers_:
                probabilities = [graph.add_forest(inputs, forest.trees_) for forest in layer]
                inputs = graph.add_node("Concat", _INPUT, *probabilities, axis=1)
            output = graph.add_node("Div", graph.add_node("Sum", *probabilities), np.array(float(len(layer))))
    return graph.serialize_graph(output)


def _read_boosted_tree(nodes: NDArray[Any]) -> _Tree:
    fields = ("feature_idx", "num_threshold", "left", "right", "missing_go_to_left", "value")
    return _Tree(nodes["is_leaf"] == 1, *(nodes[field] for field in fields))


def _read_tree(tree: Any) -> _Tree:
    children = tree.children_left, tree.children_right
    return _Tree(
        children[0] < 0, tree.feature, tree.threshold, *children, tree.missing_go_to_left, tree.value[:, :, 0]
    )


class _GraphBuilder:
    """A graph with the input `_INPUT`. Each `add_` method returns the name of its result."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add `operator` on `inputs`, each of which is a result's name or a constant."""
        names = [
            value
            if isinstance(value, str)
            else self.add_node("Constant", value=numpy_helper.from_array(value))
            for value in inputs
        ]
        output = f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_forest(self, inputs: str, trees: Sequence[Any]) -> str:
        """Add the mean of scikit-learn's `trees`, which round `inputs` to single precision."""
        for data_type in (TensorProto.FLOAT, TensorProto.DOUBLE):
            inputs = self.add_node("Cast", inputs, to=data_type)
        return self.add_trees(inputs, [_read_tree(tree) for tree in trees], "ReduceMean")

    def add_trees(self, inputs: str, trees: Sequence[_Tree], reduction: str) -> str:
        """Add the operator `reduction` over the values of the leaves that each row of `inputs` reaches."""
        sizes = [len(tree.is_leaf) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = _Tree(*map(np.concatenate, zip(*trees, strict=True)))
        # ONNX numbers splits and leaves separately, and a tree of one leaf needs a split that leads to it.
        is_leaf, is_split = nodes.is_leaf, ~nodes.is_leaf
        is_split[roots] = True
        leaf_ids, split_ids = is_leaf.cumsum() - 1, is_split.cumsum() - 1
        branches = {}
        for branch, children in (("true", nodes.left_children), ("false", nodes.right_children)):
            targets = (np.repeat(roots, sizes) + np.where(is_leaf, 0, children))[is_split]
            branches[f"nodes_{branch}leafs"] = is_leaf[targets].astype(int).tolist()
            branches[f"nodes_{branch}nodeids"] = np.where(is_leaf, leaf_ids, split_ids)[targets].tolist()
        # A leaf has one weight, so each tree is a target whose weight is the index of the leaf's values.
        leaf_indices = self.add_node(
            "TreeEnsemble",
            inputs,
            domain=_ML_DOMAIN,
            n_targets=len(trees),
            tree_roots=split_ids[roots].tolist(),
            nodes_featureids=nodes.features[is_split].clip(min=0).tolist(),
            nodes_splits=numpy_helper.from_array(nodes.thresholds[is_split]),
            # Mode 0 takes the true branch if the input is at most the threshold.
            nodes_modes=numpy_helper.from_array(np.zeros(is_split.sum(), np.uint8)),
            nodes_missing_value_tracks_true=nodes.missing_goes_left[is_split].tolist(),
            leaf_targetids=np.repeat(np.arange(len(trees)), sizes)[is_leaf].tolist(),
            leaf_weights=numpy_helper.from_array(np.arange(is_leaf.sum(), dtype=float)),
            **branches,
        )
        leaf_indices = self.add_node("Cast", leaf_indices, to=TensorProto.INT64)
        leaf_values = self.add_node("Gather", nodes.values[is_leaf], leaf_indices)
        return self.add_node(reduction, leaf_values, np.array([1]), keepdims=0)

    def serialize_graph(self, output: str) -> bytes:
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None)] for name in (_INPUT, output)
        )
        graph = helper.make_graph(self._nodes, "estimator", inputs, outputs)
        return helper.make_model(graph, opset_imports=_OPSETS, ir_version=_IR_VERSION).SerializeToString()
