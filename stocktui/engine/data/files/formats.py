"""Reading of each supported source (text, workbook, Parquet, archive or DataFrame) into `CellTable`s."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Sequence
from compression import bz2, gzip, zstd
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.blocks import Block, join_blocks
from stocktui.engine.data.files.delimited import read_delimited
from stocktui.engine.data.files.layout import HEAD_ROW_COUNT, Layout, LayoutFinder, detect_layout
from stocktui.engine.data.files.roles import find_roles
from stocktui.engine.data.files.table import CellTable, check_table_size

MAX_BYTES = 4 * 2**30

_SIGNATURE_BYTES = 200
_PARQUET_SIGNATURE = b"PAR1"
_COMPRESSIONS_BY_SIGNATURE = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma, b"\x28\xb5\x2f\xfd": zstd}
_ARCHIVE_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError)
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MARKUP_AND_JSON_PREFIXES = (b"<!doctype", b"<html", b"<?xml", b"<table", b"{", b"[{")
# An .xlsx or .ods workbook is a ZIP archive that contains one of these members.
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_ZIP_ENCRYPTED_FLAG = 0x1
_PARQUET_BLOCK_ROW_COUNT = 2**19
_PARQUET_BUFFER_BYTES = 2**20


def read_file(
    path: Path, settings: DataSettings, find_layout: LayoutFinder = detect_layout
) -> list[CellTable]:
    """Return the tables in the file at `path`.

    The format is detected from the content and not the extension, because some brokers' .xls files are text.
    """
    try:
        _check_byte_count(path.stat().st_size)
        if path.is_char_device() and not path.is_symlink():
            raise InputError("it is a device, not a file.")
        with path.open("rb") as file:
            stream = file if file.seekable() else io.BytesIO(file.read())
            return _read_stream(_decompress_stream(stream), settings, find_layout)
    except (*_ARCHIVE_ERRORS, pa.ArrowException) as error:
        raise _build_damaged_file_error(error) from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}.") from None


def read_frame(frame: pd.DataFrame) -> list[CellTable]:
    """Return the tables in `frame`, whose index levels are treated as additional columns."""
    check_table_size(*frame.shape)
    layout, columns = _convert_frame(frame)
    return layout.build_tables(columns)


def _convert_frame(frame: pd.DataFrame) -> tuple[Layout, Block]:
    names: list[Any] = list(frame.columns)
    tickers: list[str] = []
    if isinstance(frame.columns, pd.MultiIndex):
        names, tickers = _split_column_levels(frame.columns)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    if frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex | pd.RangeIndex):
        levels = [frame.index.rename("date")] if isinstance(frame.index, pd.DatetimeIndex) else []
    levels = [level for level in levels if level.name is None or level.name not in names]
    header = [
        "" if name is None else str(name).strip() for name in (*names, *(level.name for level in levels))
    ]
    columns = [_to_arrow_array(cells) for cells in (*(cells for _, cells in frame.items()), *levels)]
    return Layout(header, first_row=0, role_count=0, tickers=[*tickers, *[""] * len(levels)]), columns


def _split_column_levels(columns: pd.MultiIndex) -> tuple[list[str], list[str]]:
    """Return each column's name and ticker. The level with more recognized roles holds the names."""
    levels = [list(map(str, columns.get_level_values(level))) for level in (0, -1)]
    names, tickers = sorted(
        levels, key=lambda level: -len(find_roles(list(dict.fromkeys(level))).column_indices)
    )
    # `reset_index` puts the date's name in the top level, even if that level holds the tickers.
    pairs = [(name, ticker) if name else (ticker, "") for name, ticker in zip(names, tickers, strict=True)]
    return [name for name, _ in pairs], [ticker for _, ticker in pairs]


def _peek_head(stream: BinaryIO) -> bytes:
    """Return the first bytes of `stream`, and rewind it."""
    stream.seek(0)
    head = stream.read(_SIGNATURE_BYTES)
    stream.seek(0)
    return head


def _read_stream(stream: BinaryIO, settings: DataSettings, find_layout: LayoutFinder) -> list[CellTable]:
    if all(block.isspace() for block in iter(partial(stream.read, io.DEFAULT_BUFFER_SIZE), b"")):
        raise InputError("the file is empty.\nExport it again.")
    head = _peek_head(stream)
    if head.startswith(_PARQUET_SIGNATURE):
        # Parquet is read out of order, and each backward seek would decompress an archive again.
        return _read_parquet(
            stream if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read()), settings
        )
    if head.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return _read_workbook(stream.read(), settings, find_layout)
    if head.lstrip().lower().startswith(_MARKUP_AND_JSON_PREFIXES):
        raise InputError("it is a web page, XML or JSON, not a table.\nExport the prices as CSV or Excel.")
    return read_delimited(stream, settings, find_layout)


