"""Base classes of the widgets, which render themselves line by line."""

from typing import TYPE_CHECKING, Any, ClassVar

from rich.padding import Padding
from rich.text import Text
from textual.content import Content
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from stocktui.ui.styles import Styles, to_single_line

if TYPE_CHECKING:
    from stocktui.ui.app import StockApp

# Rows scrolled by one step of the mouse wheel.
MOUSE_SCROLL_ROWS = 3


class LineWidget(Widget):
    """A widget that caches its lines and refreshes only those that changed."""

    app: StockApp

    ALLOW_SELECT = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.auto_links = False
        self._lines: list[Strip] = []
        self._painted_size: Size | None = None

    @property
    def role_styles(self) -> Styles:
        return self.app.role_styles

    def to_plain_text(self) -> str:
        return "\n".join(line.text.rstrip() for line in self._lines)

    def build_lines(self) -> list[Strip]:
        """Return the widget's lines for its current size."""
        raise NotImplementedError

    def repaint(self) -> None:
        """Rebuild the lines. A hidden widget defers this until it is shown."""
        if not self.size.area:
            self._painted_size = None
            return
        self._painted_size = self.size
        previous_lines, self._lines = self._lines, self.build_lines()
        rows = range(max(len(previous_lines), len(self._lines)))
        changed_rows = [row for row in rows if previous_lines[row : row + 1] != self._lines[row : row + 1]]
        if changed_rows:
            self.refresh(*(Region(0, row, self.size.width, 1) for row in changed_rows))

    def on_resize(self) -> None:
        if self.size != self._painted_size:
            self.repaint()

    def on_show(self) -> None:
        self.on_resize()

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else Strip([])
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style).simplify()


class PanelWidget[T](LineWidget, can_focus=True):
    """A framed, focusable widget that displays content of type `T` or a placeholder message.

    `description` is the help text, which is also displayed below content that leaves room for it. `scope`
    selects the panel's actions in `ACTIONS`.
    """

    scope: ClassVar[str]

    def __init__(self, title: str = "", description: str = "") -> None:
        super().__init__()
        self.title = title
        self.description = description
        self.content: T | None = None
        self._placeholder = ""
        self._border_labels = {"border_title": "", "border_subtitle": ""}
        self.set_title_detail("")

    def set_title_detail(self, detail: str) -> None:
        """Show `detail` after the title in the top border."""
        self._set_border_label("border_title", f"{self.title} · {detail}" if detail else self.title)

    def set_footnote(self, text: str) -> None:
        """Show `text` in the bottom border."""
        self._set_border_label("border_subtitle", text)

    def _set_border_label(self, attribute: str, text: str) -> None:
        # Assigning a border label repaints the whole panel, even if the text is unchanged.
        if self._border_labels[attribute] != text:
            self._border_labels[attribute] = text
            setattr(self, attribute, Content(to_single_line(text)) if text else None)

    def set_content(self, content: T | str) -> None:
        """Display `content`. A string is displayed as a centred placeholder message."""
        if content == (self._placeholder if self.content is None else self.content):
            return
        if isinstance(content, str):
            self.content, self._placeholder = None, content
            self.set_title_detail("")
            self.set_footnote("")
        else:
            previous, self.content = self.content, content
            self.set_title_detail(getattr(content, "title", ""))
            self.prepare_content(content, previous)
        self.repaint()

    def prepare_content(self, content: T, previous: T | None) -> None:
        """Hook that is called before `content` is painted in place of `previous`."""

    def build_lines(self) -> list[Strip]:
        lines = self._build_placeholder() if self.content is None else self.build_content_lines(self.content)
        free_line_count = self.size.height - len(lines)
        if lines and self.description and free_line_count > 1:
            note_lines = self.build_note_lines(self.description)
            if len(note_lines) < free_line_count:
                return [*lines, *[Strip([])] * (free_line_count - len(note_lines)), *note_lines]
        return lines

    def build_note_lines(self, note: str) -> list[Strip]:
        return self.role_styles.render_lines(
            Text.assemble(("› ", "accent"), (note, "muted")), self.size.width
        )

    def _build_placeholder(self) -> list[Strip]:
        message = Padding(Text(self._placeholder, justify="center"), (0, 2))
        lines = self.role_styles.render_lines(message, self.size.width)
        return [Strip([])] * ((self.size.height - len(lines)) // 2) + lines

    def build_content_lines(self, content: T) -> list[Strip]:
        raise NotImplementedError

    def get_term_definitions(self) -> list[tuple[str, str]]:
        """Return a (term, definition) pair for each displayed term, for the help dialog."""
        return []
