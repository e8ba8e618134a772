"""Reading of delimited text (CSV, TSV and similar) in blocks of lines, with detection of the delimiter."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.blocks import Block, join_blocks
from stocktui.engine.data.files.layout import HEAD_ROW_COUNT, Layout, LayoutFinder, TextRows
from stocktui.engine.data.files.roles import find_roles
from stocktui.engine.data.files.table import CellTable, check_table_size

_DEFAULT_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_DELIMITERS = ",;\t| "
_BLOCK_LENGTH = 2**23
_MAX_LINE_LENGTH = 2**21
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# Spaces at the start or end of a line, and all but the first space of a run.
_ALIGNMENT_SPACES = r"(?m)^ +| +(?=\r|$)|(?<= ) +"


def read_delimited(stream: BinaryIO, settings: DataSettings, find_layout: LayoutFinder) -> list[CellTable]:
    """Return the tables in the seekable text file `stream`."""
    texts = _read_text_blocks(stream, settings.encoding)
    first_text = next(texts, "").removeprefix("\ufeff")
    lines = [match[0] for match in islice(_LINE.finditer(first_text), HEAD_ROW_COUNT)]
    _check_line_length(max(lines, key=len, default=""))
    layout, delimiter = _detect_layout_and_delimiter(lines, settings, find_layout)
    if not layout.header:
        return layout.build_tables([])
    texts = chain([first_text[sum(map(len, lines[: layout.first_row])) :]], texts)
    for pattern, replacement in _list_repairs(lines[layout.first_row :], delimiter, len(layout.header)):
        texts = map(partial(re.sub, pattern, replacement), texts)
    columns, separator = join_blocks(layout.header, _parse_blocks(texts, delimiter, layout), settings)
    return layout.build_tables(columns, delimiter != ";", separator)


def _read_text_blocks(stream: BinaryIO, encoding: str | None) -> Iterator[str]:
    """Yield the text of `stream` without NUL characters, in blocks that end with a row."""
    try:
        with io.TextIOWrapper(stream, _detect_encoding(_scan_bytes(stream), encoding), newline="") as file:

            def read_line() -> str:
                return _check_line_length(file.readline(_MAX_LINE_LENGTH + 1))

            while text := file.read(_BLOCK_LENGTH):
                tail = read_line()
                quote_count = text.count('"') + tail.count('"')
                # A quoted cell may span several lines.
                while quote_count % 2 and len(tail) < _MAX_LINE_LENGTH and (line := read_line()):
                    tail += line
                    quote_count += line.count('"')
                yield (text + tail).replace("\0", "")
    except UnicodeError:
        raise _build_encoding_error() from None


def _scan_bytes(stream: BinaryIO) -> bytes:
    """Check the row count of `stream`, and rewind it. Return the lines of its first non-ASCII block."""
    sample, line_feed_count, carriage_return_count = b"", 0, 0
    while block := stream.read(_BLOCK_LENGTH):
        line_feed_count += block.count(b"\n")
        carriage_return_count += block.count(b"\r")
        if not sample and not block.isascii():
            sample = block + stream.readline(_MAX_LINE_LENGTH)
            # In little-endian UTF-16, the line feed has a second byte.
            sample = sample[:-1] if len(sample) % 2 and sample.endswith(b"\n") else sample
    check_table_size(row_count=max(line_feed_count, carriage_return_count))
    stream.seek(0)
    return sample


def _detect_encoding(sample: bytes, encoding: str | None) -> str:
    """Return `encoding`, or else the one of `_DEFAULT_ENCODINGS` that fits `sample` best."""
    if encoding or not sample:
        return encoding or "utf_8"
    matches = [match.encoding for match in from_bytes(sample, threshold=1, cp_isolation=_DEFAULT_ENCODINGS)]
    if not matches:
        raise _build_encoding_error()
    # Valid UTF-8 is often valid GBK too, but GBK is hardly ever valid UTF-8.
    return "utf_8" if "utf_8" in matches else matches[0]


def _build_encoding_error() -> InputError:
    return InputError(
        "it is not a CSV, Excel or Parquet file, or its text is in an unexpected encoding.\n"
        "Save it as CSV in UTF-8, or name the encoding, like --set encoding=cp932."
    )


def _check_line_length(line: str) -> str:
    if len(line) > _MAX_LINE_LENGTH:
        raise InputError(
            f"it has a line of over {_MAX_LINE_LENGTH // 2**20} MB.\nWrite one day on each line."
        )
    return line


def _list_repairs(data_lines: list[str], delimiter: str, width: int) -> Iterator[tuple[str, str]]:
    """Yield the pattern and replacement of each substitution that Arrow needs to parse `data_lines`."""
    if delimiter == " ":
        yield _ALIGNMENT_SPACES, ""
    elif any(f'{delimiter} "' in line for line in data_lines):
        # Arrow recognizes an opening quote only directly after the delimiter.
        yield f'[{delimiter}] +"', f'{delimiter}"'
    # With a delimiter after its last cell, every row would take the slow path of ragged lines.
    if data_lines and _split_line(data_lines[len(data_lines) // 2], delimiter)[width:] == [""]:
        yield rf"[{delimiter}](?=[\r\n])", ""


def _detect_layout_and_delimiter(
    lines: list[str], settings: DataSettings, find_layout: LayoutFinder
) -> tuple[Layout, str]:
    """Return the layout of `lines` and the delimiter of the data rows, which can differ from the header's."""
    text = "".join(lines)
    rows_by_delimiter = {
        delimiter: [_split_line(line, delimiter) for line in lines]
        for delimiter in _DELIMITERS
        if delimiter in text
    } or {",": [[line.strip()] for line in lines]}
    layouts = {delimiter: find_layout(rows, settings) for delimiter, rows in rows_by_delimiter.items()}
    header_delimiter = max(
        layouts,
        key=lambda delimiter: _score_layout(layouts[delimiter], delimiter, rows_by_delimiter[delimiter]),
    )
    layout = layouts[header_delimiter]

    def score_body_delimiter(delimiter: str) -> tuple[int, bool]:
        """Count data rows within one cell of the header's width. Ties go to the header's delimiter."""
        rows = rows_by_delimiter[delimiter][layout.first_row :]
        matching_count = sum(len(row) > 1 and abs(len(row) - len(layout.header)) <= 1 for row in rows)
        return matching_count, delimiter == header_delimiter

    return layout, max(rows_by_delimiter, key=score_body_delimiter)


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        cells: Iterable[str] = next(
            csv.reader([line.strip("\r\n ")], delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def _score_layout(layout: Layout, delimiter: str, rows: TextRows) -> tuple[int, ...]:
    """Return a sort key for the `layout` that results from splitting into `rows` at `delimiter`.

    In order of priority: a close is recognized; the delimiter is not a space; more roles are recognized;
    more rows have the header's width (if no role is recognized); the header is wider.
    """
    width = len(layout.header)
    matching_count = 0 if layout.role_count or width < 2 else sum(len(row) == width for row in rows)
    return layout.role_count > 0, delimiter != " ", layout.role_count, matching_count, width


def _parse_blocks(texts: Iterable[str], delimiter: str, layout: Layout) -> Iterator[Block]:
    """Yield the columns of each of `texts`, which are the file from `layout.first_row` on."""
    # If no column is recognized, the error about the missing columns is more useful than one about a row.
    strict = layout.role_count > 0 or "date" in find_roles(layout.header).column_indices
    line_offset = layout.first_row
    for text in texts:
        columns = _parse_block(text.encode() or b"\n", delimiter, layout, line_offset, strict)
        if strict and '"' in text:
            _reject_unclosed_quotes(columns, delimiter, line_offset)
        line_offset += len(columns[0])
        yield columns


def _parse_block(content: bytes, delimiter: str, layout: Layout, line_offset: int, strict: bool) -> Block:
    """Return a text column for each name in `layout.header`. `line_offset` lines precede `content`.

    Arrow parses the rows that have that many cells; the others are padded or truncated and reinserted.
    If `strict` is true, raise `InputError` for an unclosed quote, or for a data row with surplus values.
    """
    ragged_lines: dict[int, str] = {}

    def collect_ragged_line(row: arrow_csv.InvalidRow) -> str:
        ragged_lines[row.number] = row.text
        return "skip"

    schema = pa.schema((str(index), pa.string()) for index in range(len(layout.header)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=len(content) + 1),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=collect_ragged_line,
            ),
            arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except pa.ArrowInvalid:
        raise InputError("a quotation mark is never closed.\nSave it as CSV again.") from None
    if ragged_lines:
        rows = [
            _parse_ragged_line(text, delimiter, layout, line_offset + row_number, strict)
            for row_number, text in ragged_lines.items()
        ]
        table = pa.concat_tables([table, pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)])
        ragged_indices = np.array(list(ragged_lines)) - 1
        regular_indices = np.delete(np.arange(len(table)), ragged_indices)
        table = table.take(np.argsort(np.concatenate([regular_indices, ragged_indices]), kind="stable"))
    return [pc.utf8_trim_whitespace(column).combine_chunks() for column in table.columns]


def _parse_ragged_line(
    text: str, delimiter: str, layout: Layout, line_number: int, strict: bool
) -> list[str]:
    """Split `text`, and pad or truncate the result to the width of `layout.header`."""
    cells, width = _split_line(text.replace("\r", "\n"), delimiter), len(layout.header)
    if strict and text.count('"') % 2 and "\n" in text.strip():
        raise _build_unclosed_quote_error(line_number)
    if strict and any(cells[width:]) and layout.is_data_row(cells):
        raise InputError(
            f"line {line_number} has {len(cells)} cells, but the header has {width}.\n"
            f"Name every column, and put quotes around any value with {delimiter!r} in it."
        )
    return (cells + [""] * width)[:width]


def _reject_unclosed_quotes(columns: list[pa.Array], delimiter: str, line_offset: int) -> None:
    """Raise `InputError` if a cell contains later data rows, which is the result of an unclosed quote."""
    # A line break, followed by at least two values that end in a digit and the delimiter.
    embedded_row_pattern = rf"[\r\n].*\d[{delimiter}].*\d[{delimiter}]"
    for column in columns:
        row_index = pc.index(pc.match_substring_regex(column, embedded_row_pattern), True).as_py()
        if row_index >= 0:
            raise _build_unclosed_quote_error(line_offset + row_index + 1)


def _build_unclosed_quote_error(line_number: int) -> InputError:
    return InputError(f"a quotation mark on line {line_number} is never closed.\nRemove it, or close it.")
