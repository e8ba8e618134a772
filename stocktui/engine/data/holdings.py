"""Reading of an account's positions from a broker's export, a DataFrame or a mapping."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from stocktui.engine.arrays import Floats
from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import sanitize_text
from stocktui.engine.data.files.formats import read_file, read_frame
from stocktui.engine.data.files.layout import Layout, TextRows
from stocktui.engine.data.files.numbers import detect_decimal_separator, parse_numbers
from stocktui.engine.data.files.roles import find_named_columns
from stocktui.engine.data.files.table import CellTable, describe_header
from stocktui.engine.data.files.vocabulary import TOTALS_LABELS, normalize_name
from stocktui.engine.data.symbols import normalize_symbol

type HoldingsSource = str | PathLike[str] | pd.DataFrame | Mapping[str, float]

MAX_HOLDINGS_BYTES = 20 * 2**20
_MAX_SHARES = 1e13

# The column names of each role, in order of precedence. 当前持仓 includes the day's trades, and 股份余额
# is the settled balance, so the former comes first.
_COLUMN_NAMES = {
    "symbol": "证券代码 股票代码 代码 證券代碼 股票代號 證券代號 代號 symbol ts_code stock_code "
    "security_code ticker code instrument order_book_id stock security",
    "shares": "当前持仓 实际数量 当前拥股 当前数量 持仓数量 持股数量 持有数量 证券数量 股票余额 股份余额 "
    "证券余额 参考持股 库存数量 拥股数量 总持仓 持仓量 持仓股数 持股数 持仓 股数 数量 持有股數 庫存股數 股數 "
    "shares total_shares shares_held share_count quantity qty position current_amount volume holding "
    "holdings units",
    "sellable": "可卖数量 可用余额 股份可用 可用数量 可用股份 可卖余额 可卖股数 可用股数 可售数量 证券可用 "
    "可卖 可用 sellable sellable_shares can_use_volume enable_amount available available_shares "
    "available_quantity closable",
    "name": "证券名称 股票名称 证券简称 名称 證券名稱 股票名稱 name stock_name security_name description",
    "exchange": "交易市场 市场名称 交易所名称 交易所 市场 exchange market",
    "date": "日期 持仓日期 date trade_date",
}
# Tested in this order, because the names of the Stock Connect markets also mention Shanghai or Shenzhen.
_EXCHANGE_PATTERNS = {
    "HK": r"港|HK",
    "SH": r"沪|上海|上证|上交|^(SH|SS|SSE|XSHG)$",
    "SZ": r"深|^(SZ|SZSE|XSHE)$",
    "BJ": r"北|京|^(BJ|BSE)$",
}
_SUMMARY_LABELS = {*TOTALS_LABELS, "汇总", "小计", "subtotal", "accounttotal"}
# The unit of a share count, in a header cell or in a row of units.
_UNIT_PATTERN = r"股|份|股/份|shares?|units?"
_LAYOUT_HINT = "Export the positions from the broker, or write one on each line under symbol,shares."


@dataclass(frozen=True)
class Position:
    """`sellable_shares` is at most `shares`, and equals it if the source has no such column."""

    symbol: str
    shares: float
    sellable_shares: float
    name: str = ""


def read_holdings(source: HoldingsSource, encoding: str | None = None) -> list[Position]:
    """Return the positions in `source`. Rows of one symbol are added up, and empty positions are omitted."""
    label = "The holdings"
    try:
        if isinstance(source, Mapping):
            source = pd.DataFrame({"symbol": list(map(str, source)), "shares": list(source.values())})
        if isinstance(source, pd.DataFrame):
            tables = read_frame(source) if len(source) else []
        else:
            label = f"The holdings file {source}"
            tables = _read_tables(Path(source).expanduser(), encoding)
        return _read_positions(tables[0]) if tables else []
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def _read_tables(path: Path, encoding: str | None) -> list[CellTable]:
    if path.is_file():
        if path.stat().st_size > MAX_HOLDINGS_BYTES:
            raise InputError(f"it is larger than {MAX_HOLDINGS_BYTES // 2**20} MB.\n{_LAYOUT_HINT}")
        # A file of only whitespace and a byte order mark is an account without positions.
        if not path.read_bytes().strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe"):
            return []
    return read_file(path, DataSettings(encoding=encoding), _find_layout)


def _find_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the column index of each role in `header`. A unit in parentheses, such as (股), is ignored."""
    names = [re.sub(rf"(?i)[(（\[]({_UNIT_PATTERN})[)）\]]", "", name) for name in header]
    return find_named_columns(names, _COLUMN_NAMES)


