"""Measure the look-ahead screen's scores on legitimate and on leaking columns, and its CPU time.

A column with a score of 1 or more is rejected.

Usage: .venv/bin/python benchmarks/leakage.py BASKET_DIRECTORY [FILE_WITH_EXTRA_COLUMNS ...]
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from arch.data import vix

import stocktui
from stocktui.engine.data.bars import BAR_COLUMNS
from stocktui.engine.features.candidates import compute_level_features, compute_stationary_features
from stocktui.engine.features.leakage.screening import LeakScreen

ROW_COUNTS = (160, 250, 750, 2500)
generator = np.random.default_rng(0)


def replace_extra_columns(bars, columns):
    return replace(
        bars, frame=bars.frame[BAR_COLUMNS].join(pd.DataFrame(columns, bars.frame.index).astype(float))
    )


def truncate_bars(bars, row_count):
    return replace(bars, frame=bars.frame.tail(row_count))


def add_noise(values, correlation):
    """Return a unit-variance mix of `values` and Gaussian noise that has `correlation` with `values`."""
    noise = generator.normal(size=len(values))
    return correlation * values / values.std() + np.sqrt(1 - correlation**2) * noise


def generate_random_walks(bars, count):
    steps = generator.normal(0, 0.02, (len(bars.frame), count))
    return {f"walk{index}": walk for index, walk in enumerate(np.exp(steps.cumsum(axis=0)).T)}


def build_legitimate_columns(bars):
    """Return groups of columns without look-ahead, by group name."""
    close, returns = bars.frame["close"], bars.returns
    months = close.index.to_period("M")
    return {
        "stationary features": compute_stationary_features(bars).add_prefix("x_"),
        "indicators on price levels": compute_level_features(bars).add_prefix("x_"),
        "random walks": generate_random_walks(bars, 30),
        "previous month's statistics": {
            "x_close": close.groupby(months).last().shift().reindex(months).to_numpy(),
            "x_volatility": returns.groupby(months).std().shift().reindex(months).to_numpy(),
        },
        "predictor with correlation 0.05": {"signal": add_noise(returns.shift(-1), 0.05)},
    }


def build_leaking_columns(bars):
    """Return columns that use later rows, by name."""
    frame, returns = bars.frame, bars.returns
    close = bars.get_adjusted_prices()["close"]
    weeks, months = close.index.to_period("W"), close.index.to_period("M")
    next_return = returns.shift(-1)
    return {
        **{f"return of the next {days} days": close.shift(-days) / close - 1 for days in (1, 7, 60)},
        "return from day 5 to day 10": close.shift(-10) / close.shift(-5) - 1,
        "next return, correlation 0.5": add_noise(next_return, 0.5),
        "next return, correlation 0.3": add_noise(next_return, 0.3),
        "next 10-day return, correlation 0.7": add_noise(close.shift(-10) / close - 1, 0.7),
        "next return in the last fifth only": add_noise(next_return, 0).where(
            np.arange(len(close)) < 0.8 * len(close), next_return / next_return.std()
        ),
        "highest high of the next 10 days": frame["high"].rolling(10).max().shift(-10),
        "next open": frame["open"].shift(-1),
        "centred 21-day mean": frame["close"].rolling(21, center=True).mean(),
        "two-sided exponential mean": frame["close"].ewm(span=20).mean()[::-1].ewm(span=20).mean()[::-1],
        "back-filled weekly close": frame["close"].groupby(weeks).transform("last"),
        "interpolated monthly close": frame["close"].mask(months.duplicated(keep="last")).interpolate(),
        "whole month's mean close": frame["close"].groupby(months).transform("mean"),
        "whole month's return": returns.groupby(months).transform("sum"),
        "whole week's volatility": returns.groupby(weeks).transform("std"),
        "whole month's volatility": returns.groupby(months).transform("std"),
        "volatility of the next 20 days": returns.rolling(20).std().shift(-20),
        "centred 21-day volatility": returns.rolling(21, center=True).std(),
    }


def print_scores(label, matches):
    strongest_match = max(matches, key=lambda match: match.score)
    rejected_count = sum(match.is_leak for match in matches)
    print(f"{label}: {rejected_count} of {len(matches)} rejected; highest score {strongest_match.score:.2f}")
    print(f"    {strongest_match.format_description()}")


def measure_legitimate_columns(basket):
    groups_by_symbol = [build_legitimate_columns(bars) for bars in basket]
    for name in groups_by_symbol[0]:
        matches, pooled_matches = [], []
        for row_count in ROW_COUNTS:
            screen = LeakScreen()
            for bars, columns in zip(basket, groups_by_symbol, strict=True):
                matches += screen.screen_symbol(
                    truncate_bars(replace_extra_columns(bars, columns[name]), row_count)
                )
            pooled_matches += screen.screen_pool()
        print_scores(name, matches)
        print_scores(f"{name}, pooled", pooled_matches)


def measure_vix():
    """Screen the VIX, a legitimate predictor of volatility, on overlapping date ranges."""
    levels, matches = vix.load()["vix"], []
    for source in ("demo", "demo:nasdaq"):
        bars = replace_extra_columns(stocktui.load(source)[0], {"vix": levels})
        frame = bars.frame.loc[levels.index[0] :]
        for row_count in (250, 500, len(frame)):
            for start in range(0, len(frame) - row_count + 1, 125):
                matches += LeakScreen().screen_symbol(replace(bars, frame=frame[start : start + row_count]))
    print_scores("VIX", matches)


def measure_files(paths):
    matches = [
        match
        for path in paths
        for bars in stocktui.load(path)
        for row_count in (*ROW_COUNTS, len(bars.frame))
        for match in LeakScreen().screen_symbol(truncate_bars(bars, row_count))
    ]
    print_scores("the files' extra columns", matches)


def measure_leaking_columns(basket):
    """Print the number of symbols on which each leak is detected, and the scores of a weak pooled leak."""
    counts = defaultdict(lambda: dict.fromkeys(ROW_COUNTS, 0))
    for row_count in ROW_COUNTS:
        for bars in (truncate_bars(bars, row_count) for bars in basket):
            for match in LeakScreen().screen_symbol(replace_extra_columns(bars, build_leaking_columns(bars))):
                counts[match.column][row_count] += match.is_leak
    for name, rejected_counts in sorted(counts.items()):
        print(f"{name}: rejected of {len(basket)}, by row count: {rejected_counts}")
    for row_count in ROW_COUNTS:
        screen = LeakScreen()
        for bars in (truncate_bars(bars, row_count) for bars in basket):
            screen.screen_symbol(
                replace_extra_columns(bars, {"weak": add_noise(bars.returns.shift(-1), 0.15)})
            )
        print_scores(f"next return, correlation 0.15, pooled, {row_count} rows", screen.screen_pool())


def measure_speed(bars):
    bars = truncate_bars(bars, 2500)
    for symbol_count, column_count in ((1, 2000), (800, 5)):
        screen, matches = LeakScreen(), []
        start_time = time.process_time()
        for _ in range(symbol_count):
            matches += screen.screen_symbol(
                replace_extra_columns(bars, generate_random_walks(bars, column_count))
            )
        seconds = time.process_time() - start_time
        print_scores(f"{symbol_count} symbols with {column_count} random walks, {seconds:.1f} CPU s", matches)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("basket_directory")
    parser.add_argument("files", nargs="*", help="files whose extra columns have no look-ahead")
    options = parser.parse_args()
    basket = stocktui.load(options.basket_directory)
    measure_vix()
    if options.files:
        measure_files(options.files)
    measure_leaking_columns(basket)
    measure_legitimate_columns(basket)
    measure_speed(basket[0])


if __name__ == "__main__":
    main()
