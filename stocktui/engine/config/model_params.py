"""The `model_params` setting: per-model parameters, normalized to sorted `MODEL.KEY=VALUE` strings.

The values stay text until training starts, so a run can be opened without importing its models.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.core.errors import InputError

SETTING_NAME = "model_params"

_ASSIGNMENT = re.compile(r"([^=\s]+)\.([\w-]+)\s*=(.*)")
# A comma separates two assignments only if `MODEL.KEY=` follows it; otherwise it is part of a list value.
_SEPARATOR = re.compile(r",\s*(?=[^=\s,]+\.[\w-]+\s*=)")


def merge_model_params(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with every `model_params.MODEL.KEY` item merged into the `model_params` item.

    A dotted item overrides the same parameter in `model_params`. An empty value removes the parameter.
    """
    prefix = f"{SETTING_NAME}."
    dotted = {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
    params = group_by_model([*_list_assignments(values.get(SETTING_NAME) or ()), *_list_assignments(dotted)])
    assignments = sorted(
        f"{model}.{key}={text}" for model, texts in params.items() for key, text in texts.items() if text
    )
    others = {name: value for name, value in values.items() if not name.startswith(prefix)}
    return {**others, SETTING_NAME: tuple(assignments)}


def group_by_model(assignments: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return `{MODEL: {KEY: VALUE}}` for `MODEL.KEY=VALUE` strings. The last value of a key is used."""
    params: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        if not (match := _ASSIGNMENT.fullmatch(assignment.strip())):
            raise InputError(f"{SETTING_NAME}: expected MODEL.KEY=VALUE; got {assignment!r}.")
        model, key, text = match.groups()
        params.setdefault(model, {})[key.replace("-", "_")] = text.strip()
    return params


def _list_assignments(params: object) -> list[str]:
    """Convert a nested mapping, a sequence of assignments or comma-separated text to assignments."""
    if isinstance(params, list | tuple):
        return list(map(str, params))
    if not isinstance(params, Mapping):
        return _SEPARATOR.split(str(params))
    assignments = []
    for name, value in params.items():
        if isinstance(value, Mapping):
            assignments += [f"{name}.{assignment}" for assignment in _list_assignments(value)]
        else:
            assignments.append(
                f"{name}={format_setting_value(tuple(value) if isinstance(value, list) else value)}"
            )
    return assignments
