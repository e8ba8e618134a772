"""The settings that searches have tried, so that any later run with them has its wins corrected.

Each search has one file beside the trial log, which remains when its experiment is deleted.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from stocktui.engine.config.model_params import SETTING_NAME as MODEL_PARAMS
from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.config.run_config import INSTANT_SETTINGS, RunConfig
from stocktui.engine.core import paths
from stocktui.engine.data.symbols import get_symbol_key
from stocktui.engine.evaluation.result_types import TARGETS


class SearchEntry(TypedDict):
    symbols: list[str]
    # The ISO date on which the validation period ends.
    last_date: str
    # For each trial, the settings in which its forecasts differ from those of the defaults.
    trials: list[dict[str, str]]
    # The targets on which the defaults beat their baseline in the search's test.
    default_wins: list[str]


def list_changed_settings(config: RunConfig, defaults: RunConfig) -> dict[str, str]:
    """Return the settings and model parameters of `config` that need other training than `defaults`."""
    default_values = _flatten_settings(defaults)
    return {
        name: text
        for name, text in _flatten_settings(config).items()
        if name not in INSTANT_SETTINGS and text != default_values.get(name)
    }


def write_search_entry(experiment_id: str, entry: SearchEntry) -> None:
    paths.write_atomically(_get_searches_directory() / f"{experiment_id}.json", json.dumps(entry))


def count_search_trials(config: RunConfig, symbols: Collection[str], first_date: str) -> dict[str, int]:
    """Return, by target, the trial count of the searches on any of `symbols` that tried `config`'s settings.

    A target on which the defaults win too is omitted, unless the test from the ISO date `first_date` includes
    days on which the settings were selected.
    """
    values = _flatten_settings(config)
    # Some trial may have tried a preset's own value, which does not make the preset tuned.
    own_names = {*config.get_overrides(), *(name for name in values if "." in name)}
    symbol_keys = set(map(get_symbol_key, symbols))
    entries = [
        entry
        for entry in _iterate_entries()
        if not symbol_keys.isdisjoint(map(get_symbol_key, entry["symbols"]))
        and any(trial.items() <= values.items() and trial.keys() & own_names for trial in entry["trials"])
    ]
    if not entries:
        return {}
    distinct_trials = {frozenset(trial.items()) for entry in entries for trial in entry["trials"]}
    is_test_unseen = all(entry["last_date"] < first_date for entry in entries)
    exempt_targets = {target for entry in entries for target in entry["default_wins"] if is_test_unseen}
    return {target: len(distinct_trials) for target in ("ranking", *TARGETS) if target not in exempt_targets}


def _iterate_entries() -> Iterator[SearchEntry]:
    for path in _get_searches_directory().glob("*.json"):
        with suppress(OSError, ValueError):
            yield json.loads(path.read_bytes())


def _flatten_settings(config: RunConfig) -> dict[str, str]:
    """Return the text of each setting and of each `MODEL.KEY`, in which equal numbers are equal."""
    texts = {name: format_setting_value(value) for name, value in config if name != MODEL_PARAMS}
    for assignment in config.model_params:
        name, _, text = assignment.partition("=")
        texts[name] = text
    for name, text in texts.items():
        with suppress(ValueError):
            texts[name] = repr(float(text))
    return texts


def _get_searches_directory() -> Path:
    return paths.get_data_directory() / "tries" / "searches"
