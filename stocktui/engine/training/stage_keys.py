"""Checkpoint keys: digests of everything that a stage's result depends on."""

import inspect
import uuid
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import Rows
from stocktui.engine.core.hashing import compute_digest, compute_engine_digest, compute_source_digest
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.base import Model
from stocktui.engine.models.prepared_fold import PreparedFold
from stocktui.engine.models.registry import get_model_class
from stocktui.engine.models.validation import parse_model_params


class StageKeys:
    """The checkpoint file names of one fold's stages."""

    def __init__(self, fold: PreparedFold) -> None:
        table, split, config = fold.table, fold.split, fold.config
        self.config = config
        learning_rows = split.train_rows
        if config.learns_from_test_rows:
            learning_rows = np.concatenate([split.train_rows, split.test_rows])
        self._training_digest = compute_digest(
            compute_engine_digest(),
            (config.horizon, config.target, config.pooled, config.holdout, config.leakage_options),
            table.columns,
            *_get_input_hashes(table, learning_rows),
            table.get_metadata_column("actual_return", learning_rows),
            table.get_metadata_column("log_variance", learning_rows),
            *_get_rank_label_inputs(fold),
        )
        weights = fold.pretrained_weights
        self._pretrained_digest = weights and compute_digest(weights.content, weights.linear_kernel)
        self._test_digest = compute_digest(*_get_input_hashes(table, split.test_rows))

    def get_model_filename(self, name: str) -> str:
        return f"{self._compute_key(name)}.skops"

    def get_event_log_filename(self, name: str) -> str:
        return f"{self._compute_key(name)}.jsonl"

    def get_forecast_filename(self, name: str, is_blend_validation: bool) -> str:
        # The blend validation rows are training rows, which the stage's key already covers.
        rows_digest = "blend_validation" if is_blend_validation else self._test_digest
        suffix = compute_digest(rows_digest, self.config.level_class_thresholds)
        return f"{self._compute_key(name)}-{suffix}.parquet"

    def get_attribution_filename(self, name: str) -> str:
        return f"drivers-{compute_digest(self._compute_key(name), self._test_digest)}.jsonl"

    def _compute_key(self, name: str) -> str:
        model_class = get_model_class(name, self.config)
        digest = compute_digest(
            self._training_digest,
            name,
            _hash_model_code(model_class),
            self._pretrained_digest,
            [getattr(self.config, setting) for setting in model_class.settings],
            parse_model_params(name, self.config).model_dump_json(),
            [self._compute_key(dependency) for dependency in model_class.needs(self.config)],
        )
        return f"{get_checkpoint_prefix(name)}-{digest}"


def get_checkpoint_prefix(name: str) -> str:
    """Return the stage's `name` without the colon of `module:Class`, which Windows forbids in file names."""
    return name.replace(":", ".")


def _get_input_hashes(table: FeatureTable, rows: Rows) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the hashes of `rows`, and of every row up to their last date, which a window may include."""
    date_indices = table.panel.date_indices
    return table.row_hashes[rows], table.row_hashes[date_indices <= date_indices[rows].max()]


def _get_rank_label_inputs(fold: PreparedFold) -> tuple[object, ...]:
    """Return what the rank labels of a pooled run add to the key."""
    if not fold.config.pooled:
        return ()
    # A row whose actual return is unknown is not a training row, but it may have a rank label.
    date_indices = fold.table.panel.date_indices
    rows = np.flatnonzero(date_indices <= date_indices[fold.split.train_rows[-1]])
    return fold.config.execution, fold.return_ranks.get_labels(rows)


@cache
def _hash_model_code(model_class: type[Model]) -> str:
    """Return a digest of the modules that define `model_class` and its base models, wherever they are."""
    try:
        bases = [base for base in model_class.__mro__ if issubclass(base, Model)]
        return compute_digest(*(compute_source_digest(Path(inspect.getfile(base))) for base in bases))
    except OSError, TypeError:
        # A class defined interactively has no source file, so its checkpoints match only in this process.
        return uuid.uuid4().hex
