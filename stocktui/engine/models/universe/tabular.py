"""The linear model and the boosted trees of a universe, whose input is the latest day's features."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.base import Settings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.feature_selection import get_input_features
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.regressor import Regressor
from stocktui.engine.models.tabular import BoostingParams

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingRegressor

# The ridge penalty of each target: the row count at which a coefficient is shrunk by half.
_RIDGE_PENALTIES = {"mean": 150_000, "size": 2_000, "up": 30_000, "rank": 20_000}
_MAX_LINEAR_ROWS = 1_000_000
_MAX_BOOSTING_ROWS = 600_000
# The limit for the targets other than the rank, and for a fit that only serves to weight the blend.
_MAX_SECONDARY_ROWS = 150_000
# Boosting starts from this fraction of the linear estimate of the rank, and the trees learn the rest.
_LINEAR_RANK_FRACTION = 0.7
_LEAF_SIZE_FRACTION = 0.002
_MIN_LEAF_SIZE = 200
# The number of trees is proportional to the row count below this count, to avoid overfitting.
_FULL_BOOSTING_ROWS = 150_000
_TREE_COUNT_RANGE = (15, 60)
_SIZE_TREE_COUNT = 20
_MAX_SIZE_ROWS = 50_000


class RankLinearParams(Settings):
    penalty_scale: float = Field(1, ge=1e-6, le=1e6, description="Multiplier of the ridge penalties")


class RankBoostingParams(BoostingParams, RankLinearParams):
    learning_rate: float = Field(0.08, gt=0, le=1, description="Shrinkage of each tree")
    max_depth: int | None = Field(None, ge=1, le=32, description="Depth of each tree; empty is no limit")


class RankLinear(Regressor):
    """Ridge regressions on the ranked factors. The `size` and `up` targets also use the unranked inputs.

    Attributes:
        feature_names: The ranked factors, followed by the unranked inputs.
        factor_count: The number of ranked factors.
        weights: The feature x target matrix of coefficients.
        intercepts: The intercept of each target.
    """

    settings: ClassVar[tuple[str, ...]] = ("features",)
    params_schema: ClassVar[type[Settings]] = RankLinearParams

    def fit(self, fold: FoldData) -> None:
        factors, table = get_input_features(fold), fold.table
        unranked = [name for name in table.columns if name not in table.candidates]
        self.feature_names = factors if fold.config.features else [*factors, *unranked]
        self.factor_count = len(factors)
        target_names = fold.target_encoder.target_names
        self.weights = np.zeros((len(self.feature_names), len(target_names)))
        self.intercepts = np.zeros(len(target_names))
        moments = _Moments(fold, _select_rows(fold, _MAX_SECONDARY_ROWS), self.feature_names, fold.targets)
        rank_moments = _Moments(
            fold, _select_rows(fold, _MAX_LINEAR_ROWS), factors, lambda rows: _get_ranks(fold, rows)[:, None]
        )
        for index, name in enumerate(target_names):
            source, column = (rank_moments, 0) if name == "rank" else (moments, index)
            count = len(self.feature_names) if name in ("size", "up") else len(factors)
            solution = source.solve_ridge(
                column, count, self.model_params.penalty_scale * _RIDGE_PENALTIES[name]
            )
            self.intercepts[index], self.weights[:count, index] = solution[0], solution[1:]

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        return self._predict_linear(fold.inputs(rows, self.feature_names))

    def _predict_linear(self, inputs: Floats32) -> Floats:
        return inputs @ self.weights + self.intercepts


class RankBoosting(RankLinear):
    """Boosted trees on the residuals of the linear model, for the `rank` and `size` targets.

    The rank's trees read the factors that the `selection` stage kept, and the linear model reads all of
    them. The other targets are almost pure noise, so they keep their linear estimates.
    """

    settings = ("features", "seed")
    params_schema = RankBoostingParams

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("selection",)

    def fit(self, fold: FoldData) -> None:
        super().fit(fold)
        rank_index, size_index = _get_boosted_indices(fold)
        self.weights[:, rank_index] *= _LINEAR_RANK_FRACTION

        rows = _select_rows(fold, _MAX_BOOSTING_ROWS)
        factors = fold.inputs(rows, self.feature_names[: self.factor_count])
        linear_ranks = factors @ self.weights[: self.factor_count, rank_index].astype(np.float32)
        tree_count = int(np.clip(_TREE_COUNT_RANGE[1] * len(rows) / _FULL_BOOSTING_ROWS, *_TREE_COUNT_RANGE))
        kept_names = fold.stages.fitted("selection", fold).kept
        self.kept_indices = np.array([self.feature_names.index(name) for name in kept_names])
        factors = factors[:, self.kept_indices]
        self.rank_trees = _fit_trees(
            fold, self.model_params, factors, _get_ranks(fold, rows) - linear_ranks, tree_count
        )

        rows = _select_rows(fold, _MAX_SIZE_ROWS)
        inputs = fold.inputs(rows, self.feature_names)
        residuals = (fold.targets(rows) - self._predict_linear(inputs))[:, size_index]
        self.size_trees = _fit_trees(fold, self.model_params, inputs, residuals, _SIZE_TREE_COUNT)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        inputs = fold.inputs(rows, self.feature_names)
        outputs = self._predict_linear(inputs)
        rank_index, size_index = _get_boosted_indices(fold)
        outputs[:, rank_index] += self.rank_trees.predict(inputs[:, self.kept_indices])
        outputs[:, size_index] += self.size_trees.predict(inputs)
        return outputs


class _Moments:
    """The normal equations of an intercept and the features `names`, accumulated in batches of `rows`."""

    def __init__(
        self, fold: FoldData, rows: Rows, names: list[str], get_targets: Callable[[Rows], Floats32]
    ) -> None:
        grams, products = [], []
        for batch in fold.iterate_batches(rows):
            design = np.column_stack([np.ones(len(batch), np.float32), fold.inputs(batch, names)])
            grams.append(design.T @ design)
            products.append(design.T @ get_targets(batch))
        self._gram, self._products = np.sum(grams, axis=0, dtype=float), np.sum(products, axis=0, dtype=float)

    def solve_ridge(self, target_index: int, feature_count: int, penalty: float) -> Floats:
        """Return the intercept and the coefficients of the first `feature_count` features, all penalised."""
        size = feature_count + 1
        matrix = self._gram[:size, :size] + penalty * np.eye(size)
        return np.linalg.solve(matrix, self._products[:size, target_index]).astype(float)


def _select_rows(fold: FoldData, max_rows: int) -> Rows:
    if fold.split.is_blend_validation:
        max_rows = min(max_rows, _MAX_SECONDARY_ROWS)
    return subsample_rows(fold.train, max_rows)


def _get_ranks(fold: FoldData, rows: Rows) -> Floats32:
    return fold.prepared.return_ranks.get_ranks(rows)


def _get_boosted_indices(fold: FoldData) -> tuple[int, int]:
    target_names = fold.target_encoder.target_names
    return target_names.index("rank"), target_names.index("size")


def _fit_trees(
    fold: FoldData, params: BoostingParams, inputs: Floats32, target: Floats | Floats32, tree_count: int
) -> HistGradientBoostingRegressor:
    from sklearn.ensemble import HistGradientBoostingRegressor

    fold.stages.raise_if_cancelled()
    leaf_size = max(_MIN_LEAF_SIZE, round(_LEAF_SIZE_FRACTION * len(inputs)))
    estimator = HistGradientBoostingRegressor(
        learning_rate=params.learning_rate,
        max_iter=math.ceil(params.tree_scale * tree_count),
        max_depth=params.max_depth,
        max_leaf_nodes=31,
        min_samples_leaf=math.ceil(params.leaf_scale * leaf_size),
        max_features=params.max_features,
        max_bins=31,
        early_stopping=False,
        random_state=fold.seed("boost"),
    )
    return estimator.fit(inputs, target)
