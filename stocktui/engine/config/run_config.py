"""`RunConfig`: the immutable, typed configuration behind the settings form, `--set` and TOML files."""

import difflib
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any, Self, get_args, get_origin

import tomli_w
from pydantic import TypeAdapter, ValidationError, model_validator

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.config.factors import FactorSettings
from stocktui.engine.config.fractions import parse_fraction_setting
from stocktui.engine.config.imported_scores import ImportedScoreSettings
from stocktui.engine.config.model_params import merge_model_params
from stocktui.engine.config.named_universes import imply_universe_settings
from stocktui.engine.config.parsing import format_setting_value, normalize_setting_name, split_list
from stocktui.engine.config.trading import ScoringSettings, TradingSettings
from stocktui.engine.config.training import (
    CascadeSettings,
    ForecastSettings,
    ForestSettings,
    LeakageSettings,
    NetworkSettings,
    PretrainingSettings,
    RunSettings,
    SelectionSettings,
)
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.prediction_schema import POOL, REVERSAL, SERIES_BASELINES

# Settings that only affect how stored forecasts are scored and traded, and so require no retraining.
INSTANT_SETTINGS = frozenset({*ScoringSettings.model_fields, *TradingSettings.model_fields})

_MIN_HOLDOUT = 0.05
_SETTINGS_WITH_OPTION = (
    "preset",
    "models",
    "features",
    "universe",
    "benchmark",
    "pretrained",
    "start",
    "end",
    "test_start",
    "seed",
)
_PRETRAINED_MODELS = frozenset({"lstm-tcn", "lstm-rf", "lstm-rf-df"})
_REPEATED_OPTIONS = {"expressions": "--expression", "libraries": "--library"}

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"models": ("lstm-tcn", "blend"), "refit": "never", "drop_share": 0.5, "patience": 1},
    "standard": {},
    "thorough": {"refit": "quarterly", "drop_share": 0, "ensemble": 5},
}
# What a pooled run changes in each preset.
_UNIVERSE_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"ensemble": 2, "sequence_steps": 1600},
    "standard": {"ensemble": 4},
    "thorough": {"ensemble": 6},
}
# These settings describe a single series or a paper's protocol, and must keep their defaults in a universe.
_SERIES_ONLY_SETTINGS = ("symbol", "deep_lstm_rival", *LeakageSettings.model_fields)


