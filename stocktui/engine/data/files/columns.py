"""Resolution of a table's column roles from the settings, the header and, as a fallback, the cells."""

import re

import numpy as np
import pyarrow as pa

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.date_text import looks_like_date
from stocktui.engine.data.files.dates import parse_dates
from stocktui.engine.data.files.roles import ColumnRoles, find_column_index, find_roles
from stocktui.engine.data.files.table import CellTable, describe_header
from stocktui.engine.data.files.vocabulary import normalize_name

_SAMPLE_SIZE = 20
_MIN_DATE_FRACTION = 0.7
# Spreadsheet serial dates from 20000 to 59999, which cover the years 1954 to 2064.
_SERIAL_DATE = re.compile(r"[2-5]\d{4}")
_MIN_SERIAL_DATE_COUNT = 10
_MIN_NUMERIC_DATE_LENGTH = 8


def resolve_column_roles(table: CellTable, settings: DataSettings, default_symbol: str) -> ColumnRoles:
    """Return the roles of `table`'s columns. Raise `InputError` if the date or close cannot be identified.

    A sole value column is taken as the close if its name is "value" or `default_symbol`.
    """
    header = table.header
    for role, column in settings.column_roles:
        if role != "ignore" and find_column_index(column, header) is None:
            raise InputError(
                f"it has no column {column!r}. {describe_header(header)}\nCorrect the columns setting."
            )
    roles = find_roles(header, settings.column_roles)
    if "date" not in roles.column_indices:
        date_indices = [
            index
            for index in range(len(header))
            if index not in roles.column_indices.values() and _contains_dates(table.columns[index])
        ]
        if date_indices:
            roles.column_indices["date"] = date_indices[0]
            roles.extra_indices = [index for index in roles.extra_indices if index != date_indices[0]]
    if (
        not roles.has_prices
        and len(roles.extra_indices) == 1
        and normalize_name(header[roles.extra_indices[0]]) in ("value", normalize_name(default_symbol))
    ):
        roles.column_indices["close"] = roles.extra_indices.pop()
    _validate_roles(roles, header, settings)
    return roles


def _validate_roles(roles: ColumnRoles, header: list[str], settings: DataSettings) -> None:
    if missing_roles := [role for role in ("date", "close") if role not in roles.column_indices]:
        example = ",".join(f"{role}:NAME" for role in missing_roles)
        message = (
            f"found no {' or '.join(missing_roles)} column. {describe_header(header)}\n"
            f"If it holds daily prices, name them: --set columns={example} (a column's number works too)."
        )
        if not "".join(header).isascii():
            message += "\nIf the names look garbled, try --set encoding=cp932, cp949, big5, cp1250 or cp1251."
        raise InputError(message)
    close_name = header[roles.column_indices["close"]]
    if close_name and header.count(close_name) > 1 and "close" not in dict(settings.column_roles):
        raise InputError(
            f"{header.count(close_name)} columns are called {close_name}.\n"
            f"Choose one by number, like --set columns=close:{roles.column_indices['close'] + 1}."
        )


def _contains_dates(cells: pa.Array) -> bool:
    """Return whether the first of `cells` look like dates."""
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return False
    sample = [str(cell) for cell in cells[:_SAMPLE_SIZE].to_pylist() if cell]
    if len(sample) >= _MIN_SERIAL_DATE_COUNT and all(map(_SERIAL_DATE.fullmatch, sample)):
        # Serial dates of trading days skip weekends, whereas row numbers do not.
        dates = parse_dates(pa.array(sample)).astype("datetime64[D]")
        return bool(np.is_busday(dates).all()) and _is_monotonic(sample)
    # A large volume also parses as a Unix timestamp, but volumes are not sorted.
    may_be_volume = any(text.isdigit() and len(text) >= _MIN_NUMERIC_DATE_LENGTH for text in sample)
    if may_be_volume and not _is_monotonic(sample):
        return False
    return sum(map(looks_like_date, sample)) > _MIN_DATE_FRACTION * len(sample)


def _is_monotonic(texts: list[str]) -> bool:
    return sorted(texts) in (texts, texts[::-1])
