import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stocktui.engine.core.return_classes import classify_returns
from stocktui.engine.models.distribution import DistributionShape

shapes = st.builds(DistributionShape, st.floats(0.3, 0.7), st.floats(0.8, 2), st.floats(0.8, 2))


@given(shapes, st.floats(-0.05, 0.05), st.floats(0.005, 0.1), st.floats(0.2, 0.8))
def test_quantiles_match_the_mean_sigma_and_class_probabilities(shape, mean, sigma, up_probability):
    distribution = shape.build_distribution(np.array([mean]), np.array([sigma]), np.array([up_probability]))
    quantiles = distribution.compute_quantile((np.arange(100_000) + 0.5) / 100_000)
    assert quantiles.mean() == pytest.approx(mean, abs=sigma / 1000)
    assert quantiles.std() == pytest.approx(sigma, rel=0.005)
    frequencies = np.bincount(classify_returns(quantiles, (-0.03, 0.02)), minlength=4) / len(quantiles)
    np.testing.assert_allclose(
        distribution.compute_class_probabilities((-0.03, 0.02))[0], frequencies, atol=1e-4
    )


def test_the_fitted_shape_matches_laplace_quantiles():
    shape = DistributionShape.fit(stats.laplace.rvs(size=100_000, random_state=0))
    distribution = shape.build_distribution(np.zeros(1), np.array([np.sqrt(2)]))
    for level in (0.05, 0.3, 0.95):
        assert distribution.compute_quantile(level)[0] == pytest.approx(stats.laplace.ppf(level), abs=0.04)


@given(shapes, st.floats(0.01, 0.1))
def test_infer_sigma_inverts_the_tail_probability(shape, sigma):
    probabilities = shape.build_distribution(np.zeros(1), np.array([sigma])).compute_class_probabilities(
        (-0.03, 0.03)
    )
    assert shape.infer_sigma(probabilities[:, 0] + probabilities[:, 3], (-0.03, 0.03))[0] == pytest.approx(
        sigma, rel=0.01
    )


def test_a_return_equal_to_a_threshold_is_in_the_inner_class():
    assert list(classify_returns([-0.031, -0.03, -1e-9, 0, 0.03, 0.031], (-0.03, 0.03))) == [0, 1, 1, 2, 2, 3]
