"""Conversion of a `CellTable` to one `RawBars` per symbol."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stocktui.engine.arrays import BoolArray, DateArray, Floats, Rows
from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.factors import needs_industries
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.core.text import format_count, format_list, sanitize_text
from stocktui.engine.data.bars import BAR_COLUMNS, INDUSTRY_COLUMN, encode_industry, rename_source_column
from stocktui.engine.data.files.columns import resolve_column_roles
from stocktui.engine.data.files.dates import parse_dates
from stocktui.engine.data.files.grouping import encode_labels, group_rows_by_symbol, list_distinct_dates
from stocktui.engine.data.files.numbers import (
    ParsedNumbers,
    detect_decimal_separator,
    find_ambiguous_cell,
    is_text,
    parse_numbers,
)
from stocktui.engine.data.files.roles import TEXT_ROLES, ColumnRoles, find_group_column
from stocktui.engine.data.files.table import CellTable
from stocktui.engine.data.files.vocabulary import MISSING_VALUE_MARKERS, TOTALS_LABELS, normalize_name
from stocktui.engine.data.files.wide import split_wide_table
from stocktui.engine.data.raw_bars import INFERENCE_ROW_COUNT, RawBars
from stocktui.engine.data.symbols import extract_symbol

# The label of a totals row is searched for in this many leading columns and trailing rows.
_TOTALS_SEARCH_COLUMNS, _TOTALS_SEARCH_ROWS = 5, 8
_MAX_QUOTED_LENGTH = 40
_MIN_DATE_DIGITS = 4
_MIN_ROW_NUMBER_COUNT = 5
_MIN_COUNTER_LENGTH = 10


def read_table(table: CellTable, settings: DataSettings, default_symbol: str) -> Iterator[RawBars]:
    """Yield each symbol's rows. `default_symbol` applies if neither `table` nor `settings` names a symbol.

    The cells of `table` are released as they are parsed, so it cannot be read again.
    """
    for subtable in split_wide_table(_drop_totals_row(table), settings):
        yield from _read_symbols(subtable, settings, default_symbol)


def _read_symbols(table: CellTable, settings: DataSettings, default_symbol: str) -> Iterator[RawBars]:
    roles = resolve_column_roles(table, settings, default_symbol)
    column_indices = roles.column_indices
    datetimes = parse_dates(table.columns[column_indices["date"]], settings.date_order)
    has_date = ~np.isnat(datetimes)
    skipped_line_notes = tuple(_report_skipped_lines(table, has_date))
    industries = _read_industries(table, settings)
    used_indices = {*column_indices.values(), *roles.extra_indices}
    _release_columns(table, set(range(len(table.columns))) - used_indices)
    numbers = _parse_numeric_columns(table, roles, has_date, settings)
    _validate_dates(table, roles, numbers, has_date)
    notes = (*table.notes, *_check_numbers(table, roles, numbers, has_date), *skipped_line_notes)
    _release_columns(table, [column_indices["date"]])
    extra_indices = _select_extra_columns(table, roles, numbers, datetimes)
    title_symbol, title_name = extract_symbol(table.title)
    names = encode_labels(table.columns[column_indices["name"]]) if "name" in column_indices else None
    time_codes = (
        encode_labels(table.columns[column_indices["time"]]).codes if "time" in column_indices else None
    )
    _release_columns(table, set(range(len(table.columns))) - {column_indices.get("symbol", -1)})
    groups = group_rows_by_symbol(table, roles, datetimes, names)
    _release_columns(table, range(len(table.columns)))

    # Each symbol gets its own arrays, so that its memory is freed as soon as it has been cleaned.
    value_indices = {role: index for role, index in column_indices.items() if role not in TEXT_ROLES}
    symbol_values: dict[int, list[Floats]] = {}
    for index in {*value_indices.values(), *extra_indices.values()}:
        column = numbers.pop(index).values
        symbol_values[index] = [column[rows] for _, rows in groups]
        del column
    for position, (symbol, rows) in enumerate(groups):
        symbol_datetimes = datetimes[rows]
        extra_columns = {label: symbol_values[index][position] for label, index in extra_indices.items()}
        extra_columns |= {label: codes[rows] for label, codes in industries.items()}
        yield RawBars(
            symbol=symbol or table.symbol or settings.symbol or title_symbol or default_symbol,
            dates=symbol_datetimes.astype("datetime64[D]"),
            # Rows of one date with different times need distinct timestamps; the actual time is irrelevant.
            timestamps=symbol_datetimes.view(np.int64) + (0 if time_codes is None else time_codes[rows]),
            line_numbers=table.line_numbers[rows],
            values={role: symbol_values[index][position] for role, index in value_indices.items()},
            extra_columns={
                label: values for label, values in extra_columns.items() if not _is_counter(values)
            },
            name=names.labels[names.codes[rows[-1]]] if names else title_name,
            notes=notes,
        )


def _read_industries(table: CellTable, settings: DataSettings) -> dict[str, Floats]:
    """Return `INDUSTRY_COLUMN` by its name, if a factor reads it and `table` has a column of industries."""
    if not needs_industries(settings) or (index := find_group_column(table.header)) is None:
        return {}
    codes, labels = encode_labels(table.columns[index])
    names = ["" if label.lower() in MISSING_VALUE_MARKERS else label for label in labels]
    return {INDUSTRY_COLUMN: np.array(list(map(encode_industry, names)))[codes]}


def _release_columns(table: CellTable, indices: Iterable[int]) -> None:
    for index in indices:
        table.columns[index] = pa.nulls(len(table.line_numbers))
    release_free_memory(len(table.line_numbers))


def _select_extra_columns(
    table: CellTable, roles: ColumnRoles, numbers: dict[int, ParsedNumbers], datetimes: DateArray
) -> dict[str, int]:
    """Return the column index of each extra column that is numeric, by its name."""
    if not roles.extra_indices:
        return {}
    # Only the earliest dates decide which columns are numeric, so later rows cannot affect earlier ones.
    last_date = list_distinct_dates(datetimes)[:INFERENCE_ROW_COUNT][-1]
    inference_rows = np.flatnonzero(datetimes < last_date + np.timedelta64(1, "D"))
    names = [rename_source_column(sanitize_text(name)) for name in table.header]
    # Built in reverse, so that the first of several columns with the same name is retained.
    indices = {
        names[index]: index
        for index in reversed(roles.extra_indices)
        if names[index] not in BAR_COLUMNS and _is_numeric_column(numbers[index], inference_rows)
    }
    return dict(reversed(indices.items()))


def _drop_totals_row(table: CellTable) -> CellTable:
    """Remove a trailing row such as "Total", whose sum of YYYYMMDD dates could parse as a date."""
    for cells in filter(is_text, table.columns[:_TOTALS_SEARCH_COLUMNS]):
        tail = [text or "" for text in cells[-_TOTALS_SEARCH_ROWS:].to_pylist()]
        for offset, text in enumerate(reversed(tail[1:]), 1):
            is_last_value = not any(tail[len(tail) - offset + 1 :])
            # A label that repeats is a ticker, such as SUM.
            if normalize_name(text) in TOTALS_LABELS and tail.count(text) == 1 and is_last_value:
                return replace(
                    table,
                    columns=[column[:-offset] for column in table.columns],
                    line_numbers=table.line_numbers[:-offset],
                    notes=(*table.notes, f"Skipped the totals on line {table.line_numbers[-offset]}."),
                )
    return table


def _parse_numeric_columns(
    table: CellTable, roles: ColumnRoles, has_date: BoolArray, settings: DataSettings
) -> dict[int, ParsedNumbers]:
    """Return the parsed values of each numeric and extra column, by column index.

    With `decimal=auto`, each column uses its own detected separator, or else that of the close, or else the
    most common one. Raise `InputError` if no separator is detected and the choice would change a value.
    """
    role_indices = [index for role, index in roles.column_indices.items() if role not in TEXT_ROLES]
    indices = list(dict.fromkeys([*role_indices, *roles.extra_indices]))
    text_indices = {index for role, index in roles.column_indices.items() if role in TEXT_ROLES}

    def parse_column(index: int, separator: str) -> ParsedNumbers:
        parsed = parse_numbers(table.columns[index], separator)
        # Messages quote the invalid cells of a role's column.
        if index not in text_indices and not (index in role_indices and parsed.is_invalid.any()):
            _release_columns(table, [index])
        return parsed

    separators = {
        index: detect_decimal_separator(table.columns[index], settings.decimal) for index in indices
    }
    separator_counts = Counter(filter(None, (separators[index] for index in role_indices)))
    if close_separator := table.decimal_separator or separators[roles.column_indices["close"]]:
        default_separator = close_separator
    elif separator_counts:
        default_separator = separator_counts.most_common(1)[0][0]
    else:
        default_separator = "."
        role_columns = [
            cells.filter(has_date) for index in role_indices if is_text(cells := table.columns[index])
        ]
        if ambiguous_cell := find_ambiguous_cell(role_columns, table.assume_decimal_point):
            row_index, text = ambiguous_cell
            raise InputError(
                f"{text} on line {table.line_numbers[has_date][row_index]} may have decimals or thousands.\n"
                "Specify the decimal separator: --set decimal=point or --set decimal=comma."
            )
    return {index: parse_column(index, separators[index] or default_separator) for index in indices}


def _quote_cell(table: CellTable, column_index: int, row_index: int) -> str:
    """Format a cell for a message, without the "e0" that was appended to a workbook's numeric cells."""
    text = str(table.columns[column_index][row_index].as_py() or "")
    return repr(text[:_MAX_QUOTED_LENGTH].removesuffix("e0"))


