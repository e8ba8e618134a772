"""The intermediate representation of one symbol's rows, between a parsed table and `Bars`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from stocktui.engine.arrays import BoolArray, DateArray, Floats
from stocktui.engine.config.data import DataSettings

type LineNumbers = npt.NDArray[np.signedinteger[Any]]

OHLC_ROLES = ("open", "high", "low", "close")

# Properties of a whole series are inferred from this many first rows, so that newer rows cannot change them.
INFERENCE_ROW_COUNT = 260


@dataclass(frozen=True)
class RawBars:
    """One symbol's rows, ordered by date and then by line number.

    `values` maps each column role that the source has, such as "close", to its values. Indexing with any
    other role returns NaN for every row. `is_unadjusted` means that the format guarantees that `adj_factor`
    is not yet applied to the prices.
    """

    symbol: str
    dates: DateArray
    timestamps: npt.NDArray[np.int64]
    line_numbers: LineNumbers
    values: dict[str, Floats]
    extra_columns: dict[str, Floats]
    name: str = ""
    notes: tuple[str, ...] = ()
    is_unadjusted: bool = False

    def __len__(self) -> int:
        return len(self.dates)

    def __getitem__(self, role: str) -> Floats:
        return self.values[role] if role in self.values else np.full(len(self), np.nan)

    def select_rows(self, selection: BoolArray | slice) -> Self:
        return replace(
            self,
            dates=self.dates[selection],
            timestamps=self.timestamps[selection],
            line_numbers=self.line_numbers[selection],
            values={role: column[selection] for role, column in self.values.items()},
            extra_columns={name: column[selection] for name, column in self.extra_columns.items()},
        )

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes)) if notes else self


def get_date_range_mask(rows: RawBars, settings: DataSettings) -> BoolArray:
    """Return the mask of the rows from `settings.start` to `settings.end`, both inclusive.

    Only these rows cause errors and notes.
    """
    in_range = np.ones(len(rows), bool)
    if settings.start:
        in_range &= rows.dates >= np.datetime64(settings.start)
    if settings.end:
        in_range &= rows.dates <= np.datetime64(settings.end)
    return in_range


def lag_values(values: Floats) -> Floats:
    """Return each row's previous value, and NaN for the first row."""
    return np.concatenate([[np.nan], values[:-1]])[: len(values)]


def find_runs(mask: BoolArray, min_length: int = 1) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of at least `min_length` true values."""
    padded = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    starts, stops = edges[::2], edges[1::2]
    is_long = stops - starts >= min_length
    return list(zip(starts[is_long].tolist(), stops[is_long].tolist(), strict=True))
