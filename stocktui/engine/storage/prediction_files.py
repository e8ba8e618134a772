"""Parquet files of predictions, written and read in batches so that a large table is never in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from stocktui.engine.core import paths
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.core.prediction_schema import PARQUET_OPTIONS

_BATCH_ROW_COUNT = 250_000
_WRITER_OPTIONS = {name: value for name, value in PARQUET_OPTIONS.items() if name != "index"}


class FileReader(Protocol):
    """Calls `read` on `path`, and converts the errors of a damaged file."""

    def __call__[T](self, path: Path, read: Callable[[Path], T]) -> T: ...


class RowGroup(NamedTuple):
    """The row group `number` of the file `file_index`, and the range of its symbols."""

    file_index: int
    number: int
    row_count: int
    first_symbol: str
    last_symbol: str


@contextmanager
def open_predictions_writer(
    path: Path, row_group_size: int | None = None
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a batch to `path`, which is replaced atomically on success.

    A batch is compressed in another thread while the caller builds the next one.
    """
    with ExitStack() as stack:
        file = stack.enter_context(paths.open_atomic_writer(path))
        writer: parquet.ParquetWriter | None = None
        pending_write: Future[None] | None = None
        pool = ThreadPoolExecutor(1, "write-predictions")

        def write_batch(batch: pd.DataFrame) -> None:
            nonlocal writer, pending_write
            table = pa.Table.from_pandas(batch, preserve_index=False, nthreads=1)
            if writer is None:
                writer = stack.enter_context(parquet.ParquetWriter(file, table.schema, **_WRITER_OPTIONS))
            if pending_write:
                pending_write.result()
            pending_write = pool.submit(writer.write_table, table, row_group_size)

        with pool:
            yield write_batch
        if pending_write:
            pending_write.result()


def read_table(
    path: Path,
    symbol: str | None = None,
    models: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Return the table in `path`, or only the rows of `symbol` and `models`, and only `columns`."""
    filters: list[Any] = [] if symbol is None else [("symbol", "==", symbol)]
    if models is not None:
        filters.append(("model", "in", list(models)))
    return pd.read_parquet(path, columns=None if columns is None else list(columns), filters=filters or None)


def iterate_batches(path: Path, columns: Sequence[str] | None) -> Iterator[pd.DataFrame]:
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            yield file.read(columns).to_pandas()
        for batch in file.iter_batches(_BATCH_ROW_COUNT, columns=columns):
            yield batch.to_pandas(split_blocks=True)


def iterate_symbol_batches(file_paths: Sequence[Path], read_file: FileReader) -> Iterator[pd.DataFrame]:
    """Yield the rows of `file_paths` in batches, each with all the rows of an ascending range of symbols."""
    row_groups = chain.from_iterable(
        read_file(path, partial(list_row_groups, file_index=index)) for index, path in enumerate(file_paths)
    )

    def read_batch(batch: dict[int, list[int]]) -> pd.DataFrame:
        tables = (
            read_file(file_paths[index], partial(read_row_groups, numbers=numbers))
            for index, numbers in batch.items()
        )
        return pd.concat(tables, ignore_index=True)

    return map_ahead(read_batch, plan_symbol_batches(row_groups))


def list_row_groups(path: Path, file_index: int) -> list[RowGroup]:
    metadata = parquet.read_metadata(path)
    symbol_index = metadata.schema.names.index("symbol")
    row_groups = []
    for number, group in enumerate(map(metadata.row_group, range(metadata.num_row_groups))):
        if group.num_rows:
            statistics = group.column(symbol_index).statistics
            row_groups.append(RowGroup(file_index, number, group.num_rows, statistics.min, statistics.max))
    return row_groups


def plan_symbol_batches(row_groups: Iterable[RowGroup]) -> Iterator[dict[int, list[int]]]:
    """Yield row group numbers by file index. Each batch has all rows of an ascending range of symbols."""
    batch: list[RowGroup] = []
    row_count, last_symbol = 0, ""
    for group in sorted(row_groups, key=lambda group: group.first_symbol):
        if row_count >= _BATCH_ROW_COUNT and group.first_symbol > last_symbol:
            yield _group_by_file(batch)
            batch, row_count = [], 0
        batch.append(group)
        row_count += group.row_count
        last_symbol = max(last_symbol, group.last_symbol)
    yield _group_by_file(batch)


def read_row_groups(path: Path, numbers: Sequence[int]) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        return file.read_row_groups(numbers).to_pandas(split_blocks=True)


def _group_by_file(row_groups: list[RowGroup]) -> dict[int, list[int]]:
    by_file = groupby(sorted(row_groups), key=lambda group: group.file_index)
    return {file_index: [group.number for group in groups] for file_index, groups in by_file}