def _validate_dates(
    table: CellTable, roles: ColumnRoles, numbers: dict[int, ParsedNumbers], has_date: BoolArray
) -> None:
    """Raise `InputError` if the table has no data, or if a data row has a close but no valid date."""
    date_index = roles.column_indices["date"]
    has_close = ~np.isnan(numbers[roles.column_indices["close"]].values)
    if not has_date.any() and not has_close.any():
        raise InputError("it has a header but no rows of prices.\nExport it again, for dates that have data.")
    first_row, last_row = has_date.argmax(), len(has_date) - 1 - has_date[::-1].argmax()
    for row_index in np.flatnonzero(has_close & ~has_date).tolist():
        cell = _quote_cell(table, date_index, row_index)
        # Outside the dated rows, this is a title or a footer unless the cell has enough digits for a date.
        if first_row <= row_index <= last_row or len(re.findall(r"\d", cell)) >= _MIN_DATE_DIGITS:
            raise InputError(
                f"{cell} on line {table.line_numbers[row_index]} is not a date that fits the column "
                f"{table.header[date_index]}.\n"
                "Correct it, like 2024-02-08, or check --set date_order and --set columns."
            )


def _check_numbers(
    table: CellTable, roles: ColumnRoles, numbers: dict[int, ParsedNumbers], has_date: BoolArray
) -> Iterator[str]:
    """Raise `InputError` for an invalid close, and yield a note for each other role with invalid cells."""
    for role, index in roles.column_indices.items():
        if index not in numbers:
            continue
        invalid_rows = np.flatnonzero(numbers[index].is_invalid & has_date)
        if not len(invalid_rows):
            continue
        cell = _quote_cell(table, index, int(invalid_rows[0]))
        lines = format_list(table.line_numbers[invalid_rows])
        if role == "close":
            raise InputError(
                f"the close {cell} on line {lines} is not a number.\n"
                "Correct or empty the cell, or check --set decimal and --set columns."
            )
        yield f"Left {table.header[index]} empty on line {lines}: {cell} is not a number."


