"""Tick size estimates on generated prices whose grid is known."""

import numpy as np
import pytest

from stocktui.engine.data.tick_size import estimate_tick_size


def generate_prices(seed, start, row_count=400):
    log_returns = np.random.default_rng(seed).normal(0, 0.02, row_count)
    return start * np.exp(log_returns.cumsum())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("tick", "start"),
    [(0.01, 0.2), (0.01, 30), (0.01, 1500), (0.0001, 0.5), (0.05, 80), (1 / 16, 5), (100, 60_000)],
)
def test_estimate_equals_the_generating_tick(tick, start, dtype):
    for seed in range(5):
        prices = (np.round(generate_prices(seed, start) / tick) * tick).astype(dtype)
        assert estimate_tick_size(prices)[200:] == pytest.approx(tick, rel=1e-4)


@pytest.mark.parametrize("decimals", [6, 12])
def test_adjustment_factor_scales_the_tick(decimals):
    prices = (generate_prices(0, 0.3).round(2) * 0.8731).round(decimals)
    assert estimate_tick_size(prices)[200:] == pytest.approx(0.008731, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("start", [0.02, 30, 40_000])
def test_continuous_prices_have_no_tick(start, dtype):
    prices = generate_prices(1, start).astype(dtype)
    assert not estimate_tick_size(prices)[10:].any()


def test_estimate_ignores_later_rows():
    prices = np.append(generate_prices(2, 3, 100).round(2), generate_prices(3, 0.8, 100).round(4))
    prices[[0, 50]] = np.nan
    expected = estimate_tick_size(prices)
    assert expected[[0, 50, 99, 199]] == pytest.approx([0, 0.01, 0.01, 0.0001])
    for row_count in range(len(prices)):
        assert estimate_tick_size(prices[:row_count]).tolist() == expected[:row_count].tolist()


def test_constant_round_price_is_no_evidence_of_a_large_tick():
    assert estimate_tick_size(np.full(100, 50.0)) == pytest.approx(0.01)
