"""The defaults that a preset gives."""

import pytest

from stocktui.engine.config.run_config import RunConfig


@pytest.mark.parametrize("settings", [{}, {"universe": "members.csv"}, {"sources": "demo:universe"}])
def test_omitting_the_preset_equals_standard(settings):
    assert RunConfig.from_settings(**settings) == RunConfig.from_settings(preset="standard", **settings)
