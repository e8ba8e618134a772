"""The optimizer against cvxpy, and its inputs against the processes that generated the data."""

import cvxpy as cp
import numpy as np
import pytest

from stocktui.engine.portfolio.covariance import Covariance, FactorModel
from stocktui.engine.portfolio.expected_returns import ScoreCalibration
from stocktui.engine.portfolio.index_weights import estimate_index_weights
from stocktui.engine.portfolio.optimizer import CASH_PENALTY, PortfolioProblem, TradeTerms, optimize_weights

SYMBOL_COUNT = 30


def build_problem(seed, *, is_within_limits):
    generator = np.random.default_rng(seed)

    def draw_values(low, high):
        return generator.uniform(low, high, SYMBOL_COUNT)

    weights = draw_values(0, 1) * (draw_values(0, 1) < 0.7)
    weights *= generator.choice([0.8, 1]) / weights.sum()
    groups = generator.integers(-1, 4, SYMBOL_COUNT)
    capacity = draw_values(0.005, 0.1) * (draw_values(0, 1) < 0.9)
    loadings = np.column_stack([draw_values(0.005, 0.015), generator.normal(0, 0.005, (SYMBOL_COUNT, 2))])
    limit_scale = 1.05 if is_within_limits else 0.5
    return PortfolioProblem(
        weights=weights,
        expected_returns=generator.normal(0, 0.005, SYMBOL_COUNT),
        covariance=Covariance(loadings, draw_values(0.01, 0.03) ** 2),
        index_weights=generator.dirichlet(np.ones(SYMBOL_COUNT)),
        risk_aversion=generator.choice([10, 300]),
        purchases=TradeTerms(draw_values(0.0005, 0.002), draw_values(0, 0.05), capacity),
        sales=TradeTerms(draw_values(0.001, 0.003), draw_values(0, 0.05), capacity),
        max_weights=np.full(SYMBOL_COUNT, weights.max() * limit_scale),
        max_turnover=generator.choice([0.02, 0.5]),
        groups=groups,
        max_group_weight=np.bincount(groups + 1, weights)[1:].max() * limit_scale,
    )


@pytest.mark.parametrize("seed", range(12))
def test_weights_match_cvxpy(seed):
    problem = build_problem(seed, is_within_limits=True)
    covariance, weights = problem.covariance, cp.Variable(SYMBOL_COUNT)
    purchases, sales = cp.pos(weights - problem.weights), cp.pos(problem.weights - weights)
    cost = sum(
        terms.linear @ trades + terms.quadratic @ cp.square(trades)
        for terms, trades in ((problem.purchases, purchases), (problem.sales, sales))
    )
    variance = cp.sum_squares(covariance.loadings.T @ (weights - problem.index_weights))
    variance += covariance.specific_variance @ cp.square(weights - problem.index_weights)
    gain = problem.expected_returns @ weights - CASH_PENALTY * (1 - cp.sum(weights))
    constraints = [
        weights >= 0,
        weights <= problem.max_weights,
        cp.sum(weights) <= 1,
        cp.sum(sales) <= problem.max_turnover,
        purchases <= problem.purchases.capacity,
        sales <= problem.sales.capacity,
        *((problem.groups == group) @ weights <= problem.max_group_weight for group in range(4)),
    ]
    objective = cp.Maximize(1e4 * (gain - cost - problem.risk_aversion * variance))
    cp.Problem(objective, constraints).solve(cp.CLARABEL)
    np.testing.assert_allclose(optimize_weights(problem), weights.value, atol=2e-5)


@pytest.mark.parametrize("seed", range(30))
def test_a_portfolio_outside_its_limits_is_sold_down_as_far_as_possible(seed):
    problem = build_problem(seed, is_within_limits=False)
    weights, tolerance = optimize_weights(problem), 1e-5
    min_weights = np.maximum(problem.weights - problem.sales.capacity, 0)
    assert (weights >= min_weights - tolerance).all() and weights.sum() <= 1 + tolerance
    assert (weights <= np.maximum(problem.max_weights, min_weights) + tolerance).all()
    max_group_weights = np.maximum(problem.max_group_weight, problem.sum_by_group(min_weights))
    assert (problem.sum_by_group(weights) <= max_group_weights + tolerance).all()


def test_the_covariance_recovers_a_factor_structure_and_has_the_forecasts_on_its_diagonal():
    generator = np.random.default_rng(0)
    loadings = np.column_stack([generator.uniform(0.005, 0.015, 40), np.repeat([-0.01, 0.01], 20)])
    factors = generator.normal(size=(500, 2))
    returns = factors @ loadings.T + generator.normal(0, 0.01, (500, 40))
    returns[generator.random(returns.shape) < 0.05] = np.nan
    expected = 4 * (loadings @ loadings.T + 1e-4 * np.eye(40))
    volatility, is_member = np.sqrt(np.diag(expected)), np.ones(40, bool)

    model = FactorModel.fit(returns, 0.01 * factors[:, 0], is_member)
    covariance = model.scale_to_forecasts(volatility, is_member)
    matrix = covariance.loadings @ covariance.loadings.T + np.diag(covariance.specific_variance)
    np.testing.assert_allclose(np.sqrt(np.diag(matrix)), volatility, rtol=1e-6)
    assert np.abs((matrix - expected) / np.outer(volatility, volatility)).mean() < 0.05


def test_index_weights_are_recovered_from_returns():
    generator = np.random.default_rng(0)
    returns = generator.normal(0, 0.02, (250, 40))
    values = generator.lognormal(0, 1, 40) * np.cumprod(np.vstack([np.ones(40), 1 + returns]), axis=0)
    levels = values.sum(axis=1)
    weights = estimate_index_weights(returns, levels[1:] / levels[:-1] - 1, np.ones(40, bool))
    np.testing.assert_allclose(weights, values[-1] / levels[-1], atol=0.01)


def test_the_ic_is_learned_from_ended_returns_and_fades_with_the_signal():
    generator = np.random.default_rng(0)
    scores, noise = generator.normal(size=(2, 1500, 100))
    returns = 0.02 * (noise + scores * np.where(np.arange(1500) < 300, 0.1, -0.02)[:, None])
    volatility = np.full(scores.shape, 0.02)
    calibration = ScoreCalibration.fit(scores, returns, volatility)
    assert not calibration.compute_expected_returns(5, volatility[5], 5).any()
    assert calibration.information_coefficients[300, 0] == pytest.approx(0.1, abs=0.02)
    assert calibration.confidence[300] > 0.9 and calibration.confidence[-1] == 0

    # The return that starts on the signal date has not ended at its close.
    returns[199:] *= -1
    altered = ScoreCalibration.fit(scores, returns, volatility)
    np.testing.assert_array_equal(
        altered.information_coefficients[:201], calibration.information_coefficients[:201]
    )
