"""The scores of a predictions table, aligned with the returns on which a ranking is judged."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, Floats, to_date_array
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import REVERSAL
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.ranks import CrossSectionLayout
from stocktui.engine.evaluation.daily_ranks import SortedColumn
from stocktui.engine.evaluation.pivoted_predictions import PivotedPredictions

# The holding periods, in sessions, of the tradable returns, with their columns in a tradable returns table.
# That table has one row for each `symbol` and forecast `date`.
TRADABLE_RETURN_COLUMNS = {horizon: f"return_{horizon}" for horizon in (1, 2, 3, 5, 10, 20)}


@dataclass(frozen=True, eq=False, kw_only=True)
class RankingInputs:
    """Scores and returns, with one element for each row of `panel`.

    - `forecast_returns`: the returns that were forecast, which start before a trade is possible.
    - `tradable_returns`: by horizon.
    - `verdict_returns`: those that decide the verdict. In a universe they are the tradable one-day returns.
      In a plain pool they are the forecast returns delayed until they can be traded.
      Each spans `verdict_horizon` sessions.
    - `execution`: the price, "open" or "close", at which the tradable returns start.
    """

    panel: Panel
    scores: dict[str, SortedColumn]
    forecast_returns: SortedColumn
    tradable_returns: dict[int, SortedColumn]
    verdict_returns: SortedColumn
    verdict_horizon: int
    execution: str

    @classmethod
    def from_pivoted(
        cls,
        pivoted: PivotedPredictions,
        config: RunConfig,
        tradable_table: pd.DataFrame | None = None,
        excluded_symbols: Collection[str] = (),
    ) -> Self:
        """Select the rows of `pivoted` that have a score.

        Without `tradable_table`, the delayed forecast returns stand for the tradable returns.
        """
        all_scores = {
            model: columns["score"] for model, columns in pivoted.forecasts.items() if "score" in columns
        }
        is_scored = np.zeros(len(pivoted.panel), bool)
        for values in all_scores.values():
            is_scored |= ~np.isnan(values)
        is_scored &= ~pd.Index(pivoted.panel.symbols).isin(excluded_symbols)[pivoted.panel.symbol_indices]
        # The union omits the symbols and dates that have no scored row, and keeps the order of the rows.
        panel, _ = Panel.from_union([pivoted.panel.select_rows(is_scored)])

        layout = CrossSectionLayout(panel.date_indices, len(panel.dates))

        def sort_column(values: Floats) -> SortedColumn:
            return SortedColumn(values, layout)

        scores = {
            model: sort_column(scored_values.astype(float))
            for model, values in all_scores.items()
            if not np.isnan(scored_values := values[is_scored]).all()
        }
        actual_returns = pivoted.actual_return[is_scored]
        delayed_returns = sort_column(_delay_returns(actual_returns, panel, config))
        tradable_returns = {config.horizon: delayed_returns}
        execution = config.target
        if tradable_table is not None:
            execution = config.execution
            tradable_returns = {
                horizon: sort_column(values)
                for horizon, values in _align_tradable_returns(tradable_table, panel).items()
            }
        # Only a stored pool of per-window models lacks the baseline. Its verdict is on the delayed returns.
        is_tradable = bool(config.universe) or REVERSAL in scores
        verdict_horizon = min(tradable_returns) if is_tradable else config.horizon
        return cls(
            panel=panel,
            scores=scores,
            forecast_returns=sort_column(actual_returns),
            tradable_returns=tradable_returns,
            verdict_returns=tradable_returns[verdict_horizon] if is_tradable else delayed_returns,
            verdict_horizon=verdict_horizon,
            execution=execution,
        )

    def get_symbol_mask(self, symbols: Collection[str]) -> BoolArray:
        """Return which rows belong to one of `symbols`."""
        return pd.Index(self.panel.symbols).isin(symbols)[self.panel.symbol_indices]


def _delay_returns(actual_returns: Floats, panel: Panel, config: RunConfig) -> Floats:
    """A forecast made at the close can be traded one row later, unless its target starts at the next open."""
    if config.target == "open":
        return actual_returns
    rows = np.arange(len(panel))
    next_rows = panel.shift_rows(rows, 1)
    return np.where((next_rows > rows) & np.isfinite(actual_returns), actual_returns[next_rows], np.nan)


def _align_tradable_returns(tradable_table: pd.DataFrame, panel: Panel) -> dict[int, Floats]:
    """Return, by horizon, the tradable return of each row of `panel`, or NaN if the table lacks the row."""
    symbol_indices = pd.Index(panel.symbols).get_indexer(pd.Index(tradable_table["symbol"]))
    date_indices = pd.Index(panel.dates).get_indexer(pd.Index(to_date_array(tradable_table["date"])))
    is_on_grid = (symbol_indices >= 0) & (date_indices >= 0)
    table_rows = np.full(panel.shape, -1, np.int32)
    table_rows[date_indices[is_on_grid], symbol_indices[is_on_grid]] = np.flatnonzero(is_on_grid)
    rows = table_rows[panel.date_indices, panel.symbol_indices]
    # The row -1 selects the appended NaN.
    return {
        horizon: np.append(tradable_table[column].to_numpy(float), np.nan)[rows]
        for horizon, column in TRADABLE_RETURN_COLUMNS.items()
    }
