"""The settings that a universe implies or excludes."""

import tomllib

import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError


@pytest.mark.parametrize("settings", [{"sources": "demo:universe"}, {"universe": "members.csv", "top_k": 5}])
def test_universe_is_pooled_and_survives_serialization(settings):
    config = RunConfig.from_settings(preset="quick", **settings)
    assert config.pooled
    assert config.universe
    assert config.top_k == settings.get("top_k")
    assert config.with_changes() == config
    assert RunConfig.from_settings(**tomllib.loads(config.to_toml())) == config


def test_implied_settings_are_dropped_with_the_demo_source():
    config = RunConfig.from_settings(sources="demo:universe", preset="quick")
    assert config.with_changes(sources="demo") == RunConfig.from_settings(sources="demo", preset="quick")


@pytest.mark.parametrize(
    "name", ["price_levels", "fill_calendar", "fit_on_all_rows", "deep_lstm_rival", "symbol"]
)
def test_single_series_settings_are_rejected(name):
    with pytest.raises(InputError, match=name):
        RunConfig.from_settings(universe="members.csv", **{name: "true"})
