"""The data model of a table: column definitions and rows of unformatted values."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stocktui.ui.roles import get_sign_role
from stocktui.ui.styles import to_single_line


class Cell(NamedTuple):
    """A `value` with a style `role`. If `text` is given, it is displayed, and `value` is the sort key."""

    value: Any
    role: str
    text: str | None = None


BLANK_CELL = Cell(None, "", "")


@dataclass(frozen=True)
class Column:
    """A column definition.

    `format` is a format specification or function; a column that has one is numeric and right-aligned.
    The values of a `signed` column are coloured as gains or losses.
    """

    title: str
    format: str | Callable[[Any], str] = ""
    description: str = ""
    signed: bool = False

    def format_cell(self, cell: Any) -> tuple[str, str]:
        """Return the text and the style role of `cell`, which is a `Cell` or a plain value."""
        value, role, text = cell if isinstance(cell, Cell) else (cell, "", None)
        if text is None and is_missing(value):
            return ("n/a" if self.format else ""), "muted"
        if text is None:
            text = self.format(value) if callable(self.format) else format(value, self.format)
        if self.signed and not role:
            role = get_sign_role(value)
        return to_single_line(text), role


@dataclass(frozen=True)
class TableModel:
    """The content of a `Table`.

    `keys` identify the rows, so that the cursor stays on its row when the content changes. `notes` has one
    text per row, which is displayed while the cursor is on that row. `row_errors` maps a key to an error
    message, which replaces all cells of that row but the first. If `follows_first_row`, a cursor on the
    first row stays there when rows are inserted above it.
    """

    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    keys: Sequence[str] = ()
    notes: Sequence[str] = ()
    title: str = ""
    row_errors: Mapping[str, str] = field(default_factory=dict)
    follows_first_row: bool = False

    def get_row_error(self, row: int) -> str:
        return to_single_line(self.row_errors.get(self.keys[row], "")) if self.row_errors else ""

    def get_sort_order(self, column: int, descending: bool) -> list[int]:
        """Return the row indices sorted by the values in `column`. Missing values are always last."""
        values = [cell.value if isinstance(cell := row[column], Cell) else cell for row in self.rows]
        sorted_rows = [row for row, value in enumerate(values) if not is_missing(value)]
        sorted_rows.sort(key=lambda row: (isinstance(values[row], str), values[row]), reverse=descending)
        return sorted_rows + [row for row, value in enumerate(values) if is_missing(value)]


def is_missing(value: Any) -> bool:
    """Return whether `value` is None or NaN."""
    return value is None or value != value


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` in `max_length` characters. A path loses its start, and any other text its end."""
    if len(text) <= max_length:
        return text
    is_path = os.sep in text and "=" not in text
    return f"…{text[1 - max_length :]}" if is_path else f"{text[: max_length - 1]}…"
