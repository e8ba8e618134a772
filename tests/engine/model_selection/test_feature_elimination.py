"""Recursive feature elimination."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from stocktui.engine.model_selection.feature_elimination import (
    RecursiveFeatureEliminator,
    compute_subset_sizes,
)
from stocktui.engine.models.feature_selection import build_ranking_forest
from stocktui.engine.models.protocols import PriceLevelProtocol


@given(st.integers(1, 200), st.sampled_from([0, 0.2, 0.5]), st.integers(1, 200))
def test_subset_sizes_decrease_to_one_and_include_keep(feature_count, drop_fraction, keep):
    sizes = compute_subset_sizes(feature_count, drop_fraction, keep)
    assert sizes == sorted(set(sizes), reverse=True)
    assert {feature_count, 1, min(keep, feature_count)} <= set(sizes)
    assert drop_fraction or len(sizes) == feature_count


@pytest.mark.parametrize(
    "forest", [build_ranking_forest(1500, 16, 0), RandomForestRegressor(5, max_depth=5, random_state=0)]
)
def test_elimination_ranks_planted_features_first(forest):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1500, 20))
    target = inputs[:, 3] + np.abs(inputs[:, 11]) - 0.7 * inputs[:, 17] + 0.5 * rng.normal(size=1500)
    steps = []
    eliminator = RecursiveFeatureEliminator(forest).fit(inputs, target, steps.append)
    assert sorted(eliminator.ranking_) == list(range(1, 21))
    assert set(np.argsort(eliminator.ranking_)[:3]) == {3, 11, 17}
    assert eliminator.support_.sum() == max(eliminator.scores_, key=eliminator.scores_.get)
    assert [len(step.features) for step in steps] == compute_subset_sizes(20, 0.2, None)
    assert sorted(np.concatenate([step.dropped for step in steps])) == list(range(20))
    assert RecursiveFeatureEliminator(forest, keep=2).fit(inputs, target).transform(inputs).shape == (1500, 2)


def test_the_price_level_forest_gives_the_importances_of_a_standard_forest():
    rng = np.random.default_rng(0)
    prices = rng.normal(size=301).cumsum()
    # The last close, and eight levels that are correlated with it.
    inputs = np.float32(prices[:-1, None] + rng.normal(size=(300, 9)) * [0, *[1.5] * 8])
    forest = build_ranking_forest(300, 30, 0).set_params(**PriceLevelProtocol.ranking_forest_params)
    expected = RandomForestRegressor(30, random_state=0).fit(inputs, prices[1:]).feature_importances_
    np.testing.assert_allclose(forest.fit(inputs, prices[1:, None]).feature_importances_, expected, atol=0.1)
