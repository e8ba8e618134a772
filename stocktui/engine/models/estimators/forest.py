"""A forest of scikit-learn trees with little overhead, for fitting thousands of small forests."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from stocktui.engine.arrays import Floats, Floats32, Rows

#: The expected fraction of distinct rows in a bootstrap sample.
BOOTSTRAP_FRACTION = 1 - np.exp(-1)


class LightForest(RegressorMixin, BaseEstimator):
    """A random or extra-trees forest without input validation, which costs as much as fitting a small tree.

    `X` must be finite float32, and `y` must have two dimensions. Each tree is fitted on `sample_fraction`
    of the rows, drawn without replacement. With one-hot `y` the forest is a classifier: the squared error
    is then the Gini impurity, and the predictions are class probabilities.
    """

    def __init__(
        self,
        n_trees: int = 100,
        use_extra_trees: bool = False,
        sample_fraction: float = BOOTSTRAP_FRACTION,
        min_samples_leaf: int = 1,
        max_features: str | None = "sqrt",
        random_state: int = 0,
    ) -> None:
        self.n_trees = n_trees
        self.use_extra_trees = use_extra_trees
        self.sample_fraction = sample_fraction
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: Floats32, y: NDArray[Any]) -> Self:
        y = y.astype(float)
        tree_class = ExtraTreeRegressor if self.use_extra_trees else DecisionTreeRegressor
        estimator = tree_class(
            max_features=self.max_features,
            min_samples_leaf=self.min_samples_leaf,
            random_state=np.random.RandomState(self.random_state),
        )
        with config_context(skip_parameter_validation=True):
            self.trees_ = [
                estimator.fit(X[rows], y[rows], check_input=False).tree_
                for rows in self._draw_samples(len(X))
            ]
        return self

    def predict(self, X: Floats32) -> Floats:
        return np.divide(sum(tree.predict(X) for tree in self.trees_), self.n_trees).reshape(len(X), -1)

    def predict_out_of_bag(self, X: Floats32, y: NDArray[Any]) -> Floats:
        """Predict the training rows with the trees that did not see them, or else with the mean of `y`."""
        prediction_sums, tree_counts = np.zeros(y.shape), np.zeros((len(X), 1))
        for tree, rows in zip(self.trees_, self._draw_samples(len(X)), strict=True):
            is_out_of_bag = np.ones(len(X), bool)
            is_out_of_bag[rows] = False
            prediction_sums[is_out_of_bag] += tree.predict(X[is_out_of_bag]).reshape(-1, y.shape[1])
            tree_counts[is_out_of_bag] += 1
        return np.where(tree_counts > 0, prediction_sums / np.maximum(tree_counts, 1), y.mean(axis=0))

    @property
    def feature_importances_(self) -> Floats:
        return np.mean([tree.compute_feature_importances() for tree in self.trees_], axis=0)

    def _draw_samples(self, row_count: int) -> list[Rows]:
        """Return each tree's training rows. Every call returns the same rows."""
        rng = np.random.default_rng(self.random_state)
        sample_size = max(1, round(row_count * self.sample_fraction))
        return [rng.choice(row_count, sample_size, replace=False, shuffle=False) for _ in range(self.n_trees)]
