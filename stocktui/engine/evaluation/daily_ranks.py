"""Cross-sectional ranks within each date, and the daily statistics that are computed from them."""

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.ranks import CrossSectionLayout, SortedMatrix
from stocktui.engine.evaluation.row_statistics import (
    MIN_SYMBOL_COUNT,
    assign_quantiles,
    average_known,
    compute_quantile_means,
    compute_rank_correlations,
    count_cells,
)


class SortedColumn(SortedMatrix):
    """One of `values` per table row, arranged by date as `layout` specifies."""

    def __init__(self, values: Floats, layout: CrossSectionLayout) -> None:
        super().__init__(layout.to_matrix(values))
        self.values = values
        self.layout = layout
        self.date_count = layout.shape[0]


def compute_daily_rank_ic(
    scores: SortedColumn, returns: SortedColumn, rows: BoolArray | None = None
) -> Floats:
    """Return each date's Spearman correlation over the `rows` that have both a score and a return.

    It is 0 on a date whose scores or returns are all tied, and NaN on a date with too few symbols.
    """
    cells = None if rows is None else scores.layout.to_matrix(rows, False)
    return compute_rank_correlations(scores, returns, cells)


def are_scores_tied(scores: SortedColumn, returns: SortedColumn) -> bool:
    """Return whether some date has enough symbols to rank, and all scores are equal on every such date."""
    is_ranked = scores.is_known & returns.is_known
    has_enough = count_cells(is_ranked) >= MIN_SYMBOL_COUNT
    return bool(has_enough.any()) and not scores.compute_ranks(is_ranked)[has_enough].any()


def compute_quantile_returns(scores: SortedColumn, returns: SortedColumn, quantile_count: int) -> list[float]:
    """Return each score quantile's mean return, averaged within each date and then over the dates.

    The first quantile has the lowest scores. One that is empty on every date has NaN.
    """
    is_ranked = scores.is_known & returns.is_known
    quantiles = assign_quantiles(scores.compute_ranks(is_ranked), is_ranked, quantile_count)
    return_matrix = returns.layout.to_matrix(returns.values)
    return average_known(compute_quantile_means(quantiles, return_matrix, quantile_count)).tolist()
