"""Resolution of style roles to colours, and rendering of Rich content to sanitised lines.

Panes refer to roles (`gain`, `muted`, `series2`), never to colours. All their text reaches the terminal
through `Styles.render_lines` or `Styles.render_line`, which neutralise control characters.
"""

from dataclasses import dataclass
from functools import cached_property

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text
from rich.theme import Theme as RichTheme
from textual.color import Color
from textual.strip import Strip

from stocktui.engine.core.text import sanitize_text
from stocktui.ui.themes import Theme

SERIES_ROLE_COUNT = 16
SHADE_ROLE_COUNT = 5

# Role -> style when colour is disabled. Other roles are unstyled.
_MONOCHROME_STYLES = {
    **dict.fromkeys(("primary", "accent", "success", "warning", "error", "strong"), "bold"),
    **dict.fromkeys(("cursor", "tab", "badge", "alarm"), "reverse"),
}


def get_series_role(index: int) -> str:
    return f"series{index % SERIES_ROLE_COUNT}"


def get_shade_role(fraction: float) -> str:
    """Return the background role of a heat map cell. `fraction` is its intensity, clipped to [0, 1]."""
    return f"shade{round(min(max(fraction, 0), 1) * (SHADE_ROLE_COUNT - 1))}"


@dataclass(frozen=True)
class Styles:
    """The current appearance. `markers` is the chart marker set: "braille", "blocks" or "ascii"."""

    theme: Theme
    is_gain_red: bool
    markers: str
    use_colour: bool

    @cached_property
    def _console(self) -> Console:
        styles = self._build_style_definitions()
        if not self.use_colour:
            styles = {role: _MONOCHROME_STYLES.get(role, "none") for role in styles}
        return Console(theme=RichTheme(styles), markup=False, emoji=False, highlight=False)

    def _build_style_definitions(self) -> dict[str, str]:
        """Return the Rich style definition of every role."""
        colours, series = self.theme.colours, self.theme.series
        background, primary = Color.parse(colours["background"]), Color.parse(colours["primary"])
        return {
            **colours,
            "gain": colours["red" if self.is_gain_red else "green"],
            "loss": colours["green" if self.is_gain_red else "red"],
            "strong": f"bold {colours['foreground']}",
            "cursor": f"on {colours['selection']}",
            "band": f"on {colours['band']}",
            "tab": f"bold {colours['background']} on {colours['primary']}",
            "badge": f"bold {colours['background']} on {colours['warning']}",
            "alarm": f"bold {colours['background']} on {colours['error']}",
            **{get_series_role(index): series[index % len(series)] for index in range(SERIES_ROLE_COUNT)},
            # Each shade blends another 10% of the primary colour into the background.
            **{
                f"shade{level}": f"on {background.blend(primary, level / 10).hex6}"
                for level in range(SHADE_ROLE_COUNT)
            },
        }

    def render_lines(self, content: RenderableType, width: int) -> list[Strip]:
        """Render `content`, wrapped to `width` cells."""
        options = self._console.options.update(width=max(width, 1), height=None)
        lines = self._console.render_lines(content, options, pad=False)
        return [_to_sanitized_strip(line) for line in lines]

    def render_line(self, text: Text) -> Strip:
        """Render `text` as one line, without wrapping."""
        return _to_sanitized_strip(list(text.render(self._console)))


def to_single_line(text: object) -> str:
    """Return `text` sanitised, with spaces in place of line breaks and tabs."""
    return sanitize_text(text).replace("\n", " ").replace("\t", " ")


def _to_sanitized_strip(segments: list[Segment]) -> Strip:
    return Strip([Segment(to_single_line(text), style) for text, style, _ in segments])
