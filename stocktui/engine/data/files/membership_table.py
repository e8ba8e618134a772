"""Conversion of a `CellTable` of spells, of snapshots or of bare symbols to a `Membership`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stocktui.engine.arrays import BoolArray, DateArray
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.files.date_text import looks_like_date
from stocktui.engine.data.files.dates import parse_dates
from stocktui.engine.data.files.grouping import encode_labels
from stocktui.engine.data.files.roles import find_key_columns, find_named_columns
from stocktui.engine.data.files.table import CellTable, describe_header
from stocktui.engine.data.files.vocabulary import MISSING_VALUE_MARKERS, normalize_name
from stocktui.engine.data.membership import MAX_DATE, MIN_DATE, Membership, Spell
from stocktui.engine.data.symbols import parse_symbol

# The column names of each role, in order of precedence. The reader's names of symbols and dates apply too.
_COLUMN_NAMES = {
    "symbol": "con_code s_con_windcode constituent_code constituent member "
    "成分券代码 成份券代码 成分股代码 品种代码",
    "start": "start_date in_date start start_datetime from from_date date_from begin begin_date entry_date "
    "added date_added s_con_indate first_date list_date 纳入日期 调入日期 开始日期 起始日期",
    "end": "end_date out_date end end_datetime to to_date date_to thru until ending exit_date removed "
    "date_removed s_con_outdate last_date delist_date 剔除日期 调出日期 结束日期 截止日期",
    "date": "update_date",
    "index": "index_code s_info_windcode 指数代码",
}
_PLURAL_NAMES = ("symbols", "tickers", "codes", "members", "stocks", "constituents")
# These values, and any date in one of these years, mean that a spell has not ended.
_OPEN_END_MARKERS = {*MISSING_VALUE_MARKERS, "nat", "0", "present", "current", "now", "至今"}
_OPEN_END_YEARS = ("2999", "9999")
_LAYOUT_HINT = "Write one spell on each line: symbol,start_date,end_date."


def read_membership_table(table: CellTable, date_order: str) -> Membership:
    """Return the membership that `table` states. `date_order` is that of dates such as 01/02/2024.

    With a start or an end column, each row is an inclusive spell, and an empty date leaves it open. With a
    single date column, the rows of each date are a snapshot that holds until the next one. Without dates,
    every symbol is always a member.
    """
    table = _restore_first_symbol(table)
    columns = _find_columns(table)
    symbols = _read_labels(table.columns[columns["symbol"]])
    dates = _parse_date_columns(table, _select_date_columns(table, columns), date_order)
    # Punctuation alone, such as a row of dashes, is no symbol.
    has_symbol = np.array([any(map(str.isalnum, symbol)) for symbol in symbols], bool)
    for values in dates.values():
        _reject_rows(table, ~has_symbol & ~np.isnat(values), "has a date but no symbol", "Fill it in.")
    if not has_symbol.any():
        raise InputError(f"it lists no symbol.\n{_LAYOUT_HINT}")
    _require_single_index(table, columns)
    if "date" in dates:
        _reject_rows(table, has_symbol & np.isnat(dates["date"]), "has no date", "Fill it in.")
        return Membership.from_spells(_convert_snapshots(symbols[has_symbol], dates["date"][has_symbol]))

    no_dates = np.full(len(symbols), np.datetime64("NaT", "D"))
    starts, ends = dates.get("start", no_dates), dates.get("end", no_dates)
    if (reversed_rows := np.flatnonzero(ends < starts)).size:
        row = reversed_rows[0]
        raise InputError(
            f"the spell of {symbols[row]} on line {table.line_numbers[row]} ends on {ends[row]}, before it "
            f"starts on {starts[row]}.\nCorrect the dates, or check --set date_order."
        )
    starts, ends = np.where(np.isnat(starts), MIN_DATE, starts), np.where(np.isnat(ends), MAX_DATE, ends)
    return Membership.from_spells(
        map(Spell, symbols[has_symbol], starts[has_symbol], ends[has_symbol], strict=True)
    )


def _read_labels(cells: pa.Array) -> np.ndarray:
    codes, labels = encode_labels(cells)
    return np.array(labels, object)[codes]


def _find_named_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the index of the column of each role in `_COLUMN_NAMES` that `header` names."""
    return find_key_columns(header) | find_named_columns(header, _COLUMN_NAMES)


def _restore_first_symbol(table: CellTable) -> CellTable:
    """Name the first column of a list without dates, whose first row may have been taken for a header."""
    if not table.has_header or not table.header or _find_named_columns(table.header):
        return table
    first_cell = table.header[0]
    header = ["symbol", *table.header[1:]]
    if normalize_name(first_cell) in _PLURAL_NAMES:
        return replace(table, header=header)
    if not (first_cell.isdigit() or parse_symbol(first_cell)):
        return table
    if not any(_read_labels(table.columns[0])):
        # All symbols are on one line.
        return CellTable(["symbol"], [pa.array(table.header)], np.ones(len(table.header), np.int64))
    symbols = pa.array([first_cell, *_read_labels(table.columns[0])])
    return CellTable(["symbol"], [symbols], np.insert(table.line_numbers, 0, table.line_numbers[0] - 1))


