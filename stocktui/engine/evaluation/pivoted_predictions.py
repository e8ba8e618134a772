"""The predictions table with one row per symbol and date, built from batches of its rows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, DateArray, Floats, Rows, to_date_array
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.narrowing import NarrowFloats, narrow_floats
from stocktui.engine.core.prediction_schema import FORECAST_COLUMNS
from stocktui.engine.data.panel import Panel

#: A predictions table, or consecutive batches of its rows.
type Predictions = pd.DataFrame | Iterable[pd.DataFrame]

_OUTCOME_COLUMNS = ("actual_return", "actual_close")


class _ColumnPart(NamedTuple):
    """One batch's `values` of a column, and the indices of their keys among the keys of all batches."""

    key_indices: NDArray[np.int32]
    values: NarrowFloats


@dataclass(frozen=True, eq=False)
class PivotedPredictions:
    """Outcomes and forecasts, with one element per row of `panel`, whether or not its return is known.

    `forecasts[model]` has only the columns that the model fills, with NaN in the rows that it did not
    forecast. A column has single precision where that is exact.
    """

    panel: Panel
    actual_return: Floats
    actual_close: Floats
    forecasts: dict[str, dict[str, NarrowFloats]]

    @classmethod
    def from_table(cls, predictions: Predictions, config: RunConfig) -> Self:
        """Pivot the rows of `predictions` from `score_start` to `score_end`."""
        panels: list[Panel] = []
        outcome_parts: dict[str, list[_ColumnPart]] = {name: [] for name in _OUTCOME_COLUMNS}
        forecast_parts: dict[str, dict[str, list[_ColumnPart]]] = defaultdict(lambda: defaultdict(list))
        key_count = 0
        for batch in [predictions] if isinstance(predictions, pd.DataFrame) else predictions:
            dates = to_date_array(batch["date"])
            is_scored = get_date_mask(dates, config.score_start, config.score_end)
            panel, panel_rows = Panel.from_keys(batch["symbol"][is_scored], dates[is_scored])
            batch_rows = np.flatnonzero(is_scored)
            key_indices = np.arange(key_count, key_count + len(panel), dtype=np.int32)
            for name, parts in outcome_parts.items():
                outcomes = np.empty(len(panel))
                outcomes[panel_rows] = batch[name].to_numpy(float)[batch_rows]
                parts.append(_ColumnPart(key_indices, outcomes))
            _collect_forecasts(forecast_parts, batch, batch_rows, key_indices[panel_rows])
            panels.append(panel)
            key_count += len(panel)
        panel, key_rows = Panel.from_union(panels)
        actual_return, actual_close = (
            _join_parts(parts, key_rows, len(panel)).astype(float, copy=False)
            for parts in outcome_parts.values()
        )
        forecasts = {
            model: {name: _join_parts(parts, key_rows, len(panel)) for name, parts in columns.items()}
            for model, columns in forecast_parts.items()
        }
        return cls(panel, actual_return, actual_close, forecasts)


def get_date_mask(dates: DateArray, first: date | None, last: date | None) -> BoolArray:
    """Return which `dates` lie from `first` to `last` inclusive. `None` means no bound."""
    return (dates >= np.datetime64(first or date.min)) & (dates <= np.datetime64(last or date.max))


def _collect_forecasts(
    forecast_parts: dict[str, dict[str, list[_ColumnPart]]],
    batch: pd.DataFrame,
    batch_rows: Rows,
    key_indices: NDArray[np.int32],
) -> None:
    """Append each model's non-empty columns on `batch_rows`, whose keys are `key_indices`."""
    columns = {name: batch[name].to_numpy(float) for name in FORECAST_COLUMNS if name in batch}
    model_indices, models = pd.factorize(batch["model"])
    model_indices = model_indices[batch_rows]
    for model_index in pd.unique(model_indices):
        is_model = model_indices == model_index
        model_rows, model_keys = batch_rows[is_model], key_indices[is_model]
        model_parts = forecast_parts[models[model_index]]
        for name, column in columns.items():
            if not np.isnan(values := column[model_rows]).all():
                model_parts[name].append(_ColumnPart(model_keys, narrow_floats(values)))


def _join_parts(parts: list[_ColumnPart], key_rows: Rows, row_count: int) -> NarrowFloats:
    """Return the column that `parts` make up, with NaN in the other rows. `parts` is emptied."""
    column = np.full(row_count, np.nan, np.result_type(*{part.values.dtype for part in parts}))
    while parts:
        key_indices, values = parts.pop()
        column[key_rows[key_indices]] = values
    return column
