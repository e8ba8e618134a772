"""A horizontal bar chart as a Rich renderable, and a progress bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from stocktui.ui.charts.axes import is_drawable
from stocktui.ui.styles import to_single_line

# A space on each side of the value, and the zero axis.
_SEPARATOR_WIDTH = 3


class Bar(NamedTuple):
    label: str
    value: float | None
    role: str = "primary"


@dataclass(frozen=True)
class BarChart:
    """Labelled bars that start at zero and fill the available width. Negative bars extend to the left."""

    bars: Sequence[Bar]
    format: str = ".3f"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        values = [bar.value if is_drawable(bar.value) else 0 for bar in self.bars]
        texts = [format(bar.value, self.format) if is_drawable(bar.value) else "n/a" for bar in self.bars]
        labels = [Text(to_single_line(bar.label)) for bar in self.bars]
        label_width = min(max((label.cell_len for label in labels), default=0), options.max_width // 2)
        value_width = max(map(cell_len, texts), default=0)
        available_width = max(options.max_width - label_width - value_width - _SEPARATOR_WIDTH, 0)
        low, high = min([0, *values]), max([0, *values])
        value_range = (high - low) or 1
        negative_width = round(-low / value_range * available_width)
        positive_width = available_width - negative_width
        for bar, label, value, value_text in zip(self.bars, labels, values, texts, strict=True):
            label.truncate(max(label_width, 1), overflow="ellipsis", pad=True)
            length = round(abs(value) / value_range * available_width)
            negative_length = min(length, negative_width) if value < 0 else 0
            positive_length = min(length, positive_width) if value > 0 else 0
            yield Text.assemble(
                label,
                (f" {value_text:>{value_width}} ", "muted"),
                (("■" * negative_length).rjust(negative_width), bar.role),
                ("│", "border"),
                ("■" * positive_length, bar.role),
                no_wrap=True,
            )


def format_progress_bar(fraction: float, width: int) -> str:
    """Return a bar of `width` cells, filled to `fraction`, that is legible without colour."""
    filled_width = round(min(max(fraction, 0), 1) * width)
    return "━" * filled_width + "┄" * (width - filled_width)
