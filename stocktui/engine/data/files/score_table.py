"""Conversion of a `CellTable` of scores to rows of `date`, `symbol` and `score`."""

import numpy as np
import pandas as pd
import pyarrow as pa

from stocktui.engine.arrays import BoolArray, DateArray, Floats, Rows
from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.date_text import looks_like_date
from stocktui.engine.data.files.dates import parse_dates
from stocktui.engine.data.files.grouping import encode_labels
from stocktui.engine.data.files.numbers import detect_decimal_separator, parse_numbers
from stocktui.engine.data.files.roles import (
    find_column_index,
    find_key_columns,
    find_named_columns,
    is_nameless,
)
from stocktui.engine.data.files.table import CellTable, describe_header
from stocktui.engine.data.files.vocabulary import TOTALS_LABELS, normalize_name

# The column names of each role, in order of precedence. The reader's names of symbols and dates apply too.
_COLUMN_NAMES = {
    # A predictions table's `date` is the day being forecast.
    "date": "origin_date signal_date",
    "symbol": "instrument",
    "score": "score scores pred prediction y_pred signal alpha factor 得分 分数 评分 预测值 因子值",
}
_LAYOUT_HINT = "Write one score on each line: date,symbol,score."
_SAMPLE_SIZE = 100
_MAX_QUOTED_LENGTH = 40


def read_score_table(table: CellTable, settings: DataSettings, column: str | None = None) -> pd.DataFrame:
    """Return the `date`, `symbol`, `score` and `line` of each cell of `table` that holds a score.

    `table` has a row for each date and symbol, or a row for each date and a column for each symbol.
    `column` is the name or the number of the scores' column, if the table has several.
    """
    indices = _find_columns(table, column)
    dates = parse_dates(table.columns[indices["date"]], settings.date_order).astype("datetime64[D]")
    if "symbol" in indices:
        scores = _parse_scores(table, indices["score"], settings)
        codes, symbols = encode_labels(table.columns[indices["symbol"]])
        scores[_find_totals_rows(table.columns[indices["date"]], dates)] = np.nan
        rows = np.flatnonzero(~np.isnan(scores))
        scores, codes = scores[rows], codes[rows]
        if "" in symbols and (is_blank := codes == symbols.index("")).any():
            line_number = table.line_numbers[rows[is_blank][0]]
            raise InputError(f"line {line_number} has a score but no symbol.\nFill it in.")
    else:
        symbol_indices = _list_unassigned_columns(table, indices)
        symbols = [table.header[index] for index in symbol_indices]
        matrix = np.column_stack([_parse_scores(table, index, settings) for index in symbol_indices])
        rows, symbol_positions = np.nonzero(~np.isnan(matrix))
        codes = symbol_positions.astype(np.int32)
        scores = matrix[rows, codes]
    is_undated = np.zeros(len(dates), bool)
    is_undated[rows] = np.isnat(dates[rows])
    fix = "Write a date like 2024-02-08 on every line, without merged cells."
    _reject_cells(table, indices["date"], is_undated, "is not a date", fix)
    if not len(rows):
        raise InputError(f"it has no score.\n{_LAYOUT_HINT}")
    label_codes, labels = pd.factorize(pd.Index(symbols))
    return pd.DataFrame(
        {
            "date": dates[rows],
            "symbol": pd.Categorical.from_codes(label_codes[codes], labels),
            "score": scores,
            "line": table.line_numbers[rows],
        }
    )


def _find_columns(table: CellTable, column: str | None) -> dict[str, int]:
    """Return the column index of each role. A table with a column for each symbol has only `date`."""
    header = table.header if table.has_header else []
    indices = find_key_columns(header) | find_named_columns(header, _COLUMN_NAMES)
    if column is not None:
        if (index := find_column_index(column, table.header)) is None:
            raise InputError(f"it has no column {column!r}. {describe_header(table.header)}")
        indices = {role: other for role, other in indices.items() if other != index} | {"score": index}
    if "date" not in indices:
        dated_indices = [
            index
            for index, cells in enumerate(table.columns)
            if index not in indices.values() and _holds_dates(cells)
        ]
        if not dated_indices:
            raise InputError(f"it has no date column. {describe_header(table.header)}\n{_LAYOUT_HINT}")
        indices["date"] = dated_indices[0]

    missing_roles = [role for role in ("symbol", "score") if role not in indices]
    if not missing_roles:
        return indices
    unassigned = [
        index
        for index, cells in enumerate(table.columns)
        if index not in indices.values() and not _holds_row_numbers(cells)
    ]
    named = _list_unassigned_columns(table, indices)
    for candidates in (named, unassigned):
        if len(candidates) == len(missing_roles):
            # A column of fractions is the scores, wherever it is. Otherwise they follow the symbols.
            ordered = sorted(candidates, key=lambda index: _holds_fractions(table.columns[index]))
            return indices | dict(zip(missing_roles, ordered, strict=True))
    if len(missing_roles) == 2 and len(named) > 2:
        return indices
    if "symbol" in indices and named:
        raise InputError(
            f"several columns may hold the scores. {describe_header(table.header)}\nName one with --column."
        )
    raise InputError(f"it has no {missing_roles[0]} column. {describe_header(table.header)}\n{_LAYOUT_HINT}")


def _find_totals_rows(date_cells: pa.Array, dates: DateArray) -> Rows:
    """Return the rows that have a label such as "Total" in place of a date."""
    rows = np.flatnonzero(np.isnat(dates))
    codes, labels = encode_labels(date_cells.take(rows))
    return rows[np.array([normalize_name(label) in TOTALS_LABELS for label in labels], bool)[codes]]


def _list_unassigned_columns(table: CellTable, indices: dict[str, int]) -> list[int]:
    """Return the columns that have a name but no role."""
    return [
        index
        for index, name in enumerate(table.header)
        if index not in indices.values() and not is_nameless(name)
    ]


def _holds_dates(cells: pa.Array) -> bool:
    labels = [label for label in encode_labels(cells[:_SAMPLE_SIZE]).labels if label]
    return bool(labels) and all(map(looks_like_date, labels))


def _holds_row_numbers(cells: pa.Array) -> bool:
    labels = encode_labels(cells).labels
    return len(labels) == len(cells) and all(map(str.isdigit, labels))


def _holds_fractions(cells: pa.Array) -> bool:
    return bool((parse_numbers(cells[:_SAMPLE_SIZE]).values % 1 > 0).any())


def _parse_scores(table: CellTable, index: int, settings: DataSettings) -> Floats:
    cells = table.columns[index]
    separator = detect_decimal_separator(cells, settings.decimal)
    # Without a majority, a cell such as 1,234 has decimals: a score is rarely in the thousands.
    if separator is None and any("," in label for label in encode_labels(cells).labels):
        separator = ","
    scores, is_invalid = parse_numbers(cells, separator or ".")
    _reject_cells(table, index, is_invalid, "is not a number", f"Correct it. {_LAYOUT_HINT}")
    return np.where(np.isfinite(scores), scores, np.nan)


def _reject_cells(table: CellTable, index: int, is_invalid: BoolArray, problem: str, fix: str) -> None:
    if (rows := np.flatnonzero(is_invalid)).size:
        text = str(table.columns[index][int(rows[0])].as_py() or "")[:_MAX_QUOTED_LENGTH]
        raise InputError(f"{text!r} on line {table.line_numbers[rows[0]]} {problem}.\n{fix}")
