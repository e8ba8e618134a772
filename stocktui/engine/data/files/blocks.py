"""Concatenation of a large file's blocks of rows, whose text is compacted as each block is read.

As text, the cells of a whole market take several times the memory of their values.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.data.files.numbers import detect_decimal_separator, is_text, parse_numbers
from stocktui.engine.data.files.roles import TEXT_ROLES, find_roles
from stocktui.engine.data.files.table import encode_texts

# Offsets of 32 bits take half the memory of those of `large_string`, but address only this many bytes.
_MAX_STRING_BYTES = 2**31 - 1

type Block = list[pa.Array]
type Converter = Callable[[pa.Array], pa.Array]


class JoinedBlocks(NamedTuple):
    """`decimal_separator` is that of the text that was converted to floats, or None if none was."""

    columns: list[pa.Array]
    decimal_separator: str | None = None


def join_blocks(header: list[str], blocks: Iterator[Block], settings: DataSettings) -> JoinedBlocks:
    """Concatenate `blocks`, of which there is at least one. Each has a column for each name in `header`.

    If there are several and they hold prices, numbers become floats and labels are dictionary-encoded.
    A column with a cell that is not a number stays text, so that a message can quote that cell.
    """
    first_blocks = list(islice(blocks, 2))
    if len(first_blocks) == 1:
        return JoinedBlocks(first_blocks[0])
    converters, separator = _select_converters(header, first_blocks[0], settings)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    row_count = 0
    for block in chain(first_blocks, blocks):
        row_count += len(block[0])
        for index, cells in enumerate(block):
            if is_text(cells):
                cells = cells.cast(pa.string())
                cells = converters[index](cells) if index in converters else cells
            chunks[index].append(cells)
    columns = []
    while chunks:
        # One column at a time, so that the file is never in memory twice.
        columns.append(_join_chunks(chunks.pop(0), separator))
        release_free_memory(row_count)
    return JoinedBlocks(columns, separator)


def _select_converters(
    header: list[str], block: Block, settings: DataSettings
) -> tuple[dict[int, Converter], str | None]:
    """Return the converters of the text columns by index, and the decimal separator of the closes."""
    roles = find_roles(header, settings.column_roles)
    if not roles.has_prices:
        return {}, None
    separator = detect_decimal_separator(block[roles.column_indices["close"]], settings.decimal)
    roles_by_index = {index: role for role, index in roles.column_indices.items()}
    converters: dict[int, Converter] = {}
    for index, cells in enumerate(block):
        role = roles_by_index.get(index)
        if role in TEXT_ROLES:
            converters[index] = encode_texts
        # Without a role, a column of integers may hold codes or dates.
        elif separator and (detect_decimal_separator(cells) or (role and separator)) == separator:
            converters[index] = partial(_convert_numbers, decimal_separator=separator)
        elif is_text(cells) and 2 * len(cells.unique()) < len(cells):
            converters[index] = encode_texts
    return converters, separator


def _convert_numbers(cells: pa.Array, decimal_separator: str) -> pa.Array:
    values, is_invalid = parse_numbers(cells, decimal_separator)
    return cells if is_invalid.any() else pa.array(values, from_pandas=True)


def _join_chunks(chunks: list[pa.Array], decimal_separator: str | None) -> pa.Array:
    """Concatenate `chunks`. If their types differ, the result is text if any of them is, or else floats."""
    if any(map(is_text, chunks)) and not all(pa.types.is_dictionary(chunk.type) for chunk in chunks):
        for index, chunk in enumerate(chunks):
            # A Parquet column of booleans is the text "0" or "1" in the blocks where it has a null.
            texts = (chunk.cast(pa.int8()) if pa.types.is_boolean(chunk.type) else chunk).cast(pa.string())
            if pa.types.is_floating(chunk.type):
                texts = pc.replace_substring(texts, ".", decimal_separator or ".").fill_null("")
            chunks[index] = texts
        if sum(chunk.nbytes for chunk in chunks) > _MAX_STRING_BYTES:
            chunks = [chunk.cast(pa.large_string()) for chunk in chunks]
    elif len({chunk.type for chunk in chunks}) > 1:
        chunks = [chunk.cast(pa.float64(), safe=False) for chunk in chunks]
    return pa.concat_arrays(chunks)
