"""Measure the wall time of each feature through the commands, the Python API and the app.

Each feature runs on one simulated stock, and then on ten times the symbols or ten times the days.
With --baseline, only the commands that forecast one stock are timed, in this version and in another.

Usage: .venv/bin/python benchmarks/features.py [--only commands api app] [--grow symbols|days]
       .venv/bin/python benchmarks/features.py --baseline OTHER_VENV/bin/stocktui [--presets quick standard]
It needs psutil: .venv-uv/bin/uv pip install psutil
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import pandas as pd
from process_timing import STOCKTUI_COMMAND, compile_bytecode, measure_process
from terminal_session import APP_ARGUMENTS, DEFAULT_TERMINAL_SIZE, open_terminal_session

import stocktui
from stocktui.engine.data.calendars import get_last_closed_session, get_next_trading_day
from stocktui.engine.data.simulation import simulate_bars

# The (symbol count, day count) of the small and the large input, by the dimension that grows.
INPUT_SIZES = {"symbols": [(1, 4000), (10, 4000)], "days": [(1, 1500), (1, 15_000)]}
QUICK_PRESET = ("--preset", "quick")
PAUSE_SECONDS = 2.5
NEW_BAR_COUNT = 3
REPEAT_COUNT = 3


def measure_commands(data_directory, home_directory):
    """Return the seconds of each command, including process start-up."""
    quick_arguments = [data_directory, *QUICK_PRESET]
    commands = {
        "inspect": ["inspect", data_directory],
        "run": ["run", *quick_arguments],
        "run, from the cache": ["run", *quick_arguments],
        "run, another window": ["run", *quick_arguments, "--set", "window=5"],
        "sweep of 4 thresholds": ["sweep", *quick_arguments, "--over", "threshold=0,0.001,0.002,0.003"],
        "audit": ["audit", *quick_arguments],
        "predict": ["predict", "last"],
        "scenario": ["scenario", "last", "--change", "-3"],
        "orders": ["orders", "last", "--cash", "1000000"],
        "evening": ["evening", "last"],
        "backtest": ["backtest", "last"],
        "export": ["export", "last"],
        "compare": ["compare", "last", "last"],
        "attach": ["attach", "last"],
        "runs": ["runs"],
    }
    return {
        name: measure_process(*STOCKTUI_COMMAND, *arguments, home_directory=home_directory).seconds
        for name, arguments in commands.items()
    }


def measure_api(data_directory, home_directory):
    """Return the seconds of each API call, after a warm-up run that imports the libraries."""
    os.environ["STOCKTUI_HOME"] = str(home_directory)
    stocktui.run("demo:sim1", preset="quick")
    calls = {
        "load": lambda: stocktui.load(data_directory),
        "run": lambda: stocktui.run(data_directory, preset="quick", seed=1),
        "run, from the cache": lambda: stocktui.run(data_directory, preset="quick", seed=1),
        "predictions": lambda: stocktui.open_run("last").predictions(),
        "predict": lambda: stocktui.predict("last"),
        "scenario": lambda: stocktui.scenario("last", -0.03),
        "evening": lambda: stocktui.evening("last"),
        "backtest": lambda: stocktui.backtest("last"),
    }
    durations = {}
    for name, call in calls.items():
        start_time = time.perf_counter()
        call()
        durations[name] = time.perf_counter() - start_time
    return durations


def measure_app(data_directory, _home_directory):
    """Return the seconds from each step's keys to its result. The session creates its own home directory."""
    # The simulated bars end at the last closed session, so this date is in the test period.
    score_end = pd.Timestamp.now() - pd.Timedelta(days=90)
    # Each step's keys, and text that appears once they have taken effect.
    steps = {
        "run": ("", "1 trial"),
        "scores": ("5", "RMSE ratio"),
        "backtest": ("7", "Deflated"),
        "a new threshold": ("..", "2 trials"),
        "other scored dates": (f"wscore_end={score_end:%F}\r\r", "3 trials"),
        "history": ("9", "1 run"),
        "scenario": ("n\r", "New forecast"),
        "forecast": ("f", "from the newest bars"),
        "export": ("e\r", "Wrote"),
        "what-if, another window": ("wwindow=5\r\r", "4 trials"),
    }
    arguments = (*APP_ARGUMENTS, str(data_directory), *QUICK_PRESET)
    durations = {}
    with open_terminal_session(DEFAULT_TERMINAL_SIZE, *arguments) as terminal:
        for name, (keys, expected_text) in steps.items():
            durations[name] = terminal.measure_latency(keys, expected_text)
            terminal.read_output(PAUSE_SECONDS)
    return durations


