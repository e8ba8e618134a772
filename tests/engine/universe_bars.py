"""Seeded bars of a small universe, with halts, listings, delistings, dividends and changes of membership."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stocktui.engine.data.bars import BAR_COLUMNS, Bars


def generate_universe(seed, symbol_count=12, day_count=320, reversal=0.0):
    """Return a `Bars` per symbol. A return is `-reversal` times that of two days earlier, plus noise."""
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2010-01-04", periods=day_count, name="date")
    return [_generate_bars(rng, index, dates, reversal) for index in range(symbol_count)]


def _generate_bars(rng, index, dates, reversal):
    day_count, sigma = len(dates), rng.uniform(0.01, 0.03)
    log_returns = rng.normal(0, sigma, day_count)
    log_returns[2:] -= reversal * log_returns[:-2]
    frame = pd.DataFrame({"close": 20 * np.exp(np.cumsum(log_returns))}, dates)
    frame["open"] = frame["close"] * np.exp(rng.normal(0, sigma / 2, day_count))
    frame["high"] = frame[["open", "close"]].max(axis=1) * (1 + rng.uniform(0, sigma, day_count))
    frame["low"] = frame[["open", "close"]].min(axis=1) * (1 - rng.uniform(0, sigma, day_count))
    frame["volume"] = rng.lognormal(10 + index / 10, 0.4, day_count)
    frame["amount"] = frame["volume"] * rng.uniform(frame["low"], frame["high"])
    days = np.arange(day_count)
    change_day = rng.integers(day_count // 4, day_count - 10)
    # Every other symbol is always a member. The rest join, leave, or are listed or delisted.
    frame["is_member"] = {1: days >= change_day, 3: days < change_day}.get(index % 8, True)
    has_bar = {5: days >= change_day, 7: days < change_day}.get(index % 8, True)
    frame = frame[has_bar & ((rng.random(day_count) > 0.02) | (index == 0))].astype(float)
    dividend_factors = np.where(rng.random(len(frame)) < 0.02, 0.97, 1)
    frame[["open", "high", "low", "close"]] *= np.cumprod(dividend_factors)[:, None]
    frame["pre_close"] = frame["close"].shift() * dividend_factors
    return Bars(f"S{index:03}", frame.reindex(columns=BAR_COLUMNS))


def map_frames(symbol_bars, transform):
    """Return `symbol_bars` with `transform` applied to each frame, without the frames that become empty."""
    transformed = [replace(bars, frame=transform(bars.frame)) for bars in symbol_bars]
    return [bars for bars in transformed if len(bars.frame)]
