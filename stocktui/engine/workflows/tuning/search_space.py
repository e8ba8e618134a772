"""Which settings a search varies, over which ranges, and the objective that compares its trials.

Settings are in groups, and a trial changes one group of the best trial so far. The stages that do not read
that group keep their checkpoints, and each change in the score has one cause.
"""

from collections.abc import Iterator, Mapping
from typing import cast, get_args

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.imported_scores import ImportedScoreSettings
from stocktui.engine.config.model_params import SETTING_NAME as MODEL_PARAMS
from stocktui.engine.config.model_params import group_by_model
from stocktui.engine.config.parsing import normalize_setting_name
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.trading import ScoringSettings, TradingSettings
from stocktui.engine.config.training import (
    CascadeSettings,
    LeakageSettings,
    NetworkSettings,
    SelectionSettings,
)
from stocktui.engine.core.errors import InputError
from stocktui.engine.models.registry import get_model_class
from stocktui.engine.portfolio.selection import select_strategy_name
from stocktui.engine.storage.search_log import Objective
from stocktui.engine.workflows.tuning.ranges import Choices, Interval, SearchRange, parse_range

# Group name -> setting name -> range.
type SearchSpace = dict[str, dict[str, SearchRange]]

_STRATEGY_GROUP = "strategy"
_CUSTOM_GROUP = "custom"

# A range applies to every stage that declares its name as a setting or as a parameter.
_MODEL_RANGES: dict[str, SearchRange] = {
    "window": Interval(4, 30, is_log=True),
    "learning_rate": Interval(0.0003, 0.005, is_log=True),
    "lstm_units": Interval(8, 96, is_log=True),
    "tcn_filters": Interval(8, 96, is_log=True),
    "tcn_kernel": Interval(2, 5),
    "tcn_dropout": Interval(0.0, 0.5),
    "deep_layers": Interval(1, 3),
    "deep_units": Interval(16, 128, is_log=True),
    "deep_dropout": Interval(0.0, 0.5),
    "sequence_units": Interval(16, 64, is_log=True),
    "sequence_learning_rate": Interval(0.0005, 0.006, is_log=True),
    "sequence_steps": Interval(400, 3200, is_log=True),
    "forest_trees": Interval(50, 300, is_log=True),
    "stack_trees": Interval(10, 100, is_log=True),
    "cascade_trees": Interval(10, 50, is_log=True),
    "cascade_layers": Interval(1, 8),
    "cascade_width": Interval(20, 160, is_log=True),
    "keep": Interval(3, 30, is_log=True),
    "fine_tune": Choices(("none", "output", "all")),
}
_PARAMETER_RANGES: dict[str, dict[str, SearchRange]] = {
    "linear": {
        "penalty_scale": Interval(0.03, 30.0, is_log=True),
        "lasso_threshold": Interval(2.0, 10.0, is_log=True),
    },
    "boost": {
        "learning_rate": Interval(0.01, 0.15, is_log=True),
        "tree_scale": Interval(0.4, 3.0, is_log=True),
        "leaf_scale": Interval(0.25, 4.0, is_log=True),
        "max_depth": Interval(2, 6),
        "max_features": Interval(0.1, 1.0, is_log=True),
    },
}
_REBALANCE_PERIOD = Interval(1, 10, is_log=True)
_STRATEGY_RANGES: dict[str, dict[str, SearchRange]] = {
    "threshold": {"threshold": Interval(-0.002, 0.002), "trade_every": _REBALANCE_PERIOD},
    "volatility": {"target_volatility": Interval(0.05, 0.4), "rebalance_band": Interval(0.05, 0.6)},
    "top-k": {
        "top_k": Interval(2, 10, is_log=True),
        "drop_count": Interval(1, 10, is_log=True),
        "trade_every": _REBALANCE_PERIOD,
    },
    "optimized": {
        "risk_aversion": Interval(20.0, 800.0, is_log=True),
        "max_turnover": Interval(0.03, 0.5, is_log=True),
        "trade_every": _REBALANCE_PERIOD,
    },
}
_UNIVERSE_TOP_K = Interval(10, 100, is_log=True)
# Every model reads the selected features, so by default they are searched only for these, which have few
# settings of their own.
_SELECTION_MODELS = ("rf", "svr")

