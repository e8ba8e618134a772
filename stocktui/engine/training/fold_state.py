"""What a finished fold saves so that newer bars can be forecast and monitored without its training rows."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from stocktui.engine.config.factor_libraries import read_library
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.hashing import compute_digest, compute_engine_digest, compute_source_digest
from stocktui.engine.core.paths import get_package_directory, write_atomically
from stocktui.engine.core.prediction_schema import GARCH
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.features.feature_bins import FeatureProfile
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.model_selection.walk_forward import Fold, plan_folds
from stocktui.engine.models.distribution import DistributionShape
from stocktui.engine.models.exported.archive import read_attributes, write_attributes
from stocktui.engine.models.feature_scaler import FeatureScaler, ZScoreScaler
from stocktui.engine.models.volatility_baseline import VolatilityBaseline
from stocktui.engine.training.exported_store import export_networks, supports_export
from stocktui.engine.training.stage_graph import get_stage_names
from stocktui.engine.training.stage_runner import StageRunner

_FORMAT_VERSION = 1
# GARCH's recursion starts so many rows back that the omitted rows have this weight.
_OMITTED_GARCH_WEIGHT = 1e-9


class FoldState(NamedTuple):
    """A universe fold's fitted preprocessing, and the checkpoint of each stage's model.

    `history_row_count` is the number of a symbol's earlier rows on which its GARCH forecast depends.
    """

    model_filenames: dict[str, str]
    scaler: FeatureScaler
    volatility_baseline: VolatilityBaseline
    history_row_count: int


def save_fold_state(runner: StageRunner, directory: Path) -> None:
    """Checkpoint the network graphs of a last fold, and write a universe's `FoldState` to `directory`."""
    if not supports_export(runner.config):
        return
    export_networks(runner)
    if not runner.config.universe:
        return
    prepared, keys = runner.prepared, runner.store.keys
    scaler_attributes, baseline = vars(prepared.scaler), prepared.volatility_baseline
    state = {
        "model_filenames": {name: keys.get_model_filename(name) for name in get_stage_names(runner.config)},
        # An archive cannot hold a pandas Series.
        "scaler_series": {
            name: (value.index.tolist(), value.to_numpy())
            for name, value in scaler_attributes.items()
            if isinstance(value, pd.Series)
        },
        "scaler": {name: item for name, item in scaler_attributes.items() if not isinstance(item, pd.Series)},
        "volatility": {**vars(baseline), "_scaler": None, "shape": asdict(baseline.shape)},
        "history_row_count": math.ceil(math.log(_OMITTED_GARCH_WEIGHT, runner.get_model(GARCH).beta)),
    }
    write_atomically(
        _get_state_path(directory, runner.config), write_attributes("FoldState", state, _FORMAT_VERSION)
    )


def load_fold_state(directory: Path, config: RunConfig) -> FoldState | None:
    """Return the saved state, or None if it is missing, damaged or was saved by other code."""
    return _read_state(_get_state_path(directory, config))


def adopt_outdated_state(
    directory: Path, config: RunConfig, is_valid: Callable[[FoldState], bool]
) -> FoldState | None:
    """Return the newest state that other code saved, if `is_valid`, and save it under the current digest."""
    path = max(directory.glob("fold.state-*.skops"), key=lambda path: path.stat().st_mtime, default=None)
    if not (path and (state := _read_state(path)) and is_valid(state)):
        return None
    with suppress(OSError):
        write_atomically(_get_state_path(directory, config), path.read_bytes())
        profile_path = directory / f"{path.stem.replace('state', 'profile')}.parquet"
        write_atomically(_get_profile_path(directory, config), profile_path.read_bytes())
    return state


def _read_state(path: Path) -> FoldState | None:
    if not (path.exists() and (state := read_attributes(path.read_bytes(), _FORMAT_VERSION))):
        return None
    series = {name: pd.Series(values, index) for name, (index, values) in state["scaler_series"].items()}
    scaler = _restore_object(ZScoreScaler, state["scaler"] | series)
    shape = DistributionShape(**state["volatility"]["shape"])
    baseline = _restore_object(VolatilityBaseline, state["volatility"] | {"_scaler": scaler, "shape": shape})
    return FoldState(state["model_filenames"], scaler, baseline, state["history_row_count"])


def save_feature_profile(
    unit: str, table: FeatureTable, fold: Fold, config: RunConfig, directory: Path
) -> FeatureProfile:
    """Write and return the profile of the last `fold` of a run's `table`."""
    test_start = plan_folds(table.row_metadata, config, unit)[0].cutoff
    profile = FeatureProfile.from_table(table, fold.get_train_rows(table.row_metadata), test_start)
    write_atomically(_get_profile_path(directory, config), profile.to_parquet())
    return profile


def load_feature_profile(directory: Path, config: RunConfig) -> FeatureProfile | None:
    """Return the saved profile, or None if it is missing, damaged or was saved by other code."""
    with suppress(OSError, ValueError):
        return FeatureProfile.from_parquet(_get_profile_path(directory, config).read_bytes())
    return None


def _restore_object[T](cls: type[T], attributes: dict[str, Any]) -> T:
    instance = object.__new__(cls)
    vars(instance).update(attributes)
    return instance


def _get_state_path(directory: Path, config: RunConfig) -> Path:
    return directory / f"fold.state-{_compute_code_digest(config)}.skops"


def _get_profile_path(directory: Path, config: RunConfig) -> Path:
    return directory / f"fold.profile-{_compute_code_digest(config)}.parquet"


def _compute_code_digest(config: RunConfig) -> str:
    """A checkpoint key hashes the feature values. Without the rows, their definitions are hashed instead."""
    return compute_digest(
        compute_engine_digest(),
        compute_source_digest(get_package_directory("stocktui.engine.expressions")),
        read_library("builtin"),
        [factor.definition for factor in load_factors(config.expressions, config.libraries)],
    )
