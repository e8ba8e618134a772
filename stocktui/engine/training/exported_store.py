"""A fold's saved models in their exported form, which forecasts without TensorFlow and scikit-learn."""

import io
import zipfile
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.hashing import compute_digest, compute_engine_digest
from stocktui.engine.models.base import Model
from stocktui.engine.models.exported.runtime import ExportedNetwork, create_session
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.predictor import Predictor, load_tensorflow_predictor
from stocktui.engine.models.prepared_fold import PreparedFold
from stocktui.engine.models.registry import MODELS, get_model_class
from stocktui.engine.storage.checkpoints import CheckpointStore
from stocktui.engine.training.stage_graph import get_stage_names
from stocktui.engine.training.stage_runner import StageRunner
from stocktui.engine.training.stage_store import StageStore

_GRAPH_FILENAME = "network.onnx"


class MissingCheckpointError(Exception):
    """A forecast needs a model or a fold state that is not saved, so it needs the training libraries."""


class ExportedStore(StageStore):
    """Its models can only forecast, so a missing one raises `MissingCheckpointError` and is not fitted."""

    def load_model(self, name: str) -> Model:
        if (model := self._read_model(name, with_exported_estimators=True)) is None:
            raise MissingCheckpointError
        return model


def supports_export(config: RunConfig) -> bool:
    """A user's model may read any earlier row and any attribute of another model when it forecasts."""
    return all(name in MODELS for name in get_stage_names(config))


def use_exported_networks(prepared: PreparedFold, checkpoints: CheckpointStore) -> PreparedFold:
    """Return a copy of `prepared` whose networks run as the graphs in `checkpoints`."""
    # `dataclasses.replace` would discard the fitted preprocessing in the cached properties.
    exported = copy(prepared)
    vars(exported)["load_predictor"] = cache(partial(_load_or_export_network, checkpoints))
    return exported


def export_networks(runner: StageRunner) -> None:
    """Checkpoint the graph of each network that the fitted models of `runner` forecast with."""
    prepared = use_exported_networks(runner.prepared, runner.store.checkpoints)
    for name in get_stage_names(runner.config):
        model_class = get_model_class(name, runner.config)
        if model_class.needs_tensorflow and model_class.is_expensive:
            fold = replace(runner.build_fold_data(name), prepared=prepared, cache={})
            runner.get_model(name).predict(fold, fold.split.test_rows[-1:])


def _load_or_export_network(checkpoints: CheckpointStore, spec: NetworkSpec) -> Predictor:
    filename = f"network-{compute_digest(spec, compute_engine_digest())}.zip"
    # The archive's checksum detects a damaged graph.
    with suppress(zipfile.BadZipFile, KeyError):
        archive = zipfile.ZipFile(io.BytesIO(checkpoints.get(filename) or b""))
        return ExportedNetwork(archive.read(_GRAPH_FILENAME))
    from stocktui.engine.models.neural.onnx_export import export_network

    try:
        graph = export_network(spec)
        create_session(graph)
    except Exception:
        # On a GPU, the trace may have cuDNN operations that ONNX lacks. That must not fail a run.
        return load_tensorflow_predictor(spec)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_GRAPH_FILENAME, graph)
    with suppress(OSError):
        checkpoints.put(filename, content.getvalue())
    return ExportedNetwork(graph)
