"""The next forecast of each symbol, with its rank and its verdicts."""

from typing import cast

import pandas as pd

from stocktui.engine.core.prediction_schema import FORECAST_COLUMNS
from stocktui.engine.core.serialization import to_json_records
from stocktui.engine.reporting.summary_tables import (
    TextTable,
    build_forecast_table,
    build_member_forecast_table,
)
from stocktui.engine.storage.summary_schema import ForecastRow, RunSummary

_COLUMNS = ["symbol", "date", "origin_date", "horizon", "model", *FORECAST_COLUMNS]
_MIN_RANKED_SYMBOLS = 2


def build_forecast_rows(
    next_table: pd.DataFrame, model: str, summary: RunSummary | None = None, pool: pd.DataFrame | None = None
) -> list[ForecastRow]:
    """Return one JSON-safe row per symbol of `next_table`, ordered by rank and then by symbol.

    Only symbols with a score from the latest origin date are ranked, since a suspended symbol's is stale.
    With `summary`, each row has the symbol's `verdicts`.

    `pool` is the run's own table of next forecasts. No row is ranked if `next_table` lacks a symbol that
    was ranked in `pool`, or has only one symbol to rank.
    """
    table = next_table.loc[next_table["model"] == model]
    is_provisional = table.get("provisional", False)
    table = table.reindex(columns=_COLUMNS)
    scores = table["score"].where(table["origin_date"] == table["origin_date"].max())
    if scores.count() < _MIN_RANKED_SYMBOLS or (pool is not None and not _covers_pool(table, pool)):
        scores = pd.Series(float("nan"), index=table.index)
    table = table.assign(
        p_big_move=table["p_big_fall"] + table["p_big_rise"],
        rank=scores.rank(ascending=False, method="min").astype("Int64"),
        provisional=is_provisional,
    )
    rows = cast(list[ForecastRow], to_json_records(table.sort_values(["rank", "symbol"])))
    if summary is not None:
        for row in rows:
            row["verdicts"] = summary["symbols"].get(row["symbol"], {})
    return rows


def build_next_table(
    next_table: pd.DataFrame, summary: RunSummary, pool: pd.DataFrame | None = None
) -> TextTable:
    """Return the primary model's forecasts as text. The parameters are those of `build_forecast_rows`."""
    rows = build_forecast_rows(next_table, summary["headline"], pool=pool)
    return build_member_forecast_table(rows) if "universe" in summary else build_forecast_table(rows)


def _covers_pool(table: pd.DataFrame, pool: pd.DataFrame) -> bool:
    active_symbols = pool.loc[pool["origin_date"] == pool["origin_date"].max(), "symbol"]
    return set(active_symbols) <= set(table["symbol"])
