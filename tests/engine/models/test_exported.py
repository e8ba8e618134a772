"""Exported graphs compute what scikit-learn and TensorFlow compute."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.svm import SVR

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.estimators.cascade import CascadeForestClassifier
from stocktui.engine.models.estimators.forest import LightForest
from stocktui.engine.models.exported.archive import read_attributes, write_attributes
from stocktui.engine.models.exported.runtime import ExportedNetwork
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.protocols import select_protocol
from stocktui.engine.models.serialization import deserialize_model, serialize_model
from stocktui.engine.models.tabular import Linear

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(200, 5)).astype(np.float32)
TARGETS = INPUTS[:, :3] + RNG.normal(size=(200, 3))


def save_attributes(**attributes):
    model = Linear()
    vars(model).update(attributes)
    return serialize_model("linear", model)


def reload_attributes(**attributes):
    return read_attributes(save_attributes(**attributes), Linear.format_version)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (RandomForestRegressor(5, random_state=0), TARGETS),
        (RandomForestRegressor(5, random_state=0), TARGETS[:, 0]),
        (RandomForestRegressor(3, min_samples_leaf=150), TARGETS),
        (HistGradientBoostingRegressor(max_iter=8), TARGETS[:, 0]),
        (HistGradientBoostingRegressor(max_iter=2), np.ones(200)),
        (LightForest(5, use_extra_trees=True), TARGETS[:, :1]),
    ],
)
def test_an_exported_regressor_predicts_the_same_values(estimator, targets):
    estimator.fit(INPUTS, targets)
    (exported,) = reload_attributes(estimators=[estimator])["estimators"]
    inputs = np.vstack([INPUTS, -INPUTS])
    inputs[::7, 0] = np.nan
    np.testing.assert_allclose(exported.predict(inputs), estimator.predict(inputs), atol=1e-14, strict=True)


def test_an_exported_cascade_of_several_layers_predicts_the_same_probabilities(monkeypatch):
    classes = np.digitize(INPUTS[:, 0] * INPUTS[:, 1], [-0.3, 0.3]) + 1
    cascade, scores = CascadeForestClassifier(5, max_layers=3, random_state=0), itertools.count()
    # Each layer scores better than the last, so that all are kept.
    monkeypatch.setattr(CascadeForestClassifier, "_compute_score", lambda *_: next(scores))
    assert len(cascade.fit(INPUTS, classes).layers_) == 3
    exported, inputs = reload_attributes(cascade=cascade)["cascade"], -INPUTS.astype(float) / 3
    assert exported.classes_.tolist() == [1, 2, 3]
    np.testing.assert_allclose(exported.predict_proba(inputs), cascade.predict_proba(inputs), atol=1e-14)


def test_plain_attributes_keep_their_types_whether_or_not_skops_reads_or_writes_them():
    attributes = {
        "a": (np.float32(0.1), np.float64(2), None),
        "b": {"c": [True, "名", float("nan"), 3], "d": {}},
        "e": np.array([["x", "y"], ["z", ""]]).T,
    }
    archive = write_attributes("linear", attributes, Linear.format_version)
    assert repr(reload_attributes(**attributes)) == repr(attributes)
    assert repr(read_attributes(archive, Linear.format_version)) == repr(attributes)
    assert repr(vars(deserialize_model("linear", archive))) == repr(attributes)


@pytest.mark.parametrize("value", [SVR(), {1: 2}, np.array([None]), {1}])
def test_other_objects_are_left_to_skops(value):
    with pytest.raises(TypeError, match="Only skops"):
        write_attributes("linear", {"value": value}, 1)
    assert reload_attributes(value=value) is None


def test_other_versions_and_damaged_archives_are_not_read():
    archive = save_attributes(weights=np.full(4, 7, np.uint8))
    assert read_attributes(archive, Linear.format_version + 1) is None
    assert read_attributes(archive.replace(b"\7\7\7\7", b"\7\7\7\6"), Linear.format_version) is None


@pytest.mark.parametrize(
    "options",
    [
        # A long window makes the LSTM a loop. Runs in other tests export the unrolled layers.
        {"window": 21, "tcn_filters": 3, "tcn_kernel": 3},
        {"window": 9, "tcn_filters": 4, "tcn_kernel": 2, "returns_sequences": True},
    ],
)
def test_an_exported_network_computes_the_outputs_of_tensorflow(options):
    from stocktui.engine.models.neural.compiled import get_compiled_network
    from stocktui.engine.models.neural.onnx_export import export_network

    style = select_protocol(RunConfig()).network_style
    spec = replace(NetworkSpec(0, 5, 3, style, lstm_layers=1, lstm_units=4), **options)
    network, rng = get_compiled_network(spec), np.random.default_rng(1)
    weights = rng.normal(0, 0.4, network.initialize_weights(rng, 5, np.zeros(3)).shape).astype(np.float32)
    windows = rng.normal(size=(128, spec.window, 5)).astype(np.float32)
    results = ExportedNetwork(export_network(spec)).predict_on_batch(weights, windows)
    for actual, expected in zip(results, network.predict_on_batch(weights, windows), strict=True):
        assert expected.std() > 0.01
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


def test_the_telemetry_of_onnx_runtime_is_disabled_before_it_is_imported():
    code = (
        "import os, sys, stocktui.engine.models.exported.runtime;"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"1", b"False"]
