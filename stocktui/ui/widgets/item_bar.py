"""A one-line bar of clickable items, and a block of wrapped text."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.strip import Strip

from stocktui.ui.widgets.base import LineWidget


class BarItem(NamedTuple):
    """An item whose Textual `action` runs on a click. An `optional` item is dropped if it does not fit."""

    text: Text
    action: str = ""
    optional: bool = False


class ItemBar(LineWidget):
    """A line with left-aligned and right-aligned items."""

    _left_items: Sequence[BarItem] = ()
    _right_items: Sequence[BarItem] = ()
    # The end column (exclusive) and the action of each displayed item.
    _click_targets: Sequence[tuple[int, str]] = ()

    def set_items(self, left: Sequence[BarItem], right: Sequence[BarItem] = ()) -> None:
        self._left_items, self._right_items = left, right
        self.repaint()

    def build_lines(self) -> list[Strip]:
        line, click_targets = Text(), []
        for item in self._fit_items():
            line.append(item.text)
            click_targets.append((line.cell_len, item.action))
        self._click_targets = click_targets
        return [self.role_styles.render_line(line)]

    def _fit_items(self) -> list[BarItem]:
        """Return the items that fit the width, with a spacer between the two sides.

        Optional items are dropped from the end of each side. If that is not enough, the widest item on the
        left is truncated.
        """
        left, right = list(self._left_items), list(self._right_items)
        free_width = self.size.width - sum(item.text.cell_len for item in left + right)
        for items in (left, right):
            for index in reversed(range(len(items))):
                if free_width < 0 and items[index].optional:
                    free_width += items.pop(index).text.cell_len
        if free_width < 0 and left:
            widest_index = max(range(len(left)), key=lambda index: left[index].text.cell_len)
            text = left[widest_index].text.copy()
            text.truncate(max(text.cell_len + free_width, 1), overflow="ellipsis")
            left[widest_index] = left[widest_index]._replace(text=text)
        return [*left, BarItem(Text(" " * free_width)), *right]

    async def on_click(self, event: events.Click) -> None:
        if action := next((action for end, action in self._click_targets if event.x < end), ""):
            await self.app.run_action(action, self.parent)


class Notice(LineWidget):
    """Wrapped paragraphs. The widget's height follows their line count."""

    _paragraphs: Sequence[RenderableType] = ()

    def set_paragraphs(self, *paragraphs: RenderableType) -> None:
        self._paragraphs = paragraphs
        self.repaint()

    def build_lines(self) -> list[Strip]:
        lines = [
            line for text in self._paragraphs for line in self.role_styles.render_lines(text, self.size.width)
        ]
        self.styles.height = max(len(lines), 1)
        return lines
