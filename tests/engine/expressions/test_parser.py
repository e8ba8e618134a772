import os
import random

import numpy as np
import pytest

from stocktui.engine.core.errors import InputError
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.operators import OPERATORS
from stocktui.engine.expressions.parser import MAX_DEPTH, MAX_LENGTH, load_factors, parse_factor
from stocktui.engine.expressions.syntax import ExpressionError
from tests.engine.universe_bars import generate_universe

FUZZ_COUNT = int(os.environ.get("STOCKTUI_FUZZ_COUNT", 600))
FRAGMENTS = [
    *OPERATORS, *"()(),,+-*/<>=!&|~$.{}[]'\"#\\;:%^@ \n\t\0，é收٣²\ud800", "**", "//", "==", "<<", "$close",
    "${a b}", "$收盘", "0", "1", "-1", "0.5", "1e999", "1_0", "0x1", "1j", "...", "lambda", "if", "not",
    "None", "a=", "__import__", "9" * 400,
]  # fmt: skip


@pytest.mark.parametrize(
    ("definition", "name", "text"),
    [
        (" gap = $open/Ref($close, 1) ", "gap", "$open/Ref($close, 1)"),
        ("$close==$open", "$close==$open", "$close==$open"),
        ("flat=$close==$open", "flat", "$close==$open"),
        ("市值=Log(\n${total value} + $市值)", "市值", "Log( ${total value} + $市值)"),
    ],
)
def test_the_name_is_optional(definition, name, text):
    factor = parse_factor(definition)
    assert (factor.name, factor.text) == (name, text)
    assert parse_factor(factor.definition) == factor


@pytest.mark.parametrize(
    ("text", "culprit", "message"),
    [
        ("Ref($close, -1)", "-1", "later bars"),
        ("a=Delta($close, 2 - 5)", "2 - 5", "later bars"),
        ("Mean($close, 2521)", "2521", "from 0 to 2,520"),
        ("Mean($close, 2.5)", "2.5", "whole number"),
        ("Kurt($close, 3)", "3", "at least 4"),
        ("Quantile($close, 5, 80)", "80", "from 0 to 1"),
        ("Max($close, $open)", "$open", "Greater"),
        ("$市值 + Maen($close, 5)", "Maen", "Did you mean Mean"),
        ("1 + mean($close, 5)", "mean", "Did you mean Mean"),
        ("Log(close)", "close", r"Did you mean \$close"),
        ("Rank($close)", "Rank", "CSRank"),
        ("Log(Abs($close)", "(Abs", "never closed"),
        ("$close)", ")", "never opened"),
        ("$close ^ 2", "^", r"x \*\* y"),
        ("Mean($close，5)", "，", "ASCII comma"),
        ("$open > 1 & $close > 1", "$open", "parentheses"),
        ("$open and $close", "and", "&"),
        ("2$close", "$close", "missing"),
        ("$close.mean()", ".", "not allowed"),
        ("__import__('os')", "'", "not allowed"),
        ("1 + 2", "1", "no field"),
    ],
)
def test_an_error_points_at_its_cause(text, culprit, message):
    with pytest.raises(ExpressionError, match=message) as raised:
        parse_factor(text)
    assert raised.value.position == text.index(culprit)


def test_the_caret_allows_for_wide_characters():
    with pytest.raises(ExpressionError) as raised:
        parse_factor("$市值+x")
    assert str(raised.value).splitlines()[1:] == ["  $市值+x", "        ^"]


@pytest.mark.parametrize(
    "text",
    [
        "Abs(" * (MAX_DEPTH + 1) + "$close" + ")" * (MAX_DEPTH + 1),
        "-" * 9_000 + "$close",
        "$x" + "+1" * 4_000,
        "$x" + "**2" * 3_000,
        "$x" + "(1)" * 3_000,
        "$" + "x" * MAX_LENGTH,
    ],
    ids=range(6),
)
def test_text_beyond_a_limit_is_refused(text):
    with pytest.raises(ExpressionError) as raised:
        parse_factor(text)
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize("name", ["Abs", "CSRank"])
def test_the_greatest_depth_can_be_evaluated(name):
    evaluator = FactorEvaluator(generate_universe(0, 2, 20))
    actual = evaluator.evaluate_factor(f"{name}(" * MAX_DEPTH + "$close" + ")" * MAX_DEPTH)
    np.testing.assert_array_equal(actual, evaluator.evaluate_factor(f"{name}($close)"))


def test_a_definition_may_name_earlier_ones():
    (factor,) = load_factors(["_move=$close - $open", "share=_move / Abs(_move)"])
    assert factor.text == "($close - $open) / Abs(($close - $open))"
    assert factor.root == parse_factor(factor.text).root
    with pytest.raises(InputError, match="Two factors are named a"):
        load_factors(["a=$close", "a=$open"])
    with pytest.raises(InputError, match="10,000 characters"):
        load_factors(["a0=$close", *(f"a{index + 1}=a{index}+a{index}" for index in range(60))])


def generate_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["$close", "$change", "$volume", "$is_st", "0", "-2", "1e300"])
    operator = rng.choice(list(OPERATORS.values()))
    constants = {
        "window": "0 1 4 50",
        "lag": "0 1 50",
        "span": "0.5 1 9",
        "quantile": "0 1",
        "fraction": "0 0.5",
    }
    arguments = [
        rng.choice(constants[name].split()) if name in constants else generate_expression(rng, depth - 1)
        for name in operator.parameters
    ]
    return f"{operator.name}({', '.join(arguments)})"


@pytest.mark.filterwarnings("error")
def test_fuzzed_text_gives_finite_values_or_an_expression_error():
    rng, evaluator = random.Random(0), FactorEvaluator(generate_universe(0, 3, 16), cache_bytes=1 << 16)
    valid_count = 0
    for _ in range(FUZZ_COUNT):
        text = generate_expression(rng, 3)
        for _ in range(rng.choice([0, 1, 1, 2, 8])):
            index = rng.randrange(len(text) + 1)
            text = text[:index] + rng.choice(FRAGMENTS) + text[index + rng.choice([0, 1, 5]) :]
        try:
            factor = parse_factor(text)
            values = evaluator.evaluate_factor(factor)
        except ExpressionError as error:
            assert 0 <= error.position <= len(text), text
        else:
            assert values.shape == (len(evaluator.panel),) and not np.isinf(values).any(), text
            assert parse_factor(factor.definition).text == factor.text
            valid_count += 1
    assert valid_count > FUZZ_COUNT / 20
