from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.bars import PRICE_COLUMNS
from stocktui.engine.expressions.array_cache import ArrayCache
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.fields import FIELDS
from stocktui.engine.expressions.operators import OPERATORS
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.expressions.syntax import ExpressionError
from tests.engine.universe_bars import generate_universe, map_frames


def test_fields_are_adjusted_to_the_first_bar():
    bars = generate_universe(0)[0]
    evaluator, prices, frame = FactorEvaluator([bars]), bars.get_adjusted_prices(), bars.frame
    assert prices["close"].iloc[-1] > frame["close"].iloc[-1]
    expected = {
        **{f"${name}": prices[name] for name in ("open", "high", "low", "close")},
        "$change": prices["close"].pct_change(),
        "$close / $factor": frame["close"],
        "$close * $volume": frame["close"] * frame["volume"],
    }
    for text, values in expected.items():
        np.testing.assert_allclose(evaluator.evaluate_factor(text), values, 1e-9, 1e-11, err_msg=text)


@pytest.mark.parametrize(("price_scale", "is_exact"), [(1, True), (0.93, False), (0.99, False)])
def test_vwap_does_not_reveal_the_adjustment_of_a_file(price_scale, is_exact):
    frame = (bars := generate_universe(0)[0]).frame
    vwap = np.random.default_rng(0).uniform(frame["low"], frame["high"])
    expected = vwap if is_exact else frame[["open", "high", "low", "close"]].mean(axis=1)
    scaled = frame.assign(amount=vwap * frame["volume"] / 10, **frame[PRICE_COLUMNS] * price_scale)
    actual = FactorEvaluator([replace(bars, frame=scaled)]).evaluate_factor("$vwap / $close")
    np.testing.assert_allclose(actual[60:], (expected / frame["close"])[60:])


def test_the_benchmark_keeps_moving_during_a_halt():
    symbol_bars = generate_universe(0, 3)
    index = symbol_bars[0].get_adjusted_prices()["close"]
    returns = index.pct_change()
    symbol_bars = map_frames(symbol_bars, lambda frame: frame.assign(benchmark_return=returns))
    evaluator = FactorEvaluator(symbol_bars)
    expected = (index / index.iloc[0])[1:].reindex(pd.DatetimeIndex(evaluator.panel.row_dates))
    np.testing.assert_allclose(evaluator.evaluate_factor("$benchmark_close"), expected)


def test_an_unknown_field_names_the_nearest_one():
    symbol_bars = map_frames(generate_universe(0, 2), lambda frame: frame.assign(pe_ttm=3.0, vwap=7.0))
    evaluator = FactorEvaluator(symbol_bars)
    assert set(evaluator.evaluate_factor("$own_vwap + $pe_ttm")) == {10}
    with pytest.raises(ExpressionError, match=r"Did you mean \$pe_ttm") as raised:
        evaluator.evaluate_factor("1 / $pettm")
    assert raised.value.position == 4
    with pytest.raises(ExpressionError, match="--benchmark"):
        evaluator.evaluate_factor("$benchmark_return")


def test_a_shared_subexpression_is_computed_once(monkeypatch):
    windows, mean = [], OPERATORS["Mean"]

    def record_window(values, window):
        windows.append(window)
        return mean.compute(values, window)

    monkeypatch.setitem(OPERATORS, "Mean", replace(mean, compute=record_window))
    factors = load_factors(["Mean($close, 5) / $close", "Mean(($close),5.0) - Mean($close, 9)"])
    symbol_bars = generate_universe(0, 2)
    FactorEvaluator(symbol_bars, cache_bytes=0).evaluate_all(factors)
    assert windows == [5, 9]
    evaluator = FactorEvaluator(symbol_bars)
    for factor in factors:
        evaluator.evaluate_factor(factor)
    assert windows == [5, 9, 5, 9]


def test_the_cache_evicts_the_least_recently_used_array():
    cache = ArrayCache(max_bytes=160)
    arrays = {key: cache.load_array(key, lambda: np.zeros(10)) for key in "abac"}
    assert cache.byte_count == 160
    assert cache.load_array("a", lambda: np.ones(10)) is arrays["a"]
    assert cache.load_array("b", lambda: np.ones(10)) is not arrays["b"]


@pytest.mark.parametrize(("library", "tolerance"), [("alpha158", 1e-6), ("builtin", 1e-5)])
def test_no_library_factor_depends_on_the_price_scale(library, tolerance):
    symbol_bars = generate_universe(0, 5)
    factors = [factor for factor in load_factors(libraries=[library]) if factor.name != "VWAP0"]
    rescaled = map_frames(symbol_bars, lambda frame: frame.assign(**frame[PRICE_COLUMNS] * 4))
    actual, expected = (
        FactorEvaluator(bars).evaluate_all(factors, float) for bars in (rescaled, symbol_bars)
    )
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    assert not np.isnan(expected).all(axis=0).any()


def test_the_manual_lists_every_operator_and_field():
    manual = (Path(__file__).parents[3] / "docs/expressions.md").read_text()
    names = [*(operator.signature for operator in OPERATORS.values()), *(f"${name}" for name in FIELDS)]
    assert [name for name in names if f"| `{name}` |" not in manual] == []
