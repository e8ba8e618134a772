"""The chart panel, with zoom, panning and a crosshair. The plot is rendered in a worker thread."""

import bisect
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text
from textual import events
from textual.strip import Strip

from stocktui.engine.core.errors import InputError
from stocktui.ui.charts.axes import is_drawable
from stocktui.ui.charts.figure import Figure, Values
from stocktui.ui.key_bindings import get_panel_bindings
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.widgets.base import PanelWidget
from stocktui.ui.widgets.wrapped_text import WrappedText

if TYPE_CHECKING:
    from stocktui.ui.charts.renderer import RenderedChart

MIN_VISIBLE_ROWS = 5
_WHEEL_PAN_FRACTION = 0.25
_WHEEL_ZOOM_FACTOR = 1.25


class _RenderResult(NamedTuple):
    """The render worker's result for `figure`. `chart` is None if the panel is too small."""

    figure: Figure
    chart: RenderedChart | None
    lines: list[Strip]


class Chart(PanelWidget[Figure]):
    """Displays a `Figure` below its legend. `crosshair` is the index of the selected row."""

    scope = "chart"
    BINDINGS = get_panel_bindings("chart")

    def __init__(self, title: str = "", description: str = "") -> None:
        super().__init__(title, description)
        self.crosshair: int | None = None
        self._zoom_range: tuple[int, int] | None = None
        self._last_render_inputs: object = None
        self._render_result: _RenderResult | None = None

    @property
    def _row_count(self) -> int:
        return len(self.content.labels) if self.content else 0

    @property
    def visible_range(self) -> tuple[int, int]:
        """The start and stop (exclusive) indices of the visible rows."""
        if self._zoom_range:
            return self._zoom_range
        window = (self.content.window if self.content else None) or self._row_count
        return max(self._row_count - window, 0), self._row_count

    def prepare_content(self, content: Figure, previous: Figure | None) -> None:
        if previous is None:
            self._last_render_inputs = self._render_result = None
        # The zoom and the crosshair are kept only if the new figure extends the previous one.
        if previous is None or previous.labels != content.labels[: len(previous.labels)]:
            self._zoom_range = self.crosshair = None

    def build_content_lines(self, content: Figure) -> list[Strip]:
        self._request_render(content)
        if self._render_result is None:
            return []
        figure, chart, lines = self._render_result
        if chart is None:
            return self.role_styles.render_lines(Text("Too small to draw.", "muted"), self.size.width)
        row = self.crosshair if self.crosshair in chart.viewport.rows else None
        legend = self._build_legend(figure, chart.legend_symbols, row)
        if row is not None:
            column = chart.gutter_width + chart.viewport.to_column(row)
            lines = [*(self._draw_crosshair(line, column) for line in lines[:-1]), lines[-1]]
        # A legend with values can need extra lines. They cover the top of the plot, so that it stays still.
        covered_line_count = max(len(legend) + len(lines) - self.size.height, 0)
        return legend + lines[covered_line_count:]

    def _request_render(self, figure: Figure) -> None:
        """Submit `figure` to the render worker, unless the last request had the same inputs."""
        styles = self.role_styles
        start, stop = self.visible_range
        render_inputs = (figure, start, stop, self.size, styles)
        if render_inputs == self._last_render_inputs:
            return
        self._last_render_inputs = render_inputs
        legend_height = len(self._build_legend(figure, ["━"] * len(figure.series), row=None))
        width, height = self.size.width, self.size.height - legend_height

        def render_figure() -> _RenderResult:
            from stocktui.ui.charts.renderer import render_chart

            chart = render_chart(figure, start, stop, width, height, styles.markers, styles.use_colour)
            lines = [styles.render_line(line) for line in chart.lines] if chart else []
            return _RenderResult(figure, chart, lines)

        self.app.worker_manager.render_worker.submit_request(
            self,
            render_figure,
            self._show_render_result,
            lambda error: self.set_content(format_app_error(error)),
        )

    def _show_render_result(self, result: _RenderResult) -> None:
        self._render_result = result
        self.repaint()

    def _build_legend(self, figure: Figure, symbols: list[str], row: int | None) -> list[Strip]:
        """Return the legend, with one of `symbols` per series, and the values at `row` if it is given."""

        def format_values(*columns: Values) -> str:
            values = [] if row is None else [column[row] for column in columns]
            return "".join(f" {value:{figure.format}}" for value in values if is_drawable(value))

        entries = []
        if row is not None:
            entries.append(Text.assemble((f"{figure.x_axis_name} {figure.labels[row]}".strip(), "accent")))
            if figure.candles:
                for name, prices in vars(figure.candles).items():
                    entries.append(Text.assemble((name, "muted"), format_values(prices)))
        for series, symbol in zip(figure.series, symbols, strict=True):
            value_text = format_values(series.values)
            entries.append(Text.assemble((f"{symbol} ", series.role), (series.label, "muted"), value_text))
        if band := figure.band:
            value_text = format_values(band.low, band.high)
            entries.append(Text.assemble(("░ ", "muted"), (band.label, "muted"), value_text))
        if figure.x_axis_name and row is None:
            entries.append(Text.assemble((f"by {figure.x_axis_name}", "muted")))
        return self.role_styles.render_lines(WrappedText(entries), self.size.width)

    def _draw_crosshair(self, line: Strip, column: int) -> Strip:
        """Return `line` with the crosshair at `column`, unless that cell is occupied."""
        cell = line.crop(column, column + 1)
        if cell.text == " ":
            cell = self.role_styles.render_line(Text.assemble(("┊", "accent")))
        return Strip.join([line.crop(0, column), cell, line.crop(column + 1)])

    def _set_visible_range(self, start: int, length: int) -> None:
        """Show `length` rows from `start`, clipped to the figure."""
        length = min(max(length, MIN_VISIBLE_ROWS), self._row_count)
        start = max(min(start, self._row_count - length), 0)
        self._zoom_range = (start, start + length)
        self.repaint()

    def zoom_to_dates(self, first_date: str, last_date: str) -> None:
        """Show the rows from `first_date` to `last_date`, inclusive. Each may be a prefix like `2018-02`."""
        labels = self.content.labels if self.content else []
        start = bisect.bisect_left(labels, first_date)
        # "~" sorts after every character of a date, so all dates with the prefix are included.
        stop = bisect.bisect_right(labels, f"{last_date}~")
        if start >= stop:
            raise InputError(f"The chart has no dates from {first_date} to {last_date}. Enter another range.")
        self._set_visible_range(start, stop - start)

    def action_move_crosshair(self, step: int) -> None:
        """Move the crosshair by `step` rows, panning if necessary. A hidden crosshair starts at an edge."""
        start, stop = self.visible_range
        if not self.content or start == stop:
            return
        if self.crosshair is None or not start <= self.crosshair < stop:
            self.crosshair = stop - 1 if step < 0 else start
        else:
            self.crosshair = max(min(self.crosshair + step, self._row_count - 1), 0)
        if not start <= self.crosshair < stop:
            self._set_visible_range(start + step, stop - start)
        self.repaint()

    def action_zoom(self, factor: float) -> None:
        """Multiply the number of visible rows by `factor`, around the crosshair or else the right edge."""
        start, stop = self.visible_range
        anchor = self.crosshair if self.crosshair is not None and start <= self.crosshair < stop else stop
        length = max(round((stop - start) * factor), MIN_VISIBLE_ROWS)
        self._set_visible_range(anchor - round((anchor - start) / max(stop - start, 1) * length), length)

    def action_pan(self, fraction: float) -> None:
        """Shift the visible range by `fraction` of its length. A negative `fraction` pans left."""
        start, stop = self.visible_range
        self._set_visible_range(start + round((stop - start) * fraction), stop - start)

    def action_reset_view(self) -> None:
        self._zoom_range = self.crosshair = None
        self.repaint()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._move_crosshair_to_pointer(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._move_crosshair_to_pointer(event)

    def _move_crosshair_to_pointer(self, event: events.MouseEvent) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and self._render_result and (chart := self._render_result.chart):
            self.crosshair = chart.viewport.get_row_at_column(offset.x - chart.gutter_width)
            self.repaint()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        if event.shift:
            self.action_pan(-_WHEEL_PAN_FRACTION)
        else:
            self.action_zoom(1 / _WHEEL_ZOOM_FACTOR)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        if event.shift:
            self.action_pan(_WHEEL_PAN_FRACTION)
        else:
            self.action_zoom(_WHEEL_ZOOM_FACTOR)