def _find_columns(table: CellTable) -> dict[str, int]:
    """Return the column index of each role. A table without a header has Qlib's column order."""
    if not table.has_header:
        if table.header.index("date") != 1:
            raise InputError(f"it has no header, and its second column is not a date.\n{_LAYOUT_HINT}")
        return dict(zip(("symbol", "start", "end"), range(len(table.header)), strict=False))
    columns = _find_named_columns(table.header)
    if "symbol" not in columns:
        raise InputError(f"it has no symbol column. {describe_header(table.header)}\n{_LAYOUT_HINT}")
    return columns


def _select_date_columns(table: CellTable, columns: dict[str, int]) -> dict[str, int]:
    """Return the "start" and "end" columns of spells, or the "date" column of snapshots.

    Raise `InputError` if a bound is missing and a column of dates has no role, as it may be that bound.
    """
    if "date" in columns and "start" not in columns:
        return (
            {"start": columns["date"], "end": columns["end"]}
            if "end" in columns
            else {"date": columns["date"]}
        )
    bounds: dict[str, int] = {role: columns[role] for role in ("start", "end") if role in columns}
    for index, name in enumerate(table.header if len(bounds) < 2 else ()):
        if index in (columns["symbol"], columns.get("index"), *bounds.values()):
            continue
        labels = [label for label in encode_labels(table.columns[index]).labels if not _is_open_bound(label)]
        if labels and all(map(looks_like_date, labels)):
            raise InputError(
                f"the dates in the column {name!r} may be starts or ends.\n"
                "Name it start_date or end_date, or remove it."
            )
    return bounds


def _parse_date_columns(table: CellTable, columns: dict[str, int], date_order: str) -> dict[str, DateArray]:
    """Return the dates of each role in `columns`, with NaT for an empty cell.

    The columns are parsed together, because the order of day and month may be evident in only one of them.
    """
    if not columns:
        return {}
    texts = np.concatenate([_read_labels(table.columns[index]) for index in columns.values()])
    is_empty = np.array([_is_open_bound(text) for text in texts], bool)
    cells = pa.array(np.where(is_empty, "", texts), pa.large_string())
    dates = parse_dates(cells, date_order).astype("datetime64[D]")
    if (invalid_cells := np.flatnonzero(np.isnat(dates) & ~is_empty)).size:
        line_number = table.line_numbers[invalid_cells[0] % len(table.line_numbers)]
        raise InputError(
            f"{texts[invalid_cells[0]]!r} on line {line_number} is not a date.\n"
            "Correct it, like 2024-02-08, or leave the end of a current spell empty."
        )
    return dict(zip(columns, np.split(dates, len(columns)), strict=True))


def _is_open_bound(text: str) -> bool:
    return (
        text.lower() in _OPEN_END_MARKERS
        or text.startswith(_OPEN_END_YEARS)
        or text.endswith(_OPEN_END_YEARS)
    )


def _reject_rows(table: CellTable, is_invalid: BoolArray, problem: str, fix: str) -> None:
    if is_invalid.any():
        raise InputError(f"line {format_list(table.line_numbers[is_invalid])} {problem}.\n{fix}")


def _require_single_index(table: CellTable, columns: dict[str, int]) -> None:
    """Raise `InputError` if the rows are those of several indices."""
    if columns.get("index", columns["symbol"]) == columns["symbol"]:
        return
    # Tushare lists the early CSI 300 under its Shenzhen code.
    labels = encode_labels(table.columns[columns["index"]]).labels
    indices = sorted({label.replace("399300.SZ", "000300.SH") for label in labels if label})
    if len(indices) > 1:
        raise InputError(f"it has the members of {format_list(indices)}.\nKeep the rows of one index.")


def _convert_snapshots(symbols: np.ndarray, dates: DateArray) -> Iterator[Spell]:
    """Yield a spell for each run of consecutive snapshots that list a symbol. The last one has no end."""
    snapshot_dates, snapshot_indices = np.unique(dates, return_inverse=True)
    distinct_symbols, symbol_indices = np.unique(symbols.astype(str), return_inverse=True)
    is_listed = np.zeros((len(distinct_symbols), len(snapshot_dates)), bool)
    is_listed[symbol_indices, snapshot_indices] = True
    last_dates = np.append(snapshot_dates[1:] - np.timedelta64(1, "D"), MAX_DATE)
    rows, edges = np.nonzero(np.diff(is_listed, prepend=False, append=False))
    yield from map(
        Spell,
        distinct_symbols[rows[::2]].tolist(),
        snapshot_dates[edges[::2]],
        last_dates[edges[1::2] - 1],
        strict=True,
    )
