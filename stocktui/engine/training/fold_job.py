"""One fold as a unit of work, for a local thread or a remote worker."""

import importlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Emit
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.models.prepared_fold import PreparedFold
from stocktui.engine.models.registry import get_model_class
from stocktui.engine.storage.checkpoints import CheckpointStore
from stocktui.engine.storage.pretrained import save_fold_network
from stocktui.engine.training.fold_state import save_feature_profile, save_fold_state
from stocktui.engine.training.numeric_threads import configure_numeric_libraries
from stocktui.engine.training.prediction_table import write_prediction_table
from stocktui.engine.training.stage_graph import get_stage_names
from stocktui.engine.training.stage_keys import StageKeys
from stocktui.engine.training.stage_runner import StageRunner
from stocktui.engine.training.stage_store import StageStore


@dataclass(frozen=True)
class FoldJob:
    """One fold of the training unit `unit` (a symbol or the pool), checkpointed in `directory`."""

    unit: str
    table: FeatureTable
    fold: Fold
    config: RunConfig
    directory: Path
    threads: int = 1
    # Whether the daily update fits the fold, after the run's own.
    is_refit: bool = False

    def build_runner(self, emit: Emit, cancel: Cancel | None) -> StageRunner:
        train_rows = self.fold.get_train_rows(self.table.row_metadata)
        test_rows = self.fold.get_test_rows(self.table.row_metadata)
        prepared = PreparedFold.from_rows(self.table, train_rows, test_rows, self.config)
        prepared = replace(prepared, pretrained_weights=self.fold.pretrained_weights)
        checkpoints = CheckpointStore(self.directory, self.config.cache_mb > 0)
        store = StageStore(StageKeys(prepared), checkpoints, cancel)
        return StageRunner(self.unit, self.fold, prepared, store, emit, cancel, self.threads)

    @property
    def predictions_path(self) -> Path:
        return self.directory / "predictions.parquet"

    def run(self, emit: Emit, cancel: Cancel) -> None:
        """Run every stage, and write the fold's rows of the predictions table to `predictions_path`."""
        stage_names = get_stage_names(self.config)
        with configure_numeric_libraries():
            runner = self.build_runner(emit, cancel)
            if any(
                get_model_class(name, self.config).needs_tensorflow
                and runner.store.load_event_log(name) is None
                for name in stage_names
            ):
                _start_tensorflow_import()
            self._run_stages(runner, stage_names)
            if "pretraining" in stage_names:
                save_fold_network(
                    self.directory, runner.get_model("pretraining").export_weights(self.fold.cutoff)
                )
            if self.fold.is_last:
                save_fold_state(runner, self.directory)
            if self.fold.is_last and not self.is_refit:
                runner.emit_attributions()
                # Other runs have small tables, so the first daily update computes their profile.
                if self.config.universe:
                    save_feature_profile(self.unit, self.table, self.fold, self.config, self.directory)
            write_prediction_table(runner, self.predictions_path)

    def read_predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.predictions_path)

    def _run_stages(self, runner: StageRunner, names: list[str]) -> None:
        if self.threads == 1:
            for name in names:
                runner.run_stage(name)
            return
        # Stages without dependencies start first, so that threads do not wait for one another.
        names = sorted(names, key=lambda name: bool(get_model_class(name, self.config).needs(self.config)))
        with ThreadPoolExecutor(self.threads, "stage") as pool:
            list(pool.map(configure_numeric_libraries()(runner.run_stage), names))


@cache
def _start_tensorflow_import() -> None:
    """Import TensorFlow in the background, which takes seconds, while feature selection runs."""
    module_name = "stocktui.engine.models.neural.compiled"
    threading.Thread(target=importlib.import_module, args=(module_name,), name="import-tensorflow").start()
