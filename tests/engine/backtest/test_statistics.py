"""Performance statistics and significance tests, against formulas and SciPy."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from stocktui.engine.backtest.comparison import compare_backtests
from stocktui.engine.backtest.ledger import Ledger
from stocktui.engine.backtest.statistics import SharpeEstimate, compute_break_even_cost
from stocktui.engine.config.run_config import RunConfig
from tests.engine.backtest.builders import backtest_signals, build_random_backtester, load_simulated_bars


def compute_deflated_sharpe(returns, trial_count):
    return SharpeEstimate.from_returns(returns).compute_deflated_ratio(trial_count)


def test_statistics_match_the_equity_curve():
    outcome = build_random_backtester(1).run_strategy(RunConfig.from_settings()).scale_trial_counts(5)
    equity, statistics = outcome.curves["equity"], outcome.statistics
    returns, years = equity.pct_change().dropna(), (equity.index[-1] - equity.index[0]).days / 365.25
    assert statistics.total_return == pytest.approx((1 + returns).prod() - 1)
    assert (1 + statistics.annual_return) ** years == pytest.approx(1 + statistics.total_return)
    assert statistics.sharpe == pytest.approx(
        returns.mean() / returns.std() * math.sqrt(len(returns) / years)
    )
    assert statistics.max_drawdown == pytest.approx((equity / equity.cummax()).min() - 1)
    fills = outcome.trades[outcome.trades["action"].isin(["buy", "sell"])]
    expected_turnover = (fills["value"] / equity[fills["date"]].to_numpy()).sum() / years
    assert statistics.turnover == pytest.approx(expected_turnover, rel=0.03)
    assert statistics.deflated_sharpe == pytest.approx(compute_deflated_sharpe(returns.to_numpy(), 5))


def test_return_is_near_zero_at_the_break_even_cost():
    bars = load_simulated_bars(2)
    intraday_returns = (bars.frame["close"] / bars.frame["open"] - 1).to_numpy()[1:]
    statistics = backtest_signals(bars, intraday_returns, market_rules=False).statistics
    at_break_even = backtest_signals(
        bars, intraday_returns, market_rules=False, commission=statistics.break_even_cost
    )
    assert statistics.total_return > 1
    assert abs(at_break_even.statistics.total_return) < 0.05
    assert math.isnan(backtest_signals(bars, -intraday_returns).statistics.break_even_cost)


@pytest.mark.parametrize("target_growth", [0.5, 1, 1.3])
@pytest.mark.parametrize("seed", range(3))
def test_break_even_cost_matches_brentq(seed, target_growth):
    generator, capital = np.random.default_rng(seed), 1000
    growth, turnover = generator.normal(1.005, 0.01, 200), generator.uniform(0, 0.9, 200)
    equity, zeros = capital * growth.cumprod(), np.zeros(200)
    ledger = Ledger(equity, equity, traded=turnover * equity / growth, costs=zeros, unknown_moves=zeros)
    expected = optimize.brentq(lambda cost: (growth - cost * turnover).prod() - target_growth, 0, 1)
    assert compute_break_even_cost(ledger, capital, target_growth) == pytest.approx(expected, abs=1e-9)


def test_deflated_sharpe_of_one_trial_matches_the_published_formula():
    returns = np.random.default_rng(1).standard_t(5, 500) / 100 + 0.001
    sharpe = returns.mean() / returns.std(ddof=1)
    std = math.sqrt(1 - stats.skew(returns) * sharpe + (stats.kurtosis(returns) + 2) / 4 * sharpe**2)
    assert compute_deflated_sharpe(returns, 1) == pytest.approx(stats.norm.cdf(sharpe * math.sqrt(499) / std))


def test_deflated_sharpe_of_the_best_unskilled_trial_averages_one_half():
    experiments = np.random.default_rng(0).normal(0, 0.01, (200, 30, 250))
    best_trials = [trials[np.argmax(trials.mean(axis=1))] for trials in experiments]
    assert np.mean([compute_deflated_sharpe(returns, 1) for returns in best_trials]) > 0.95
    deflated = [compute_deflated_sharpe(returns, 30) for returns in best_trials]
    assert np.mean(deflated) == pytest.approx(0.5, abs=0.05)


def test_comparison_classifies_the_difference_in_daily_returns():
    backtester = build_random_backtester(1)

    def run_strategy(**settings):
        return backtester.run_strategy(RunConfig.from_settings(**settings))

    reference, with_higher_costs = run_strategy(), run_strategy(commission=0.005)
    assert compare_backtests(reference, with_higher_costs).result == "worse"
    assert compare_backtests(with_higher_costs, reference).result == "better"
    assert compare_backtests(reference, reference).result == "same"
    disjoint_periods = run_strategy(score_end="2015-06-01"), run_strategy(score_start="2015-09-01")
    assert compare_backtests(*disjoint_periods).result == "not_comparable"
