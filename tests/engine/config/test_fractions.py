"""Numbers written as fractions or as percentages."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stocktui
from stocktui.engine.config.fractions import parse_change, parse_volume_factor
from stocktui.engine.config.run_config import RunConfig


@given(st.integers(-9999, 9999), st.sampled_from(["percent", "fraction"]))
def test_percent_sign_overrides_the_default_unit(basis_points, unit):
    assert parse_change(f"{basis_points / 100}%", unit) == basis_points / 10_000


@pytest.mark.parametrize(
    ("value", "unit", "expected"), [("-3", "percent", -0.03), ("0", "percent", 0), (-0.03, "fraction", -0.03)]
)
def test_number_without_percent_sign_uses_the_default_unit(value, unit, expected):
    assert parse_change(value, unit) == expected


@pytest.mark.parametrize("value", ["", "nan", "inf%", "1e999", "3x", "3%%", None, True])
def test_a_change_must_be_a_finite_number(value):
    with pytest.raises(stocktui.InputError, match=re.escape(repr(value))):
        parse_change(value, "percent")


def test_ambiguity_error_names_both_interpretations(cli):
    status, _, error = cli("scenario", "last", "--change", "-0.03")
    assert status == 2
    assert " -0.03% " in error
    assert " -3% " in error
    with pytest.raises(stocktui.InputError, match=r" 3% .* 300% "):
        stocktui.scenario("last", 3)
    with pytest.raises(stocktui.InputError, match=r"big_rise.* 3% .* 300% "):
        stocktui.run("demo", big_rise=3)


def test_settings_and_volume_accept_percentages():
    assert RunConfig.from_settings(commission="0.07%", big_rise="5%") == RunConfig.from_settings(
        commission=0.0007, big_rise=0.05
    )
    assert {parse_volume_factor(value) for value in (2, "2x", "200%")} == {2}