class RunConfig(
    LeakageSettings,
    TradingSettings,
    ScoringSettings,
    CascadeSettings,
    ForestSettings,
    PretrainingSettings,
    NetworkSettings,
    FactorSettings,
    SelectionSettings,
    ForecastSettings,
    DataSettings,
    ImportedScoreSettings,
    RunSettings,
):
    """All settings of a run. Construct it with `from_settings`, which reports errors as `InputError`."""

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = {**values, **_get_implied_settings(values)}
        preset = str(values.get("preset", cls.model_fields["preset"].default))
        defaults = PRESETS.get(preset, {})
        if values.get("universe"):
            defaults = {**defaults, "top_k": None}
        # The field's own validation reports an invalid value.
        with suppress(ValidationError):
            if TypeAdapter(bool).validate_python(values.get("pooled", False)):
                defaults = {**defaults, **_UNIVERSE_PRESETS.get(preset, {})}
        return {**defaults, **values}

    @model_validator(mode="after")
    def _validate_universe(self) -> Self:
        for name in _SERIES_ONLY_SETTINGS if self.universe else ():
            if (value := getattr(self, name)) != type(self).model_fields[name].default:
                raise ValueError(
                    f"{name}={format_setting_value(value)} cannot be used with a universe. Remove the setting"
                )
        return self

    @model_validator(mode="after")
    def _validate_pretraining(self) -> Self:
        if self.pretrained and (conflicts := self.pretraining_conflicts):
            raise ValueError(
                f"pretrained cannot be used with {', '.join(conflicts)}. It starts lstm-tcn, lstm-rf and "
                "lstm-rf-df for single stocks under the default protocol"
            )
        return self

    @model_validator(mode="after")
    def _validate_date_order(self) -> Self:
        pairs = [
            ("start", "end"),
            ("start", "test_start"),
            ("test_start", "end"),
            ("score_start", "score_end"),
        ]
        for earlier_name, later_name in pairs:
            earlier_date, later_date = getattr(self, earlier_name), getattr(self, later_name)
            if earlier_date and later_date and earlier_date > later_date:
                raise ValueError(f"{earlier_name} ({earlier_date}) is after {later_name} ({later_date})")
        return self

    @model_validator(mode="after")
    def _validate_holdout(self) -> Self:
        has_stacked_model = not self.stack_in_sample and any(
            name.startswith("lstm-rf") for name in self.models
        )
        if self.holdout < _MIN_HOLDOUT and (self.holdout or has_stacked_model or "blend" in self.models):
            raise ValueError(
                f"holdout must be at least {_MIN_HOLDOUT}; got {self.holdout}. "
                "It may be 0 only without blend and lstm-rf"
            )
        return self

    @classmethod
    def from_settings(cls, /, **values: Any) -> Self:
        """Validate `values`, which may be typed or text. None and the empty string select the default."""
        values = merge_model_params({normalize_setting_name(name): value for name, value in values.items()})
        for name in values.keys() - cls.model_fields.keys():
            close_matches = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = f"Did you mean {close_matches[0]}?" if close_matches else "`stocktui settings` lists them."
            raise InputError(f"There is no setting {name!r}. {hint}")
        builtin_values = {name: _to_builtin(value) for name, value in values.items()}
        parsed_values = {
            name: _parse_setting(name, value)
            for name, value in builtin_values.items()
            if value not in (None, "")
        }
        try:
            return cls(**parsed_values)
        except ValidationError as error:
            raise InputError(format_validation_error(error)) from None

    @property
    def primary_model(self) -> str:
        return "blend" if "blend" in self.models else self.models[0]

    @property
    def forecast_models(self) -> list[str]:
        """The primary model, followed by the other requested models and those that always run."""
        linear = () if self.has_imported_scores else ("linear",)
        return list(dict.fromkeys([self.primary_model, *self.models, *linear, *self.baselines]))

    @property
    def pretraining_conflicts(self) -> list[str]:
        """The settings that exclude `pretrained`, as text."""
        pooling = ["a universe" if self.universe else "pooled"] if self.pooled else []
        has_network = self.models == ("blend",) or not _PRETRAINED_MODELS.isdisjoint(self.models)
        return [
            *pooling,
            *self.leakage_options,
            *([] if has_network else [f"models={','.join(self.models)}"]),
        ]

    @property
    def has_imported_scores(self) -> bool:
        return self.scores_origin is not None

    @property
    def baselines(self) -> tuple[str, ...]:
        if self.has_imported_scores:
            return (REVERSAL,)
        return (*SERIES_BASELINES, REVERSAL) if self.pooled else SERIES_BASELINES

    def get_training_unit(self, symbol: str) -> str:
        """Return the training unit of `symbol`: `POOL` in a pooled run, and otherwise the symbol itself."""
        return POOL if self.pooled else symbol

    @property
    def level_class_thresholds(self) -> tuple[float, float] | None:
        """The class thresholds if models predict classes directly (`price_levels`), and otherwise None."""
        return self.class_thresholds if self.price_levels else None

    @property
    def selection_class_thresholds(self) -> tuple[float, float] | None:
        """The class thresholds if feature elimination depends on them, and otherwise None."""
        return self.class_thresholds if self.selection_forest == "classification" else None

    def get_overrides(self) -> dict[str, Any]:
        """Return the preset and every setting that differs from the preset's value, unless it is implied."""
        defaults = type(self).from_settings(
            preset=self.preset, universe=self.universe, sources=self.sources, pooled=self.pooled
        )
        differences = ({"sources": self.sources} if self.sources else {}) | self.get_differences(defaults)
        if self.pooled and not self.universe:
            differences["pooled"] = True
        if self.universe and "universe" not in _get_implied_settings(dict(self)):
            differences["universe"] = self.universe
        return {"preset": self.preset, **differences}

    def get_differences(self, other: RunConfig) -> dict[str, Any]:
        """Return this config's value of each setting that differs in `other`."""
        return {name: value for name, value in self if value != getattr(other, name)}

    def with_changes(self, /, **changes: Any) -> Self:
        """Return a copy with `changes`. A new preset applies to every setting that was not overridden."""
        return self.from_settings(**{**self.get_overrides(), **changes})

    def require_instant_changes(self, trained: RunConfig) -> None:
        """Raise `InputError` if a setting outside `INSTANT_SETTINGS` differs from `trained`."""
        if training_settings := sorted(self.get_differences(trained).keys() - INSTANT_SETTINGS):
            raise InputError(
                f"A backtest or an export cannot change {', '.join(training_settings)} without a new run. "
                f"It can change {', '.join(sorted(INSTANT_SETTINGS))}."
            )

    def to_toml(self) -> str:
        """Serialize every setting, so that the file keeps its meaning if the defaults change."""
        return tomli_w.dumps(self.model_dump(exclude_none=True))

    def to_command_line(self) -> str:
        """Return the `stocktui run` or `stocktui import-scores` command that reproduces this config."""
        settings = self.get_overrides()
        command = ["run"]
        if self.scores_origin is not None:
            command = ["import-scores", self.scores_origin]
            for name in ("models", "pooled", *ImportedScoreSettings.model_fields):
                settings.pop(name, None)
        arguments = ["stocktui", *command, *settings.pop("sources", ())]
        for name, value in settings.items():
            text = format_setting_value(value)
            if option := _REPEATED_OPTIONS.get(name):
                arguments += [part for item in value for part in (option, item)]
            elif name in _SETTINGS_WITH_OPTION:
                arguments += [f"--{name.replace('_', '-')}", text]
            else:
                arguments += ["--set", f"{name}={text}"]
        return shlex.join(arguments)


