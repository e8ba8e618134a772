"""The factors that the settings `expressions` and `libraries` add to a run's features."""

from collections.abc import Collection

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.expressions.syntax import Factor

#: At most this many of a run's `expressions` are exempt from feature elimination.
MAX_PINNED_COUNT = 8


def list_expression_names(config: RunConfig) -> list[str]:
    """Return the names of the user's own factors, without those of the built-in libraries."""
    return [factor.name for factor in load_factors(config.expressions)]


def list_factor_names(config: RunConfig) -> list[str]:
    return [factor.name for factor in load_factors(config.expressions, config.libraries)]


def select_pinned_factors(config: RunConfig, ranking: list[str]) -> list[str]:
    """Return the user's own factors that every model reads. `ranking` is in order of importance."""
    names = set(list_expression_names(config))
    return [name for name in ranking if name in names][:MAX_PINNED_COUNT]


def list_screened_names(config: RunConfig) -> tuple[str, ...]:
    """Return `config.features` and the fields that its factors read, or nothing if it reads every column."""
    field_names = [name for factor in load_factors(config.expressions) for name in sorted(factor.field_names)]
    return (*config.features, *field_names) if config.features else ()


def load_user_factors(config: RunConfig, existing_names: Collection[str]) -> list[Factor]:
    """Return the factors to add to the features `existing_names`, which take precedence over a library's."""
    for name in list_expression_names(config):
        if name in existing_names:
            raise InputError(f"The run already has a feature named {name}. Give the expression another name.")
    factors = load_factors(config.expressions, config.libraries)
    return [factor for factor in factors if factor.name not in existing_names]


def add_user_factors(features: pd.DataFrame, bars: Bars, config: RunConfig) -> pd.DataFrame:
    """Return the `features` of a single symbol's `bars`, followed by the unscaled values of its factors."""
    if not (factors := load_user_factors(config, set(features.columns))):
        return features
    for factor in factors:
        if factor.is_cross_sectional:
            raise InputError(
                f"The factor {factor.name} compares a day's members, so it needs --universe or --pooled."
            )
    return pd.concat([features, evaluate_symbol_factors(bars, factors)], axis=1)


def evaluate_symbol_factors(bars: Bars, factors: list[Factor]) -> pd.DataFrame:
    values = FactorEvaluator([bars], cache_bytes=0).evaluate_all(factors)
    return pd.DataFrame(values, bars.frame.index, [factor.name for factor in factors])