def _read_parquet(stream: BinaryIO, settings: DataSettings) -> list[CellTable]:
    from pyarrow import parquet

    file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES)
    check_table_size(file.metadata.num_rows, file.metadata.num_columns)
    batches = file.iter_batches(_PARQUET_BLOCK_ROW_COUNT) if file.metadata.num_rows else [file.read()]
    # pandas restores the index and the column levels. These options avoid copies and Python objects.
    parts = (_convert_frame(batch.to_pandas(split_blocks=True, date_as_object=False)) for batch in batches)
    layout, first_block = next(parts)
    columns, separator = join_blocks(
        layout.header, chain([first_block], (block for _, block in parts)), settings
    )
    return layout.build_tables(columns, decimal_separator=separator)


def _decompress_stream(stream: BinaryIO) -> BinaryIO:
    """Return the file in a compressed `stream` or a single-member ZIP archive, or else `stream`."""
    head = _peek_head(stream)
    for signature, compression in _COMPRESSIONS_BY_SIGNATURE.items():
        if head.startswith(signature):
            file: BinaryIO = compression.open(stream)
            # Seeking measures the uncompressed size without holding the data in memory.
            _check_byte_count(file.seek(MAX_BYTES + 1))
            file.seek(0)
            return file
    if head.startswith(_ZIP_SIGNATURE):
        with zipfile.ZipFile(stream) as archive:
            _check_byte_count(sum(member.file_size for member in archive.infolist()))
            names = [
                name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"
            ]
            if _WORKBOOK_MEMBERS.isdisjoint(names):
                if len(names) != 1 or archive.getinfo(names[0]).flag_bits & _ZIP_ENCRYPTED_FLAG:
                    raise InputError(
                        "the archive is encrypted, or holds several files.\n"
                        "Extract it, and pass the directory."
                    )
                return cast(BinaryIO, archive.open(names[0]))
        stream.seek(0)
    return stream


def _read_workbook(content: bytes, settings: DataSettings, find_layout: LayoutFinder) -> list[CellTable]:
    """Read `settings.sheet`, or else the first sheet with prices, or else the sheet with the most rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if settings.sheet and settings.sheet not in workbook.sheet_names:
            raise InputError(
                f"it has no sheet {settings.sheet!r}.\nChoose from {', '.join(workbook.sheet_names)}."
            )
        sheet_names = [settings.sheet] if settings.sheet else workbook.sheet_names
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in sheet_names]
    except CalamineError as error:
        raise _build_damaged_file_error(error) from None
    heads = [sheet.to_python(skip_empty_area=False, nrows=HEAD_ROW_COUNT) for sheet in sheets]
    layouts = [find_layout([_format_cells(row) for row in head], settings) for head in heads]
    price_sheet_indices = [index for index, layout in enumerate(layouts) if layout.role_count]
    if price_sheet_indices:
        sheet_index = price_sheet_indices[0]
    else:
        sheet_index = max(range(len(sheets)), key=lambda index: sheets[index].height)
    sheet, layout = sheets[sheet_index], layouts[sheet_index]

    rows = sheet.to_python(skip_empty_area=False)[layout.first_row :]
    columns = [_to_text_array([row[index] for row in rows]) for index in range(len(layout.header))]
    if len(price_sheet_indices) > 1:
        note = (
            f"Read sheet {sheet.name}, one of {len(price_sheet_indices)} with prices; "
            "--set sheet=NAME picks another."
        )
        layout = replace(layout, notes=(*layout.notes, note))
    return layout.build_tables(columns)


def _format_cells(cells: Sequence[object]) -> list[str]:
    return [_format_cell(cell) for cell in cells]


def _format_cell(cell: object) -> str:
    """Convert a typed cell to text that parses to the same value under either decimal separator."""
    if isinstance(cell, bool):
        return str(int(cell))
    if isinstance(cell, float):
        text = repr(float(cell))
        # "n" occurs in "nan" and "inf".
        if cell.is_integer() or "e" in text or "n" in text:
            return text.removesuffix(".0")
        # In scientific notation, the point cannot be mistaken for a thousands separator.
        return f"{text}e0"
    return "" if cell is None else str(cell).strip()


def _to_text_array(cells: Sequence[object]) -> pa.Array:
    return pa.array(_format_cells(cells), pa.large_string())


def _to_arrow_array(cells: pd.Series | pd.Index) -> pa.Array:
    """Keep the type of `cells` if it is a simple one that Arrow supports, and otherwise convert to text."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        # The code -1 of a missing value selects the last text.
        texts = _to_text_array([*cells.dtype.categories, np.nan])
        return texts.take(pd.Categorical(cells).codes.astype(np.int32) % len(texts))
    if isinstance(cells.dtype, pd.PeriodDtype) or cells.dtype == object:
        return _to_text_array(cells.tolist())
    try:
        array = pa.array(cells)
    except pa.ArrowException, TypeError:
        return _to_text_array(cells.tolist())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_BYTES // 2**30} GB.\nSplit it by symbol into a directory."
        )


def _build_damaged_file_error(error: Exception) -> InputError:
    return InputError(
        f"the file is damaged or locked ({str(error)[:100]}).\nExport it again, as CSV if you can."
    )
