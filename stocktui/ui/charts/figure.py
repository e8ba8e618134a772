"""The data model of a chart. Every series has one value per label; NaN or None leaves a gap.

The x coordinate is the row index, so non-trading days take up no width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Values = Sequence[float | None]


@dataclass(frozen=True)
class Series:
    """A plotted sequence of values. `role` is its style role."""

    label: str
    values: Values
    role: str
    plot_type: Literal["line", "dots", "columns"] = "line"


@dataclass(frozen=True)
class Band:
    """A shaded interval between `low` and `high`."""

    label: str
    low: Values
    high: Values


@dataclass(frozen=True)
class Candles:
    open: Values
    high: Values
    low: Values
    close: Values


@dataclass(frozen=True)
class Figure:
    """The content of a chart.

    `labels` are the x-axis labels, one per row. They are dates unless `x_axis_name` names the axis.
    `format` is the format specification of values, `reference_level` is the value of a horizontal line, and
    `window` is the number of trailing rows that are visible initially (by default, all).
    """

    labels: Sequence[str]
    series: Sequence[Series] = ()
    band: Band | None = None
    candles: Candles | None = None
    format: str = ",.2f"
    reference_level: float | None = None
    window: int | None = None
    x_axis_name: str = ""
    title: str = ""
