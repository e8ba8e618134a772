"""Measure what a search costs, and how often it claims skill where there is none.

    python benchmarks/tuning.py speed [--sample N] [--shared-cache] -- SOURCE [OPTION...]
    python benchmarks/tuning.py null [--walks N] [--first-seed N] [--trials N] [--models A,B]

`speed` compares the wall and CPU time of `stocktui tune`, with its two test runs, and of one `stocktui run`
for each of its trials. `null` tunes on Gaussian random walks, on which every win is a false positive.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import stocktui

TRIAL_COUNT = 20
MAX_TIME_RATIO = 1 / 3


def measure_command(arguments: list[str], home: Path) -> tuple[np.ndarray, dict]:
    """Return the wall and CPU seconds, and the JSON output, of a `stocktui` command."""
    start_time, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(
        [sys.executable, "-m", "stocktui", *arguments, "--json"],
        env={**os.environ, "STOCKTUI_HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        check=True,
    ).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return np.array([time.perf_counter() - start_time, cpu_seconds]), json.loads(output)


def measure_speed(options: argparse.Namespace, directory: Path) -> bool:
    arguments = ["tune", *options.arguments, "--trials", str(TRIAL_COUNT)]
    search_seconds, result = measure_command(arguments, directory / "search")
    trials = result["trials"]
    print(f"Trials: {dict(Counter(trial['state'] for trial in trials))}")
    run_seconds = []
    for index in np.linspace(0, len(trials) - 1, min(options.sample, len(trials))).round().astype(int):
        assignments = [f"--set={name}={value}" for name, value in trials[index]["settings"].items()]
        home = directory / ("runs" if options.shared_cache else f"run-{index}")
        run_seconds.append(measure_command(["run", *options.arguments, *assignments], home)[0])
    total_seconds = np.mean(run_seconds, axis=0) * len(trials)
    print(f"{len(trials)} runs are estimated from {len(run_seconds)}. The limit is {MAX_TIME_RATIO:.3f}")
    for label, search, total in zip(("Wall", "CPU"), search_seconds, total_seconds, strict=True):
        print(f"{label}: search {search:.1f} s, separate runs {total:.1f} s, ratio {search / total:.3f}")
    return search_seconds[0] / total_seconds[0] <= MAX_TIME_RATIO


def simulate_random_walk(seed: int, day_count: int = 1500, ticks_per_day: int = 26) -> pd.DataFrame:
    """Return bars of a martingale with constant volatility, whose volume is independent noise."""
    generator = np.random.default_rng(seed)
    ticks = generator.normal(0, 0.015 / np.sqrt(ticks_per_day), day_count * ticks_per_day)
    prices = 100 * np.cumprod(1 + ticks).reshape(day_count, ticks_per_day)
    bars = {
        "date": pd.bdate_range("2010-01-04", periods=day_count),
        "symbol": f"WALK{seed}",
        "open": prices[:, 0],
        "high": prices.max(axis=1),
        "low": prices.min(axis=1),
        "close": prices[:, -1],
        "volume": generator.lognormal(13, 0.3, day_count).round(),
    }
    return pd.DataFrame(bars)


def measure_false_positives(options: argparse.Namespace, directory: Path) -> bool:
    os.environ["STOCKTUI_HOME"] = str(directory)
    win_counts: Counter[str] = Counter()
    verdict_count, withdrawn_count, better_count, probabilities = 0, 0, 0, []
    for seed in range(options.first_seed, options.first_seed + options.walks):
        result = stocktui.tune(simulate_random_walk(seed), trials=options.trials, models=options.models)
        for role, key in (("defaults", "default_run_dir"), ("tuned", "run_dir")):
            verdicts = stocktui.open_run(result[key]).summary()["verdicts"].values()
            win_counts[role] += sum(verdict["result"] == "beats_baseline" for verdict in verdicts)
        withdrawn_count += sum("Bonferroni" in verdict["text"] for verdict in verdicts)
        verdict_count += len(verdicts)
        better_count += bool(result["difference"] and result["difference"]["result"] == "better")
        probabilities.append(result["overfitting"]["probability"])
    print(f"Wins in {verdict_count} verdicts: defaults {win_counts['defaults']}, tuned {win_counts['tuned']}")
    print(f"Tuned wins that the Bonferroni correction withdrew: {withdrawn_count}")
    print(f"Tuned significantly better than the defaults: {better_count} of {options.walks} walks")
    print(f"Mean probability of backtest overfitting: {np.nanmean(np.array(probabilities, float)):.0%}")
    return win_counts["tuned"] <= win_counts["defaults"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    speed = commands.add_parser("speed")
    speed.add_argument("--sample", type=int, default=TRIAL_COUNT, help="the number of runs to measure")
    speed.add_argument("--shared-cache", action="store_true", help="let the separate runs share stages")
    speed.add_argument("arguments", nargs="+")
    speed.set_defaults(measure=measure_speed)
    null = commands.add_parser("null")
    null.add_argument("--walks", type=int, default=40)
    null.add_argument("--first-seed", type=int, default=100)
    null.add_argument("--trials", type=int, default=TRIAL_COUNT)
    null.add_argument("--models", default="linear")
    null.set_defaults(measure=measure_false_positives)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(0 if options.measure(options, Path(directory)) else 1)


if __name__ == "__main__":
    main()
