"""Checkpoints and the shared stage cache."""

import os

import stocktui
from stocktui.engine.core import paths
from stocktui.engine.events import Epoch
from stocktui.engine.storage.checkpoints import trim_cache
from tests.engine.helpers import SMALL_MODEL_SETTINGS, assert_same_forecasts, get_forecasts, simulate_market
from tests.engine.storage.builders import get_trained_stages

CACHED_SETTINGS = SMALL_MODEL_SETTINGS | {"cache_mb": 100, "models": "lstm-tcn,lstm-rf-df,blend"}


def test_a_setting_change_retrains_only_dependent_stages_with_identical_results():
    first = stocktui.run(simulate_market(), **CACHED_SETTINGS)
    for change, expected_stages in [
        ({}, set()),
        ({"score_start": "2012-06-01"}, set()),
        ({"tcn_dropout": 0.2, "cascade_trees": 6}, {"lstm-rf-df", "blend"}),
        ({"big_rise": 0.02}, {"frequency", "har", "blend"}),
        ({"epochs": 2}, {"lstm-tcn", "deep-lstm", "lstm-rf", "lstm-rf-df", "blend"}),
    ]:
        run = stocktui.run(simulate_market(), **CACHED_SETTINGS | change)
        assert {stage for _, stage in get_trained_stages(run)} == expected_stages, change
        if change.get("big_rise"):
            assert_same_forecasts(
                get_forecasts(run),
                get_forecasts(stocktui.run(simulate_market(), **CACHED_SETTINGS | change | {"cache_mb": 0})),
                0,
            )
        elif not expected_stages:
            assert_same_forecasts(get_forecasts(run), get_forecasts(first), 0)
            assert any(isinstance(event, Epoch) for event in run.open_journal().read())
            assert len(list(run.path.rglob("*.skops"))) == len(list(first.path.rglob("*.skops")))


def test_different_prices_or_features_do_not_hit_the_cache():
    settings = CACHED_SETTINGS | {"models": "rf"}
    all_stages = get_trained_stages(stocktui.run(simulate_market(), **settings))
    assert get_trained_stages(stocktui.run(simulate_market(seed=2), **settings)) == all_stages
    assert {(0, "rf"), (0, "linear")} <= get_trained_stages(
        stocktui.run(simulate_market(), **settings, features="gap,rsi_6")
    )


def test_trim_cache_deletes_the_least_recently_used_files(home):
    cache = home / "cache/stages"
    for number in range(5):
        paths.write_atomically(cache / str(number), bytes(400_000))
        os.utime(cache / str(number), (number, number))
    trim_cache(1)
    assert sorted(path.name for path in cache.iterdir()) == ["3", "4"]