def _get_implied_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that follow from `values`: a universe is pooled, and the demo has its own."""
    sources = values.get("sources")
    has_demo_source = isinstance(sources, list | tuple) and DEMO_UNIVERSE in sources
    if has_demo_source and values.get("universe") in (None, DEMO_UNIVERSE):
        return {"universe": DEMO_UNIVERSE, "pooled": True}
    return imply_universe_settings(values) or ({"pooled": True} if values.get("universe") else {})


def _to_builtin(value: Any) -> Any:
    """Convert a path, or a NumPy or pandas value, to the built-in type, and a missing value to None."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ == "datetime64":
        value = value.astype("datetime64[us]")
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _parse_setting(name: str, value: Any) -> Any:
    """Parse the text forms of setting `name` that pydantic does not: percentages, lists and dates."""
    value = parse_fraction_setting(name, value) if isinstance(value, str) else value
    annotation = RunConfig.model_fields[name].annotation
    if name == "expressions" and isinstance(value, str):
        # An expression contains commas. The field splits the text at its own separator.
        return (value,)
    if get_origin(annotation) is tuple and isinstance(value, str):
        return split_list(value)
    if date in get_args(annotation) and isinstance(value, str | int):
        # pydantic would parse 20240208 as a Unix timestamp.
        try:
            return date.fromisoformat(str(value).replace("/", "-"))
        except ValueError:
            raise InputError(f"{name}: {value!r} is not a date. Write it as 2024-02-08.") from None
    return value


def format_validation_error(error: ValidationError, prefix: str = "") -> str:
    """Return one line for each invalid field. `prefix` is put before the field's name."""
    return "\n".join(_format_field_error(details, prefix) for details in error.errors())


def _format_field_error(details: Mapping[str, Any], prefix: str) -> str:
    message = details["msg"].removeprefix("Value error, ")
    if not details["loc"]:
        return f"{message}."
    input_clause = "" if details["type"] in ("value_error", "missing") else f", not {details['input']!r}"
    return f"{prefix}{details['loc'][0]}: {message}{input_clause}."
