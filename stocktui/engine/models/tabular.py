"""Models whose input is the feature vector of the latest day."""

import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.config.base import Settings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.feature_selection import get_input_features
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.regressor import Regressor

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
    from sklearn.multioutput import MultiOutputRegressor

_MAX_FOREST_ROWS = 200_000
_MAX_ROWS_PER_TREE = 10_000
# The training time of support vector regression is quadratic in the row count.
_MAX_SVR_ROWS = 4_000
# Boosting uses deeper trees above this row count.
_LARGE_SAMPLE_ROWS = 15_000
# The ridge penalty of each target: the effective sample size at which a coefficient is shrunk by half.
_RIDGE_PENALTIES = {"mean": 10_000, "size": 600, "up": 6_000, "level": 0.001}
_NOISY_TARGET_TREE_COUNT = 25
_LEVEL_LEARNING_RATE_FACTOR = 2.5


class LinearParams(Settings):
    penalty_scale: float = Field(1, ge=1e-6, le=1e6, description="Multiplier of the ridge penalties")
    lasso_threshold: float = Field(
        4, ge=0.1, le=100, description="Lasso penalty, in standard errors of a coefficient"
    )


class BoostingParams(Settings):
    learning_rate: float = Field(0.04, gt=0, le=1, description="Shrinkage of each tree")
    tree_scale: float = Field(1, gt=0, le=50, description="Multiplier of the number of trees")
    leaf_scale: float = Field(1, gt=0, le=50, description="Multiplier of the minimum leaf size")
    max_depth: int | None = Field(
        None, ge=1, le=32, description="Depth of each tree; empty is 3, or 6 above 15,000 rows"
    )
    max_features: float = Field(0.3, gt=0, le=1, description="Fraction of the features that a split reads")


class Linear(Regressor):
    """Least squares on the features that a lasso selects, plus a ridge regression on the residuals."""

    settings = ("features",)
    params_schema = LinearParams

    def fit(self, fold: FoldData) -> None:
        from sklearn.linear_model import Lasso, LinearRegression, Ridge

        rows = fold.train
        self.feature_names = get_input_features(fold)
        inputs = fold.inputs(rows, self.feature_names).astype(float)
        self.input_means = inputs.mean(axis=0)
        inputs -= self.input_means
        sample_fraction = fold.get_effective_sample_fraction(rows)
        lasso_penalty = self.model_params.lasso_threshold / np.sqrt(len(rows) * sample_fraction)
        lasso = Lasso(lasso_penalty, precompute=inputs.T @ inputs, fit_intercept=False, tol=1e-3)
        weights, intercepts = [], []
        targets = fold.targets(rows).astype(float).T
        for target_name, target in zip(fold.target_encoder.target_names, targets, strict=True):
            is_selected = lasso.fit(inputs, target).coef_ != 0
            sparse_weights = np.zeros(len(self.feature_names))
            if is_selected.any():
                sparse_weights[is_selected] = LinearRegression().fit(inputs[:, is_selected], target).coef_
            ridge_penalty = self.model_params.penalty_scale * _RIDGE_PENALTIES[target_name] / sample_fraction
            residuals = target - inputs @ sparse_weights
            weights.append(sparse_weights + Ridge(ridge_penalty).fit(inputs, residuals).coef_)
            intercepts.append(target.mean() * len(rows) / (len(rows) + ridge_penalty))
        self.weights, self.intercepts = np.array(weights).T, np.array(intercepts)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        return (fold.inputs(rows, self.feature_names) - self.input_means) @ self.weights + self.intercepts


class GradientBoosting(Regressor):
    """One gradient boosting estimator per target."""

    settings = ("features", "seed")
    params_schema = BoostingParams

    def fit(self, fold: FoldData) -> None:
        rows = fold.train
        self.feature_names = get_input_features(fold)
        inputs = fold.inputs(rows, self.feature_names)
        self.estimators = []
        for target_name, target in zip(fold.target_encoder.target_names, fold.targets(rows).T, strict=True):
            fold.stages.raise_if_cancelled()
            seed = fold.seed(f"boost {target_name}")
            estimator = _build_boosting_estimator(self.model_params, target_name, len(rows), seed)
            self.estimators.append(estimator.fit(inputs, target))

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        inputs = fold.inputs(rows, self.feature_names)
        return np.column_stack([estimator.predict(inputs) for estimator in self.estimators])


def _build_boosting_estimator(
    params: BoostingParams, target_name: str, row_count: int, seed: int
) -> HistGradientBoostingRegressor:
    from sklearn.ensemble import HistGradientBoostingRegressor

    is_large_sample = row_count > _LARGE_SAMPLE_ROWS
    estimator = HistGradientBoostingRegressor(
        learning_rate=params.learning_rate,
        max_iter=math.ceil(params.tree_scale * (150 if is_large_sample else 40)),
        max_depth=params.max_depth or (6 if is_large_sample else 3),
        max_leaf_nodes=15,
        min_samples_leaf=max(5, int(params.leaf_scale * row_count) // (200 if is_large_sample else 30)),
        max_features=params.max_features,
        max_bins=255 if is_large_sample else 32,
        early_stopping=False,
        random_state=seed,
    )
    match target_name:
        case "mean" | "up":
            # These targets are almost pure noise.
            estimator.set_params(max_iter=math.ceil(params.tree_scale * _NOISY_TARGET_TREE_COUNT))
        case "level":
            estimator.set_params(
                learning_rate=_LEVEL_LEARNING_RATE_FACTOR * params.learning_rate, max_bins=255
            )
    return estimator


class SelectedFeatureRegressor(Regressor):
    """A scikit-learn `estimator` on the features that the `selection` stage selected."""

    feature_names: list[str]
    estimator: RandomForestRegressor | MultiOutputRegressor

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("selection",)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        return self.estimator.predict(fold.inputs(rows, self.feature_names))


class RandomForest(SelectedFeatureRegressor):
    settings = ("forest_trees", "seed")

    def fit(self, fold: FoldData) -> None:
        from sklearn.ensemble import RandomForestRegressor

        rows = subsample_rows(fold.train, _MAX_FOREST_ROWS)
        self.feature_names = fold.stages.fitted("selection", fold).kept
        self.estimator = RandomForestRegressor(
            fold.config.forest_trees,
            max_samples=min(len(rows), _MAX_ROWS_PER_TREE),
            random_state=fold.seed("forest"),
            **fold.protocol.get_forest_params(len(rows)),
        )
        self.estimator.fit(fold.inputs(rows, self.feature_names), fold.targets(rows).squeeze())


class SupportVectorRegression(SelectedFeatureRegressor):
    def fit(self, fold: FoldData) -> None:
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.svm import SVR

        rows = subsample_rows(fold.train, _MAX_SVR_ROWS)
        self.feature_names = fold.stages.fitted("selection", fold).kept
        self.estimator = MultiOutputRegressor(SVR(**fold.protocol.svr_params))
        self.estimator.fit(fold.inputs(rows, self.feature_names), fold.targets(rows))
