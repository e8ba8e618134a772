"""The simulated index behind `demo:universe`."""

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.data.simulated_universe import simulate_universe


def measure_volume_rank_ic(signal_strength):
    """Return the mean RankIC of low abnormal volume against the tradable open-to-open return."""
    bars = simulate_universe(seed=3, signal_strength=signal_strength).bars
    table = bars.pivot(index="trade_date", columns="ts_code")
    log_volume = np.log(table["vol"])
    signal = log_volume.rolling(60, min_periods=5).mean() - log_volume
    returns = (table["close"] / table["open"]).shift(-1) * (table["open"] / table["pre_close"]).shift(-2)
    return signal.rank(axis=1).corrwith(returns.rank(axis=1), axis=1).mean()


@pytest.mark.parametrize(("signal_strength", "expected"), [(0, 0), (0.08, 0.05)])
def test_signal_strength_sets_the_tradable_rank_ic(signal_strength, expected):
    assert measure_volume_rank_ic(signal_strength) == pytest.approx(expected, abs=0.012)


def test_seed_determines_the_simulation():
    first, second, third = (simulate_universe(10, 6, 200, seed) for seed in (1, 1, 2))
    assert all(map(pd.DataFrame.equals, first, second, strict=True))
    assert not first.bars.equals(third.bars)


def test_demo_has_listings_halts_delistings_and_index_changes():
    all_bars = stocktui.load("demo:universe", benchmark="demo:index")
    assert all(bars.simulated and bars.returns[1:].notna().all() for bars in all_bars)
    is_member = pd.DataFrame({bars.symbol: bars.frame["is_member"] for bars in all_bars})
    has_bar = is_member.notna()
    assert is_member.sum(axis=1).between(40, 48).all()
    assert not has_bar.iloc[0].all()
    assert not has_bar.iloc[-20:].any().all()
    assert (~has_bar & has_bar.cummax() & has_bar[::-1].cummax()[::-1]).any(axis=None)
    assert {-1, 1} <= set(is_member.diff().stack())
