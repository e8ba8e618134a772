"""Synthetic predictions of a universe run, with the tradable returns that follow its scores."""

import numpy as np
import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import PREDICTION_COLUMNS
from stocktui.engine.evaluation.ranking_inputs import TRADABLE_RETURN_COLUMNS

UNIVERSE_CONFIG = RunConfig.from_settings(universe="members.csv")


def build_universe_tables(signals, day_count=300, symbol_count=30, seed=0):
    """Return a predictions table and its tradable returns table.

    `signals` has each model's correlation with the tradable one-day return. A tenth of the rows are not
    members, and some actual and tradable returns are unknown.
    """
    rng = np.random.default_rng(seed)
    sessions = pd.bdate_range("2015-06-01", periods=day_count + 1)
    shocks = rng.standard_normal((symbol_count, day_count + max(TRADABLE_RETURN_COLUMNS)))
    row_count = symbol_count * day_count
    keys = {
        "symbol": np.repeat([f"S{index:03}" for index in range(symbol_count)], day_count),
        "date": np.tile(sessions[1:], symbol_count),
    }

    def drop_some(values):
        return np.where(rng.random(row_count) < 0.03, np.nan, values)

    tradable = pd.DataFrame(keys)
    for horizon, column in TRADABLE_RETURN_COLUMNS.items():
        returns = sum(shocks[:, offset : offset + day_count] for offset in range(horizon))
        # Rounding creates ties.
        tradable[column] = drop_some((0.02 * returns).round(3).ravel())
    rows = pd.DataFrame(keys).assign(
        origin_date=np.tile(sessions[:-1], symbol_count),
        horizon=1,
        fold=0,
        actual_return=drop_some(0.02 * rng.standard_normal(row_count)),
        actual_close=rng.uniform(20, 30, row_count),
    )
    is_member = rng.random(row_count) < 0.9
    tables = []
    for model, signal in signals.items():
        noise = np.sqrt(1 - signal**2) * rng.standard_normal(row_count)
        scores = (signal * shocks[:, :day_count].ravel() + noise).round(2)
        tables.append(rows.assign(model=model, score=scores)[is_member])
    return pd.concat(tables, ignore_index=True).reindex(columns=PREDICTION_COLUMNS), tradable[is_member]
