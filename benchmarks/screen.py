"""Measure the app's start-up time, key latency, stalls, output rate and memory on a pseudo-terminal.

Usage: .venv/bin/python benchmarks/screen.py [--only BENCHMARK] [--size COLUMNS ROWS]
It needs psutil: .venv-uv/bin/uv pip install psutil
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time

from process_timing import compile_bytecode
from terminal_session import (
    APP_ARGUMENTS,
    DEFAULT_TERMINAL_SIZE,
    PROBED_APP_ARGUMENTS,
    TerminalSize,
    open_terminal_session,
)

from stocktui.engine import events
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.storage.journal import JournalWriter
from stocktui.engine.storage.run_directory import RunDirectory

EMPTY_APP_ARGUMENTS = (
    "-c",
    "from textual.app import App\nfrom textual.widgets import Static\n"
    "class Empty(App):\n    def compose(self): yield Static('q quit')\nEmpty().run()",
)
# Each pane's key, and text that only that pane displays.
PANE_TEXTS = {"2": "Importance", "3": "Elimination ·", "4": "Relative error", "5": "Leaderboard"}
LEFT_KEY, RIGHT_KEY = "\x1b[D", "\x1b[C"
# The footer shows the cancel key only while a run is in progress.
CANCEL_HINT = "x "

FIRST_FRAME_REPEAT_COUNT = 7
KEY_PRESS_COUNT = 200
THRESHOLD_CHANGE_COUNT = 30
WHAT_IF_COUNT = 60
WATCHLIST_SYMBOL_COUNT = 5000


def format_latencies(latencies: list[float]) -> str:
    """Return the median and the 99th percentile of `latencies`, which are in seconds."""
    median = statistics.median(latencies)
    p99 = statistics.quantiles(latencies, n=100, method="inclusive")[98]
    return f"median {1000 * median:.0f} ms, p99 {1000 * p99:.0f} ms, n = {len(latencies)}"


def measure_first_frame(size: TerminalSize) -> float:
    """Print the time to the first frame. Return that of an empty Textual app, in seconds."""
    programs = [(*APP_ARGUMENTS, "demo"), (*APP_ARGUMENTS, "demo", "--preset", "quick"), EMPTY_APP_ARGUMENTS]
    durations: dict[tuple[str, ...], list[float]] = {arguments: [] for arguments in programs}
    for _ in range(FIRST_FRAME_REPEAT_COUNT):
        for arguments in programs:
            with open_terminal_session(size, *arguments) as terminal:
                durations[arguments].append(terminal.wait_for_text("quit"))
    default_seconds, options_seconds, empty_seconds = map(statistics.median, durations.values())
    print(
        f"First frame: {default_seconds:.2f} s; an empty Textual app {empty_seconds:.2f} s; "
        f"ratio {default_seconds / empty_seconds:.2f}"
    )
    print(f"First frame with options: {options_seconds:.2f} s; ratio {options_seconds / empty_seconds:.2f}")
    return empty_seconds


def measure_startup_latency(size: TerminalSize) -> None:
    """Print the key latency in the 10 s after the first frame, while the libraries are imported."""
    with open_terminal_session(size, *APP_ARGUMENTS, "demo") as terminal:
        terminal.wait_for_text("quit")
        latencies, deadline = [], time.perf_counter() + 10
        for key, expected_text in itertools.cycle([("2", "Importance"), ("3", "Cascade")]):
            latencies.append(terminal.measure_latency(key, expected_text))
            terminal.read_output(0.05)
            if time.perf_counter() > deadline:
                break
    print(f"Key latency in the first 10 s: {format_latencies(latencies)}; max {1000 * max(latencies):.0f} ms")


def measure_stalls(size: TerminalSize) -> None:
    """Print the longest stall of each step of a session on one stock, which starts by loading TensorFlow."""
    with open_terminal_session(size, *PROBED_APP_ARGUMENTS, "demo", "--preset", "quick") as terminal:
        terminal.wait_for_text("1 trial")
        terminal.print_longest_stall("from the first frame to the verdict")
        terminal.visit_views()
        terminal.print_longest_stall("in every view")
        terminal.measure_latency("wwindow=12\r\r", "2 trials")
        terminal.measure_latency("n\r", "after a -3% day")
        terminal.print_longest_stall("in a what-if and a scenario")


def measure_training(size: TerminalSize) -> None:
    """Print the output rate and key latency during a standard run whose training outlasts the benchmark."""
    options = ("--set", "epochs=5000", "--set", "patience=5000")
    with open_terminal_session(size, *APP_ARGUMENTS, "demo", *options) as terminal:
        terminal.wait_for_text("validation loss")
        rates = [terminal.read_output(5) / 5 / 1000 for _ in range(3)]
        print(f"Output during training: {statistics.mean(rates):.1f} kB/s; max in 5 s {max(rates):.1f} kB/s")
        # The crosshair appears on the last epoch, so its first move must be to the left.
        terminal.measure_latency(LEFT_KEY, "┊")
        steps_by_action = {
            # Two epochs may share a column, but the legend is redrawn on every move.
            "moving the crosshair": [(LEFT_KEY, "training loss"), (RIGHT_KEY, "training loss")],
            "switching panes": list(PANE_TEXTS.items()),
        }
        for action, steps in steps_by_action.items():
            latencies = []
            for key, expected_text in itertools.islice(itertools.cycle(steps), KEY_PRESS_COUNT):
                latencies.append(terminal.measure_latency(key, expected_text))
                terminal.read_output(0.1)
            print(f"Key latency during training, {action}: {format_latencies(latencies)}")


def measure_finished_run(size: TerminalSize) -> None:
    """Print the idle load, the latency of a threshold change, and the memory after repeated what-if runs."""
    options = ("--preset", "quick", "--set", "epochs=2")
    with open_terminal_session(size, *APP_ARGUMENTS, "demo", *options) as terminal:
        terminal.wait_for_text("1 trial")
        terminal.read_output(4)
        initial_cpu_seconds = terminal.get_cpu_seconds()
        byte_count = terminal.read_output(10)
        cpu_fraction = (terminal.get_cpu_seconds() - initial_cpu_seconds) / 10
        print(f"Idle for 10 s: {byte_count} bytes of output, {cpu_fraction:.2%} of a core")

        terminal.measure_latency("7", "Deflated")
        # The first press selects the threshold setting. Each later press changes it and adds a trial.
        terminal.measure_latency(".", "Predicted return above")
        trial_counts = itertools.count(2)
        latencies = []
        for _ in range(THRESHOLD_CHANGE_COUNT):
            latencies.append(terminal.measure_latency(".", f"{next(trial_counts)} trials"))
            terminal.read_output(0.3)
        print(f"Threshold change, until the trial count is updated: {format_latencies(latencies)}")

        memory_mb = []
        for seed in range(1, WHAT_IF_COUNT + 1):
            terminal.measure_latency(f"wseed={seed}\r\r", CANCEL_HINT)
            terminal.wait_for_text(f"{next(trial_counts)} trials")
            terminal.read_output(0.5)
            memory_mb.append(terminal.get_resident_memory_mb())
        samples = ", ".join(f"{megabytes:.0f}" for megabytes in memory_mb[9::10])
        print(f"Resident memory after 10, 20, ... {WHAT_IF_COUNT} what-if runs: {samples} MB")


def measure_watchlist(size: TerminalSize) -> None:
    """Print the key latency in the sorted watchlist, attached to a synthetic journal that keeps growing."""
    symbols = [f"S{index:04}" for index in range(WATCHLIST_SYMBOL_COUNT)]
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["STOCKTUI_HOME"] = home_directory
        run_directory = RunDirectory.create(RunConfig.from_settings(sources="market"))
        journal = JournalWriter(run_directory.journal_path)
        for symbol in symbols:
            journal.write(
                events.Loaded(
                    symbol,
                    name="",
                    rows=3700,
                    first_date="2004-01-05",
                    last_date="2018-12-28",
                    market="cn",
                    simulated=True,
                )
            )
            journal.write(events.Planned(symbol, fold_starts=["2018-01-02"], stages=["lstm"]))
        with (
            run_directory.acquire_run_lock(),
            open_terminal_session(size, *APP_ARGUMENTS, "attach", str(run_directory.path)) as terminal,
        ):
            run_directory.update_metadata(status="running")
            terminal.wait_for_text(f"{len(symbols):,} symbols")
            # Open the watchlist and sort it by its second column.
            terminal.measure_latency(f"8{RIGHT_KEY}S", "▼")
            terminal.read_output(2)
            latencies = []
            for symbol in symbols[:KEY_PRESS_COUNT]:
                journal.write(
                    events.Epoch(
                        symbol,
                        fold=0,
                        stage="lstm",
                        member=0,
                        epoch=1,
                        max_epochs=30,
                        loss=1.0,
                        validation_loss=1.0,
                    )
                )
                latencies.append(terminal.measure_latency("j", f"/{len(symbols):,}"))
                terminal.read_output(0.05)
    print(f"Key latency in a live, sorted table of {len(symbols):,} symbols: {format_latencies(latencies)}")


BENCHMARKS = {
    "first-frame": measure_first_frame,
    "startup": measure_startup_latency,
    "stalls": measure_stalls,
    "training": measure_training,
    "finished": measure_finished_run,
    "watchlist": measure_watchlist,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=BENCHMARKS)
    parser.add_argument(
        "--size", type=int, nargs=2, default=DEFAULT_TERMINAL_SIZE, metavar=("COLUMNS", "ROWS")
    )
    options = parser.parse_args()
    compile_bytecode()
    for name in [options.only] if options.only else BENCHMARKS:
        BENCHMARKS[name](TerminalSize(*options.size))


if __name__ == "__main__":
    main()
