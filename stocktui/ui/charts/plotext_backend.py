"""The only module that calls plotext.

plotext aborts the process on NaN and on points far outside the axis limits, so it receives only coordinates
between 0 and 1. Its figure is global, so `plot_strokes` must not be called concurrently.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import plotext

type Point = tuple[float, float]
# A character and its style role.
type PlotCell = tuple[str, str]

# Each role is drawn in its own 256-colour index, from which the role of each output cell is recovered.
_FIRST_COLOUR_INDEX = 16
_COLOURED_TEXT_PATTERN = re.compile(r"(?:\x1b\[38;5;(\d+)m)?(?:\x1b\[48;[\d;]+m)?([^\x1b]+)(?:\x1b\[0m)?")
_EDGE_MARGIN = 1e-4


@dataclass(frozen=True)
class Stroke:
    """Sequences of points with one style. If `is_connected`, lines join the points within each segment.

    `marker` is a character, "braille" or "hd" (quarter blocks).
    """

    segments: Sequence[Sequence[Point]]
    marker: str
    role: str
    is_connected: bool = True


def plot_strokes(strokes: Sequence[Stroke], width: int, height: int) -> list[list[PlotCell]]:
    """Rasterise `strokes` to `height` lines of `width` cells, top line first. Later strokes are on top."""
    figure = plotext.figure
    figure.clear.data()
    plotext.terminal.limit(False, False)
    figure.plot_size(width, height).axes(False)
    for axis in "xy":
        figure.ruler(axis).lim(0, 1).alignment(lim="edge").ticks([])
    roles = list(dict.fromkeys(stroke.role for stroke in strokes))
    for stroke in strokes:
        marker = plotext.marker(stroke.marker, plotext.pixel(_FIRST_COLOUR_INDEX + roles.index(stroke.role)))
        for segment in filter(None, stroke.segments):
            x_values, y_values = map(_clip_coordinates, zip(*segment, strict=True))
            figure.draw(figure.signal(x_values, y_values, marker=marker).lines(stroke.is_connected))
    return [_parse_cells(line, roles) for line in figure.build().string().splitlines()]


def _clip_coordinates(coordinates: Sequence[float]) -> list[float]:
    return [min(max(coordinate, _EDGE_MARGIN), 1 - _EDGE_MARGIN) for coordinate in coordinates]


def _parse_cells(ansi_line: str, roles: Sequence[str]) -> list[PlotCell]:
    return [
        (character, roles[int(colour_index) - _FIRST_COLOUR_INDEX] if colour_index else "")
        for colour_index, text in _COLOURED_TEXT_PATTERN.findall(ansi_line.removeprefix("\x1b[0m"))
        for character in text
    ]