def _report_skipped_lines(table: CellTable, has_date: BoolArray) -> Iterator[str]:
    """Yield a note if any non-blank line has no date."""
    if not has_date.all():
        is_filled = np.zeros(np.count_nonzero(~has_date), bool)
        for cells in table.columns:
            if is_text(cells) or pa.types.is_floating(cells.type):
                texts = cells.filter(~has_date).cast(pa.large_string()).fill_null("")
                is_filled |= pc.not_equal(texts, "").to_numpy(zero_copy_only=False)
        if skipped_count := int(is_filled.sum()):
            yield f"Skipped {format_count(skipped_count, 'line')} without a date, such as a footer."


def _is_numeric_column(column: ParsedNumbers, inference_rows: Rows) -> bool:
    """Return whether `column` is mostly numeric on `inference_rows` and is not the file's row number."""
    first_values = column.values[:INFERENCE_ROW_COUNT]
    if len(first_values) >= _MIN_ROW_NUMBER_COUNT and (np.diff(first_values) == 1).all():
        return False
    return bool(column.is_invalid[inference_rows].sum() <= np.isfinite(column.values[inference_rows]).sum())


def _is_counter(values: Floats) -> bool:
    """Return whether `values` start with strictly monotonic integers, as row numbers and timestamps do."""
    first_values = values[:INFERENCE_ROW_COUNT]
    steps = np.diff(first_values)
    return bool(
        len(first_values) >= _MIN_COUNTER_LENGTH
        and (first_values == first_values.round()).all()
        and ((steps > 0).all() or (steps < 0).all())
    )