def _find_layout(rows: TextRows, _settings: DataSettings) -> Layout:
    """Return the layout whose header is the first row that names the symbols and the shares."""
    for index, row in enumerate(rows):
        if (columns := _find_columns(row)).keys() >= {"symbol", "shares"}:
            return Layout(list(row), index + 1, len(columns), is_data_row=partial(_is_position_row, columns))
    widest_row = max(rows, key=lambda row: (len(_find_columns(row)), sum(map(bool, row))), default=[])
    return Layout(list(widest_row), len(rows), role_count=0)


def _is_position_row(columns: Mapping[str, int], cells: Sequence[str]) -> bool:
    labels = [cells[0], cells[columns.get("name", 0)]]
    return not _is_annotation(cells[columns["symbol"]], cells[columns["shares"]], labels)


def _read_positions(table: CellTable) -> list[Position]:
    columns = _find_columns(table.header)
    if missing_roles := [role for role in ("symbol", "shares") if role not in columns]:
        raise InputError(
            f"it has no {' or '.join(missing_roles)} column. {describe_header(table.header)}\n{_LAYOUT_HINT}"
        )
    texts = {role: _read_texts(table.columns[index]) for role, index in columns.items()}
    no_texts = [""] * len(table.line_numbers)
    first_cells, names = _read_texts(table.columns[0]), texts.get("name", no_texts)
    counts = {role: _parse_counts(table, columns[role]) for role in ("shares", "sellable") if role in columns}
    next_column = columns["shares"] + 1
    next_cells = _read_texts(table.columns[next_column]) if next_column < len(table.header) else no_texts
    positions: dict[str, Position] = {}
    dates = set()
    for row, line_number in enumerate(table.line_numbers.tolist()):
        code, shares_text = texts["symbol"][row], texts["shares"][row]
        if _is_annotation(code, shares_text, [first_cells[row], names[row]]):
            continue
        if not code and not shares_text[:1].isdigit():
            raise InputError(
                f"line {line_number} gives the shares as {shares_text!r}.\nCount them in shares."
            )
        if not code:
            raise InputError(f"line {line_number} has {shares_text} shares but no symbol.\nFill it in.")
        if re.fullmatch(r"\d(\.\d+)?[Ee]\+\d+", code):
            raise InputError(
                f"the symbol on line {line_number} is {code}, which has lost its digits.\n"
                "Format the column as text, and export the file again."
            )
        if _is_split_number(shares_text, next_cells[row], table.header, columns):
            raise InputError(
                f"line {line_number} has {shares_text} shares followed by {next_cells[row]}, which may be "
                f"{shares_text},{next_cells[row]} shares.\nWrite the shares without a thousands separator."
            )
        dates.add(texts.get("date", no_texts)[row])
        for role, values in counts.items():
            if not 0 <= values[row] <= _MAX_SHARES:
                raise InputError(
                    f"{table.header[columns[role]]} of {code} on line {line_number} is {texts[role][row]!r}."
                    f"\nWrite a number of shares from 0 to {_MAX_SHARES:.0e}. Shorts are not supported."
                )
        shares = counts["shares"].item(row)
        sellable_shares = min(counts.get("sellable", counts["shares"]).item(row), shares)
        symbol = _parse_code(code, texts.get("exchange", no_texts)[row])
        previous = positions.get(symbol, Position(symbol, 0, 0))
        positions[symbol] = Position(
            symbol,
            previous.shares + shares,
            previous.sellable_shares + sellable_shares,
            sanitize_text(" ".join(names[row].split())),
        )
    if len(dates := dates - {""}) > 1:
        raise InputError(f"it has the positions of {len(dates):,} dates.\nKeep the rows of one date.")
    return [position for position in positions.values() if position.shares]


