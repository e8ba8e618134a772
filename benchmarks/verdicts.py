"""Measure how often the close verdict reports skill through the whole pipeline.

Random walks give the false positive rate, and autocorrelated series give the power.
Each series has 1,000 training days and 1,000 test days.

Usage: .venv/bin/python benchmarks/verdicts.py [RANDOM_WALK_COUNT] [AUTOCORRELATED_COUNT] [PRESET]
"""

import argparse

from scipy.stats import binomtest

import stocktui
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.workflows.summary import summarize_predictions

TRAIN_DAY_COUNT = 1000
TEST_DAY_COUNT = 1000
AUTOCORRELATION = 0.3


def measure_positive_rate(label, series_count, autocorrelation, preset):
    """Print the fraction of simulated series that get `beats_baseline`, with a 95% confidence interval."""
    day_count = TRAIN_DAY_COUNT + TEST_DAY_COUNT
    tables = [
        simulate_bars(day_count, seed, f"SIM{seed:03}", autocorrelation=autocorrelation, events=False)
        for seed in range(series_count)
    ]
    test_start = str(tables[0]["trade_date"].iloc[TRAIN_DAY_COUNT])
    run = stocktui.run(tables, preset=preset, test_start=test_start, cache_mb=0)
    # Each series is evaluated as a separate run, with no correction for multiple testing.
    results = [
        summarize_predictions(run.predictions(symbol), run.config)["verdicts"]["close"]["result"]
        for symbol in run.symbols
    ]
    binomial_test = binomtest(results.count("beats_baseline"), series_count)
    lower_bound, upper_bound = binomial_test.proportion_ci()
    print(
        f"{label}: skill reported on {binomial_test.k} of {series_count}, "
        f"{binomial_test.statistic:.1%} ({lower_bound:.1%} to {upper_bound:.1%})"
    )
    run.delete()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("random_walk_count", nargs="?", type=int, default=200)
    parser.add_argument("autocorrelated_count", nargs="?", type=int, default=50)
    parser.add_argument("preset", nargs="?", default="quick")
    options = parser.parse_args()
    measure_positive_rate("Random walks", options.random_walk_count, 0.0, options.preset)
    measure_positive_rate(
        f"Autocorrelation {AUTOCORRELATION}", options.autocorrelated_count, AUTOCORRELATION, options.preset
    )


if __name__ == "__main__":
    main()
