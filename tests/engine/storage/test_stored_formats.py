"""Events, saved models and checkpoint keys do not depend on where the code is or what it is named."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from stocktui.engine import events
from stocktui.engine.core import hashing
from stocktui.engine.models import serialization
from stocktui.engine.models.estimators.forest import LightForest
from stocktui.engine.models.registry import MODELS
from stocktui.engine.models.serialization import deserialize_model, serialize_model
from stocktui.engine.models.tabular import Linear
from stocktui.engine.storage.journal import JournalReader


class MovedLinear(Linear):
    pass


class MovedForest(LightForest):
    pass


def test_every_event_class_has_a_stored_name():
    event_classes = {
        cls for cls in vars(events).values() if isinstance(cls, type) and issubclass(cls, events.Event)
    }
    assert set(events.EVENT_TYPES.values()) == event_classes - {events.Event, events.StageEvent}


def test_the_journal_skips_unknown_events_and_fields(tmp_path):
    lines = [
        '{"event": "FutureEvent", "at": 1}',
        '{"event": "Note", "at": 2, "text": "a", "future_field": 0}',
        '{"event": "Note", "at": 3}',
        '{"event": ["Note"]}',
        "[1]",
        '{"event": "No',
        events.FoldDone("A", 1, at=4).to_json(),
    ]
    (tmp_path / "events.jsonl").write_text("\n".join(lines) + "\n")
    expected_events = [events.Note("a", at=2), events.FoldDone("A", 1, at=4)]
    assert JournalReader(tmp_path / "events.jsonl").read() == expected_events


@pytest.fixture
def model():
    model = Linear()
    model.input_means = np.arange(3.0)
    model.forests = [LightForest(2).fit(np.eye(8, dtype=np.float32), np.eye(8))]
    return model


def test_a_saved_model_holds_its_registry_name_and_version_and_no_module_path(model):
    schema_text = zipfile.ZipFile(io.BytesIO(serialize_model("linear", model))).read("schema.json").decode()
    root = json.loads(schema_text)
    assert (root["__class__"], root["format_version"]) == ("linear", Linear.format_version)
    assert "stocktui." not in schema_text


def test_a_saved_model_loads_after_its_classes_and_attributes_are_renamed(model, monkeypatch):
    archive = serialize_model("linear", model)
    monkeypatch.setitem(MODELS, "linear", replace(MODELS["linear"], location=f"{__name__}:MovedLinear"))
    monkeypatch.setitem(serialization.ESTIMATOR_CLASSES, "LightForest", MovedForest)
    monkeypatch.setitem(serialization.FORMAT_1_ATTRIBUTES, Linear, {"input_means": "renamed_attribute"})
    monkeypatch.setitem(
        serialization.FORMAT_1_ATTRIBUTES, LightForest, {"use_extra_trees": "renamed_attribute"}
    )
    loaded = deserialize_model("linear", archive)
    assert (type(loaded), type(loaded.forests[0])) == (MovedLinear, MovedForest)
    assert (list(loaded.renamed_attribute), loaded.forests[0].renamed_attribute) == ([0, 1, 2], False)
    inputs = np.eye(8, dtype=np.float32)
    np.testing.assert_array_equal(loaded.forests[0].predict(inputs), model.forests[0].predict(inputs))


def test_another_format_version_is_not_loaded(model, monkeypatch):
    archive = serialize_model("linear", model)
    assert deserialize_model("linear", archive) is not None
    monkeypatch.setattr(Linear, "format_version", Linear.format_version + 1)
    assert deserialize_model("linear", archive) is None


def test_truncated_archives_and_untrusted_types_are_not_loaded(model):
    assert deserialize_model("linear", serialize_model("linear", model)[:-30]) is None
    model.untrusted = MovedForest()
    assert deserialize_model("linear", serialize_model("linear", model)) is None


def test_the_source_digest_covers_subpackages_and_not_the_location(tmp_path):
    def hash_package(name, source):
        (tmp_path / name / "subpackage").mkdir(parents=True)
        (tmp_path / name / "subpackage/module.py").write_text(source)
        return hashing.compute_source_digest(tmp_path / name)

    assert hash_package("a", "x = 1") == hash_package("b", "x = 1") != hash_package("c", "x = 2")


@pytest.mark.parametrize("name", ["missing", "missing.py", "empty"])
def test_hashing_a_missing_or_empty_package_raises(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty/__init__.py").write_text('"""Docstring."""')
    with pytest.raises(FileNotFoundError, match=name):
        hashing.compute_source_digest(tmp_path / name)
