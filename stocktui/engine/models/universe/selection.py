"""Recursive elimination of a universe's ranked factors."""

from typing import TYPE_CHECKING

from stocktui.engine.arrays import Floats32, Rows
from stocktui.engine.models.feature_selection import FeatureSelection
from stocktui.engine.models.fold_data import FoldData

if TYPE_CHECKING:
    from stocktui.engine.models.estimators.forest import LightForest

_SAMPLE_FRACTION = 0.2
_LEAVES_PER_TREE = 30


class FactorSelection(FeatureSelection):
    """Eliminates factors by their importance for the rank of the tradable return.

    A factor explains under 1% of that rank's variance, so the trees need many rows. Extremely randomised
    trees can afford them, because they do not sort.
    """

    max_rows = 60_000
    # The small forests score a handful of factors as well as all of them, but boosting gains from more.
    min_kept_fraction = 0.5

    def get_regression_targets(self, fold: FoldData, rows: Rows) -> Floats32:
        return fold.prepared.return_ranks.get_ranks(rows)[:, None]

    def build_forest(self, fold: FoldData, row_count: int) -> LightForest:
        from stocktui.engine.models.estimators.forest import LightForest

        return LightForest(
            fold.config.selection_trees,
            use_extra_trees=True,
            sample_fraction=_SAMPLE_FRACTION,
            min_samples_leaf=max(2, round(row_count * _SAMPLE_FRACTION / _LEAVES_PER_TREE)),
            random_state=fold.seed("selection"),
        )
