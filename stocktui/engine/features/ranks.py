"""Ranks across the members of each date."""

from itertools import batched

import numpy as np

from stocktui.engine.arrays import Rows
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.ranks import FloatMatrix, rank_rows, split_by_section

# The number of values that are ranked at once, so that the temporary arrays stay in the CPU cache.
_BATCH_CELLS = 1 << 16


def compute_standard_ranks(values: FloatMatrix) -> FloatMatrix:
    """Return the ranks within each row of `values`, scaled to mean 0 and variance 1, in the same type.

    Ties get their mean rank. A value that is not finite is excluded, and its rank is NaN.
    """
    ranks = rank_rows(values) - 0.5
    ranks /= np.maximum(np.isfinite(values).sum(axis=1, keepdims=True, dtype=np.float32), 1)
    return ((ranks - 0.5) * 12**0.5).astype(values.dtype)


def rank_by_date(panel: Panel, values: FloatMatrix, thread_count: int = 1) -> None:
    """Replace each column of the row x column matrix `values` by its standard ranks within each date."""
    dates_by_size: dict[int, list[Rows]] = {}
    for rows in split_by_section(panel.date_indices, len(panel.dates)):
        dates_by_size.setdefault(len(rows), []).append(rows)

    def rank_dates(rows: Rows) -> None:
        series = np.ascontiguousarray(values[rows].transpose(0, 2, 1))
        ranks = compute_standard_ranks(series.reshape(-1, rows.shape[1]))
        values[rows] = ranks.reshape(series.shape).transpose(0, 2, 1)

    batches = (
        np.array(batch)
        for size, dates in dates_by_size.items()
        if size and values.size
        for batch in batched(dates, max(_BATCH_CELLS // (size * values.shape[1]), 1), strict=False)
    )
    list(map_ahead(rank_dates, batches, thread_count))
