"""The look-ahead screen rejects leaking columns and accepts causal ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.features.candidates import compute_level_features, compute_stationary_features
from stocktui.engine.features.leakage.screening import LeakScreen
from stocktui.engine.features.leakage.statistics import compute_correlations
from stocktui.engine.features.leakage.targets import RETURN, TARGETS, Target, build_regression_data
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market

LINEAR_SETTINGS = SMALL_MODEL_SETTINGS | {"models": "linear"}


def load_bars(row_count, seed):
    return stocktui.load(simulate_market(row_count, seed, symbol=f"SIM{seed:03}", events=False))[0]


def add_columns(bars, columns):
    return replace(bars, frame=bars.frame.join(pd.DataFrame(columns, bars.frame.index).add_prefix("x_")))


def add_noise(values, correlation, seed):
    noise = np.random.default_rng(seed + 1000).normal(size=len(values))
    return correlation * values / values.std() + np.sqrt(1 - correlation**2) * noise


def get_leaking_columns(matches):
    return {match.column.removeprefix("x_") for match in matches if match.is_leak}


@pytest.mark.parametrize("seed", range(1, 5))
def test_each_leak_type_is_detected(seed):
    bars = load_bars(1200, seed)
    close, returns = bars.frame["close"], bars.returns
    weeks, months = close.index.to_period("W"), close.index.to_period("M")
    horizon = int(np.random.default_rng(seed).integers(2, 120))
    columns = {
        "forward_return": close.shift(-horizon) / close - 1,
        "skipping_return": close.shift(-horizon - 5) / close.shift(-horizon) - 1,
        "noisy_return": add_noise(returns.shift(-3), 0.35, seed),
        "forward_low": bars.frame["low"].rolling(10).min().shift(-10),
        "centred_mean": close.rolling(11, center=True).mean(),
        "backfilled": close.groupby(weeks).transform("last"),
        "interpolated": close.mask(months.duplicated(keep="last")).interpolate(),
        "month_volatility": returns.groupby(months).transform("std"),
        "forward_volatility": returns.rolling(20).std().shift(-20),
        "last_rows_only": returns.shift(-1).where(np.arange(len(close)) >= 1100, returns),
    }
    assert get_leaking_columns(LeakScreen().screen_symbol(add_columns(bars, columns))) == set(columns)


def test_monthly_statistic_is_detected_in_a_short_file():
    bars = load_bars(300, 1)
    months = bars.returns.groupby(bars.frame.index.to_period("M"))
    columns = {"volatility": months.transform("std"), "previous": months.transform("std").shift(23)}
    assert get_leaking_columns(LeakScreen().screen_symbol(add_columns(bars, columns))) == {"volatility"}


@pytest.mark.parametrize("row_count", [160, 300, 1500])
def test_causal_columns_are_accepted_for_each_symbol_and_pooled(row_count):
    screen = LeakScreen()
    shared_walks = np.random.default_rng(0).normal(size=(row_count, 20)).cumsum(axis=0)
    for seed in range(1, 5):
        bars = load_bars(row_count, seed)
        columns = {
            **compute_stationary_features(bars),
            **compute_level_features(bars),
            **{f"walk{index}": walk[: len(bars.frame)] for index, walk in enumerate(shared_walks.T)},
            "weak_predictor": add_noise(bars.returns.shift(-1), 0.05, seed),
            "constant": 1.0,
            "empty": np.nan,
        }
        assert not get_leaking_columns(screen.screen_symbol(add_columns(bars, columns)))
    assert not get_leaking_columns(screen.screen_pool())


def test_weak_leak_is_detected_only_across_symbols():
    screen = LeakScreen()
    for seed in range(1, 13):
        bars = load_bars(400, seed)
        columns = {"weak": add_noise(bars.returns.shift(-1), 0.17, seed)}
        assert not get_leaking_columns(screen.screen_symbol(add_columns(bars, columns)))
    assert get_leaking_columns(screen.screen_pool()) == {"weak"}


def test_the_coefficient_is_the_partial_rank_correlation():
    bars = load_bars(500, 1)
    data, column = build_regression_data(bars), add_noise(bars.returns.shift(-2).fillna(0), 0.5, 1)
    index = TARGETS.index(Target(RETURN, 2))
    pair = np.column_stack([column.rank(), data.targets[:, index]])
    residuals = pair - data.controls @ np.linalg.lstsq(data.controls.astype(float), pair)[0]
    (correlations,) = compute_correlations(column.to_numpy()[:, None], data)
    assert correlations.coefficients[0, index] == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-4)


def test_a_leak_stops_a_run_unless_the_column_is_ignored_or_unused():
    frame = simulate_market()
    frame["label"] = frame["close"].shift(-7) / frame["close"] - 1
    with pytest.raises(stocktui.InputError, match=r"'label'.* 7 days.*columns=ignore:label"):
        stocktui.run(frame, **LINEAR_SETTINGS, horizon=5)
    assert stocktui.run(frame, **LINEAR_SETTINGS, columns="ignore:label").status == "done"
    assert stocktui.run(frame, **LINEAR_SETTINGS, features="gap").status == "done"


@pytest.mark.parametrize(("training_value", "message"), [(np.nan, "empty"), (1.0, "constant")])
def test_requested_feature_without_training_variance_is_rejected(training_value, message):
    frame = simulate_market()
    frame["late"] = np.random.default_rng(0).normal(size=len(frame))
    frame.loc[:550, "late"] = training_value
    with pytest.raises(stocktui.InputError, match=f"late.* {message}"):
        stocktui.run(frame, **LINEAR_SETTINGS, features="late")


@pytest.mark.parametrize(("leaking_count", "expected"), [(1, set()), (2, {"signal"})])
def test_a_column_that_leaks_in_most_symbols_is_reported_for_the_watchlist(leaking_count, expected):
    screen = LeakScreen()
    for seed in (1, 2, 3):
        bars = load_bars(300, seed)
        screen.screen_symbol(add_columns(bars, {"signal": bars.returns.shift(-(seed <= leaking_count))}))
    assert get_leaking_columns(screen.screen_pool()) == expected