_COST_SETTINGS = (
    "capital", "commission", "min_commission", "slippage", "impact", "max_volume_fraction", "volume_unit",
    "delisting_loss", "stamp_duty", "transfer_fee", "tick_size", "dividend_tax", "benchmark_yield",
    "market_rules",
)  # fmt: skip
# Setting name -> why a search cannot vary it.
_FIXED_SETTINGS = {
    **dict.fromkeys(
        (*DataSettings.model_fields, *ScoringSettings.model_fields, *ImportedScoreSettings.model_fields),
        "it selects the rows, and every trial must be scored on the same rows",
    ),
    **dict.fromkeys(
        ("test_start", "refit", "pooled", "execution", "big_fall", "big_rise", "preset"),
        "it defines the evaluation, which must be the same for every trial",
    ),
    **dict.fromkeys(LeakageSettings.model_fields, "it is a leakage option"),
    **dict.fromkeys(_COST_SETTINGS, "it describes the market, and the lowest cost would always win"),
    **dict.fromkeys(("scheduler", "threads", "cache_mb", "save_pretrained"), "it changes no result"),
    "pretrained": "every trial starts from the same base run",
    MODEL_PARAMS: "it is a list; name one parameter as MODEL.KEY",
}
# The settings that affect only the stages that declare them.
_STAGE_SETTINGS = {
    *_MODEL_RANGES,
    *NetworkSettings.model_fields,
    *CascadeSettings.model_fields,
    *SelectionSettings.model_fields.keys() - {"features"},
}
# The losses of forecasts of different returns are not comparable, but their RankICs and profits are.
_LABEL_SETTINGS = ("horizon", "target")


def normalize_name(name: str) -> str:
    """Return the name of a setting, in which `MODEL.KEY` is short for `model_params.MODEL.KEY`."""
    name = name.strip()
    if "." not in name:
        return normalize_setting_name(name)
    model, _, key = normalize_setting_name(f"{MODEL_PARAMS}.{_strip_params_prefix(name)}").rpartition(".")
    return f"{model}.{key.replace('-', '_')}"


def _strip_params_prefix(name: str) -> str:
    prefix, _, path = name.partition(".")
    return path if normalize_setting_name(prefix) == MODEL_PARAMS else name


def select_objective(config: RunConfig, requests: Mapping[str, str | None], name: str | None) -> Objective:
    """Return the objective `name`, or by default the one that suits `config` and the requested settings."""
    has_trading_setting = any(normalize_name(key) in TradingSettings.model_fields for key in requests)
    name = name or ("trading" if has_trading_setting else "ranking" if config.pooled else "classes")
    if name not in (objectives := get_args(Objective.__value__)):
        raise InputError(f"There is no objective {name!r}. Choose from {', '.join(objectives)}.")
    if name == "ranking" and not config.pooled:
        raise InputError("The objective ranking needs a pooled run. Add --pooled or --universe.")
    if has_trading_setting and name != "trading":
        raise InputError(f"A trading setting does not affect the objective {name}. Use --objective trading.")
    return cast(Objective, name)


def get_scored_model(config: RunConfig, objective: Objective) -> str:
    return (objective == "trading" and config.trade_model) or config.primary_model


def build_search_space(
    config: RunConfig, requests: Mapping[str, str | None], objective: Objective
) -> SearchSpace:
    """Return the space for `requests`, or the default space of `objective` if there are none.

    A request maps a setting to the text of its range. With None instead, it names a setting, a model or
    `strategy`, and selects the default ranges.
    """
    stage_ranges = _collect_stage_ranges(config, get_scored_model(config, objective))
    default_ranges = {**stage_ranges, _STRATEGY_GROUP: _get_strategy_ranges(config)}
    if not requests:
        names = [_STRATEGY_GROUP] if objective == "trading" else list(stage_ranges)
        if config.features or config.primary_model not in _SELECTION_MODELS:
            names = [name for name in names if name != "selection"]
        requests = dict.fromkeys(names)
    ranges_by_setting = {name: item for ranges in default_ranges.values() for name, item in ranges.items()}
    custom_ranges: dict[str, SearchRange] = {}
    requested_groups = []
    for key, text in requests.items():
        name = normalize_name(key)
        if text is not None:
            _require_searchable(name, objective)
            custom_ranges[name] = parse_range(config, name, text)
        elif key in default_ranges:
            requested_groups.append(key)
        elif name in ranges_by_setting:
            custom_ranges[name] = ranges_by_setting[name]
        else:
            choices = ", ".join(name for name, ranges in default_ranges.items() if ranges)
            raise InputError(
                f"{key} has no default range for these models. Write {key}=LOW..HIGH or {key}=A,B,C, or "
                f"choose from {choices}."
            )
    _require_effect(config, objective, custom_ranges, list(stage_ranges))
    space: SearchSpace = {_CUSTOM_GROUP: custom_ranges} if custom_ranges else {}
    # A setting that the user set keeps its value.
    excluded_names = {*custom_ranges, *config.get_overrides(), *_list_assigned_parameters(config)}
    for name, search_range in ranges_by_setting.items():
        readers = [group for group, ranges in default_ranges.items() if name in ranges]
        if name not in excluded_names and any(group in requested_groups for group in readers):
            space.setdefault("+".join(readers), {})[name] = search_range
    if not space:
        raise InputError(
            f"There is nothing to search: {config.primary_model} has no default range for a setting that is "
            "not already set. Give one with --over NAME=LOW..HIGH."
        )
    return space


