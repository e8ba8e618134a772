"""The second paper's stacked models: a forest on an LSTM's hidden state, and a cascade forest on both."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import CascadeSettings
from stocktui.engine.events import CascadeLayer
from stocktui.engine.model_selection.walk_forward import split_chronologically
from stocktui.engine.models.base import Model
from stocktui.engine.models.baselines import compute_class_frequencies
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.forecast import CLASS_COUNT
from stocktui.engine.models.protocols import EstimatorParams
from stocktui.engine.models.regressor import Regressor
from stocktui.engine.models.targets import ClassLabels

if TYPE_CHECKING:
    from stocktui.engine.models.estimators.cascade import CascadeForestClassifier

MAX_STACKING_ROWS = 12_000
CASCADE_VALIDATION_FRACTION = 0.25
_CROSS_VALIDATION_SPLITS = 3
_DIRECTION_COUNT = 2
# A forest can predict a probability of exactly 0, so the prior is mixed in with this weight.
_PRIOR_WEIGHT = 0.02


class LabelledInputs(NamedTuple):
    inputs: Floats
    classes: ClassLabels


def get_stacking_rows(fold: FoldData) -> Rows:
    """Return the rows on which a stacked model learns: by default, those that the LSTM was not trained on."""
    rows = fold.train if fold.config.stack_in_sample else fold.split.validation_rows
    return subsample_rows(rows, MAX_STACKING_ROWS)


def get_hidden_states(fold: FoldData, rows: Rows, stage_name: str = "deep-lstm") -> Floats32:
    """Return the hidden states of the network `stage_name`, cached for the forest and the cascade."""
    key = "hidden_states", stage_name, rows.tobytes()
    if key not in fold.cache:
        fold.cache[key] = fold.stages.fitted(stage_name, fold).compute_hidden_states(fold, rows)
    return fold.cache[key]


class LstmForest(Regressor):
    settings = ("stack_trees", "seed")
    needs_tensorflow = True

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("deep-lstm",)

    def fit(self, fold: FoldData) -> None:
        from stocktui.engine.models.estimators.forest import LightForest

        rows = get_stacking_rows(fold)
        params = fold.protocol.get_forest_params(len(rows))
        self.forest = LightForest(fold.config.stack_trees, random_state=fold.seed("forest"), **params)
        self.forest.fit(get_hidden_states(fold, rows), fold.targets(rows))

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        return self.forest.predict(get_hidden_states(fold, rows))


class LstmCascade(Model):
    """Takes the mean return from `lstm-rf`, and the class probabilities from a cascade forest.

    The cascade's inputs are the forest's signals and the LSTM's most important hidden units.
    """

    settings = (*CascadeSettings.model_fields, "level_class_thresholds", "seed")
    needs_tensorflow = True

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("deep-lstm", "lstm-rf")

    def fit(self, fold: FoldData) -> None:
        forest = fold.stages.fitted("lstm-rf", fold).forest
        self.hidden_unit_ranking = np.argsort(-forest.feature_importances_, kind="stable")
        training_classes = fold.target_encoder.encode_classes(fold.table, fold.train)
        self.class_frequencies = compute_class_frequencies(training_classes)
        training, validation = self._build_datasets(fold)
        params = fold.protocol.get_cascade_params(len(training.inputs))
        self.class_cascade = fit_cascade(fold, CLASS_COUNT, training, validation, params)
        self.direction_cascade = (
            fit_cascade(fold, _DIRECTION_COUNT, training, validation, params)
            if fold.config.direction_cascade
            else None
        )

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        probabilities = np.concatenate(
            [
                self._predict_probabilities(self._build_inputs(fold, batch))
                for batch in fold.iterate_batches(rows)
            ]
        )
        mean = fold.stages.get_forecast("lstm-rf", fold, rows)["mean"].to_numpy()
        return fold.target_encoder.decode_classes(
            fold.table, rows, probabilities, self.class_frequencies, mean
        )

    def _build_datasets(self, fold: FoldData) -> tuple[LabelledInputs, LabelledInputs]:
        """Return the cascade's training set, and the validation set that decides its depth."""
        rows, encoder = get_stacking_rows(fold), fold.target_encoder
        if fold.config.stack_in_sample:
            inputs = self._build_inputs(fold, rows)
        else:
            inputs = self._build_out_of_fold_inputs(fold, rows)
        classes = encoder.encode_classes(fold.table, rows)
        if fold.config.cascade_on_test:
            test_rows = fold.split.scored_test_rows
            test_classes = encoder.encode_classes(fold.table, test_rows)
            validation = LabelledInputs(self._build_inputs(fold, test_rows), test_classes)
            return LabelledInputs(inputs, classes), validation
        fit_rows, validation_rows = split_chronologically(
            fold.table.row_metadata, rows, CASCADE_VALIDATION_FRACTION
        )
        is_fit, is_validation = np.isin(rows, fit_rows), np.isin(rows, validation_rows)
        return (
            LabelledInputs(inputs[is_fit], classes[is_fit]),
            LabelledInputs(inputs[is_validation], classes[is_validation]),
        )

    def _build_inputs(self, fold: FoldData, rows: Rows) -> Floats:
        forest_model = fold.stages.fitted("lstm-rf", fold)
        return self._combine_inputs(
            fold,
            rows,
            forest_model.outputs(fold, rows),
            lambda: forest_model.outputs(fold, fold.table.get_previous_rows(rows)),
        )

    def _build_out_of_fold_inputs(self, fold: FoldData, rows: Rows) -> Floats:
        """Return inputs whose signals come from forests that were fitted on the other blocks of `rows`."""
        from sklearn.model_selection import KFold, cross_val_predict

        outputs = cross_val_predict(
            fold.stages.fitted("lstm-rf", fold).forest,
            get_hidden_states(fold, rows),
            fold.targets(rows),
            cv=KFold(_CROSS_VALIDATION_SPLITS),
        )
        return self._combine_inputs(fold, rows, outputs, lambda: np.concatenate([outputs[:1], outputs[:-1]]))

    def _combine_inputs(
        self, fold: FoldData, rows: Rows, outputs: Floats, predict_previous: Callable[[], Floats]
    ) -> Floats:
        """Return the signals of the forest's `outputs`, then hidden units up to `cascade_width` columns."""
        signals = fold.target_encoder.compute_signals(outputs, predict_previous)
        hidden_units = self.hidden_unit_ranking[: max(fold.config.cascade_width - len(signals), 0)]
        return np.column_stack([*signals, get_hidden_states(fold, rows)[:, hidden_units]])

    def _predict_probabilities(self, inputs: Floats) -> Floats:
        probabilities = predict_smoothed(self.class_cascade, inputs, self.class_frequencies)
        if self.direction_cascade is None:
            return probabilities
        # P(class) = P(class | direction) x P(direction), with P(direction) from the two-class cascade.
        uniform_prior = np.full(_DIRECTION_COUNT, 1 / _DIRECTION_COUNT)
        direction_probabilities = predict_smoothed(self.direction_cascade, inputs, uniform_prior)
        by_direction = probabilities.reshape(len(inputs), _DIRECTION_COUNT, -1)
        conditional = by_direction / by_direction.sum(axis=2, keepdims=True)
        return (conditional * direction_probabilities[:, :, None]).reshape(-1, CLASS_COUNT)


