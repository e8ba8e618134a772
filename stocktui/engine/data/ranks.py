"""Ranks within each row of a matrix, for factors, features and evaluation.

A matrix row is one cross-section, usually a date. Ties get their mean rank, and a value that is not finite
has no rank.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, Floats, Floats32, Rows

type FloatMatrix = NDArray[np.floating[Any]]


class CrossSectionLayout:
    """Maps one value per table row to a matrix whose row `section_indices[i]` holds value `i`.

    Each cross-section is packed to the left, so a column does not belong to one symbol.
    """

    def __init__(self, section_indices: NDArray[np.integer[Any]], section_count: int) -> None:
        order, counts = _sort_by_section(section_indices, section_count)
        self.shape = (section_count, max(int(counts.max(initial=0)), 1))
        padding = self.shape[1] * np.arange(section_count) - (np.cumsum(counts) - counts)
        self.cell_indices = np.empty(len(order), np.intp)
        self.cell_indices[order] = np.arange(len(order)) + np.repeat(padding, counts)

    def to_matrix[T: np.generic](self, values: NDArray[T], fill_value: Any = np.nan) -> NDArray[T]:
        cells = np.full(self.shape[0] * self.shape[1], fill_value, values.dtype)
        cells[self.cell_indices] = values
        return cells.reshape(self.shape)

    def to_rows[T: np.generic](self, matrix: NDArray[T]) -> NDArray[T]:
        return matrix.take(self.cell_indices)


def split_by_section(section_indices: NDArray[np.integer[Any]], section_count: int) -> list[Rows]:
    """Return the ascending table rows of each section. Row `i` belongs to `section_indices[i]`."""
    order, counts = _sort_by_section(section_indices, section_count)
    return np.split(order, np.cumsum(counts)[:-1])


def _sort_by_section(section_indices: NDArray[np.integer[Any]], section_count: int) -> tuple[Rows, Rows]:
    """Return the table rows in the order of their sections, and each section's row count."""
    counts = np.bincount(section_indices, minlength=section_count)
    # NumPy's stable sort is a radix sort on small integers.
    return np.argsort(section_indices.astype(np.min_scalar_type(section_count)), kind="stable"), counts


def rank_rows(values: FloatMatrix) -> Floats32:
    """Return the rank of each of `values` within its row, from 1 for the lowest, or NaN."""
    row_count, width = values.shape
    order, is_tied = _sort_rows(values)
    sorted_ranks = np.tile(np.arange(1, width + 1, dtype=np.float32), row_count)
    is_repeat = np.zeros(values.size + 1, bool)
    is_repeat[:-1].reshape(values.shape)[:, 1:] = is_tied
    first_cells, last_cells = np.flatnonzero(is_repeat[1:] != is_repeat[:-1]).reshape(-1, 2).T
    means = (sorted_ranks.take(first_cells) + sorted_ranks.take(last_cells)) / 2
    sorted_ranks[is_repeat[1:] | is_repeat[:-1]] = np.repeat(means, last_cells - first_cells + 1)
    ranks = np.empty(values.shape, np.float32)
    order += width * np.arange(row_count)[:, None]
    ranks.ravel()[order.ravel()] = sorted_ranks
    ranks[~np.isfinite(values)] = np.nan
    return ranks


def compute_percentile_ranks(values: FloatMatrix) -> Floats:
    """Return `rank_rows(values)` divided by the number of finite `values` in each row."""
    percentiles: Floats = rank_rows(values) / np.isfinite(values).sum(axis=1, keepdims=True).clip(1)
    return percentiles


class SortedMatrix:
    """A matrix whose rows are sorted once, so that any subset of its cells can be ranked in linear time."""

    def __init__(self, values: FloatMatrix) -> None:
        self.is_known = np.isfinite(values)
        row_count, width = values.shape
        position_type = np.min_scalar_type(width)
        self._row_starts = width * np.arange(row_count)[:, None]
        order, is_tied = _sort_rows(values)
        self._order = order.astype(position_type)
        order += self._row_starts
        is_boundary = np.ones((row_count, width + 1), bool)
        is_boundary[:, 1:-1] = ~is_tied
        positions = np.arange(width, dtype=position_type)
        # The sorted positions of the first and the last cell that tie with each cell.
        self._first_ties, self._last_ties = np.empty((2, row_count, width), position_type)
        self._first_ties.ravel()[order] = np.maximum.accumulate(positions * is_boundary[:, :-1], axis=1)
        distances = np.maximum.accumulate(positions * is_boundary[:, :0:-1], axis=1)
        self._last_ties.ravel()[order] = width - 1 - distances[:, ::-1]

    def compute_ranks(self, cells: BoolArray, rows: slice = slice(None)) -> Floats:
        """Rank `cells`, whose values must be known, among themselves.

        The ranks are centred on 0 within each row, and the other cells are 0. `cells` covers only `rows`.
        """
        row_starts = self._row_starts[: len(cells)]
        counts = np.zeros(cells.size + 1, np.int32)
        np.cumsum(cells.take(self._order[rows] + row_starts), dtype=np.int32, out=counts[1:])
        doubled_ranks = counts.take(self._first_ties[rows] + row_starts)
        doubled_ranks += counts[1:].take(self._last_ties[rows] + row_starts)
        row_counts = counts[:: cells.shape[1], None]
        doubled_ranks -= row_counts[:-1] + row_counts[1:]
        doubled_ranks *= cells
        return doubled_ranks * 0.5


def _sort_rows(values: FloatMatrix) -> tuple[Rows, BoolArray]:
    """Return the column order of each row, and whether each sorted value after the first repeats the last.

    Values that are not finite sort last, and tie with each other.
    """
    row_count, width = values.shape
    if values.itemsize > 4 or width > 2 ** (8 * values.itemsize):
        # NumPy's vectorised sort falls back to a slower one if there is a NaN.
        keys = np.where(np.isfinite(values), values, np.inf)
        order = np.argsort(keys)
        sorted_keys = keys.take(order + width * np.arange(row_count)[:, None])
    else:
        # NumPy sorts integers several times as fast as it argsorts, so each key is packed with its column.
        bit_count = 8 * values.itemsize
        packed = _build_sort_keys(values).astype(f"u{2 * values.itemsize}", order="C") << bit_count
        packed |= np.arange(width, dtype=packed.dtype)
        packed.sort()
        order, sorted_keys = (packed & (2**bit_count - 1)).astype(np.intp), packed >> bit_count
    return order, sorted_keys[:, 1:] == sorted_keys[:, :-1]


def _build_sort_keys(values: FloatMatrix) -> NDArray[Any]:
    """Return unsigned integers in the order of `values`. A value that is not finite gets the greatest one."""
    bit_count, signed_type = 8 * values.itemsize, np.dtype(f"i{values.itemsize}")
    bits, limits = values.view(signed_type), np.iinfo(signed_type)
    magnitudes, signs = bits & limits.max, bits >> (bit_count - 1)
    keys = (magnitudes ^ signs) - signs
    keys[magnitudes >= np.array(np.inf, values.dtype).view(signed_type)] = limits.max
    return (keys ^ limits.min).view(f"u{values.itemsize}")
