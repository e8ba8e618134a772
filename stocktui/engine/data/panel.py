"""Alignment of symbols and dates, shared by features, evaluation and backtests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import BoolArray, DateArray, Rows


@dataclass(frozen=True, eq=False)
class Panel:
    """A date x symbol grid, and the cells of that grid that have a bar.

    Each such cell is a row. Rows are ordered by symbol and then by date, so one symbol's rows are contiguous.
    Row `i` is the cell `(date_indices[i], symbol_indices[i])`. Values are stored as one array element
    per row, and `to_matrix` expands them to the grid.
    """

    dates: DateArray
    symbols: tuple[str, ...]
    date_indices: Rows
    symbol_indices: Rows

    @classmethod
    def from_bar_dates(cls, dates_by_symbol: Mapping[str, DateArray]) -> Self:
        """Build a panel from each symbol's ascending bar dates, in the order of `dates_by_symbol`."""
        row_counts = [len(dates) for dates in dates_by_symbol.values()]
        dates, date_indices = _factorize_dates(np.concatenate(list(dates_by_symbol.values())))
        symbol_indices = np.repeat(np.arange(len(row_counts)), row_counts)
        return cls(dates, tuple(dates_by_symbol), date_indices, symbol_indices)

    @classmethod
    def from_keys(cls, symbols: pd.Series, dates: DateArray) -> tuple[Self, Rows]:
        """Return the panel of the distinct (symbol, date) keys, with sorted symbols, and each key's row."""
        key_symbol_indices, unique_symbols = pd.factorize(symbols, sort=True)
        return cls._from_symbol_indices(tuple(unique_symbols), key_symbol_indices, dates)

    @classmethod
    def from_union(cls, panels: Sequence[Self]) -> tuple[Self, Rows]:
        """Return the panel of the distinct rows of `panels`, and the index there of each of their rows.

        The result has sorted symbols, and only the symbols and dates that have a row.
        """
        used_symbols = [
            np.array(panel.symbols, object)[np.flatnonzero(np.diff(panel.symbol_offsets))] for panel in panels
        ]
        symbols = pd.Index(sorted(set(np.concatenate(used_symbols))), dtype=object)
        symbol_indices = [
            symbols.get_indexer(pd.Index(panel.symbols))[panel.symbol_indices] for panel in panels
        ]
        dates = np.concatenate([panel.dates[panel.date_indices] for panel in panels])
        return cls._from_symbol_indices(tuple(symbols), np.concatenate(symbol_indices), dates)

    @classmethod
    def _from_symbol_indices(
        cls, symbols: tuple[str, ...], key_symbol_indices: Rows, dates: DateArray
    ) -> tuple[Self, Rows]:
        unique_dates, key_date_indices = _factorize_dates(dates)
        key_cells = key_symbol_indices * len(unique_dates) + key_date_indices
        # Marking the cells of the grid is several times as fast as hashing or sorting the keys.
        has_key = np.zeros(len(symbols) * len(unique_dates), bool)
        has_key[key_cells] = True
        key_rows = np.cumsum(has_key)[key_cells] - 1
        symbol_indices, date_indices = np.divmod(np.flatnonzero(has_key), max(len(unique_dates), 1))
        return cls(unique_dates, symbols, date_indices, symbol_indices), key_rows

    def __len__(self) -> int:
        return len(self.date_indices)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.symbols)

    @cached_property
    def row_dates(self) -> DateArray:
        return self.dates[self.date_indices]

    @cached_property
    def row_cells(self) -> NDArray[np.signedinteger[Any]]:
        """The ascending index of each row in the flattened symbol x date grid, in 32 bits if it fits."""
        cells = self.symbol_indices * len(self.dates)
        cells += self.date_indices
        return cells.astype(np.promote_types(np.min_scalar_type(-np.prod(self.shape) - 1), np.int32))

    @cached_property
    def symbol_offsets(self) -> Rows:
        """The first row of each symbol, followed by the row count."""
        return np.searchsorted(self.symbol_indices, np.arange(len(self.symbols) + 1))

    @cached_property
    def has_bar(self) -> BoolArray:
        """The date x symbol mask of the cells that are rows."""
        return self.to_matrix(np.ones(len(self), bool), False)

    def get_symbol_rows(self, symbol_index: int) -> slice:
        return slice(*self.symbol_offsets[symbol_index : symbol_index + 2].tolist())

    def find_rows(self, symbol_indices: Rows, date_indices: Rows) -> Rows:
        """Return the row of each cell, or -1 where there is none. The two arguments are broadcast."""
        # With a wider type, `searchsorted` would convert all of `row_cells`.
        cells = (symbol_indices * len(self.dates) + date_indices).astype(self.row_cells.dtype)
        rows = np.minimum(self.row_cells.searchsorted(cells), len(self) - 1)
        return np.where((self.row_cells[rows] == cells) & (self.date_indices[rows] == date_indices), rows, -1)

    def shift_rows(self, rows: Rows, offsets: Rows | int) -> Rows:
        """Return `rows + offsets`, clipped to the first and last row of each row's symbol."""
        symbol_indices = self.symbol_indices[rows]
        first_rows, last_rows = self.symbol_offsets[:-1], self.symbol_offsets[1:] - 1
        return np.clip(rows + offsets, first_rows[symbol_indices], last_rows[symbol_indices])

    def select_rows(self, rows: BoolArray | slice) -> Self:
        """Return a panel on the same grid that has only `rows`."""
        return type(self)(self.dates, self.symbols, self.date_indices[rows], self.symbol_indices[rows])

    def to_matrix[T: np.generic](self, values: NDArray[T], fill_value: Any = np.nan) -> NDArray[T]:
        """Expand one value per row to date x symbol, with `fill_value` in the cells that have no bar."""
        matrix = np.full((*self.shape, *values.shape[1:]), fill_value, values.dtype)
        matrix[self.date_indices, self.symbol_indices] = values
        return matrix

    def find_latest_rows(self, dates: DateArray) -> Rows:
        """Return, for `dates` x symbol, the symbol's last row on or before the date, or -1 if it has none."""
        latest_rows = np.maximum.accumulate(self.to_matrix(np.arange(len(self)), -1))
        padded_rows = np.vstack([np.full(len(self.symbols), -1), latest_rows])
        return padded_rows[np.searchsorted(self.dates, dates, "right")]


def _factorize_dates(dates: DateArray) -> tuple[DateArray, Rows]:
    """Return the sorted distinct `dates`, and the index of each element among them."""
    date_indices, unique_dates = pd.factorize(dates.astype("datetime64[D]").view(np.int64), sort=True)
    return unique_dates.view("datetime64[D]"), date_indices
