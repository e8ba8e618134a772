"""The second paper's forests and the blend in a pretrained run.

One stock has too few rows to replace what the network learnt from a universe. Each forest therefore corrects
the stage below it, and its correction is scaled by how well it held on rows that it did not learn from.
"""

from typing import ClassVar

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import CascadeSettings
from stocktui.engine.core.prediction_schema import FREQUENCY, GARCH, HAR, NO_CHANGE
from stocktui.engine.model_selection.walk_forward import split_chronologically
from stocktui.engine.models.baselines import compute_class_frequencies
from stocktui.engine.models.blend import Blend, WeightPrior
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.forecast import CLASS_COUNT
from stocktui.engine.models.neural.networks import estimate_output_scale
from stocktui.engine.models.regressor import Regressor
from stocktui.engine.models.stacked import (
    CASCADE_VALIDATION_FRACTION,
    MAX_STACKING_ROWS,
    LabelledInputs,
    fit_cascade,
    get_hidden_states,
    predict_smoothed,
)
from stocktui.engine.models.targets import ReturnEncoder

_NETWORK_STAGE = "lstm-tcn"
# The prior mean of the factor that scales a forest's correction.
_CORRECTION_PRIOR = 0.3


def _get_stacking_rows(fold: FoldData) -> Rows:
    rows = fold.stages.fitted(_NETWORK_STAGE, fold).select_stacking_rows(fold)
    return subsample_rows(rows, MAX_STACKING_ROWS)


def _get_network_outputs(fold: FoldData, rows: Rows) -> Floats:
    return fold.stages.fitted(_NETWORK_STAGE, fold).outputs(fold, rows)


def _estimate_correction_scale(fold: FoldData, rows: Rows, corrections: Floats, errors: Floats) -> Floats:
    return estimate_output_scale(
        corrections - corrections.mean(axis=0),
        (errors - errors.mean(axis=0)).astype(np.float32),
        fold.get_effective_sample_fraction(rows),
        prior_mean=_CORRECTION_PRIOR,
    ).clip(max=1)


class PretrainedForest(Regressor):
    """A random forest that forecasts the network's errors from its hidden state."""

    settings = ("stack_trees", "seed")

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return (_NETWORK_STAGE,)

    def fit(self, fold: FoldData) -> None:
        from stocktui.engine.models.estimators.forest import LightForest

        rows = _get_stacking_rows(fold)
        inputs, errors = self._build_dataset(fold, rows)
        self.forest = LightForest(
            fold.config.stack_trees,
            min_samples_leaf=fold.protocol.get_forest_params(len(rows))["min_samples_leaf"],
            random_state=fold.seed("forest"),
        ).fit(inputs, errors)
        corrections = self.forest.predict_out_of_bag(inputs, errors)
        self.correction_scale = _estimate_correction_scale(fold, rows, corrections, errors)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        corrections = self.forest.predict(get_hidden_states(fold, rows, _NETWORK_STAGE))
        return _get_network_outputs(fold, rows) + self.correction_scale * corrections

    def predict_out_of_bag(self, fold: FoldData) -> Floats:
        """Return `outputs` for the forest's training rows, from the trees that did not learn from them."""
        rows = _get_stacking_rows(fold)
        corrections = self.forest.predict_out_of_bag(*self._build_dataset(fold, rows))
        return _get_network_outputs(fold, rows) + self.correction_scale * corrections

    def _build_dataset(self, fold: FoldData, rows: Rows) -> tuple[Floats32, Floats]:
        errors = fold.targets(rows) - _get_network_outputs(fold, rows)
        # The network's levels are calibrated already.
        return get_hidden_states(fold, rows, _NETWORK_STAGE), errors - errors.mean(axis=0)


class PretrainedCascade(Regressor):
    """A cascade forest that classifies the return from the forest's outputs and the network's hidden state.

    The forecast moves from that of `lstm-rf` toward the cascade's, by `correction_scale`.
    """

    settings = (*CascadeSettings.model_fields, "seed")

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return (_NETWORK_STAGE, "lstm-rf")

    def fit(self, fold: FoldData) -> None:
        forest, rows = fold.stages.fitted("lstm-rf", fold), _get_stacking_rows(fold)
        unit_ranking = np.argsort(-forest.forest.feature_importances_, kind="stable")
        forest_outputs = forest.predict_out_of_bag(fold)
        self.hidden_units = unit_ranking[: max(fold.config.cascade_width - forest_outputs.shape[1], 0)]
        inputs = self._build_inputs(fold, rows, forest_outputs)
        classes = fold.target_encoder.encode_classes(fold.table, rows)
        self.class_frequencies = compute_class_frequencies(classes)
        parts = split_chronologically(fold.table.row_metadata, rows, CASCADE_VALIDATION_FRACTION)
        is_fit, is_validation = (np.isin(rows, part) for part in parts)
        training, validation = (
            LabelledInputs(inputs[mask], classes[mask]) for mask in (is_fit, is_validation)
        )
        params = fold.protocol.get_cascade_params(len(training.inputs))
        self.cascade = fit_cascade(fold, CLASS_COUNT, training, validation, params)
        rows, forest_outputs = rows[is_validation], forest_outputs[is_validation]
        corrections = self._compute_corrections(fold, validation.inputs, forest_outputs)
        errors = fold.targets(rows) - forest_outputs
        self.correction_scale = _estimate_correction_scale(fold, rows, corrections, errors)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        forest_outputs = fold.stages.fitted("lstm-rf", fold).outputs(fold, rows)
        inputs = self._build_inputs(fold, rows, forest_outputs)
        return forest_outputs + self.correction_scale * self._compute_corrections(
            fold, inputs, forest_outputs
        )

    def _build_inputs(self, fold: FoldData, rows: Rows, forest_outputs: Floats) -> Floats:
        return np.hstack(
            [forest_outputs, get_hidden_states(fold, rows, _NETWORK_STAGE)[:, self.hidden_units]]
        )

    def _compute_corrections(self, fold: FoldData, inputs: Floats, forest_outputs: Floats) -> Floats:
        """Return the cascade's estimates of the targets minus `forest_outputs`. It has none for the mean."""
        encoder = fold.target_encoder
        assert isinstance(encoder, ReturnEncoder), "RunConfig rejects pretrained with price_levels"
        probabilities = predict_smoothed(self.cascade, inputs, self.class_frequencies)
        estimates = encoder.estimate_size_and_direction(probabilities, self.class_frequencies)
        return np.column_stack([forest_outputs[:, 0], estimates]) - forest_outputs


class PretrainedBlend(Blend):
    """A `Blend` whose priors favour the network, which has learnt from far more rows than the others."""

    priors: ClassVar[dict[str, WeightPrior]] = {
        "mean": WeightPrior({NO_CHANGE: 0.01, "lstm-tcn": 0.7, "linear": 0.12, "boost": 0.08}, std=0.1),
        "sigma": WeightPrior(
            {"lstm-tcn": 0.6, "linear": 0.2, "boost": 0.1, HAR: 0.01, GARCH: 0.01}, std=0.03
        ),
        "up": WeightPrior({FREQUENCY: 0.01, "lstm-tcn": 0.7, "linear": 0.1, "boost": 0.1}, std=0.1),
    }
