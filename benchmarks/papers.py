"""Reproduce both papers with five seeds, and print each metric's mean, minimum and maximum.

Usage: .venv/bin/python benchmarks/papers.py 601318.SH.csv 000001.SZ.csv
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

import stocktui

SEEDS = range(5)
THREAD_COUNT = 2
RAW_FEATURES = "open,high,low,pre_close,change,pct_chg"
REGRESSION_METRICS = ["rmse", "mape_pct"]
CLASSIFICATION_METRICS = [
    "accuracy",
    "recall_up",
    "recall_down",
    "accuracy_4",
    "recall_big_fall",
    "recall_big_rise",
]


def format_mean_and_range(values):
    return f"{values.mean():.3f} ({values.min():.3f}-{values.max():.3f})"


def measure_paper(title, paper, source, metrics, **settings):
    """Reproduce `paper` on `source` with each seed, and print `metrics` by protocol and model."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        results = list(pool.map(lambda seed: stocktui.reproduce(paper, source, seed=seed, **settings), SEEDS))
    rows = [
        {"protocol": protocol, "model": model, **{metric: scores[metric] for metric in metrics}}
        for result in results
        for protocol in ("as_written", "leak_free")
        for model, scores in result[protocol].items()
    ]
    table = pd.DataFrame(rows).groupby(["protocol", "model"], sort=False).agg(format_mean_and_range)
    print(f"\n{title}: {results[0]['rows']} rows, {results[0]['test_rows']} test rows")
    print(table.to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("insurer", help="the daily bars of 601318.SH")
    parser.add_argument("bank", help="the daily bars of 000001.SZ")
    options = parser.parse_args()
    measure_paper("LSTM-TCN on six features selected by RFE", "lstm-tcn", options.insurer, REGRESSION_METRICS)
    measure_paper(
        "LSTM-TCN on six raw columns", "lstm-tcn", options.insurer, REGRESSION_METRICS, features=RAW_FEATURES
    )
    measure_paper("LSTM-RF-DF", "lstm-rf-df", options.bank, [*CLASSIFICATION_METRICS, "rmse"])


if __name__ == "__main__":
    main()
