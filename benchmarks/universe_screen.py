"""Measure the app's key latency and longest stall in a universe's quick run, its views and a factor.

Usage: .venv/bin/python benchmarks/universe_screen.py BARS MEMBERS INDEX [--size COLUMNS ROWS]
       .venv/bin/python benchmarks/universe_screen.py RUN_DIRECTORY [--size COLUMNS ROWS]
"""

import argparse
import itertools
from pathlib import Path

from screen import format_latencies
from terminal_session import (
    DEFAULT_TERMINAL_SIZE,
    PROBED_APP_ARGUMENTS,
    TerminalSession,
    TerminalSize,
    open_terminal_session,
)

# The keys of two panes, and text that each displays at every terminal size.
PANE_TEXTS = {"2": "Factor", "3": "Log"}
RUN_OPTIONS = ("--preset", "quick", "--test-start", "2013-01-01", "--end", "2016-12-31")


def measure_pane_switches(terminal: TerminalSession) -> None:
    """Switch between two panes until the run has its verdict, and print the latencies."""
    latencies = []
    for key, expected_text in itertools.cycle(PANE_TEXTS.items()):
        latencies.append(terminal.measure_latency(key, expected_text))
        terminal.read_output(0.25)
        if terminal.has_displayed("1 trial"):
            break
    print(f"Key latency during the run: {format_latencies(latencies)}, max {1000 * max(latencies):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=lambda text: str(Path(text).resolve()))
    parser.add_argument("--size", type=int, nargs=2, default=DEFAULT_TERMINAL_SIZE)
    options = parser.parse_args()
    match options.paths:
        case [run_directory]:
            arguments = ["attach", run_directory]
        case [bars, members, index]:
            arguments = [bars, "--universe", members, "--benchmark", index, *RUN_OPTIONS]
        case _:
            parser.error("Give one path or three.")
    with open_terminal_session(TerminalSize(*options.size), *PROBED_APP_ARGUMENTS, *arguments) as terminal:
        if arguments[0] == "attach":
            terminal.wait_for_text("1 trial")
        else:
            terminal.wait_for_text("quit")
            measure_pane_switches(terminal)
        terminal.print_longest_stall("from the first frame to the verdict")
        terminal.send_keys("7")
        terminal.wait_until_idle()
        terminal.print_longest_stall("in the backtest")
        terminal.measure_latency("iMean($close, 5) / $close\r", "Analysing")
        terminal.wait_until_idle()
        terminal.print_longest_stall("in loading a factor's data and analysing it")
        terminal.visit_views()
        terminal.print_longest_stall("in every view")


if __name__ == "__main__":
    main()
