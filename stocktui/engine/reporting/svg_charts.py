"""Line charts as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from stocktui.engine.arrays import Floats
from stocktui.engine.core.text import round_tick_step
from stocktui.engine.reporting.templating import render_template

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_REFERENCE_COLOUR = "#9ca3af"

# In pixels.
_HEIGHT = 280
_LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN = 76, 40, 56, 28
_X_LABEL_SPACING = 160
_LEGEND_ITEM_PADDING = 44
_CHARACTER_WIDTH = 7

# Slightly above 6, so that rounding error cannot push an exactly round step up to the next one.
_MAX_TICK_INTERVALS = 6.001


@dataclass(frozen=True, kw_only=True)
class _Line:
    name: str
    colour: str
    points: str
    legend_x: int


@dataclass(frozen=True, kw_only=True)
class _Axis:
    """A linear map from `data_range` to `pixel_range`."""

    data_range: tuple[float, float]
    pixel_range: tuple[int, int]

    def to_pixels(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values, float), self.data_range, self.pixel_range)

    def position_ticks(self, labels: Mapping[float, str]) -> list[tuple[float, str]]:
        return list(zip(self.to_pixels(list(labels)).tolist(), labels.values(), strict=True))


def render_line_chart(
    title: str,
    lines: Mapping[str, ArrayLike],
    x: Sequence[str] | Floats,
    *,
    number_format: str = ",.4g",
    reference: str = "",
    band: tuple[ArrayLike, ArrayLike] | None = None,
    width: int = 960,
) -> Markup:
    """Return an SVG element, or an empty string if no value is finite.

    `x` has a label or a number for each point. The line named `reference` is grey. `band` has the lower and
    upper bounds of a shaded area.
    """
    series = {name: np.asarray(values, float) for name, values in lines.items()}
    bounds = [np.asarray(bound, float) for bound in band or ()]
    y_values = np.concatenate([[], *series.values(), *bounds])
    y_values = y_values[np.isfinite(y_values)]
    if not y_values.size:
        return Markup()
    y_labels = _format_ticks(y_values, number_format)
    if isinstance(x, np.ndarray):
        x_values, x_labels = x, _format_ticks(x, number_format)
    else:
        x_values = np.arange(len(x), dtype=float)
        indices = np.linspace(0, len(x) - 1, width // _X_LABEL_SPACING + 1).round().astype(int)
        x_labels = {float(index): x[index] for index in indices}
    plot_right = width - _RIGHT_MARGIN
    x_axis = _Axis(data_range=(min(x_labels), max(x_labels)), pixel_range=(_LEFT_MARGIN, plot_right))
    y_axis = _Axis(
        data_range=(min(y_labels), max(y_labels)), pixel_range=(_HEIGHT - _BOTTOM_MARGIN, _TOP_MARGIN)
    )

    def format_points(xs: Floats, ys: Floats) -> str:
        is_finite = np.isfinite(ys)
        pixels = zip(x_axis.to_pixels(xs[is_finite]), y_axis.to_pixels(ys[is_finite]), strict=True)
        return " ".join(f"{pixel_x:.1f},{pixel_y:.1f}" for pixel_x, pixel_y in pixels)

    band_points = None
    if bounds:
        lower, upper = bounds
        band_points = f"{format_points(x_values, lower)} {format_points(x_values[::-1], upper[::-1])}"
    return render_template(
        "line_chart.svg.jinja",
        title=title,
        width=width,
        height=_HEIGHT,
        plot_left=_LEFT_MARGIN,
        plot_right=plot_right,
        x_ticks=x_axis.position_ticks(x_labels),
        y_ticks=y_axis.position_ticks(y_labels),
        band_points=band_points,
        band_colour=_COLOURS[0],
        lines=_build_lines({name: format_points(x_values, ys) for name, ys in series.items()}, reference),
    )


def _build_lines(points_by_name: Mapping[str, str], reference: str) -> list[_Line]:
    """Assign colours and legend positions. The reference comes first, so the others are drawn over it."""
    colours = {reference: _REFERENCE_COLOUR} if reference in points_by_name else {}
    other_names = [name for name in points_by_name if name != reference]
    colours |= {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(other_names)}
    lines = []
    legend_x = _LEFT_MARGIN
    for name, colour in colours.items():
        lines.append(_Line(name=name, colour=colour, points=points_by_name[name], legend_x=legend_x))
        legend_x += _LEGEND_ITEM_PADDING + _CHARACTER_WIDTH * len(name)
    return lines


def _format_ticks(values: Floats, number_format: str) -> dict[float, str]:
    """Return about five round numbers that span `values`, each with its label."""
    low, high = values.min(), values.max()
    if high - low <= 1e-9 * abs(high):
        margin = abs(high) / 10 or 0.01
        low, high = low - margin, high + margin
    step = round_tick_step((high - low) / _MAX_TICK_INTERVALS)
    ticks = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return {tick: format(tick, number_format) for tick in ticks}
