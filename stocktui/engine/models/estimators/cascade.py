"""A cascade forest (Zhou and Feng, "Deep Forest", 2017) over scikit-learn's trees."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from stocktui.engine.arrays import BoolArray, Floats, Floats32
from stocktui.engine.models.estimators.forest import LightForest

# The `use_extra_trees` value of each forest in a layer.
_LAYER_FORESTS = (False, False, True, True)
# Bounds the log loss of a row whose class has a predicted probability of 0.
_MIN_PROBABILITY = 1e-3


class CascadeForestClassifier(ClassifierMixin, BaseEstimator):
    """Layers of two random and two extra-trees forests, fed `X` and the previous layer's probabilities.

    Layers are added until `patience` consecutive layers fail to improve `scoring` (`accuracy` or
    `log_loss`). It is measured on the validation rows if `fit` is given any, and otherwise out of bag.

    Attributes:
        layers_: The forests of each layer, up to the best-scoring one.
        scores_: The score of every layer that was fitted. Higher is better.
    """

    def __init__(
        self,
        n_trees: int = 100,
        max_layers: int = 20,
        patience: int = 2,
        min_samples_leaf: int = 1,
        scoring: str = "accuracy",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_trees = n_trees
        self.max_layers = max_layers
        self.patience = patience
        self.min_samples_leaf = min_samples_leaf
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        X_val: Any = None,
        y_val: Any = None,
        on_layer: Callable[[int, float, int], None] | None = None,
    ) -> Self:
        """Fit the cascade. `on_layer` is called with each layer's depth and score, and the best depth."""
        if self.scoring not in ("accuracy", "log_loss"):
            raise ValueError(f"scoring must be 'accuracy' or 'log_loss', not {self.scoring!r}.")
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        one_hot = y[:, None] == self.classes_
        if X_val is not None:
            X_val = validate_data(self, X_val, dtype=np.float32, reset=False)
        scoring_labels = one_hot if X_val is None else np.asarray(y_val)[:, None] == self.classes_
        rng, inputs, validation_inputs = check_random_state(self.random_state), X, X_val
        self.layers_: list[list[LightForest]] = []
        self.scores_: list[float] = []
        for depth in range(1, self.max_layers + 1):
            results = Parallel(self.n_jobs, prefer="threads")(
                delayed(self._fit_forest)(use_extra_trees, inputs, one_hot, rng.randint(2**31))
                for use_extra_trees in _LAYER_FORESTS
            )
            layer, forest_probabilities = (list(part) for part in zip(*results, strict=True))
            inputs = _append_probabilities(X, forest_probabilities)
            if X_val is not None:
                forest_probabilities = [forest.predict(validation_inputs) for forest in layer]
                validation_inputs = _append_probabilities(X_val, forest_probabilities)
            self.layers_.append(layer)
            self.scores_.append(self._compute_score(np.mean(forest_probabilities, axis=0), scoring_labels))
            best_depth = int(np.argmax(self.scores_)) + 1
            if on_layer:
                on_layer(depth, self.scores_[-1], best_depth)
            if depth - best_depth >= self.patience:
                break
        del self.layers_[best_depth:]
        return self

    def _fit_forest(
        self, use_extra_trees: bool, inputs: Floats32, one_hot: Any, seed: int
    ) -> tuple[LightForest, Floats]:
        """Return a fitted forest and its out-of-bag class probabilities."""
        forest = LightForest(
            self.n_trees, use_extra_trees, min_samples_leaf=self.min_samples_leaf, random_state=seed
        )
        return forest.fit(inputs, one_hot), forest.predict_out_of_bag(inputs, one_hot)

    def _compute_score(self, probabilities: Floats, scoring_labels: BoolArray) -> float:
        if self.scoring == "accuracy":
            return float(scoring_labels[np.arange(len(probabilities)), probabilities.argmax(axis=1)].mean())
        return float(
            np.log(np.maximum((probabilities * scoring_labels).sum(axis=1), _MIN_PROBABILITY)).mean()
        )

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        inputs = X = validate_data(self, X, dtype=np.float32, reset=False)
        for layer in self.layers_:
            forest_probabilities = [forest.predict(inputs) for forest in layer]
            inputs = _append_probabilities(X, forest_probabilities)
        return np.mean(forest_probabilities, axis=0)

    def predict(self, X: Any) -> Any:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


def _append_probabilities(features: Floats32, forest_probabilities: list[Floats]) -> Floats32:
    return np.hstack([features, *forest_probabilities], dtype=np.float32)
