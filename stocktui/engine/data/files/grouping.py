"""Grouping of a table's rows by symbol."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stocktui.engine.arrays import DateArray, Rows
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list, sanitize_text
from stocktui.engine.data.files.roles import ColumnRoles
from stocktui.engine.data.files.table import CellTable, encode_texts
from stocktui.engine.data.ranks import split_by_section

_MAX_LABEL_LENGTH = 80
# With fewer distinct dates per row than this, a table holds several symbols.
_MIN_DISTINCT_DATE_FRACTION = 0.75


class EncodedLabels(NamedTuple):
    """A dictionary-encoded text column: the text of row `i` is `labels[codes[i]]`."""

    codes: NDArray[np.int32]
    labels: list[str]


def encode_labels(cells: pa.Array) -> EncodedLabels:
    """Normalize `cells` as text, and number the distinct values in order of first appearance."""
    encoded = encode_texts(cells)
    labels = [_normalize_label(text) for text in encoded.dictionary.to_pylist()]
    code_by_label = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.array([code_by_label[label] for label in labels], np.int32)
    return EncodedLabels(codes[encoded.indices.to_numpy()], list(code_by_label))


def _normalize_label(text: str) -> str:
    """Collapse whitespace, and undo spreadsheet formatting such as ="600000" and 600000.0."""
    text = unicodedata.normalize("NFC", " ".join(text.split())).strip("'=\"")
    return sanitize_text(re.sub(r"^(\d+)\.0$", r"\1", text))[:_MAX_LABEL_LENGTH]


def list_distinct_dates(datetimes: DateArray) -> DateArray:
    """Return the sorted dates on which `datetimes` fall. Hashing is much faster than sorting every row."""
    distinct = pa.array(datetimes.view(np.int64)).unique().to_numpy().view(datetimes.dtype)
    return np.unique(distinct[~np.isnat(distinct)].astype("datetime64[D]"))


def group_rows_by_symbol(
    table: CellTable, roles: ColumnRoles, datetimes: DateArray, names: EncodedLabels | None
) -> list[tuple[str, Rows]]:
    """Return (symbol, row indices in date order) pairs sorted by symbol, omitting rows without a date.

    Without a symbol column, the company `names` identify the symbols if dates repeat. Otherwise the symbol
    is the empty string.
    """
    has_date = ~np.isnat(datetimes)
    codes, symbols = np.zeros(len(datetimes), np.int32), [""]
    if "symbol" in roles.column_indices:
        codes, symbols = encode_labels(table.columns[roles.column_indices["symbol"]])
    elif names and len(list_distinct_dates(datetimes)) < _MIN_DISTINCT_DATE_FRACTION * has_date.sum():
        codes, symbols = names
    groups = {
        symbol: rows if has_date[rows].all() else rows[has_date[rows]]
        for symbol, rows in zip(symbols, split_by_section(codes, len(symbols)), strict=True)
        if has_date[rows].any()
    }
    if "" in groups and len(groups) > 2:
        raise InputError(
            f"line {format_list(table.line_numbers[groups['']])} has no symbol, in a file of several.\n"
            "Fill it in."
        )
    if "" in groups:
        # In a single-symbol file, a blank cell can only mean that symbol.
        groups = {max(groups): np.flatnonzero(has_date)}
    for rows in groups.values():
        rows[:] = rows[np.argsort(datetimes[rows].astype("datetime64[D]").view(np.int64), kind="stable")]
    return sorted(groups.items(), key=lambda group: group[0])
