"""Correlations and quantile means within each row of a matrix. A row is one cross-section, usually a date."""

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.ranks import FloatMatrix, SortedMatrix

# A cross-section with fewer symbols is not ranked.
MIN_SYMBOL_COUNT = 3
# Temporary arrays of this size stay in the CPU's cache, and are reused without page faults.
_BLOCK_CELL_COUNT = 2**16


def count_cells(cells: BoolArray) -> NDArray[np.int32]:
    """Return the number of true `cells` in each row."""
    return cells.sum(axis=1, dtype=np.int32)


def centre_rows(values: FloatMatrix, cells: BoolArray) -> Floats:
    """Return `values` less the mean of each row's `cells`. The other cells are 0."""
    centred = np.where(cells, values, np.float64(0))
    centred -= (centred.sum(axis=1) / np.maximum(count_cells(cells), 1))[:, None]
    centred *= cells
    return centred


def correlate_rows(first: Floats, second: Floats, cell_counts: NDArray[np.int32]) -> Floats:
    """Return the correlation of each row of two matrices that are centred on 0 within each row.

    It is 0 if either row is constant, and NaN if `cell_counts` is below `MIN_SYMBOL_COUNT`.
    """
    covariance, first_variance, second_variance = (
        np.vecdot(*pair) for pair in ((first, second), (first, first), (second, second))
    )
    scale = np.sqrt(first_variance) * np.sqrt(second_variance)
    correlations = np.divide(covariance, scale, out=np.zeros(len(scale)), where=scale > 0)
    return np.where(cell_counts >= MIN_SYMBOL_COUNT, correlations, np.nan)


def compute_rank_correlations(
    first: SortedMatrix, second: SortedMatrix, cells: BoolArray | None = None
) -> Floats:
    """Return each row's Spearman correlation over the `cells` that are known in both matrices."""
    is_ranked = first.is_known & second.is_known
    if cells is not None:
        is_ranked &= cells
    correlations = np.empty(len(is_ranked))
    block_length = max(_BLOCK_CELL_COUNT // is_ranked.shape[1], 1)
    for start in range(0, len(is_ranked), block_length):
        rows = slice(start, start + block_length)
        block = is_ranked[rows]
        correlations[rows] = correlate_rows(
            first.compute_ranks(block, rows), second.compute_ranks(block, rows), count_cells(block)
        )
    return correlations


def assign_quantiles(ranks: Floats, cells: BoolArray, quantile_count: int) -> NDArray[np.int8]:
    """Return the quantile of each of `cells` from its centred rank, starting at 0 for the lowest ranks.

    Other cells, and rows with too few cells, get -1.
    """
    counts = count_cells(cells)[:, None]
    divisors = np.maximum(counts, 1)
    quantiles = ((ranks + divisors / 2) * quantile_count / divisors).astype(np.int8)
    return np.where(cells & (counts >= MIN_SYMBOL_COUNT), quantiles, np.int8(-1))


def compute_quantile_means(quantiles: NDArray[np.int8], values: FloatMatrix, quantile_count: int) -> Floats:
    """Return the row x quantile means of `values`, which are NaN where a quantile is empty."""
    shape = (len(quantiles), quantile_count + 1)
    # The first bin of each row collects the cells without a quantile.
    bins = (quantiles + (1 + shape[1] * np.arange(shape[0]))[:, None]).ravel()
    sums, counts = (
        np.bincount(bins, weights, shape[0] * shape[1]).reshape(shape)[:, 1:]
        for weights in (values.ravel(), None)
    )
    return sums / np.where(counts > 0, counts, np.nan)


def average_known(values: FloatMatrix) -> Floats:
    """Return the mean along the first axis without NaN. It is NaN, with no warning, if all values are."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0, dtype=np.float64) / np.where(counts > 0, counts, np.nan)
