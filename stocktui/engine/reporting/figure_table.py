"""A table of unformatted figures, from which the commands, the app and the report each build their own."""

from collections.abc import Sequence
from typing import NamedTuple

from stocktui.engine.reporting.metric_definitions import format_number
from stocktui.engine.reporting.summary_tables import TextTable


class FigureColumn(NamedTuple):
    """A column without a `format_spec` holds text. Such columns come first."""

    title: str
    format_spec: str = ""
    description: str = ""

    def format_value(self, value: float | str | None) -> str:
        """Format a number. Text is unchanged, None is blank, and NaN is not available."""
        if value is None or isinstance(value, str):
            return value or ""
        return format_number(value, self.format_spec)


class FigureTable(NamedTuple):
    """`row_descriptions` is empty, or explains each row."""

    title: str
    columns: Sequence[FigureColumn]
    rows: Sequence[Sequence[float | str | None]]
    row_descriptions: Sequence[str] = ()

    def to_text_table(self) -> TextTable:
        columns = self.columns
        rows = [list(map(FigureColumn.format_value, columns, row, strict=True)) for row in self.rows]
        text_column_count = sum(not column.format_spec for column in columns)
        return TextTable(self.title, [column.title for column in columns], rows, text_column_count)
