"""Measure what `--pretrained` gains on stocks that the base run never held, and what it costs.

Usage: .venv/bin/python benchmarks/pretraining.py base BARS MEMBERS INDEX STOCK_DIRECTORY OUTPUT_DIRECTORY
       .venv/bin/python benchmarks/quality.py STOCK_DIRECTORY --period holdout --set pretrained=BASE_RUN
       .venv/bin/python benchmarks/pretraining.py time BASE_RUN STOCK_FILE

`base` trains the index without the stocks of STOCK_DIRECTORY, whose files are named SYMBOL.csv.
`time` compares a pretrained `quick` run with one from scratch, as commands with empty caches.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import pandas as pd
from process_timing import STOCKTUI_COMMAND, compile_bytecode, measure_process

import stocktui

TEST_START = "2019-01-01"
REPEAT_COUNT = 3


def train_base(options):
    spells = pd.read_csv(options.members)
    excluded_symbols = {path.stem for path in options.stock_directory.glob("*.csv")}
    with tempfile.TemporaryDirectory() as directory:
        members_path = Path(directory, "members.csv")
        spells[~spells.iloc[:, 0].isin(excluded_symbols)].to_csv(members_path, index=False)
        run = stocktui.run(
            options.bars,
            universe=members_path,
            benchmark=options.index,
            test_start=TEST_START,
            models="lstm-tcn",
            out=options.output_directory,
        )
    print(f"{run.path}: {len(run.symbols)} symbols, {len(excluded_symbols & set(run.symbols))} excluded ones")


def measure_quick_run(*arguments):
    """Return the median wall time of `stocktui run --preset quick` with `arguments`."""
    command = (*STOCKTUI_COMMAND, "run", "--preset", "quick", "--test-start", TEST_START, *arguments)
    seconds = []
    for _ in range(REPEAT_COUNT):
        with tempfile.TemporaryDirectory() as home_directory:
            seconds.append(measure_process(*command, home_directory=home_directory).seconds)
    return statistics.median(seconds)


def compare_times(options):
    compile_bytecode()
    arguments = (options.stock_file.resolve(), "--start", "2008-01-01")
    scratch_seconds = measure_quick_run(*arguments)
    seconds = measure_quick_run(*arguments, "--pretrained", options.base_run.resolve())
    print(
        f"Pretrained {seconds:.2f} s, from scratch {scratch_seconds:.2f} s: {seconds / scratch_seconds:.2f} x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for name, function, argument_names in (
        ("base", train_base, ("bars", "members", "index", "stock_directory", "output_directory")),
        ("time", compare_times, ("base_run", "stock_file")),
    ):
        command_parser = commands.add_parser(name)
        command_parser.set_defaults(function=function)
        for argument_name in argument_names:
            command_parser.add_argument(argument_name, type=Path)
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
