"""Measure the CPU time and peak memory of reading and cleaning simulated bars in Tushare's layout.

Each input is read by a new process, which keeps every symbol's bars, as `stocktui.load` does.

Usage: .venv/bin/python benchmarks/reading.py [SYMBOL_COUNT] [DAY_COUNT] [--directory DIR] [--inputs NAME...]
"""

import argparse
import gzip
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import cycle
from pathlib import Path

import pandas as pd
from process_timing import MAXRSS_UNITS_PER_MB

from stocktui.engine.config.data import DataSettings
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.simulation import simulate_bars

FIRST_SHANGHAI_CODE = 600000
# Symbols share this many simulated histories, because simulating one each would take longer than reading.
HISTORY_COUNT = 20


@cache
def simulate_histories(day_count: int) -> list[pd.DataFrame]:
    """Return tables without a symbol column, all on the same dates."""
    tables = (simulate_bars(day_count, seed, start="2000-01-04") for seed in range(HISTORY_COUNT))
    return [table.drop(columns="ts_code") for table in tables]


def format_histories(day_count: int) -> tuple[str, list[list[str]]]:
    """Return the CSV header, and the lines of each history."""
    texts = [table.to_csv(index=False).splitlines(keepends=True) for table in simulate_histories(day_count)]
    return texts[0][0], [lines[1:] for lines in texts]


def write_directory(path: Path, symbols: list[str], day_count: int) -> None:
    header, histories = format_histories(day_count)
    path.mkdir()
    for symbol, lines in zip(symbols, cycle(histories)):
        (path / f"{symbol}.csv").write_text(f"{symbol},".join([f"ts_code,{header}", *lines]))


def write_csv(path: Path, symbols: list[str], day_count: int) -> None:
    header, histories = format_histories(day_count)
    with path.open("w") as file:
        file.write(f"ts_code,{header}")
        for symbol, lines in zip(symbols, cycle(histories)):
            file.write(f"{symbol},".join(["", *lines]))


def write_compressed_gbk(path: Path, symbols: list[str], day_count: int) -> None:
    header, histories = format_histories(day_count)
    prefixes = [f"{symbol},股票{index}," for index, symbol in enumerate(symbols)]
    with gzip.open(path, "wt", compresslevel=1, encoding="gbk") as file:
        file.write(f"ts_code,name,{header}")
        for lines in zip(*histories, strict=True):
            file.write("".join(map(str.__add__, prefixes, cycle(lines))))


def write_parquet(path: Path, symbols: list[str], day_count: int) -> None:
    tables = [
        table.assign(ts_code=symbol) for symbol, table in zip(symbols, cycle(simulate_histories(day_count)))
    ]
    rows = pd.RangeIndex(len(symbols) * day_count).to_numpy().reshape(-1, day_count).T.ravel()
    pd.concat(tables, ignore_index=True).take(rows).to_parquet(path, index=False)


WRITERS: dict[str, Callable[[Path, list[str], int], None]] = {
    "directory": write_directory,
    "by-symbol.csv": write_csv,
    "by-date-gbk.csv.gz": write_compressed_gbk,
    "by-date.parquet": write_parquet,
}


def measure_reading(source: Path) -> None:
    start_time = time.process_time()
    all_bars = list(load_bars([source], DataSettings()))
    cpu_seconds = time.process_time() - start_time
    row_count = sum(len(bars.frame) for bars in all_bars)
    peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_UNITS_PER_MB
    print(
        f"{source.name:<32} {row_count:>11,} rows {cpu_seconds:7.2f} s {peak_memory_mb:6.0f} MB peak",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("symbol_count", nargs="?", type=int, default=300)
    parser.add_argument("day_count", nargs="?", type=int, default=6000)
    parser.add_argument("--directory", type=Path, help="keep the inputs here, and reuse those that exist")
    parser.add_argument("--inputs", nargs="+", choices=WRITERS, default=list(WRITERS))
    options = parser.parse_args()
    symbols = [f"{FIRST_SHANGHAI_CODE + index}.SH" for index in range(options.symbol_count)]
    with tempfile.TemporaryDirectory() as temporary, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        directory = options.directory or Path(temporary)
        directory.mkdir(parents=True, exist_ok=True)
        for name in options.inputs:
            path = directory / f"{options.symbol_count}x{options.day_count}-{name}"
            if not path.exists():
                pool.submit(WRITERS[name], path, symbols, options.day_count).result()
            pool.submit(measure_reading, path).result()


if __name__ == "__main__":
    main()
