"""A scrollable panel of Rich renderables."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import RenderableType
from textual import events
from textual.strip import Strip

from stocktui.ui.key_bindings import get_panel_bindings
from stocktui.ui.widgets.base import MOUSE_SCROLL_ROWS, PanelWidget


@dataclass(frozen=True)
class Document:
    """The content of a `DocumentView`. Parts beyond the visible lines are not rendered.

    If `tail` is true, the view follows the end of the document until the user scrolls back. `terms` are the
    (term, definition) pairs for the help dialog.
    """

    parts: Sequence[RenderableType]
    title: str = ""
    tail: bool = False
    terms: Sequence[tuple[str, str]] = ()


class DocumentView(PanelWidget[Document]):
    scope = "document"
    BINDINGS = get_panel_bindings("document")

    # The number of lines scrolled from the top, or from the bottom for a `tail` document.
    _line_offset = 0

    def prepare_content(self, content: Document, previous: Document | None) -> None:
        if previous is None or previous.title != content.title:
            self._line_offset = 0
        elif content.tail and self._line_offset:
            self._line_offset += len(content.parts) - len(previous.parts)

    def build_content_lines(self, content: Document) -> list[Strip]:
        width, height = self.size
        direction = -1 if content.tail else 1
        lines: list[Strip] = []
        for part in content.parts[::direction]:
            lines += self.role_styles.render_lines(part, width)[::direction]
            if len(lines) > self._line_offset + height:
                break
        self._line_offset = max(min(self._line_offset, len(lines) - height), 0)
        if content.tail:
            self.set_footnote("Press End to follow" if self._line_offset else "")
        else:
            self.set_footnote("↓ more" if len(lines) > self._line_offset + height else "")
        return lines[self._line_offset : self._line_offset + height][::direction]

    def to_plain_text(self) -> str:
        """Return the whole document, including the lines that are not visible."""
        if self.content is None:
            return ""
        lines = (
            line
            for part in self.content.parts
            for line in self.role_styles.render_lines(part, self.size.width)
        )
        return "\n".join(line.text.rstrip() for line in lines)

    def get_term_definitions(self) -> list[tuple[str, str]]:
        return list(self.content.terms) if self.content else []

    def action_move_rows(self, row_count: int) -> None:
        direction = -1 if self.content and self.content.tail else 1
        self._line_offset = max(self._line_offset + direction * row_count, 0)
        self.repaint()

    def action_move_pages(self, page_count: int) -> None:
        self.action_move_rows(page_count * max(self.size.height - 1, 1))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move_rows(MOUSE_SCROLL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move_rows(-MOUSE_SCROLL_ROWS)
