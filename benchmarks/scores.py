"""Measure the size (false positive rate) of each verdict's test, and the CPU time of scoring and backtests.

Usage: .venv/bin/python -m benchmarks.scores [size] [speed] [--symbols 1 300] [--days 1000]
Run it from the repository root, because it imports the test suite's simulators.
"""

import argparse
import time
from collections.abc import Callable

from stocktui.engine.backtest.backtester import Backtester
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.backtest.builders import build_bars_from_predictions
from tests.engine.evaluation.builders import build_predictions
from tests.engine.evaluation.null_simulations import measure_false_positive_rates

MODELS = ("blend", "linear", "boost", "lstm-tcn", "lstm-rf", "lstm-rf-df")
# The (day count, symbol count, horizon) of each null simulation.
NULL_SCENARIOS = [(100, 1, 1), (1000, 1, 1), (1000, 10, 1), (1000, 1, 5), (1000, 1, 20)]
FIRST_SHANGHAI_CODE = 600000
MAX_SHANGHAI_SYMBOLS = 2000


def measure_test_sizes(simulation_count: int = 2000) -> None:
    print(f"False positive rate on {simulation_count:,} forecasts that are no better than the baseline")
    for day_count, symbol_count, horizon in NULL_SCENARIOS:
        rates = measure_false_positive_rates(simulation_count, day_count, symbol_count, horizon)
        rates_text = ", ".join(f"{target} {rate:.1%}" for target, rate in rates.items())
        print(f"{day_count} days, {symbol_count} symbols, horizon {horizon}: {rates_text}", flush=True)


def convert_to_a_share_code(symbol: str) -> str:
    """Map a simulated symbol, a letter and an index, to a Shanghai or Shenzhen code."""
    index = int(symbol[1:])
    if index < MAX_SHANGHAI_SYMBOLS:
        return f"{FIRST_SHANGHAI_CODE + index}.SH"
    return f"{index - MAX_SHANGHAI_SYMBOLS:06}.SZ"


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_speed(symbol_count: int, day_count: int) -> None:
    predictions = build_predictions(day_count, symbol_count, models=MODELS, pooled=symbol_count > 1)
    codes = {symbol: convert_to_a_share_code(symbol) for symbol in predictions["symbol"].unique()}
    predictions["symbol"] = predictions["symbol"].map(codes)
    symbol_bars = build_bars_from_predictions(predictions)
    config, backtester = RunConfig.from_settings(), Backtester(predictions, symbol_bars)
    jobs: dict[str, Callable[[], object]] = {
        "summary": lambda: summarize_predictions(predictions, config.with_changes(score_start="2015-02-01")),
        "backtester construction": lambda: Backtester(predictions, symbol_bars),
        "threshold strategy": lambda: backtester.run_strategy(config.with_changes(strategy="threshold")),
    }
    if symbol_count > 1:
        jobs["top-5 strategy"] = lambda: backtester.run_strategy(config)
    repeat_count = 5 if symbol_count == 1 else 1
    print(f"{symbol_count} symbols x {day_count} days x {predictions['model'].nunique()} models:")
    for name, job in jobs.items():
        cpu_seconds = min(measure_cpu_seconds(job) for _ in range(repeat_count))
        print(f"    {name}: {cpu_seconds:.3f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="*", choices=["size", "speed"], help="the default is both")
    parser.add_argument("--symbols", nargs="+", type=int, default=[1, 300])
    parser.add_argument("--days", type=int, default=1000)
    options = parser.parse_args()
    benchmarks = options.benchmarks or ["size", "speed"]
    if "size" in benchmarks:
        measure_test_sizes()
    if "speed" in benchmarks:
        for symbol_count in options.symbols:
            measure_speed(symbol_count, options.days)


if __name__ == "__main__":
    main()
