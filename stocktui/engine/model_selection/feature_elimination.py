"""Recursive feature elimination with random forests and time-series cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.validation import check_is_fitted, validate_data

from stocktui.engine.arrays import BoolArray, Floats


@dataclass(frozen=True)
class EliminationStep:
    """The result of one elimination round. `number` is one-based.

    `features` holds the column indices in descending order of `importances`, and `dropped` those that the
    round eliminates. `score` is the mean out-of-sample R² of `features`.
    """

    number: int
    round_count: int
    features: NDArray[np.intp]
    importances: Floats
    score: float
    dropped: NDArray[np.intp]


def compute_subset_sizes(feature_count: int, drop_fraction: float, keep: int | None) -> list[int]:
    """Return each round's feature count, from `feature_count` down to 1 and including `keep`."""
    sizes = [feature_count]
    while (size := sizes[-1]) > 1:
        next_size = size - max(1, int(size * drop_fraction))
        sizes.append(keep if keep and next_size < keep < size else next_size)
    return sizes


class RecursiveFeatureEliminator(SelectorMixin, BaseEstimator):
    """Ranks features by repeatedly dropping the least important `drop_share` of them.

    Each round fits the regressor `forest` on `splits` time-series splits, with `gap` rows between training
    and test rows. The same fits score the subset and rank its features.

    After `fit`, `ranking_` is 1 for the last remaining feature, `scores_` maps each subset size to its
    out-of-sample R², and `support_` marks the `keep` best features or, if `keep` is None, the best-scoring
    subset.
    """

    def __init__(
        self,
        forest: Any,
        drop_share: float = 0.2,
        keep: int | None = None,
        splits: int = 3,
        gap: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.forest = forest
        self.drop_share = drop_share
        self.keep = keep
        self.splits = splits
        self.gap = gap
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, on_round: Callable[[EliminationStep], None] = lambda step: None) -> Self:
        """Run the elimination, calling `on_round` after each round."""
        X, y = validate_data(self, X, y, dtype=np.float32, multi_output=True)
        # Every forest is trained on at least half of the rows, minus the gap.
        test_size = len(X) // (2 * self.splits)
        splits = list(TimeSeriesSplit(self.splits, test_size=test_size, gap=self.gap).split(X))
        sizes = compute_subset_sizes(X.shape[1], self.drop_share, self.keep)
        remaining = np.arange(X.shape[1])
        self.ranking_ = np.zeros(X.shape[1], int)
        self.scores_: dict[int, float] = {}
        with Parallel(self.n_jobs, prefer="threads") as parallel:
            for number, (size, next_size) in enumerate(zip(sizes, [*sizes[1:], 0], strict=True), 1):
                split_results = parallel(
                    delayed(self._score_split)(X[:, remaining], y, *split) for split in splits
                )
                score, importances = (np.mean(values, axis=0) for values in zip(*split_results, strict=True))
                order = np.argsort(-importances, kind="stable")
                remaining = remaining[order]
                self.ranking_[remaining] = np.arange(1, size + 1)
                self.scores_[size] = float(score)
                on_round(
                    EliminationStep(
                        number=number,
                        round_count=len(sizes),
                        features=remaining,
                        importances=importances[order],
                        score=float(score),
                        dropped=remaining[next_size:],
                    )
                )
                remaining = np.sort(remaining[:next_size])
        best_size = max(self.scores_, key=lambda size: (self.scores_[size], -size))
        self.support_ = self.ranking_ <= (self.keep or best_size)
        return self

    def _score_split(self, X: Any, y: Any, train_rows: Any, test_rows: Any) -> tuple[float, Floats]:
        """Return the test rows' R² relative to the training mean, and the feature importances."""
        forest = clone(self.forest).fit(X[train_rows], y[train_rows])
        predictions = forest.predict(X[test_rows]).reshape(y[test_rows].shape)
        baseline_mse = np.mean((y[test_rows] - y[train_rows].mean(axis=0)) ** 2)
        r_squared = 1 - np.mean((y[test_rows] - predictions) ** 2) / max(baseline_mse, 1e-12)
        return r_squared, forest.feature_importances_

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_