def fit_cascade(
    fold: FoldData,
    class_count: int,
    training: LabelledInputs,
    validation: LabelledInputs,
    params: EstimatorParams,
) -> CascadeForestClassifier:
    """Fit a cascade with `params`, after merging adjacent classes into `class_count` classes."""
    from stocktui.engine.models.estimators.cascade import CascadeForestClassifier

    cascade = CascadeForestClassifier(
        n_trees=fold.config.cascade_trees,
        max_layers=fold.config.cascade_layers,
        patience=1,
        random_state=fold.seed("cascade"),
        **params,
    )
    metric = "accuracy" if cascade.scoring == "accuracy" else "log likelihood"

    def report_layer(layer: int, score: float, best_depth: int) -> None:
        fold.stages.report_event(
            CascadeLayer, classes=class_count, layer=layer, score=score, metric=metric, best=best_depth
        )

    group_size = CLASS_COUNT // class_count
    return cascade.fit(
        training.inputs,
        training.classes // group_size,
        validation.inputs,
        validation.classes // group_size,
        report_layer,
    )


def predict_smoothed(cascade: CascadeForestClassifier, inputs: Floats, prior: Floats) -> Floats:
    """Return probabilities mixed with `prior`, with a column even for a class that training never saw."""
    probabilities = np.zeros((len(inputs), len(prior)))
    probabilities[:, cascade.classes_] = cascade.predict_proba(inputs)
    return (1 - _PRIOR_WEIGHT) * probabilities + _PRIOR_WEIGHT * prior
