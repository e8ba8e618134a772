"""Detection of a table's header and first data row from the first rows of a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.date_text import looks_like_date
from stocktui.engine.data.files.numbers import detect_decimal_separator, parse_numbers
from stocktui.engine.data.files.roles import find_roles, is_nameless
from stocktui.engine.data.files.table import CellTable, check_table_size, split_by_ticker
from stocktui.engine.data.files.vocabulary import normalize_name
from stocktui.engine.data.symbols import parse_symbol

# The number of rows that `detect_layout` needs.
HEAD_ROW_COUNT = 100
_DATE_SEARCH_WIDTH = 40
_MIN_VALID_OHLC_FRACTION = 0.9
# Units that are valid tickers too. GBX and GBp are pence.
_CURRENCIES = {
    "USD", "EUR", "GBP", "GBX", "CHF", "JPY", "CNY", "RMB", "HKD", "TWD", "KRW", "INR", "SGD", "AUD", "NZD",
    "CAD", "BRL", "MXN", "ZAR", "SEK", "NOK", "DKK", "PLN",
}  # fmt: skip

type TextRows = Sequence[Sequence[str]]


def contains_date(row: Sequence[str]) -> bool:
    return any(map(looks_like_date, row[:_DATE_SEARCH_WIDTH]))


@dataclass(frozen=True)
class Layout:
    """The position and column names of the table in a file.

    `first_row` is the index of the first data row. `role_count` is the number of columns with a recognized
    role, or 0 if the close is not among them. `tickers` has each column's ticker in a two-level header.
    A row that satisfies `is_data_row` must have no more values than the header has names.
    """

    header: list[str]
    first_row: int
    role_count: int
    title: str = ""
    tickers: list[str] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    has_header: bool = True
    is_data_row: Callable[[Sequence[str]], bool] = contains_date

    def build_tables(
        self, columns: list[pa.Array], assume_decimal_point: bool = True, decimal_separator: str | None = None
    ) -> list[CellTable]:
        """Return one table per ticker. `columns` have a cell for each line from `first_row` on."""
        if not columns:
            raise InputError("it contains no table.\nExport it again.")
        first_line = self.first_row + 1
        table = CellTable(
            header=self.header,
            columns=columns,
            line_numbers=np.arange(first_line, first_line + len(columns[0]), dtype=np.int32),
            title=self.title,
            assume_decimal_point=assume_decimal_point,
            notes=self.notes,
            has_header=self.has_header,
            decimal_separator=decimal_separator,
        )
        return split_by_ticker(table, self.tickers)


# Returns the layout of a file from its first `HEAD_ROW_COUNT` rows.
type LayoutFinder = Callable[[TextRows, DataSettings], Layout]


def detect_layout(rows: TextRows, settings: DataSettings) -> Layout:
    """Return the layout of the file that starts with `rows`.

    The header is the row with the most recognized names or, failing that, a full-width row above the
    data. If there is neither, the columns' roles are inferred from their values.
    """
    if not rows:
        return Layout(header=[], first_row=0, role_count=0)
    widths = [sum(map(bool, row)) for row in rows]
    check_table_size(column_count=max(widths))
    has_date = [width > 1 and contains_date(row) for row, width in zip(rows, widths, strict=True)]
    header_index, role_count = _find_recognized_header(rows, has_date, settings)
    if role_count:
        layout = _build_header_layout(rows, header_index, role_count)
        return layout if layout.tickers else _name_repeated_closes(rows, header_index, layout)

    dated_indices = [index for index in range(len(rows)) if has_date[index]]
    if not dated_indices:
        return _build_header_layout(rows, widths.index(max(widths)), role_count=0)
    # A title line can contain a date too, but it has far fewer cells than a data row.
    max_data_width = max(widths[index] for index in dated_indices)
    first_row = next(index for index in dated_indices if 2 * widths[index] > max_data_width)
    header_indices = [
        index
        for index in range(first_row)
        if widths[index] >= max(1, widths[first_row] - 1)
        and len(rows[index]) > 1
        # In a wide table of closes, data rows from before most symbols were listed precede `first_row`.
        and not has_date[index]
        and not looks_like_date(rows[index][0])
    ]
    if header_indices:
        layout = _build_header_layout(rows, _select_name_row(rows, header_indices), role_count=0)
        if layout.tickers:
            return layout
        return _name_date_column(rows[first_row], replace(layout, first_row=header_indices[-1] + 1))
    return _build_headerless_layout(rows, first_row, settings)


def _find_recognized_header(rows: TextRows, has_date: list[bool], settings: DataSettings) -> tuple[int, int]:
    """Return the index and role count of the best header row that names a close, or (0, 0) if none does."""
    header_index, max_role_count = 0, 0
    for index, row in enumerate(rows):
        if has_date[index]:
            if max_role_count:
                break
            continue
        roles = find_roles(row, settings.column_roles)
        role_count = len(roles.column_indices)
        # If the settings identify columns by number, a row of numbers has roles too.
        if roles.has_prices and len(row) > 1 and role_count > max_role_count and _is_mostly_text(row):
            header_index, max_role_count = index, role_count
    return header_index, max_role_count


def _select_name_row(rows: TextRows, indices: list[int]) -> int:
    """Return the one of `indices` whose row names the columns, and does not give their units or field."""

    def get_rank(index: int) -> tuple[bool, bool, bool, int, int]:
        names = [cell for cell in rows[index][1:] if cell]
        return (
            len(set(names)) == len(names),
            not _CURRENCIES.issuperset(name.upper() for name in names),
            "date" in find_roles(rows[index][:1]).column_indices,
            sum(bool(parse_symbol(name)) for name in names),
            index,
        )

    return max(indices, key=get_rank)


def _name_date_column(data_row: Sequence[str], layout: Layout) -> Layout:
    """Rename the first column if it has dates under a row label, such as "Ticker" or "Code"."""
    if looks_like_date(data_row[0]) and find_roles(layout.header[:1]).column_indices.keys() & {
        "symbol",
        "name",
    }:
        return replace(layout, header=["date", *layout.header[1:]])
    return layout


def _name_repeated_closes(rows: TextRows, header_index: int, layout: Layout) -> Layout:
    """If every value column is called "Close" or similar, take the tickers from another header row."""
    header = layout.header
    if len(header) < 3 or len(set(header[1:])) > 1:
        return layout
    first_row = next((index for index in range(header_index, len(rows)) if contains_date(rows[index])), 0)
    indices = [
        index
        for index, row in enumerate(rows[:first_row])
        if len(row) == len(header) and len(set(row[1:]) - {""}) == len(header) - 1
    ]
    if not indices:
        return layout
    tickers = rows[_select_name_row(rows, indices)][1:]
    return Layout(["date", *header[1:]], first_row, layout.role_count, tickers=["", *tickers])


def _is_mostly_text(row: Sequence[str]) -> bool:
    numeric_count = sum(cell[:1].isdigit() and not any(map(str.isalpha, cell)) for cell in row)
    return 2 * numeric_count < len(row)


def _join_title(rows: TextRows) -> str:
    return " ".join(cell for row in rows for cell in row if cell)


def _build_header_layout(rows: TextRows, header_index: int, role_count: int) -> Layout:
    header = list(rows[header_index])
    next_row = rows[header_index + 1] if header_index + 1 < len(rows) else []
    # R writes no header cell for its row names, so the data rows are one cell longer than the header.
    if (
        len(next_row) == len(header) + 1
        and next_row[-1]
        and looks_like_date(next_row[0])
        and not is_nameless(header[0])
        and "date" not in find_roles(header).column_indices
    ):
        header.insert(0, "")
    # A two-level header, as yfinance writes, has a row of tickers next to the row of names.
    for ticker_index in (header_index + 1, header_index - 1):
        row = rows[ticker_index] if 0 <= ticker_index < len(rows) else []
        if len(row) == len(header) > 1 and normalize_name(row[0]) in ("ticker", "symbols"):
            first_row = max(header_index, ticker_index) + 1
            # pandas writes the name of the index on a separate line.
            if first_row < len(rows) and not any(rows[first_row][1:]):
                first_row += 1
            return Layout(["date", *header[1:]], first_row, role_count, tickers=["", *row[1:]])
    return Layout(header, header_index + 1, role_count, title=_join_title(rows[:header_index]))


def _build_headerless_layout(rows: TextRows, first_row: int, settings: DataSettings) -> Layout:
    header = _infer_header([row for row in rows[first_row:] if len(row) == len(rows[first_row])])
    roles = find_roles(header, settings.column_roles)
    role_names = ", ".join(sorted(roles.column_indices, key=lambda role: roles.column_indices[role]))
    return Layout(
        header=header,
        first_row=first_row,
        role_count=len(roles.column_indices) if roles.has_prices else 0,
        title=_join_title(rows[:first_row]),
        notes=(f"There is no header: the columns were taken as {role_names}.",),
        has_header=False,
    )


def _infer_header(data_rows: TextRows) -> list[str]:
    """Name the columns of `data_rows` as [symbol,] date, [time,] then a close or OHLCV. Others are blank."""
    sample_row = data_rows[0]
    date_index = next(index for index, cell in enumerate(sample_row) if looks_like_date(cell))
    header = [""] * date_index + ["date"]
    if date_index > 0 and sample_row[0][:1].isalpha():
        header[0] = "symbol"
    if date_index + 1 < len(sample_row) and ":" in sample_row[date_index + 1]:
        header.append("time")
    columns = [pa.array(column) for column in list(zip(*data_rows, strict=True))[len(header) :][:4]]
    values = [parse_numbers(column, detect_decimal_separator(column) or ".").values for column in columns]
    if len(values) == 1:
        header.append("close")
    elif len(values) == 4:
        # In OHLC order, the second value of a row is its maximum and the third is its minimum.
        is_valid_ohlc = (values[1] == np.max(values, 0)) & (values[2] == np.min(values, 0))
        if np.mean(is_valid_ohlc) > _MIN_VALID_OHLC_FRACTION:
            header += ["open", "high", "low", "close", "volume"]
    return (header + [""] * len(sample_row))[: len(sample_row)]
