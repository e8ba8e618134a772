"""`CellTable`, the unparsed table that every file format is read into, and its size limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.roles import find_roles, is_nameless
from stocktui.engine.data.raw_bars import LineNumbers

MAX_ROWS = 50_000_000
MAX_COLUMNS = 50_000
_MAX_LISTED_NAMES = 15
_MAX_LISTED_NAME_LENGTH = 30


@dataclass(frozen=True)
class CellTable:
    """A table's cells, as text or in the source's own types.

    `line_numbers` holds each row's one-based line in the file, and `title` the text above the header.
    `symbol` is set if the header names one. `assume_decimal_point` is false for semicolon-separated files,
    which often use a decimal comma. `notes` are messages for the user about how the table was read.
    `has_header` is false if the names in `header` were inferred from the values.
    `decimal_separator` is that of the closes, if they were converted from text while the file was read.
    """

    header: list[str]
    columns: list[pa.Array]
    line_numbers: LineNumbers
    title: str = ""
    symbol: str = ""
    assume_decimal_point: bool = True
    notes: tuple[str, ...] = ()
    has_header: bool = True
    decimal_separator: str | None = None


def check_table_size(row_count: int = 0, column_count: int = 0) -> None:
    """Raise `InputError` if `row_count` or `column_count` exceeds its limit."""
    for count, limit, noun in ((row_count, MAX_ROWS, "rows"), (column_count, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(
                f"it has {count:,} {noun}; the limit is {limit:,}.\nSplit it by symbol into a directory."
            )


def encode_texts(cells: pa.Array) -> pa.DictionaryArray:
    """Return `cells` as dictionary-encoded text, with "" for a missing value."""
    if pa.types.is_dictionary(cells.type):
        # A slice does not use every entry of its dictionary.
        encoded = cells.indices.dictionary_encode()
        return pa.DictionaryArray.from_arrays(encoded.indices, cells.dictionary.take(encoded.dictionary))
    if pa.types.is_integer(cells.type) and not cells.null_count:
        # Converting only the distinct numbers is much faster.
        encoded = cells.dictionary_encode()
        return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(pa.large_string()))
    texts = cells if pa.types.is_string(cells.type) else cells.cast(pa.large_string())
    return (texts.fill_null("") if texts.null_count else texts).dictionary_encode()


def split_by_ticker(table: CellTable, tickers: Sequence[str]) -> list[CellTable]:
    """Split a table with a two-level header into one table per ticker; `tickers` has each column's ticker.

    Columns that belong to no ticker with a close, such as the date, are included in every table.
    Return `[table]` if no ticker has a close.
    """
    indices_by_ticker: dict[str, list[int]] = {}
    for index, ticker in enumerate(tickers):
        indices_by_ticker.setdefault(ticker, []).append(index)
    price_groups = {
        ticker: indices
        for ticker, indices in indices_by_ticker.items()
        if ticker and find_roles([table.header[index] for index in indices]).has_prices
    }
    shared_indices = [index for index, ticker in enumerate(tickers) if ticker not in price_groups]
    return [
        replace(
            table,
            header=[table.header[index] for index in shared_indices + indices],
            columns=[table.columns[index] for index in shared_indices + indices],
            symbol=ticker,
        )
        for ticker, indices in price_groups.items()
    ] or [table]


def describe_header(header: Sequence[str]) -> str:
    """Return a sentence that lists the column names, for error messages."""
    names = [name[:_MAX_LISTED_NAME_LENGTH] for name in header if not is_nameless(name)]
    if not names:
        return "Its columns have no names."
    if len(names) > _MAX_LISTED_NAMES:
        names = [*names[:_MAX_LISTED_NAMES], "..."]
    return f"Its columns are {', '.join(names)}."
