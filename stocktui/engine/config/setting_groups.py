"""The settings by task, in the order in which the app, `stocktui settings` and the docs show them."""

from typing import Literal, TypedDict, get_args, get_origin

from pydantic.fields import FieldInfo

from stocktui.engine.config import training
from stocktui.engine.config.base import Settings
from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.factors import FactorSettings
from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.trading import ScoringSettings, TradingSettings

MAIN_GROUP = "Main"

# Title -> its settings. A string holds names. A class stands for its fields that no string names.
_LAYOUT: dict[str, tuple[str | type[Settings], ...]] = {
    MAIN_GROUP: ("sources universe preset models pretrained horizon test_start strategy capital",),
    "Data": ("start end benchmark symbol market offline splits real_moves",),
    "File format": (DataSettings,),
    "Forecast": ("pooled execution target refit seed", training.ForecastSettings),
    "Features": (FactorSettings, training.SelectionSettings),
    "Portfolio": (TradingSettings, ScoringSettings),
    "Costs and market rules": (
        "commission min_commission slippage impact max_volume_fraction volume_unit delisting_loss",
        "stamp_duty transfer_fee tick_size dividend_tax benchmark_yield market_rules",
    ),
    "Networks": (training.NetworkSettings, training.PretrainingSettings),
    "Forests": (training.ForestSettings, training.CascadeSettings),
    "Plug-ins and resources": (training.RunSettings,),
    "Leakage options": (training.LeakageSettings,),
}


class SettingEntry(TypedDict):
    """A setting, with its `default` and `choices` in the syntax of `--set`."""

    group: str
    name: str
    default: str
    choices: list[str]
    description: str


def _build_setting_groups() -> dict[str, dict[str, FieldInfo]]:
    entries = [entry for group_entries in _LAYOUT.values() for entry in group_entries]
    named = {name for entry in entries if isinstance(entry, str) for name in entry.split()}

    def list_names(entry: str | type[Settings]) -> list[str]:
        return entry.split() if isinstance(entry, str) else [n for n in entry.model_fields if n not in named]

    return {
        title: {name: RunConfig.model_fields[name] for entry in group_entries for name in list_names(entry)}
        for title, group_entries in _LAYOUT.items()
    }


#: Title -> setting name -> field. Every setting that a user can change is in exactly one group.
SETTING_GROUPS = _build_setting_groups()
#: Setting name -> field, in the same order.
SETTING_FIELDS = {name: field for fields in SETTING_GROUPS.values() for name, field in fields.items()}


def list_choices(name: str) -> list[str]:
    """Return the values of the setting `name`, or an empty list if its type does not enumerate them."""
    annotation = SETTING_FIELDS[name].annotation
    if annotation is bool:
        return ["true", "false"]
    return list(get_args(annotation)) if get_origin(annotation) is Literal else []


def list_settings() -> list[SettingEntry]:
    """Return every setting, grouped by task."""
    return [
        SettingEntry(
            group=title,
            name=name,
            default=format_setting_value(field.default),
            choices=list_choices(name),
            description=field.description or "",
        )
        for title, fields in SETTING_GROUPS.items()
        for name, field in fields.items()
    ]
