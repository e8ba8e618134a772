"""A sortable table that formats only the visible rows, so that thousands of rows can update in real time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip

from stocktui.engine.core.text import escape_spreadsheet_text
from stocktui.ui.key_bindings import get_panel_bindings
from stocktui.ui.styles import to_single_line
from stocktui.ui.widgets.base import MOUSE_SCROLL_ROWS, PanelWidget
from stocktui.ui.widgets.table_model import TableModel

COLUMN_GAP = 2
# The lines of the panel that paging does not count: the header and a typical note.
_PAGE_MARGIN_LINES = 3
# A last column of text is truncated to the remaining width if that is at least this many cells.
_MIN_TRUNCATED_WIDTH = 18

# The text and the style role of each cell of a row.
type FormattedRow = list[tuple[str, str]]


class _SortSpec(NamedTuple):
    column: int
    descending: bool


class Table(PanelWidget[TableModel]):
    """Displays a `TableModel`. The first column is always visible, and the others scroll horizontally.

    `cursor` is the position of the selected row in display order, and `column` is the selected column.
    `select_label` says what Enter does with a row.
    """

    scope = "table"
    BINDINGS = get_panel_bindings("table")

    @dataclass
    class RowSelected(Message):
        """Posted when the user presses Enter on the row `key`, or double-clicks it."""

        table: Table
        key: str

    def __init__(self, title: str = "", description: str = "") -> None:
        super().__init__(title, description)
        self.cursor = 0
        self.column = 0
        self.select_label = ""
        self._top_position = 0
        self._first_scrolled_column = 1
        self._sort_spec: _SortSpec | None = None
        # Display position -> row index in the model.
        self._row_order: Sequence[int] = ()
        self._column_widths: list[int] = []
        self._visible_columns: list[int] = []

    @property
    def selected_key(self) -> str | None:
        """The key of the row under the cursor."""
        return self._get_key_at_cursor(self.content)

    @property
    def _is_cursor_visible(self) -> bool:
        return self.has_focus or not self.can_focus

    def _get_key_at_cursor(self, model: TableModel | None) -> str | None:
        return model.keys[self._row_order[self.cursor]] if model and model.keys and self._row_order else None

    def prepare_content(self, content: TableModel, previous: TableModel | None) -> None:
        is_following = content.follows_first_row and self.cursor == 0
        previous_key = None if is_following else self._get_key_at_cursor(previous)
        if previous is None or previous.columns != content.columns:
            self.column = 0
            self._first_scrolled_column = 1
            self._sort_spec = None
        if previous is None or (previous.columns, previous.title) != (content.columns, content.title):
            self._column_widths = [0] * len(content.columns)
        if self._sort_spec:
            self._row_order = content.get_sort_order(*self._sort_spec)
        else:
            self._row_order = range(len(content.rows))
        self.cursor = max(min(self.cursor, len(self._row_order) - 1), 0)
        if previous_key is not None and previous_key in content.keys:
            self.cursor = self._row_order.index(content.keys.index(previous_key))

    def to_plain_text(self) -> str:
        """Return all rows as tab-separated values that are safe to paste into a spreadsheet."""
        if (model := self.content) is None:
            return ""
        lines = ["\t".join(escape_spreadsheet_text(to_single_line(column.title)) for column in model.columns)]
        for row in self._row_order:
            cells = zip(model.columns, _format_row(model, model.rows[row]), strict=True)
            texts = (text if column.format else escape_spreadsheet_text(text) for column, (text, _) in cells)
            lines.append("\t".join(texts))
        return "\n".join(lines)

    def get_term_definitions(self) -> list[tuple[str, str]]:
        columns = self.content.columns if self.content else ()
        return [(column.title, column.description) for column in columns if column.description]

    def build_content_lines(self, content: TableModel) -> list[Strip]:
        note_lines = self._build_row_note(content)
        page_size = max(self.size.height - 1 - len(note_lines), 1)
        self._scroll_to_cursor(page_size)
        visible_rows = self._row_order[self._top_position : self._top_position + page_size]
        formatted_rows = [_format_row(content, content.rows[row]) for row in visible_rows]
        header = self._format_header(content)
        self._update_column_widths(content, [header, *formatted_rows])
        self._update_visible_columns()
        lines = [self._build_row_line(content, header)]
        for position, cells in enumerate(formatted_rows, self._top_position):
            line = self._build_row_line(content, cells, content.get_row_error(self._row_order[position]))
            if position == self.cursor and self._is_cursor_visible:
                line.stylize("cursor")
            lines.append(line)
        self.set_footnote(self._format_footnote(page_size))
        padding = [Strip([])] * (page_size - len(formatted_rows)) if note_lines else []
        return [*map(self.role_styles.render_line, lines), *padding, *note_lines]

    def scroll_cursor_to_top(self) -> None:
        self._top_position = self.cursor
        self.repaint()

    def _scroll_to_cursor(self, page_size: int) -> None:
        max_top_position = min(self.cursor, len(self._row_order) - page_size)
        self._top_position = max(min(self._top_position, max_top_position), self.cursor - page_size + 1, 0)

    def _format_footnote(self, page_size: int) -> str:
        """Return the effect of Enter, the cursor position if rows are hidden, and any hidden columns."""
        parts = []
        if self.select_label and self.has_focus:
            parts.append(f"{self.app.state.get_key_label('choose')} {self.select_label}")
        if len(self._row_order) > page_size:
            parts.append(f"{self.cursor + 1:,}/{len(self._row_order):,}")
        left_arrow = "◂" if self._first_scrolled_column > 1 else ""
        right_arrow = "▸" if self._visible_columns[-1] < len(self._column_widths) - 1 else ""
        if left_arrow or right_arrow:
            parts.append(f"more {left_arrow}{right_arrow}")
        return " · ".join(parts)

    def _build_row_note(self, model: TableModel) -> list[Strip]:
        """Return the text below the table: the row's error, the column's description or the row's note."""
        column = model.columns[self.column]
        note = model.notes[self._row_order[self.cursor]] if model.notes and self._row_order else ""
        if self._row_order and (row_error := model.get_row_error(self._row_order[self.cursor])):
            note = row_error
        elif column.description and (self.column > 0 or not note):
            note = f"{column.title}: {column.description}"
        if not note or not self._is_cursor_visible:
            return []
        max_line_count = max(self.size.height // 3, 1)
        return self.build_note_lines(note)[:max_line_count]

    def _format_header(self, model: TableModel) -> FormattedRow:
        header = []
        for index, column in enumerate(model.columns):
            title = to_single_line(column.title)
            if self._sort_spec and self._sort_spec.column == index:
                title += "▼" if self._sort_spec.descending else "▲"
            header.append((title, "primary" if index == self.column and self.has_focus else "muted"))
        return header

    def _update_column_widths(self, model: TableModel, rows: list[FormattedRow]) -> None:
        """Widen the columns to fit `rows`, so that they do not shrink while the user scrolls.

        A column takes at most two thirds of the panel, but the last one takes the remaining width.
        """
        widths = self._column_widths
        for index, cells in enumerate(zip(*rows, strict=True)):
            content_width = max(widths[index], *(cell_len(text) for text, _ in cells))
            max_width = max(self.size.width * 2 // 3, 1)
            if index == len(widths) - 1:
                free_width = self.size.width - sum(widths[:index]) - COLUMN_GAP * index
                can_truncate = self.column != index and not model.columns[index].format
                if free_width > (_MIN_TRUNCATED_WIDTH if can_truncate else max_width):
                    max_width = free_width
            widths[index] = min(content_width, max_width)

    def _update_visible_columns(self) -> None:
        """Scroll horizontally until the selected column is visible."""
        self._first_scrolled_column = max(min(self._first_scrolled_column, self.column), 1)
        self._visible_columns = self._get_fitting_columns()
        while self.column > self._visible_columns[-1]:
            self._first_scrolled_column += 1
            self._visible_columns = self._get_fitting_columns()

    def _get_fitting_columns(self) -> list[int]:
        """Return the first column, the first scrolled column, and the following ones that fit entirely."""
        columns, used_width = [0], self._column_widths[0]
        for index in range(self._first_scrolled_column, len(self._column_widths)):
            used_width += COLUMN_GAP + self._column_widths[index]
            if used_width > self.size.width and index > self._first_scrolled_column:
                break
            columns.append(index)
        return columns

    def _build_row_line(self, model: TableModel, cells: FormattedRow, row_error: str = "") -> Text:
        line = Text()
        for index in [0] if row_error else self._visible_columns:
            cell = Text.assemble(cells[index])
            cell.truncate(self._column_widths[index], overflow="ellipsis")
            cell.align("right" if model.columns[index].format else "left", self._column_widths[index])
            if index > 0:
                line.append(" " * COLUMN_GAP)
            line.append(cell)
        if row_error:
            line.append(" " * COLUMN_GAP + row_error, "error")
        # Without this, a row in which only padding overflows would end in an ellipsis.
        line.rstrip()
        line.truncate(self.size.width, overflow="ellipsis", pad=True)
        return line

    def on_focus(self) -> None:
        self.call_next(self.repaint)

    def on_blur(self) -> None:
        self.call_next(self.repaint)

    def action_move_rows(self, row_count: int) -> None:
        self.cursor = max(min(self.cursor + row_count, len(self._row_order) - 1), 0)
        self.repaint()

    def action_move_pages(self, page_count: int) -> None:
        self.action_move_rows(page_count * max(self.size.height - _PAGE_MARGIN_LINES, 1))

    def action_move_column(self, step: int) -> None:
        self.column = max(min(self.column + step, len(self._column_widths) - 1), 0)
        self.repaint()

    def action_sort_rows(self) -> None:
        """Sort by the selected column, numbers descending and text ascending. Repeating reverses it."""
        if not self.content:
            return
        descending = bool(self.content.columns[self.column].format)
        if self._sort_spec == (self.column, descending):
            descending = not descending
        self._sort_spec = _SortSpec(self.column, descending)
        self._row_order = self.content.get_sort_order(self.column, descending)
        self.cursor = 0
        self.repaint()

    def action_select_row(self) -> None:
        if self.selected_key is not None:
            self.post_message(self.RowSelected(self, self.selected_key))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or self.content is None:
            return
        if offset.y == 0:
            widths = (self._column_widths[index] + COLUMN_GAP for index in self._visible_columns[:-1])
            self.column = self._visible_columns[bisect_right(list(accumulate(widths)), offset.x)]
            self.action_sort_rows()
        elif (position := self._top_position + offset.y - 1) < len(self._row_order):
            self.action_move_rows(position - self.cursor)
            is_double_click = event.chain == 2
            if is_double_click:
                self.action_select_row()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move_rows(MOUSE_SCROLL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move_rows(-MOUSE_SCROLL_ROWS)


def _format_row(model: TableModel, cells: Sequence[Any]) -> FormattedRow:
    return [column.format_cell(cell) for column, cell in zip(model.columns, cells, strict=True)]
