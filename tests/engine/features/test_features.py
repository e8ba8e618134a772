"""Candidate features are causal and scale-invariant."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stocktui
from stocktui.engine.data.bars import PRICE_COLUMNS
from stocktui.engine.features.candidates import compute_level_features, compute_stationary_features
from tests.engine.helpers import simulate_market


@pytest.fixture(scope="module")
def bars():
    return stocktui.load(
        simulate_market(400).assign(extra=np.random.default_rng(0).normal(size=400).cumsum())
    )[0]


@pytest.mark.parametrize("compute_features", [compute_stationary_features, compute_level_features])
def test_feature_set_has_52_features_and_the_extra_column(bars, compute_features):
    features = compute_features(bars)
    assert "extra" in features
    assert features.drop(columns=["extra", "close"], errors="ignore").iloc[100:].notna().all().sum() >= 52


@settings(max_examples=8)
@given(row_count=st.integers(1, 399))
def test_features_do_not_depend_on_later_rows(bars, row_count):
    for compute_features in (compute_stationary_features, compute_level_features):
        pd.testing.assert_frame_equal(
            compute_features(replace(bars, frame=bars.frame[:row_count])), compute_features(bars)[:row_count]
        )


@settings(max_examples=8)
@given(scale=st.floats(1e-4, 1e4))
def test_stationary_features_are_invariant_to_price_scale(bars, scale):
    rescaled = replace(bars, frame=bars.frame.assign(**(bars.frame[PRICE_COLUMNS] * scale)))
    pd.testing.assert_frame_equal(
        compute_stationary_features(rescaled), compute_stationary_features(bars), atol=1e-6
    )


def test_price_features_are_invariant_to_a_split(bars):
    frame = bars.frame.copy()
    frame.iloc[200:, frame.columns.get_indexer(PRICE_COLUMNS)] /= 2
    actual, expected = (
        compute_stationary_features(variant).filter(regex="^(?!close_over_vwap)")
        for variant in (replace(bars, frame=frame), bars)
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)


def test_rsi_follows_wilders_formula(bars):
    changes = bars.get_adjusted_prices()["close"].diff()
    gains, losses = (
        values.ewm(alpha=1 / 6, adjust=False).mean() for values in (changes.clip(0), (-changes).clip(0))
    )
    np.testing.assert_allclose(
        compute_stationary_features(bars)["rsi_6"][150:], (100 * gains / (gains + losses))[150:], atol=0.01
    )