def _is_split_number(shares: str, next_cell: str, header: Sequence[str], columns: Mapping[str, int]) -> bool:
    """Return whether an unquoted thousands separator has moved the end of `shares` into `next_cell`.

    The row then still fits the header if its last cell was empty.
    """
    if not re.fullmatch(r"[1-9]\d{0,2},\d{3}", f"{shares},{next_cell}"):
        return False
    next_column = columns["shares"] + 1
    if next_column == columns.get("sellable"):
        return int(next_cell) > int(shares) or next_cell.startswith("0")
    return next_column == columns.get("name") or not header[next_column]


def _read_texts(cells: pa.Array) -> list[str]:
    """Return `cells` as text, without the quoting that preserves leading zeros: ="000001" or '000001."""
    texts = ("" if cell is None else unicodedata.normalize("NFKC", str(cell)) for cell in cells.to_pylist())
    return [text.strip().strip("=\"'`\t \u200b\ufeff") for text in texts]


def _parse_counts(table: CellTable, column_index: int) -> Floats:
    """Return the numbers of shares in a column. Raise `InputError` if a separator is ambiguous."""
    texts = _read_texts(table.columns[column_index])
    cells = pa.array(texts, pa.large_string())
    separator = detect_decimal_separator(cells)
    # A comma before three digits groups thousands. In a file with semicolons, a point may do so too.
    if separator is None and not table.assume_decimal_point:
        for text, line_number in zip(texts, table.line_numbers.tolist(), strict=True):
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
                raise InputError(
                    f"{text!r} on line {line_number} may be {text.replace('.', '')} shares or "
                    f"{float(text):g}.\nWrite the shares without a thousands separator."
                )
    values = parse_numbers(cells, separator or ".").values
    is_in_lots = np.array([text.endswith("手") for text in texts], bool)
    return np.where(is_in_lots, np.nan, values)


def _is_annotation(code: str, shares_text: str, labels: Sequence[str]) -> bool:
    """Return whether a row is blank, or is a row of units, a total, a repeated header or a footer."""
    is_code = re.fullmatch(r"\^?[A-Z0-9][A-Z0-9.&=:_-]*|[A-Za-z.]*\d{4,6}[A-Za-z.]*", code)
    if not is_code and re.fullmatch(rf"(?i)[(\[]?({_UNIT_PATTERN}|-+)?[)\]]?", shares_text):
        return True
    first_words = [re.split(r"[:\s]", text)[0] for text in ([code] if code else labels)]
    # SUM and TOTAL are tickers too.
    is_total = not (is_code and code.isupper()) and any(
        normalize_name(word) in _SUMMARY_LABELS for word in first_words
    )
    return is_total or _find_columns([code, shares_text]).keys() >= {"symbol", "shares"}


def _parse_code(code: str, exchange_name: str) -> str:
    """Return the symbol of `code`. A number gets the suffix of `exchange_name`, if that is recognized."""
    # A spreadsheet may have formatted the code as a number: 651.0 or 600,000.
    if not (match := re.fullmatch(r"(\d{1,6})(\.0+)?", code.replace(",", ""))):
        return normalize_symbol(code)
    digits = match[1]
    for exchange, pattern in _EXCHANGE_PATTERNS.items():
        if re.search(pattern, exchange_name.upper()):
            return f"{int(digits):0{4 if exchange == 'HK' else 6}d}.{exchange}"
    # Five digits with a leading zero are Hong Kong's notation: 00700 is not Shenzhen's 000700.
    if len(digits) == 5 and digits.startswith("0"):
        return f"{int(digits):04d}.HK"
    return digits.zfill(6)
