"""The declarations that keep state updates type-safe."""

from annotationlib import Format, get_annotations
from dataclasses import fields

from stocktui.engine.config.run_config import RunConfig
from stocktui.ui.state.app_state import AppState, AppStateChanges, StartupConfig


def test_state_changes_declare_exactly_the_fields_of_the_state():
    assert list(get_annotations(AppStateChanges, format=Format.STRING)) == [
        field.name for field in fields(AppState)
    ]


def test_the_startup_config_matches_the_default_config():
    config, startup_config = RunConfig.from_settings(), StartupConfig(sources=())
    assert startup_config.preset == config.preset
    assert list(startup_config.leakage_options) == list(config.leakage_options)
