"""Serialization of fitted models to skops archives, which load without running pickled code.

skops records the module, class and attribute names of every object in the archive's `schema.json`. This
module translates that file, so that stored models survive moving or renaming the code:

- The model's class is resolved from its registry name, whatever class the archive names.
- The project's estimators are stored under the names in `ESTIMATOR_CLASSES`.
- Attributes that format 1 stored are renamed on load by `FORMAT_1_ATTRIBUTES`.
- Each tree ensemble is also stored as an ONNX graph, which `exported.archive` reads and skops ignores.
"""

import copy
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import skops.io

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models import external
from stocktui.engine.models.base import Model
from stocktui.engine.models.baselines import SeriesBaseline
from stocktui.engine.models.blend import Blend
from stocktui.engine.models.estimators.cascade import CascadeForestClassifier
from stocktui.engine.models.estimators.forest import LightForest
from stocktui.engine.models.exported.archive import GRAPH_KEY, SCHEMA_FILENAME, STORED_MODULE, SchemaNode
from stocktui.engine.models.exported.trees import EXPORTABLE_TYPES, export_estimator
from stocktui.engine.models.feature_selection import FeatureSelection
from stocktui.engine.models.neural.networks import Network
from stocktui.engine.models.registry import MODELS, get_model_class
from stocktui.engine.models.stacked import LstmCascade, LstmForest
from stocktui.engine.models.tabular import GradientBoosting, Linear, SelectedFeatureRegressor

# Stored name -> current class. The keys are part of the file format and never change.
ESTIMATOR_CLASSES: dict[str, type] = {
    "CascadeForestClassifier": CascadeForestClassifier,
    "LightForest": LightForest,
}

# Current class, with its subclasses -> {attribute in format 1: current attribute}.
# To rename an attribute, change its value here. The keys never change.
FORMAT_1_ATTRIBUTES: dict[type, dict[str, str]] = {
    SeriesBaseline: {"overall": "pooled_params"},
    FeatureSelection: {"kept": "kept", "ranking": "ranking"},
    Linear: {
        "names": "feature_names",
        "centre": "input_means",
        "weights": "weights",
        "intercepts": "intercepts",
    },
    GradientBoosting: {"names": "feature_names", "trees": "estimators"},
    SelectedFeatureRegressor: {"names": "feature_names", "estimator": "estimator"},
    Network: {"names": "feature_names", "members": "member_weights", "trust": "output_scale"},
    LstmForest: {"forest": "forest"},
    LstmCascade: {
        "units": "hidden_unit_ranking",
        "frequencies": "class_frequencies",
        "four": "class_cascade",
        "two": "direction_cascade",
    },
    Blend: {"shares": "weights", "unexplained": "sigma_scale"},
    # The other attributes of the estimators follow scikit-learn's naming conventions.
    CascadeForestClassifier: {"n_trees": "n_trees", "layers_": "layers_", "scores_": "scores_"},
    LightForest: {
        "n_trees": "n_trees",
        "extra": "use_extra_trees",
        "sample_share": "sample_fraction",
        "trees_": "trees_",
    },
}

_TRUSTED_LIBRARY_TYPES = (
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
)


def serialize_model(name: str, model: Model) -> bytes:
    """Return `model` as a skops archive that holds its registry `name` and its `format_version`."""
    stored_names = {(cls.__module__, cls.__name__): stored for stored, cls in ESTIMATOR_CLASSES.items()}
    estimators = _find_estimators(vars(model).values()) if name in MODELS else ()
    graphs = {f"{id(estimator)}.onnx": export_estimator(estimator) for estimator in estimators}

    def store_estimator(node: SchemaNode) -> None:
        if (graph_filename := f"{node['__id__']}.onnx") in graphs:
            node[GRAPH_KEY] = graph_filename
        if stored_name := stored_names.get((node["__module__"], node["__class__"])):
            node.update(__module__=STORED_MODULE, __class__=stored_name)

    def store_header(root: SchemaNode) -> None:
        root.update(__module__=STORED_MODULE, __class__=name, format_version=model.format_version)

    # `model_params` belongs to the run's config, not to the fitted state.
    fitted_state = copy.copy(model)
    vars(fitted_state).pop("model_params", None)
    try:
        archive = skops.io.dumps(fitted_state, compression=zipfile.ZIP_STORED)
    except TypeError, RecursionError:
        if name in MODELS:
            raise
        # A user's model may hold any object. This archive does not load, so the model is fitted again.
        archive = skops.io.dumps({})
    return _rewrite_schema(archive, store_estimator, store_header, graphs)


def deserialize_model(name: str, archive: bytes, config: RunConfig | None = None) -> Model | None:
    """Return the model with the registry name `name` from `archive`, for a run with `config`.

    Return None if the archive is corrupt, holds an untrusted type, or has another `format_version`.
    """
    expected_class = get_model_class(name, config)

    def resolve_estimator(node: SchemaNode) -> None:
        if node["__module__"].partition(".")[0] == STORED_MODULE and node["__class__"] in ESTIMATOR_CLASSES:
            _bind_class(node, ESTIMATOR_CLASSES[node["__class__"]])

    def resolve_model(root: SchemaNode) -> None:
        # Format 1 stored no version.
        if (stored_version := root.get("format_version", 1)) != expected_class.format_version:
            raise ValueError(f"format_version is {stored_version}; expected {expected_class.format_version}.")
        if root["__loader__"] != "ObjectNode":
            raise ValueError("The archive holds no model.")
        _bind_class(root, expected_class)

    trusted = [*_TRUSTED_LIBRARY_TYPES, *ESTIMATOR_CLASSES.values(), expected_class]
    if name not in MODELS and not (config and external.get_instance_digest(name, config)):
        trusted.append(external.import_class(name))
    try:
        model = skops.io.loads(
            _rewrite_schema(archive, resolve_estimator, resolve_model, {}), trusted=trusted
        )
    except Exception:
        return None
    return model if isinstance(model, expected_class) else None


def _find_estimators(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _find_estimators(value)
        elif type(value) in EXPORTABLE_TYPES:
            yield value


def _bind_class(node: SchemaNode, cls: type) -> None:
    """Point the object `node` at `cls`, and give its attributes their current names."""
    node.update(__module__=cls.__module__, __class__=cls.__name__)
    state = node["content"]
    if state["__loader__"] == "DictNode":
        renames = {old: new for base in cls.__mro__ for old, new in FORMAT_1_ATTRIBUTES.get(base, {}).items()}
        state["content"] = {renames.get(key, key): value for key, value in state["content"].items()}


def _rewrite_schema(
    archive: bytes,
    update_object: Callable[[SchemaNode], None],
    update_root: Callable[[SchemaNode], None],
    added_members: Mapping[str, bytes],
) -> bytes:
    """Return a copy of `archive` with `update_object` applied to each object node, then `update_root`."""

    def visit_node(node: SchemaNode) -> SchemaNode:
        if node.get("__loader__") == "ObjectNode":
            update_object(node)
        return node

    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(output, "w") as target:
        root = json.loads(source.read(SCHEMA_FILENAME), object_hook=visit_node)
        update_root(root)
        members = {member: source.read(member) for member in source.namelist()}
        for member, content in {
            **members,
            **added_members,
            SCHEMA_FILENAME: json.dumps(root).encode(),
        }.items():
            target.writestr(member, content)
    return output.getvalue()
