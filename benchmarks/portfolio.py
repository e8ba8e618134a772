"""Measure the portfolio strategies on finished universe runs that have a benchmark.

Usage: .venv/bin/python benchmarks/portfolio.py quality RUN... [--capacity]
       .venv/bin/python benchmarks/portfolio.py speed RUN [--qlib-seconds SECONDS]
       .venv/bin/python benchmarks/portfolio.py qlib RUN REPORT_CSV

`quality` counts the excess over the price index as Qlib does. Give one run per seed to see their spread.
`speed` times backtests on loaded data. SECONDS is the time of Qlib's top-50 backtest on the same machine.
`qlib` compares a run of Qlib's imported scores with the daily report of Qlib's own backtest.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from stocktui.engine.backtest.capacity import compute_capacity_curve
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.backtest import compute_backtest, load_backtester

QLIB_DAYS_PER_YEAR = 238
CAPITAL = 1e7
STRATEGIES = {
    "top-50, drop 5": {"strategy": "top-k", "top_k": 50, "drop_count": 5},
    "optimized": {"strategy": "optimized"},
}
QLIB_SETTINGS = {
    "capital": 1e8, "commission": 0.0005, "stamp_duty": 0.001, "transfer_fee": 0, "slippage": 0,
    "tick_size": 0, "impact": 0, "max_volume_fraction": 1, "dividend_tax": 0, "delisting_loss": 0,
}  # fmt: skip


def compute_excess_returns(result):
    returns = result.relative_curves.pct_change().iloc[1:]
    return returns["equity"] - returns["benchmark"]


def describe_excess(excess):
    mean, volatility = excess.mean() * QLIB_DAYS_PER_YEAR, excess.std() * QLIB_DAYS_PER_YEAR**0.5
    return f"excess {mean:+.1%}, tracking error {volatility:.1%}, information ratio {mean / volatility:.2f}"


def compute_dividend_yield(outcome):
    """Return the yearly dividends after tax, as a fraction of equity."""
    trades = outcome.trades[outcome.trades["action"].isin(["dividend", "dividend tax"])]
    fractions = trades["value"].to_numpy() / outcome.curves["equity"][trades["date"]].to_numpy()
    return fractions.sum() / (len(outcome.curves) - 1) * QLIB_DAYS_PER_YEAR


def measure_quality(options):
    for run in options.runs:
        backtester = load_backtester(run)
        for label, settings in STRATEGIES.items():
            config = run.config.with_changes(capital=CAPITAL, **settings)
            result = compute_backtest(backtester, config)
            outcome, excess = result.outcome, compute_excess_returns(result)
            statistics = outcome.statistics
            print(f"{run.path.name}, {label}: {describe_excess(excess)}")
            print(
                f"  dividends {compute_dividend_yield(outcome):.1%}, costs {statistics.annual_cost:.1%}, "
                f"turnover {statistics.turnover:.0f} a year, "
                f"{len(outcome.holdings) / len(excess):.0f} positions, "
                f"{len(outcome.history.solver_failures)} failed solves"
            )
            for year, values in excess.groupby(excess.index.year):
                print(f"  {year}: {describe_excess(values)}")
            for point in compute_capacity_curve(backtester, config) if options.capacity else ():
                print(
                    f"  capital {point.capital:,.0f}: return {point.annual_return:+.1%}, "
                    f"costs {point.annual_cost:.1%}, exposure {point.exposure:.0%}"
                )


def measure_seconds(function, *arguments):
    start_time = time.process_time()
    result = function(*arguments)
    return time.process_time() - start_time, result


def measure_speed(options):
    for label, settings in STRATEGIES.items():
        config = options.run.config.with_changes(capital=CAPITAL, **settings)
        read_seconds, backtester = measure_seconds(load_backtester, options.run)
        align_seconds, _ = measure_seconds(backtester.get_trading_data, config)
        print(f"{label}: reading and aligning the run takes {read_seconds + align_seconds:.2f} s of CPU")
        for name in ("first backtest, with its benchmark and estimates", "further backtest"):
            seconds, _ = measure_seconds(backtester.run_strategy, config)
            ratio = (
                f", {options.qlib_seconds / seconds:.1f} x as fast as Qlib" if options.qlib_seconds else ""
            )
            print(f"  {name}: {seconds:.2f} s{ratio}")


def compare_with_qlib(options):
    report = pd.read_csv(options.report, index_col=0, parse_dates=True)
    config = options.run.config.with_changes(**STRATEGIES["top-50, drop 5"], **QLIB_SETTINGS)
    excess = compute_excess_returns(compute_backtest(load_backtester(options.run), config))
    qlib_excess = (report["return"] - report["cost"] - report["bench"]).reindex(excess.index)
    print(f"Qlib:     {describe_excess(qlib_excess)}\nstocktui: {describe_excess(excess)}")
    print(f"Correlation of the daily excess returns: {np.corrcoef(excess, qlib_excess)[0, 1]:.2f}")


def open_run(path):
    return RunDirectory(Path(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    quality, speed, qlib = map(commands.add_parser, ("quality", "speed", "qlib"))
    quality.add_argument("runs", nargs="+", type=open_run)
    quality.add_argument("--capacity", action="store_true")
    quality.set_defaults(measure=measure_quality)
    speed.add_argument("run", type=open_run)
    speed.add_argument("--qlib-seconds", type=float)
    speed.set_defaults(measure=measure_speed)
    qlib.add_argument("run", type=open_run)
    qlib.add_argument("report", type=Path)
    qlib.set_defaults(measure=compare_with_qlib)
    options = parser.parse_args()
    options.measure(options)


if __name__ == "__main__":
    main()
