"""The stage that selects a fold's features, and validation of the `features` setting."""

import difflib
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import SelectionSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.events import EliminationRound, Selected
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.features.user_factors import (
    list_expression_names,
    list_factor_names,
    select_pinned_factors,
)
from stocktui.engine.model_selection.walk_forward import Fold, split_chronologically
from stocktui.engine.models.base import Model
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.forecast import CLASS_COUNT, build_forecast

if TYPE_CHECKING:
    from stocktui.engine.models.estimators.forest import LightForest

_TARGET_ROWS_PER_TREE = 800
_MIN_SAMPLE_FRACTION = 0.15
_TARGET_LEAVES_PER_TREE = 40
_LEAF_SIZE_RANGE = (2, 50)


def resolve_requested_features(table: FeatureTable, config: RunConfig) -> list[str]:
    """Return the column names of `config.features`. Raise `InputError` for an unknown or empty feature."""
    names = []
    for requested_name in config.features:
        name = requested_name
        if name not in table.columns:
            name = table.aliases.get(name, name)
        if name not in table.columns:
            if close_matches := difflib.get_close_matches(name, table.columns, n=3):
                hint = f"Did you mean {' or '.join(close_matches)}?"
            else:
                hint = f"Choose from {', '.join(table.columns)}."
            raise InputError(f"There is no feature {requested_name!r}. {hint}")
        if np.isnan(table.values[:, table.columns.index(name)]).all():
            raise InputError(
                f"The source lacks the columns that the feature {requested_name!r} is computed from. "
                "Remove it from features, or use a source that has them."
            )
        names.append(name)
    # A user's factors are further features, with or without the setting.
    return list(dict.fromkeys([*names, *list_factor_names(config)])) if names else []


def validate_features(table: FeatureTable, fold: Fold, config: RunConfig) -> None:
    """Raise `InputError` if a requested feature is empty, or all are constant, on `fold`'s scaling rows."""
    names = resolve_requested_features(table, config)
    expression_names = list_expression_names(config)
    if not (names := names or expression_names):
        return
    rows = fold.get_train_rows(table.row_metadata)
    if config.holdout:
        rows, _ = split_chronologically(table.row_metadata, rows, config.holdout)
    values = pd.DataFrame(table.get_features(rows, names), columns=names)
    first_date, last_date = table.row_metadata["origin_date"].iloc[rows[[0, -1]]]
    period = f"every training row from {first_date:%Y-%m-%d} to {last_date:%Y-%m-%d}"
    fix = "Choose other features, a later test_start, or a start at which the values begin."
    if empty_names := [name for name in names if values[name].isna().all()]:
        raise InputError(
            f"The feature {empty_names[0]!r} is empty on {period}, so no model can learn from it. {fix}"
        )
    if constant_names := [name for name in expression_names if not values[name].max() > values[name].min()]:
        raise InputError(
            f"The factor {constant_names[0]} is constant on {period}, so no model can learn from it. "
            "In a pooled run it must differ between the members of a day. Change it or remove it."
        )
    if not (values.max() > values.min()).any():
        raise InputError(
            f"Each requested feature ({', '.join(names)}) is constant on {period}, so no model can learn "
            f"from it. {fix}"
        )


def get_input_features(fold: FoldData) -> list[str]:
    """Return the features of a model that does not use feature selection."""
    return resolve_requested_features(fold.table, fold.config) or fold.candidates


def build_ranking_forest(row_count: int, tree_count: int, seed: int) -> LightForest:
    """Return the forest that ranks features. Its leaves are large, because deep trees would rank noise."""
    from stocktui.engine.models.estimators.forest import BOOTSTRAP_FRACTION, LightForest

    sample_fraction = float(
        np.clip(_TARGET_ROWS_PER_TREE / row_count, _MIN_SAMPLE_FRACTION, BOOTSTRAP_FRACTION)
    )
    leaf_size = int(np.clip(row_count * sample_fraction / _TARGET_LEAVES_PER_TREE, *_LEAF_SIZE_RANGE))
    return LightForest(
        tree_count, sample_fraction=sample_fraction, min_samples_leaf=leaf_size, random_state=seed
    )


class FeatureSelection(Model):
    """Selects the requested features, or else runs recursive feature elimination. It forecasts nothing.

    Attributes:
        ranking: The features, most important first.
        kept: The selected features.
    """

    settings = (*SelectionSettings.model_fields, "selection_class_thresholds", "seed", "expressions")
    is_expensive = True
    max_rows: ClassVar[int] = 20_000
    #: The smallest fraction of the candidates that is selected, unless `keep` is set.
    min_kept_fraction: ClassVar[float] = 0

    def fit(self, fold: FoldData) -> None:
        self.kept = self.ranking = resolve_requested_features(fold.table, fold.config)
        if not self.kept:
            self._eliminate_features(fold)
        fold.stages.report_event(Selected, kept=self.kept, ranking=self.ranking)

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        return build_forecast(rows)

    def get_regression_targets(self, fold: FoldData, rows: Rows) -> Floats32:
        return fold.targets(rows)

    def build_forest(self, fold: FoldData, row_count: int) -> LightForest:
        forest = build_ranking_forest(row_count, fold.config.selection_trees, fold.seed("selection"))
        forest.set_params(**fold.protocol.ranking_forest_params)
        return forest

    def _eliminate_features(self, fold: FoldData) -> None:
        from stocktui.engine.model_selection.feature_elimination import (
            EliminationStep,
            RecursiveFeatureEliminator,
        )

        config, names = fold.config, np.array(fold.candidates)
        rows = subsample_rows(fold.table.select_labelled_rows(fold.split.scaling_rows), self.max_rows)
        rows_per_date = len(rows) / fold.table.count_dates(rows)

        def report_round(step: EliminationStep) -> None:
            importances = zip(names[step.features].tolist(), step.importances.round(5).tolist(), strict=True)
            fold.stages.report_event(
                EliminationRound,
                round=step.number,
                rounds=step.round_count,
                score=step.score,
                importances=dict(importances),
                dropped=names[step.dropped].tolist(),
            )

        is_classification = config.selection_forest == "classification"
        targets = (
            np.eye(CLASS_COUNT)[fold.get_return_classes(rows)]
            if is_classification
            else self.get_regression_targets(fold, rows)
        )
        eliminator = RecursiveFeatureEliminator(
            self.build_forest(fold, len(rows)),
            config.drop_share,
            config.keep,
            config.selection_splits,
            gap=round(config.horizon * rows_per_date),
            n_jobs=fold.stages.thread_count,
        ).fit(fold.inputs(rows, fold.candidates), targets, report_round)
        self.ranking = names[np.argsort(eliminator.ranking_)].tolist()
        min_count = 0 if config.keep else round(self.min_kept_fraction * len(names))
        self.kept = self.ranking[: max(eliminator.support_.sum(), min_count)]
        self.kept += [name for name in select_pinned_factors(config, self.ranking) if name not in self.kept]