INTERFACES = {"commands": measure_commands, "api": measure_api, "app": measure_app}


def write_simulated_stocks(directory, symbol_count, day_count):
    """Create `directory` and write one CSV file per symbol in it."""
    directory.mkdir()
    # The daily update rejects bars that end before the last closed session.
    last_session = get_last_closed_session("cn", pd.Timestamp.now("UTC"))
    first_session = get_next_trading_day("cn", last_session, 1 - day_count)
    for seed in range(symbol_count):
        table = simulate_bars(day_count, seed, f"SIM{seed:03}", f"{first_session:%F}")
        # Simulated suspensions shift the last rows past last_session.
        table = table[table["trade_date"] <= f"{last_session:%Y%m%d}"]
        table.to_csv(directory / f"{seed}.csv", index=False)


def measure_forecasts(command, preset, old_path, new_path, home_directory, has_orders):
    """Train `command` on `old_path`, and return the seconds of each command that forecasts from that run."""

    def measure_seconds(*arguments):
        return measure_process(*command, *arguments, home_directory=home_directory).seconds

    measure_seconds("run", old_path, "--preset", preset)
    predict_arguments = ["predict", "last", new_path]
    durations = {"predict, first call": measure_seconds(*predict_arguments)}
    commands = {
        "predict, new bars": predict_arguments,
        "predict, no new bar": ["predict", "last"],
        "scenario": ["scenario", "last", "--change", "-3"],
        "orders": ["orders", "last", new_path, "--cash", "1000000"] if has_orders else predict_arguments,
    }
    for name, arguments in commands.items():
        durations[name] = statistics.median(measure_seconds(*arguments) for _ in range(REPEAT_COUNT))
    return durations


def compare_forecasts(baseline_path, preset):
    """Return the seconds of both versions, and their ratio. The baseline's `predict` stands for `orders`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_simulated_stocks(directory / "stocks", 1, 2500)
        paths = old_path, new_path = directory / "old.csv", directory / "stocks/0.csv"
        pd.read_csv(new_path).sort_values("trade_date")[:-NEW_BAR_COUNT].to_csv(old_path, index=False)
        baseline = measure_forecasts([baseline_path], preset, *paths, directory / "a", has_orders=False)
        current = measure_forecasts(STOCKTUI_COMMAND, preset, *paths, directory / "b", has_orders=True)
    return pd.DataFrame({"baseline": baseline, "current": current}).eval("speedup = baseline / current")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--grow", choices=INPUT_SIZES, default="symbols")
    parser.add_argument("--baseline", type=Path, help="the stocktui executable of another version")
    parser.add_argument("--presets", nargs="+", default=["quick", "standard"], help="used with --baseline")
    options = parser.parse_args()
    compile_bytecode()
    if options.baseline:
        for preset in options.presets:
            table = compare_forecasts(options.baseline.absolute(), preset)
            print(f"\n{preset}, seconds\n{table.round(2)}", flush=True)
        return
    for interface in options.only:
        durations_by_size = {}
        for symbol_count, day_count in INPUT_SIZES[options.grow]:
            with tempfile.TemporaryDirectory() as temporary_directory:
                data_directory = Path(temporary_directory, "stocks")
                write_simulated_stocks(data_directory, symbol_count, day_count)
                durations = INTERFACES[interface](data_directory, Path(temporary_directory, "home"))
            durations_by_size[f"{symbol_count} x {day_count:,}"] = durations
        table = pd.DataFrame(durations_by_size)
        table["ratio"] = table.iloc[:, 1] / table.iloc[:, 0]
        print(f"\n{interface}, seconds\n{table.round(2)}", flush=True)


if __name__ == "__main__":
    main()
