"""The second paper's stacked models in a universe run, on the hidden state of the `lstm-tcn` network."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import CascadeSettings
from stocktui.engine.model_selection.walk_forward import split_chronologically
from stocktui.engine.models.base import Model
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.forecast import CLASS_COUNT
from stocktui.engine.models.regressor import Regressor
from stocktui.engine.models.stacked import (
    CASCADE_VALIDATION_FRACTION,
    LabelledInputs,
    fit_cascade,
    get_hidden_states,
)

if TYPE_CHECKING:
    from stocktui.engine.models.estimators.forest import LightForest

_NETWORK_STAGE = "lstm-tcn"
_MAX_FOREST_ROWS = 120_000
_MAX_ROWS_PER_TREE = 20_000
_LEAVES_PER_TREE = 40
_MAX_CASCADE_ROWS = 30_000
# A rank label is uniform on [-sqrt(3), sqrt(3)]. Its classes are the quartiles.
_QUARTILE_EDGES = np.linspace(-np.sqrt(3), np.sqrt(3), CLASS_COUNT + 1)
_QUARTILE_MEANS = (_QUARTILE_EDGES[:-1] + _QUARTILE_EDGES[1:]) / 2


def _get_forest_rows(fold: FoldData) -> Rows:
    """Return rows that the network's hidden states are out of sample for."""
    return subsample_rows(
        fold.stages.fitted(_NETWORK_STAGE, fold).select_stacking_rows(fold), _MAX_FOREST_ROWS
    )


class RankingForest(Regressor):
    """Two forests: `rank_forest` for the rank label, and `return_forest` for the other targets.

    One forest for all targets would spend its splits on volatility, which is far more predictable.
    """

    settings = ("stack_trees", "seed")
    needs_tensorflow = True

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return (_NETWORK_STAGE,)

    def fit(self, fold: FoldData) -> None:
        rows = _get_forest_rows(fold)
        inputs, targets = get_hidden_states(fold, rows, _NETWORK_STAGE), fold.targets(rows)
        self.return_forest = _fit_forest(fold, inputs, targets[:, :-1])
        self.rank_forest = _fit_forest(fold, inputs, targets[:, -1:])

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        inputs = get_hidden_states(fold, rows, _NETWORK_STAGE)
        return np.hstack([self.return_forest.predict(inputs), self.rank_forest.predict(inputs)])


def _fit_forest(fold: FoldData, inputs: Floats32, targets: Floats32) -> LightForest:
    from stocktui.engine.models.estimators.forest import BOOTSTRAP_FRACTION, LightForest

    fold.stages.raise_if_cancelled()
    sample_fraction = min(BOOTSTRAP_FRACTION, _MAX_ROWS_PER_TREE / len(inputs))
    forest = LightForest(
        fold.config.stack_trees,
        sample_fraction=sample_fraction,
        min_samples_leaf=_compute_min_leaf_size(sample_fraction * len(inputs)),
        random_state=fold.seed("forest"),
    )
    return forest.fit(inputs, targets)


def _compute_min_leaf_size(rows_per_tree: float) -> int:
    return max(1, round(rows_per_tree / _LEAVES_PER_TREE))


class RankingCascade(Model):
    """A cascade forest that classifies the rank label's quartile. Its score is the expected rank label.

    Its inputs are the score of `lstm-rf` and the hidden units that matter most to that score. The other
    forecast components are those of `lstm-rf`.
    """

    settings = (*CascadeSettings.model_fields, "seed")
    needs_tensorflow = True

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return (_NETWORK_STAGE, "lstm-rf")

    def fit(self, fold: FoldData) -> None:
        from stocktui.engine.models.estimators.forest import BOOTSTRAP_FRACTION

        forest = fold.stages.fitted("lstm-rf", fold).rank_forest
        unit_ranking = np.argsort(-forest.feature_importances_, kind="stable")
        self.hidden_units = unit_ranking[: fold.config.cascade_width - 1]
        rows = _get_forest_rows(fold)
        hidden_states, labels = get_hidden_states(fold, rows, _NETWORK_STAGE), fold.targets(rows)[:, -1:]
        inputs = self._combine_inputs(forest.predict_out_of_bag(hidden_states, labels), hidden_states)
        quartiles = np.digitize(labels[:, 0], _QUARTILE_EDGES[1:-1])
        labelled_rows = rows[~np.isnan(fold.get_rank_labels(rows)[:, 0])]
        parts = split_chronologically(
            fold.table.row_metadata,
            subsample_rows(labelled_rows, _MAX_CASCADE_ROWS),
            CASCADE_VALIDATION_FRACTION,
        )
        masks = (np.isin(rows, part) for part in parts)
        training, validation = (LabelledInputs(inputs[mask], quartiles[mask]) for mask in masks)
        params = {
            "min_samples_leaf": _compute_min_leaf_size(BOOTSTRAP_FRACTION * len(training.inputs)),
            "scoring": "log_loss",
        }
        self.cascade = fit_cascade(fold, CLASS_COUNT, training, validation, params)

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        scores = np.concatenate([self._predict_scores(fold, batch) for batch in fold.iterate_batches(rows)])
        return fold.stages.get_forecast("lstm-rf", fold, rows).assign(score=scores)

    def _predict_scores(self, fold: FoldData, rows: Rows) -> Floats:
        hidden_states = get_hidden_states(fold, rows, _NETWORK_STAGE)
        forest_scores = fold.stages.fitted("lstm-rf", fold).rank_forest.predict(hidden_states)
        probabilities = self.cascade.predict_proba(self._combine_inputs(forest_scores, hidden_states))
        return (probabilities * _QUARTILE_MEANS[self.cascade.classes_]).sum(axis=1)

    def _combine_inputs(self, forest_scores: Floats, hidden_states: Floats32) -> Floats:
        return np.hstack([forest_scores, hidden_states[:, self.hidden_units]])
