"""The built-in features of a universe, which `config/libraries/builtin.txt` defines."""

from dataclasses import replace

from stocktui.engine.config.factor_libraries import read_library
from stocktui.engine.expressions.parser import parse_definitions
from stocktui.engine.features.candidates import HAR_INPUTS

_DEFINITIONS = parse_definitions(read_library("builtin"))
_PRIVATE_FACTORS = {
    name[1:]: replace(factor, name=name[1:]) for name, factor in _DEFINITIONS.items() if name.startswith("_")
}

#: A stock's own values of one day, which are not ranked.
DAILY_INPUTS = [name for name in _PRIVATE_FACTORS if name.startswith("daily_")]
#: The log of the mean squared return, which is the variance target of the GARCH baseline.
LONG_RUN_VARIANCE = "long_run_variance"
_HISTORY_INPUTS = [name for name in _PRIVATE_FACTORS if name.startswith("history_")]

UNRANKED_FACTORS = [
    _PRIVATE_FACTORS[name] for name in (*HAR_INPUTS, LONG_RUN_VARIANCE, *DAILY_INPUTS, *_HISTORY_INPUTS)
]
#: The inputs of the pretrained network that a single symbol's features lack.
PRETRAINED_FACTORS = [
    _PRIVATE_FACTORS[name]
    for name in (
        LONG_RUN_VARIANCE,
        "daily_return",
        "daily_gap",
        "daily_body",
        "daily_upper_shadow",
        "daily_lower_shadow",
        "daily_close_over_vwap",
        "daily_close_location",
        "daily_abnormal_turnover",
        "daily_turnover_change",
        *_HISTORY_INPUTS,
    )
]
#: The factors that are ranked across the members of each date.
RANKED_FACTORS = [factor for name, factor in _DEFINITIONS.items() if not name.startswith("_")]
#: The series from which the row metadata is computed.
METADATA_FACTORS = [
    _PRIVATE_FACTORS[name] for name in ("daily_return", "reversal_return", "range_variance", "variance_floor")
]