def _require_searchable(name: str, objective: Objective) -> None:
    if reason := _FIXED_SETTINGS.get(name):
        raise InputError(f"{name} cannot be searched, because {reason}. `stocktui sweep` compares values.")
    if name in _LABEL_SETTINGS and objective not in ("ranking", "trading"):
        raise InputError(
            f"{name} changes what is forecast, so the objective {objective} cannot compare its values. "
            "Use --objective trading, or `stocktui sweep`."
        )


def _require_effect(
    config: RunConfig, objective: Objective, ranges: Mapping[str, SearchRange], stages: list[str]
) -> None:
    """Raise `InputError` for a model's setting or parameter that none of the scored `stages` reads."""
    if ranges.keys() & {"models", "trade_model"}:
        return
    read_settings = {name for stage in stages for name in get_model_class(stage, config).settings}
    for name in ranges:
        model = _strip_params_prefix(name).rpartition(".")[0]
        is_read = model in stages if model else name in read_settings or name not in _STAGE_SETTINGS
        if not is_read:
            raise InputError(
                f"{name} does not affect {get_scored_model(config, objective)}, the model that is scored. "
                "Name a model that reads it in --models: the first is scored, or blend if it is listed."
            )


def _collect_stage_ranges(config: RunConfig, model: str) -> dict[str, dict[str, SearchRange]]:
    """Return the default ranges of `model` and of each stage that it depends on."""

    def visit_stage(name: str) -> Iterator[str]:
        for dependency in get_model_class(name, config).needs(config):
            yield from visit_stage(dependency)
        yield name

    # The tabular models come first: their trials are the fastest.
    stages = sorted(dict.fromkeys(visit_stage(model)), key=lambda name: name not in _PARAMETER_RANGES)
    return {name: _get_stage_ranges(config, name) for name in stages}


def _get_stage_ranges(config: RunConfig, stage: str) -> dict[str, SearchRange]:
    model_class = get_model_class(stage, config)
    ranges = {name: item for name, item in _MODEL_RANGES.items() if name in model_class.settings}
    if "fine_tune" in ranges and config.fine_tune != "all":
        # Only the fine-tuning of all layers has a learning rate.
        ranges.pop("learning_rate", None)
    for key, search_range in _PARAMETER_RANGES.get(stage, {}).items():
        if key in model_class.params_schema.model_fields:
            ranges[f"{MODEL_PARAMS}.{stage}.{key}"] = search_range
    return ranges


def _get_strategy_ranges(config: RunConfig) -> dict[str, SearchRange]:
    signals = ["pred_return", "sigma", *(["score"] if config.pooled else [])]
    name = select_strategy_name(config, config.primary_model, signals, symbol_count=2)
    ranges = dict(_STRATEGY_RANGES[name])
    if name == "top-k" and config.universe:
        ranges["top_k"] = _UNIVERSE_TOP_K
    if name == "threshold" and config.strategy == "auto":
        ranges |= {"strategy": Choices(("threshold", "volatility")), **_STRATEGY_RANGES["volatility"]}
    return ranges


def _list_assigned_parameters(config: RunConfig) -> list[str]:
    params = group_by_model(config.model_params)
    return [f"{MODEL_PARAMS}.{model}.{key}" for model, values in params.items() for key in values]
