import pytest

from stocktui.engine.portfolio.orders import CLOSE_POSITION, Holdings, build_orders


def test_position_without_a_weight_is_neither_traded_nor_reallocated():
    holdings = Holdings(cash=100, shares={0: 10, 1: 5, 2: 1000})
    orders = build_orders({0: 0, 1: 0.25, 3: 0.75, 4: 0}, holdings, prices=[10, 40, 1, 7, 3])
    # The allocatable value is 100 + 10 * 10 + 5 * 40 = 400.
    assert orders == {0: CLOSE_POSITION, 1: -100, 3: 300}
    assert holdings == Holdings(cash=100, shares={0: 10, 1: 5, 2: 1000})


@pytest.mark.parametrize(("rebalance_band", "expected"), [(0.19, {0: 10, 1: 50}), (1, {1: 50})])
def test_rebalance_band_applies_only_to_existing_positions(rebalance_band, expected):
    holdings = Holdings(cash=60, shares={0: 4})
    assert build_orders({0: 0.5, 1: 0.5}, holdings, [10, 10], rebalance_band) == expected
