"""Wide tables: a date column, and one column of closes for each symbol."""

import re
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats
from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.text import sanitize_text
from stocktui.engine.data.files.date_text import looks_like_date
from stocktui.engine.data.files.numbers import detect_decimal_separator, parse_numbers
from stocktui.engine.data.files.roles import find_roles, is_nameless
from stocktui.engine.data.files.table import CellTable
from stocktui.engine.data.symbols import parse_symbol

# "Close" or "Adj Close" before or after a ticker, as in "Close_AAPL" or "AAPL.Adjusted".
_CLOSE_AFFIX = re.compile(r"(?i)^(adj[ ._]?)?close[ ._]|[ ._](adj[ ._]?)?(close|adjusted)$")
_MIN_ROWS = 5
# Median absolute log change from row to row. Volumes and most indicators exceed it.
_MAX_MEDIAN_CHANGE = 0.1
# One instrument's columns are compared pairwise; a table with more columns than this is no such export.
_MAX_INSTRUMENT_COLUMNS = 12
_MIN_PRICE_COLUMN_FRACTION = 0.8
_MAX_NEGATIVE_FRACTION = 0.01
# One column bounds another, as a high bounds a close, if it is almost always at least as large, and near it.
_MIN_BOUNDED_FRACTION = 0.98
_MAX_MEDIAN_LOG_RATIO = 0.04
# Columns whose changes have a higher rank correlation are derived from the same price.
_MAX_CORRELATION = 0.97


def split_wide_table(table: CellTable, settings: DataSettings) -> list[CellTable]:
    """Return a date and close table per column of prices, or `[table]` if it has another layout."""
    header = table.header
    roles = find_roles(header, settings.column_roles)
    if table.symbol or {role for role, _ in settings.column_roles} - {"date", "ignore"}:
        return [table]
    # C, O, V, LOW and OPEN are tickers as well as column names.
    if roles.has_prices and (
        header[roles.column_indices["close"]] != "C" or {"high", "low"} <= roles.column_indices.keys()
    ):
        return [table]
    date_index = roles.column_indices["date"] if "date" in roles.column_indices else _find_date_column(table)
    # Without a known name for the date, unknown names that are not ASCII may be in the wrong encoding.
    if date_index is None or not ("date" in roles.column_indices or header[date_index].isascii()):
        return [table]
    indices = [index for index, name in enumerate(header) if index != date_index and not is_nameless(name)]
    all_tickers = all(parse_symbol(header[index]) for index in indices)
    if all_tickers and len(indices) > 2:
        ignored = {column for role, column in settings.column_roles if role == "ignore"}
        indices = [index for index in indices if not {header[index], str(index + 1)} & ignored]
    elif roles.column_indices.keys() <= {"date"}:
        indices = [
            index for index in indices if index in roles.extra_indices or _CLOSE_AFFIX.search(header[index])
        ]
    else:
        return [table]
    columns = {index: _parse_column(table, index, settings) for index in indices}
    columns = {index: values for index, values in columns.items() if np.isfinite(values).any()}
    if not columns or not _are_closes(list(columns.values()), all_tickers):
        return [table]

    tables = []
    for index in columns:
        name = sanitize_text(_CLOSE_AFFIX.sub("", header[index]))
        is_symbol = len(columns) > 1 or (parse_symbol(name) and name != "VALUE" and not settings.symbol)
        tables.append(
            replace(
                table,
                header=[header[date_index] or "date", "close"],
                columns=[table.columns[date_index], table.columns[index]],
                symbol=name if is_symbol else "",
                notes=(*table.notes, f"Read the column {sanitize_text(header[index])} as closes."),
            )
        )
    return tables


def _find_date_column(table: CellTable) -> int | None:
    """Return the first column that starts with a date. A cell with one point is taken as a number."""
    for index, cells in enumerate(table.columns):
        if len(cells) and str(cells[0]).count(".") != 1 and looks_like_date(str(cells[0])):
            return index
    return None


def _parse_column(table: CellTable, index: int, settings: DataSettings) -> Floats:
    cells = table.columns[index]
    separator = detect_decimal_separator(cells, settings.decimal) or "."
    return parse_numbers(cells, separator).values


def _are_closes(columns: list[Floats], all_tickers: bool) -> bool:
    """Return whether `columns` are different symbols' closes, rather than one instrument's fields.

    `all_tickers` is true if every column name is a valid ticker, which relaxes the checks.
    """
    prices = [values for values in columns if _is_price_series(values)]
    # Among many tickers, a few may have too few rows to judge.
    if len(prices) < len(columns) * (_MIN_PRICE_COLUMN_FRACTION if all_tickers else 1):
        return False
    if not 1 < len(prices) <= _MAX_INSTRUMENT_COLUMNS:
        return True
    log_prices = pd.DataFrame(np.array(prices).T).where(lambda frame: frame > 0).apply(np.log)
    bounding_pairs = [
        (upper, lower)
        for upper, lower in permutations(log_prices, 2)
        if len(log_ratios := (log_prices[upper] - log_prices[lower]).dropna())
        and (log_ratios >= 0).mean() > _MIN_BOUNDED_FRACTION
        and log_ratios.median() < _MAX_MEDIAN_LOG_RATIO
    ]
    # A column that is both an upper and a lower bound is an open or a close between a high and a low.
    if {upper for upper, _ in bounding_pairs} & {lower for _, lower in bounding_pairs}:
        return False
    # Valuation ratios of one instrument, such as P/E and P/B, are almost perfectly correlated.
    is_correlated = log_prices.diff().corr("spearman").to_numpy() > _MAX_CORRELATION
    return all_tickers or not (bounding_pairs or np.triu(is_correlated, 1).any())


def _is_price_series(values: Floats) -> bool:
    """Return whether `values` are positive and change slowly, as prices do."""
    positive = values[values > 0]
    if len(positive) < _MIN_ROWS or (values < 0).mean() > _MAX_NEGATIVE_FRACTION:
        return False
    return bool(np.median(np.abs(np.diff(np.log(positive)))) < _MAX_MEDIAN_CHANGE)
