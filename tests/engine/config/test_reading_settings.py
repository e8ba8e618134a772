"""Serialization and validation of the settings that describe a file."""

import pytest

from stocktui.engine.config.parsing import format_setting_value, read_toml
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError


def test_reading_settings_round_trip_through_text_and_toml(write):
    config = RunConfig.from_settings(
        columns="date:Tag,close=Kurs (EUR)", encoding="SJIS", decimal="comma", offline="true"
    )
    assert config.column_roles == [("date", "Tag"), ("close", "Kurs (EUR)")]
    assert RunConfig.from_settings(**read_toml(write(config.to_toml()))) == config
    assert RunConfig.from_settings(**{name: format_setting_value(value) for name, value in config}) == config
    for invalid_settings in ({"columns": "closing:Kurs"}, {"columns": "close"}, {"encoding": "zip"}):
        with pytest.raises(InputError):
            RunConfig.from_settings(**invalid_settings)
