import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.diagnostic import pesaran_timmermann
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import diebold_mariano_test

from stocktui.engine.evaluation import significance
from tests.engine.evaluation.null_simulations import measure_false_positive_rates


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_diebold_mariano_agrees_with_statsmodels(horizon):
    actual, first, second = np.random.default_rng(horizon).standard_normal((3, 700))
    result = significance.run_mean_test((actual - first) ** 2 - (actual - second) ** 2, horizon)
    lags = significance.get_lag_count(700, horizon)
    expected = diebold_mariano_test(actual, first, second, lags=lags, harvey_adj=True, horizon=horizon)
    assert result.statistic == pytest.approx(expected.statistic)
    assert expected.pvalue <= 2 * min(result.p_above, result.p_below) < expected.pvalue + 0.05


def test_pesaran_timmermann_agrees_with_statsmodels():
    actual, noise = np.random.default_rng(0).standard_normal((2, 400))
    forecast = 0.1 * actual + noise + 0.4
    expected = pesaran_timmermann(actual, forecast, "larger")
    result = significance.run_pesaran_timmermann_test((actual > 0) * 1.0, (forecast > 0) * 1.0)
    assert result == pytest.approx((expected.statistic, expected.pvalue))


def test_bootstrap_interval_agrees_with_arch():
    series = np.convolve(np.random.default_rng(0).standard_normal(2000), np.ones(3), "same")
    result = significance.run_bootstrap_test(series)
    bootstrap = CircularBlockBootstrap(significance.get_lag_count(2000, 1) + 1, series, seed=0)
    lower, upper = bootstrap.conf_int(np.mean, 1000, size=0.9).ravel()
    assert (result.lower, result.upper) == pytest.approx((lower, upper), abs=0.08 * (upper - lower))


def test_bootstrap_rejects_less_often_than_t_test_on_skewed_null():
    gains = 1 - np.random.default_rng(0).standard_normal((600, 120)) ** 4 / 3
    tests = (significance.run_mean_test, significance.run_bootstrap_test)
    t_test_rate, bootstrap_rate = (
        np.mean([test(series).p_above < 0.05 for series in gains]) for test in tests
    )
    assert t_test_rate > 0.12 and bootstrap_rate < 0.65 * t_test_rate


def test_holm_agrees_with_statsmodels():
    p_values = [0.04, 0.001, 0.6, 0.011, 0.012, 0.011, 0, 1]
    assert significance.apply_holm_correction(p_values) == pytest.approx(
        multipletests(p_values, method="holm")[1]
    )


@given(st.integers(0, 10_000), st.integers(100, 400), st.floats(-0.3, 0.3))
def test_the_interval_excludes_zero_exactly_when_the_test_rejects(seed, day_count, shift):
    series = np.random.default_rng(seed).exponential(size=day_count) - 1 + shift
    for result in (significance.run_mean_test(series), significance.run_bootstrap_test(series)):
        assert (result.lower > 0, result.upper < 0) == (result.p_above < 0.05, result.p_below < 0.05)


def test_53_percent_hit_rate_requires_about_1700_days():
    assert (
        significance.estimate_required_days(significance.MeanTestResult(400, 0.03, statistic=0.03 / 0.025))
        == 1700
    )


@pytest.mark.parametrize(("day_count", "symbol_count", "horizon"), [(250, 1, 1), (250, 8, 1), (500, 1, 10)])
def test_false_positive_rate_is_near_the_nominal_level(day_count, symbol_count, horizon):
    rates = measure_false_positive_rates(400, day_count, symbol_count, horizon)
    assert max(rates.values()) <= 0.08, rates
    assert rates["close"] >= 0.015, rates
