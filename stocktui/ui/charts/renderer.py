"""Rendering of a range of a figure's rows to lines of styled text, with axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from stocktui.ui.charts.axes import Scale, Viewport, is_drawable
from stocktui.ui.charts.figure import Band, Candles, Figure, Series, Values
from stocktui.ui.charts.plotext_backend import PlotCell, Point, Stroke, plot_strokes

_ASCII_MARKERS = "*o+x#@%&=~"
_LEGEND_SYMBOLS = {"braille": "━", "hd": "━"}
_MIN_PLOT_WIDTH = 4
_MIN_PLOT_HEIGHT = 2
# Braille and quarter-block markers divide each cell into two columns of pixels.
_PIXELS_PER_COLUMN = 2


@dataclass(frozen=True)
class RenderedChart:
    """A rendered figure.

    The last of `lines` is the x axis. `gutter_width` is the width of the y axis with its labels, and
    `legend_symbols` has one symbol per series.
    """

    lines: list[Text]
    gutter_width: int
    viewport: Viewport
    legend_symbols: list[str]


def render_chart(
    figure: Figure, start: int, stop: int, width: int, height: int, markers: str, use_colour: bool
) -> RenderedChart | None:
    """Render the rows of `figure` from `start` to `stop` (exclusive) in `width` by `height` cells.

    `markers` is "braille", "blocks" or "ascii". Return None if the range is empty or the area is too small.
    """
    plot_height = height - 1
    if plot_height < _MIN_PLOT_HEIGHT or stop <= start:
        return None
    scale = Scale.from_values(_iterate_scale_values(figure, start, stop))
    ticks = scale.get_ticks(plot_height, figure.format)
    gutter_width = max(map(len, ticks.values()), default=0) + 1
    if width - gutter_width < _MIN_PLOT_WIDTH:
        return None
    viewport = Viewport(start, stop, width - gutter_width)

    series_markers = [
        _select_marker(series, index, markers, use_colour) for index, series in enumerate(figure.series)
    ]
    strokes = _build_candle_strokes(figure.candles, viewport, scale, use_colour) if figure.candles else []
    for series, marker in zip(figure.series, series_markers, strict=True):
        strokes.append(_build_series_stroke(series, marker, viewport, scale))
    grid = plot_strokes(strokes, viewport.width, plot_height)
    if figure.reference_level is not None:
        _draw_reference_line(grid[scale.to_line_index(figure.reference_level, plot_height)])
    band_columns = _find_band_columns(figure.band, viewport, scale, plot_height) if figure.band else {}

    lines = []
    for line_index, cells in enumerate(grid):
        tick_label = ticks.get(line_index, "").rjust(gutter_width - 1)
        line = Text.assemble((tick_label, "muted"), ("┤" if line_index in ticks else "│", "border"))
        _append_cells(line, cells, band_columns.get(line_index, set()), use_colour)
        lines.append(line)
    lines.append(Text.assemble((" " * gutter_width + viewport.format_axis_labels(figure.labels), "muted")))
    legend_symbols = [_LEGEND_SYMBOLS.get(marker, marker) for marker in series_markers]
    return RenderedChart(lines, gutter_width, viewport, legend_symbols)


def _iterate_scale_values(figure: Figure, start: int, stop: int) -> Iterator[float]:
    """Yield every value that the y axis must cover."""
    columns = [series.values for series in figure.series]
    if band := figure.band:
        columns += [band.low, band.high]
    if candles := figure.candles:
        columns += [candles.low, candles.high, candles.open, candles.close]
    for values in columns:
        yield from _get_drawable_values(values, start, stop)
    if figure.reference_level is not None:
        yield figure.reference_level
    if any(series.plot_type == "columns" for series in figure.series):
        yield 0


def _get_drawable_values(values: Values, start: int, stop: int) -> list[float]:
    return list(filter(is_drawable, values[start:stop]))


def _select_marker(series: Series, series_index: int, markers: str, use_colour: bool) -> str:
    # Without colour, series are distinguished by their marker, so only the first can be high-resolution.
    if markers == "ascii" or (not use_colour and series_index > 0):
        return _ASCII_MARKERS[series_index % len(_ASCII_MARKERS)]
    if series.plot_type == "dots":
        return "●"
    return "braille" if markers == "braille" else "hd"


def _build_series_stroke(series: Series, marker: str, viewport: Viewport, scale: Scale) -> Stroke:
    """Return a stroke with one segment for each sequence of consecutive drawable values."""
    values = series.values
    segments = []
    for has_values, rows in groupby(viewport.rows, lambda row: is_drawable(values[row])):
        if has_values:
            points = [(viewport.to_fraction(row), scale.to_fraction(values[row] or 0)) for row in rows]
            segments.append(_downsample_points(points, viewport.width * _PIXELS_PER_COLUMN))
    if series.plot_type == "columns":
        zero = scale.to_fraction(0)
        segments = [
            [vertex for x, y in segment for vertex in ((x, zero), (x, y), (x, zero))] for segment in segments
        ]
    return Stroke(segments, marker, series.role, is_connected=series.plot_type != "dots")


def _downsample_points(points: list[Point], pixel_width: int) -> list[Point]:
    """Return the lowest and highest of `points` in each pixel column, which preserves spikes."""
    extremes: list[Point] = []
    for _, column_points in groupby(points, lambda point: int(point[0] * pixel_width)):
        sorted_by_y = sorted(column_points, key=lambda point: point[1])
        extremes += sorted({sorted_by_y[0], sorted_by_y[-1]})
    return extremes


def _build_candle_strokes(
    candles: Candles, viewport: Viewport, scale: Scale, use_colour: bool
) -> list[Stroke]:
    """Return the wicks and bodies of one candle per column. Rows in the same column are aggregated."""
    wicks: dict[str, list[list[Point]]] = {"gain": [], "loss": []}
    bodies: dict[str, list[list[Point]]] = {"gain": [], "loss": []}
    prices = (candles.open, candles.high, candles.low, candles.close)
    for column, group in groupby(viewport.rows, viewport.to_column):
        rows = list(group)
        opens, highs, lows, closes = (
            _get_drawable_values(values, rows[0], rows[-1] + 1) for values in prices
        )
        if opens and highs and lows and closes:
            role = "gain" if closes[-1] >= opens[0] else "loss"
            x = (column + 0.5) / viewport.width
            wicks[role].append([(x, scale.to_fraction(min(lows))), (x, scale.to_fraction(max(highs)))])
            bodies[role].append([(x, scale.to_fraction(opens[0])), (x, scale.to_fraction(closes[-1]))])
    has_gaps_between_candles = viewport.width >= 2 * len(viewport.rows)
    solid_marker = "█" if has_gaps_between_candles else "┃"
    body_markers = {"gain": solid_marker if use_colour else "║", "loss": solid_marker}
    return [
        *(Stroke(segments, "│", role) for role, segments in wicks.items()),
        *(Stroke(segments, body_markers[role], role) for role, segments in bodies.items()),
    ]


def _draw_reference_line(cells: list[PlotCell]) -> None:
    """Replace the blank entries of `cells` with dashes, in place."""
    for column, (character, _) in enumerate(cells):
        if character == " ":
            cells[column] = ("╌", "border")


def _find_band_columns(band: Band, viewport: Viewport, scale: Scale, height: int) -> dict[int, set[int]]:
    """Return the columns that lie inside `band`, by line index."""
    band_columns: dict[int, set[int]] = {}
    for column in range(viewport.width):
        row = viewport.get_row_at_column(column)
        low, high = band.low[row], band.high[row]
        if is_drawable(low) and is_drawable(high):
            for line_index in range(scale.to_line_index(high, height), scale.to_line_index(low, height) + 1):
                band_columns.setdefault(line_index, set()).add(column)
    return band_columns


def _append_cells(line: Text, cells: list[PlotCell], band_columns: set[int], use_colour: bool) -> None:
    """Append `cells` to `line` with one span per style, and shade the `band_columns`."""
    styled_cells = []
    role = "border"
    for column, (character, cell_role) in enumerate(cells):
        # A blank cell takes the previous cell's role, which saves most of the escape sequences.
        role = cell_role or role
        is_in_band = column in band_columns
        needs_pattern = is_in_band and character == " " and not use_colour
        styled_cells.append(("░" if needs_pattern else character, role, is_in_band))
    for (role, is_in_band), group in groupby(styled_cells, lambda cell: cell[1:]):
        span_start = len(line)
        line.append("".join(cell[0] for cell in group), role)
        if is_in_band:
            line.stylize("band", span_start)
