"""Dialogs with a search input above a table of matching rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from os.path import commonprefix, sep
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from stocktui.ui.dialogs.base import Dialog, LineInput
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import TableModel


class _SearchInput(LineInput):
    # If they were bound on the dialog, the input's inherited scroll bindings would take precedence.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "screen.move_rows(-1)"),
        Binding("down", "screen.move_rows(1)"),
        Binding("pageup", "screen.move_rows(-10)"),
        Binding("pagedown", "screen.move_rows(10)"),
    ]


class ListDialog[T](Dialog[T]):
    """Base class of searchable lists. Characters go to the input, and arrow keys move the table cursor."""

    DEFAULT_CLASSES = "tall"

    def __init__(self, title: str, buttons: dict[str, str], placeholder: str, value: str = "") -> None:
        super().__init__(title, buttons)
        # Typing replaces the initial value, unless it is a directory path, which typing extends.
        self.search_input = _SearchInput(
            self._submit_input, value, placeholder=placeholder, select_on_focus=not value.endswith(sep)
        )
        self.table = Table()
        self.table.can_focus = False
        # The input text for which the table was last built.
        self._displayed_query: str | None = None

    def compose_body(self) -> Iterable[Widget]:
        self.sync_rows()
        return self.search_input, self.table

    def build_rows(self, query: str) -> TableModel | str:
        """Return the rows that match `query`, or a placeholder message."""
        raise NotImplementedError

    def select_row(self, key: str | None) -> None:
        """Handle the selection of the row `key`, which is None if the table is empty."""
        raise NotImplementedError

    def refresh_rows(self) -> None:
        """Rebuild the table and move the cursor to the first row."""
        self._displayed_query = self.search_input.value
        self.table.set_content("")
        self.table.cursor = 0
        self.table.set_content(self.build_rows(self.search_input.value.strip()))

    def sync_rows(self) -> None:
        """Rebuild the table if the input has changed. In a burst of keys, the change event arrives late."""
        if self.search_input.value != self._displayed_query:
            self.refresh_rows()

    def on_input_changed(self) -> None:
        self.sync_rows()

    def _submit_input(self) -> None:
        self.sync_rows()
        self.select_row(self.table.selected_key)

    def on_table_row_selected(self, message: Table.RowSelected) -> None:
        self.select_row(message.key)

    def action_move_rows(self, row_count: int) -> None:
        self.sync_rows()
        self.table.action_move_rows(row_count)


class PickerDialog(ListDialog[str]):
    """A list whose result is the selected row's key. `get_rows` returns the rows that match a query."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "complete_input")]

    def __init__(
        self,
        title: str,
        get_rows: Callable[[str], TableModel],
        placeholder: str = "Type to search",
        value: str = "",
    ) -> None:
        super().__init__(title, {"enter": "select", "escape": "back"}, placeholder, value)
        self._get_rows = get_rows

    def build_rows(self, query: str) -> TableModel | str:
        model = self._get_rows(query)
        return model if model.rows else "No matches."

    def select_row(self, key: str | None) -> None:
        if key is not None:
            self.submit_result(key)

    def action_complete_input(self) -> None:
        """Complete the input to the keys' common prefix if that extends it, or else to the selected key."""
        self.sync_rows()
        query, model = self.search_input.value, self.table.content
        other_keys = [key for key in (model.keys if model else ()) if key != query]
        prefix = commonprefix(other_keys)  # noqa: RUF071
        extends_query = len(prefix) > len(query) and prefix.lower().startswith(query.lower())
        if extends_query and self.table.cursor == 0:
            self.search_input.value = prefix
        else:
            self.search_input.value = self.table.selected_key or query
        self.search_input.cursor_position = len(self.search_input.value)


def filter_rows(model: TableModel, query: str) -> TableModel:
    """Return the rows of `model` whose key, cells or note contain every word of `query`, ignoring case.

    A key that equals `query` comes first, followed by keys that start with it.
    """
    query = query.lower()
    matching_rows = []
    for row, (key, cells) in enumerate(zip(model.keys, model.rows, strict=True)):
        texts = [column.format_cell(cell)[0] for column, cell in zip(model.columns, cells, strict=True)]
        texts += [*model.notes[row : row + 1], key]
        searchable_text = " ".join(texts).lower()
        if all(word in searchable_text for word in query.split()):
            matching_rows.append(row)

    def get_match_rank(row: int) -> tuple[bool, bool]:
        key = model.keys[row].lower()
        return key != query, not key.startswith(query)

    matching_rows.sort(key=get_match_rank)
    return replace(
        model,
        rows=[model.rows[row] for row in matching_rows],
        keys=[model.keys[row] for row in matching_rows],
        notes=[model.notes[row] for row in matching_rows] if model.notes else (),
    )
