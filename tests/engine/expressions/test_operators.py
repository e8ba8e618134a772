"""Every operator against an independent pandas calculation, on bars with halts, gaps and ties."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stocktui.engine.expressions import blocks
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.operators import OPERATORS
from stocktui.engine.expressions.parser import parse_factor
from tests.engine.universe_bars import generate_universe, map_frames


def generate_bars(seed, symbol_count=8, day_count=60):
    """Return a universe with the columns `x`, which has ties, `y` and `group`, all with missing values."""
    rng = np.random.default_rng(seed)

    def add_columns(frame):
        size = len(frame)
        columns = {
            "x": rng.normal(0, 2, size).round(seed % 2),
            "y": rng.normal(5, 1, size),
            "group": rng.integers(2, size=size),
        }
        return frame.assign(**{k: np.where(rng.random(size) < 0.15, np.nan, v) for k, v in columns.items()})

    return map_frames(generate_universe(seed, symbol_count, day_count), add_columns)


def stack_members(symbol_bars, compute_series):
    return pd.concat(
        {bars.symbol: compute_series(bars.frame)[bars.frame["is_member"] == 1] for bars in symbol_bars}
    )


def assert_matches(actual, expected):
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(actual, np.where(np.isinf(expected), np.nan, expected), 1e-7, 1e-7)


def roll(series, window):
    return series.rolling(window, min_periods=1) if window else series.expanding()


def apply_to_known(function):
    """Return a rolling calculation that calls `function` with the known values and their indices from 1."""

    def apply_function(values):
        indices = np.flatnonzero(~np.isnan(values))
        return function(values[indices], indices + 1)

    return lambda frame, window: roll(frame.x, window).apply(apply_function, raw=True)


def fit_trend(values, indices):
    return np.polyfit(indices, values, 1) if len(values) > 1 else (np.nan, np.nan)


def compute_correlation(left, right):
    return np.corrcoef(left, right)[0, 1] if len(left) > 1 and np.ptp(left) and np.ptp(right) else np.nan


def compute_shape(function, min_count):
    return apply_to_known(lambda x, _: function(x) if len(x) >= min_count and np.ptp(x) else np.nan)


def compute_correlations(frame, window):
    windows = (
        pairs[~np.isnan(pairs).any(axis=1)] for pairs in map(np.array, roll(frame[["x", "y"]], window))
    )
    return pd.Series([compute_correlation(*pairs.T) for pairs in windows], frame.index)


def get_earlier(frame, lag):
    return frame.x.shift(lag) if lag else pd.Series(frame.x.iloc[0], frame.index)


ELEMENTWISE = {
    "Add($x, $y)": lambda f: f.x + f.y,
    "Sub($x, $y)": lambda f: f.x - f.y,
    "Mul($x, $y)": lambda f: f.x * f.y,
    "Div($y, $x)": lambda f: f.y / f.x,
    "Power($y, $x)": lambda f: (f.y**f.x).where(f.y.notna()),
    "Abs($x)": lambda f: f.x.abs(),
    "Sign($x)": lambda f: (f.x / f.x.abs()).mask(f.x == 0, 0),
    "Log($x)": lambda f: np.log(f.x.where(f.x > 0)),
    "Exp($x)": lambda f: np.e**f.x,
    "Sqrt($x)": lambda f: f.x**0.5,
    "Greater($x, $group)": lambda f: f[["x", "group"]].max(axis=1, skipna=False),
    "Less($x, $group)": lambda f: f[["x", "group"]].min(axis=1, skipna=False),
    **{
        f"{name}($x, $group)": lambda f, name=name: getattr(f.x, name.lower())(f.group)
        for name in ("Gt", "Ge", "Lt", "Le", "Eq", "Ne")
    },
    "And($x > 0, $group)": lambda f: (f.x > 0) & (f.group == 1),
    "Or($x > 0, $group)": lambda f: (f.x > 0) | (f.group == 1),
    "Not($x > 0)": lambda f: ~(f.x > 0),
    "If($group, $x, 3)": lambda f: f.x.where(f.group == 1, 3).where(f.group.notna()),
    "Coalesce($x, $y)": lambda f: f.x.fillna(f.y),
    "-$x ** 2 + +$y * 2 / 3 - 1e-1": lambda f: -(f.x**2) + f.y * 2 / 3 - 0.1,
    "($x >= 0) & ~($y < 5) | ($x == -1)": lambda f: (f.x >= 0) & ~(f.y < 5) | (f.x == -1),
}
ROLLING = {
    "Ref($x, {n})": get_earlier,
    "Delta($x, {n})": lambda f, n: f.x - get_earlier(f, n),
    "Last($x, {n})": apply_to_known(lambda x, _: x[-1]),
    **{
        f"{name}($x, {{n}})": lambda f, n, name=name: getattr(roll(f.x, n), name.lower())()
        for name in ("Count", "Sum", "Mean", "Max", "Min")
    },
    "Var($x, {n})": lambda f, n: roll(f.x, n).var(),
    "Std($x, {n})": apply_to_known(lambda x, _: x.std(ddof=1) if len(x) > 1 else np.nan),
    "WMA($x, {n})": apply_to_known(lambda x, indices: np.average(x, weights=indices)),
    "EMA($x, {n} + 1)": lambda f, n: f.x.ewm(span=n + 1).mean(),
    "EMA($x, 1 / ({n} + 2))": lambda f, n: f.x.ewm(alpha=1 / (n + 2)).mean(),
    "Mad($x, {n})": apply_to_known(lambda x, _: np.abs(x - x.mean()).mean()),
    "Skew($x, {n})": compute_shape(lambda x: pd.Series(x).skew(), 3),
    "Kurt($x, {n})": compute_shape(lambda x: pd.Series(x).kurt(), 4),
    "IdxMax($x, {n})": apply_to_known(lambda x, indices: indices[x.argmax()]),
    "IdxMin($x, {n})": apply_to_known(lambda x, indices: indices[x.argmin()]),
    "Med($x, {n})": lambda f, n: roll(f.x, n).median(),
    "Quantile($x, {n}, 0.3)": apply_to_known(lambda x, _: np.quantile(x, 0.3)),
    "Rank($x, {n})": lambda f, n: roll(f.x, n).rank(pct=True),
    "Slope($x, {n})": apply_to_known(lambda x, indices: fit_trend(x, indices)[0]),
    "Rsquare($x, {n})": apply_to_known(lambda x, indices: compute_correlation(x, indices) ** 2),
    "Resi($x, {n})": lambda f, n: f.x - apply_to_known(lambda x, i: np.polyval(fit_trend(x, i), i[-1]))(f, n),
    "Cov($x, $y, {n})": lambda f, n: roll(f.x, n).cov(f.y),
    "Corr($x, $y, {n})": compute_correlations,
}


def compute_residuals(day):
    known = day[["x", "y", "group"]].dropna()
    design = np.column_stack([np.ones(len(known)), known.y, known.group])
    return (known.x - design @ np.linalg.lstsq(design, known.x)[0]).reindex(day.index)


CROSS_SECTIONAL = {
    "CSRank($x)": lambda day: day.x.rank(pct=True),
    "CSMean($x)": lambda day: pd.Series(day.x.mean(), day.index),
    "CSZScore($x)": lambda day: (day.x - day.x.mean()) / day.x.std(),
    "Winsorize($x, 0.2)": lambda day: day.x.clip(*day.x.quantile([0.2, 0.8])),
    "Neutralize($x, $y, $group)": compute_residuals,
    "GroupNeutralize($x, $group)": lambda day: day.x - day.groupby("group").x.transform("mean"),
}
ALL_EXPRESSIONS = [
    *ELEMENTWISE,
    *CROSS_SECTIONAL,
    # test_peers.py has its reference calculation.
    "PeerMean($x, $y, 20)",
    *(text.format(n=n) for text in ROLLING for n in (0, 7, 45)),
]


def test_every_operator_has_a_reference_calculation():
    assert {text.partition("(")[0] for text in ALL_EXPRESSIONS} >= set(OPERATORS)


@pytest.mark.parametrize("seed", range(2))
def test_elementwise_operators_match_pandas(seed):
    symbol_bars = generate_bars(seed)
    evaluator, members = FactorEvaluator(symbol_bars), stack_members(symbol_bars, lambda frame: frame)
    for text, compute_expected in ELEMENTWISE.items():
        assert_matches(evaluator.evaluate_factor(text), compute_expected(members))


@pytest.mark.parametrize("text", ROLLING)
def test_rolling_operators_match_pandas(text):
    for seed, window in enumerate([4, 0, 11, 200, 5 if text.startswith(("Skew", "Kurt")) else 1]):
        symbol_bars = generate_bars(seed, 6, 40)[1::2]
        expected = stack_members(symbol_bars, lambda frame, window=window: ROLLING[text](frame, window))
        assert_matches(FactorEvaluator(symbol_bars).evaluate_factor(text.format(n=window)), expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("text", CROSS_SECTIONAL)
def test_cross_sectional_operators_match_pandas_on_the_members(text, seed):
    symbol_bars = generate_bars(seed, 10, 30)
    members = stack_members(symbol_bars, lambda frame: frame)
    expected = pd.concat(CROSS_SECTIONAL[text](day) for _, day in members.groupby(level=1))
    assert_matches(FactorEvaluator(symbol_bars).evaluate_factor(text), expected.reindex(members.index))


def test_rolling_and_cross_sectional_operators_nest():
    symbol_bars = generate_bars(0)
    ranks = stack_members(symbol_bars, lambda frame: frame.y.diff(3)).groupby(level=1).rank(pct=True)
    means = ranks.groupby(level=0).transform(lambda series: roll(series, 4).mean())
    actual = FactorEvaluator(symbol_bars).evaluate_factor("Mean(CSRank(Delta($y, 3)), 4)")
    assert_matches(actual, means)


@pytest.mark.parametrize("seed", range(3))
def test_removing_later_bars_changes_no_bit(seed, monkeypatch):
    symbol_bars = generate_bars(seed)
    end_date = symbol_bars[0].frame.index[np.random.default_rng(seed).integers(5, 40)]
    fields = ["$close", "$vwap", "$volume", "$activity", "$market_return", "Std($y + 1e9, 0)"]
    factors = [parse_factor(text) for text in (*ALL_EXPRESSIONS, *fields)]
    full = FactorEvaluator(symbol_bars)
    expected = full.evaluate_all(factors, float)[full.panel.row_dates <= end_date]
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 90)
    truncated = FactorEvaluator(map_frames(symbol_bars, lambda frame: frame[:end_date]))
    for factor, actual, column in zip(
        factors, truncated.evaluate_all(factors, float).T, expected.T, strict=True
    ):
        np.testing.assert_array_equal(actual, column, err_msg=factor.text)


def test_lookback_covers_every_bar_that_a_value_depends_on():
    symbol_bars = generate_bars(1)[:2]
    for text in (*(text.format(n=4) for text in ROLLING), "Mean(Ref($x, 3), 5)", "Sum(Ref($x, 1), 0)"):
        factor = parse_factor(text)
        actual = FactorEvaluator(symbol_bars, lookback=factor.lookback).evaluate_factor(factor)
        assert_matches(actual, FactorEvaluator(symbol_bars).evaluate_factor(factor))


def test_an_outlier_or_a_high_level_costs_no_precision():
    bars = generate_bars(0)[0]
    noise = np.random.default_rng(0).normal(size=len(bars.frame))
    bars.frame["x"], bars.frame["y"] = np.append(1e18, noise[1:]), noise
    evaluator = FactorEvaluator([bars])
    for name in ("Sum", "Std", "Slope"):
        assert_matches(
            evaluator.evaluate_factor(f"{name}($x, 5)")[5:], evaluator.evaluate_factor(f"{name}($y, 5)")[5:]
        )
    np.testing.assert_allclose(
        evaluator.evaluate_factor("Std($y + 1e9, 9)")[-1], noise[-9:].std(ddof=1), 1e-6
    )
    np.testing.assert_allclose(evaluator.evaluate_factor("Corr($y + 1e9, $y, 9)")[1:], 1, 1e-6)
    np.testing.assert_allclose(
        evaluator.evaluate_factor("Skew($y + 1e6, 9)")[-1], stats.skew(noise[-9:], bias=False), 1e-6
    )


def test_a_constant_series_has_no_variance_and_no_correlation():
    evaluator = FactorEvaluator(generate_bars(0)[:1])
    assert not evaluator.evaluate_factor("Std(0 * $close + 0.1, 7)")[1:].any()
    assert np.isnan(evaluator.evaluate_factor("Corr(0 * $close + 0.1, $close, 7)")).all()
    assert np.isnan(evaluator.evaluate_factor("Corr(2, $close, 7)")).all()
