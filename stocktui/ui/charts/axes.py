"""Mapping of values and row indices to chart coordinates, and axis labels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeGuard

from rich.cells import cell_len

from stocktui.engine.core.text import round_tick_step
from stocktui.ui.styles import to_single_line

# Larger values could overflow the range arithmetic. No price or score comes close.
MAX_MAGNITUDE = 1e100
_MARGIN_FRACTION = 0.02
_MIN_TICK_INTERVALS = 5
# Beyond these limits, tick labels use scientific notation.
_MAX_FIXED_POINT_DECIMALS = 6
_MAX_FIXED_POINT_MAGNITUDE = 1e10
# Spacing between x-axis labels, in cells.
_TARGET_LABEL_GAP = 7
_MIN_LABEL_GAP = 2


def is_drawable(value: float | None) -> TypeGuard[float]:
    """Return False for None, NaN, infinity and magnitudes of `MAX_MAGNITUDE` or more."""
    return value is not None and -MAX_MAGNITUDE < value < MAX_MAGNITUDE


@dataclass(frozen=True)
class Scale:
    """A linear y axis from `low` to `high`."""

    low: float
    high: float

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Self:
        """Return a scale that covers `values` with a margin. Its range is never empty."""
        values = list(values) or [0]
        low, high = min(values), max(values)
        magnitude = max(abs(low), abs(high))
        is_constant = high - low <= max(magnitude, 1e-3) * 1e-9
        margin = magnitude * 0.01 + 1e-3 if is_constant else (high - low) * _MARGIN_FRACTION
        return cls(low - margin, high + margin)

    def to_fraction(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def to_line_index(self, value: float, height: int) -> int:
        """Return the line of `value` in a plot of `height` lines. Line 0 is at the top."""
        return height - 1 - min(int(self.to_fraction(value) * height), height - 1)

    def get_ticks(self, height: int, value_format: str) -> dict[int, str]:
        """Return the labels of round values by line index, with just enough decimals to be distinct.

        The labels are percentages if `value_format` is a percentage format.
        """
        step = round_tick_step((self.high - self.low) / max(height / 2, _MIN_TICK_INTERVALS))
        is_percent = value_format.endswith("%")
        decimals = max(0, -math.floor(math.log10(step) + 1e-9) - (2 if is_percent else 0))
        if decimals <= _MAX_FIXED_POINT_DECIMALS and max(-self.low, self.high) < _MAX_FIXED_POINT_MAGNITUDE:
            tick_format = f",.{decimals}{'%' if is_percent else 'f'}"
        else:
            tick_format = ".3g"
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = (multiple * step for multiple in multiples)
        return {self.to_line_index(value, height): format(value, tick_format) for value in values}


@dataclass(frozen=True)
class Viewport:
    """The x axis: data rows from `start` to `stop` (exclusive), spread evenly over `width` columns."""

    start: int
    stop: int
    width: int

    @property
    def rows(self) -> range:
        return range(self.start, self.stop)

    def to_fraction(self, row: int) -> float:
        return (row - self.start + 0.5) / len(self.rows)

    def to_column(self, row: int) -> int:
        return int(self.to_fraction(row) * self.width)

    def get_row_at_column(self, column: int) -> int:
        row = self.start + int((column + 0.5) / self.width * len(self.rows))
        return min(max(row, self.start), self.stop - 1)

    def format_axis_labels(self, labels: Sequence[str]) -> str:
        """Return the x-axis line: as many evenly spaced `labels` as fit, each centred under its row."""
        last_row, row_count = self.stop - 1, len(self.rows)
        label_width = max(cell_len(to_single_line(labels[row])) for row in (self.start, last_row))
        interval_count = max(self.width // (label_width + _TARGET_LABEL_GAP), 1)
        step = math.ceil((row_count - 1) / interval_count) or 1
        # The last row is always a candidate, so rows within 3/4 of a step of it are skipped.
        labelled_rows = [*self.rows[: row_count - 1 - step * 3 // 4 : step], last_row]
        line = ""
        for row in labelled_rows:
            label = to_single_line(labels[row])
            left = min(max(self.to_column(row) - cell_len(label) // 2, 0), self.width - cell_len(label))
            gap = left - cell_len(line)
            if gap >= (_MIN_LABEL_GAP if line else 0):
                line += " " * gap + label
        return line
