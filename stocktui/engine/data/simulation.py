"""A seeded A-share simulator, for the samples, the tests and the benchmarks."""

import math

import numpy as np
import pandas as pd

from stocktui.engine.data.calendars import list_sessions
from stocktui.engine.data.price_limits import compute_limit_price

_VOLATILITY = 0.018
_PRICE_LIMIT = 0.10
_SUSPENSION_SESSION_COUNT = 7
_JUMP_PROBABILITY = 0.003
_JUMP_SIGMAS = 8.0
_SESSIONS_PER_YEAR = 243
_FIRST_DIVIDEND_INDEX = 120
_EX_DIVIDEND_FACTOR = 0.98
_MIN_PRICE = 0.05
# The GARCH(1,1) weights of the long-run variance, the last squared innovation and the last variance.
_GARCH_GAMMA, _GARCH_ALPHA, _GARCH_BETA = 0.03, 0.08, 0.89


def simulate_bars(
    row_count: int,
    seed: int,
    symbol: str = "SIM001",
    start: str = "2010-01-04",
    autocorrelation: float = 0.0,
    clustering: bool = True,
    events: bool = True,
) -> pd.DataFrame:
    """Return `row_count` bars in Tushare's layout, in ascending order from `start`, on Shanghai's calendar.

    With no `autocorrelation` the returns are a martingale. `clustering` makes volatility a GARCH(1,1).
    `events` adds a yearly dividend, days that close on the price limit, and one suspension.
    """
    generator = np.random.default_rng(seed)
    # Student's t with 6 degrees of freedom has a variance of 1.5.
    shocks = generator.standard_t(6, row_count) / math.sqrt(1.5)
    if events:
        has_jump = generator.random(row_count) < _JUMP_PROBABILITY
        shocks += np.where(has_jump, generator.choice([-_JUMP_SIGMAS, _JUMP_SIGMAS], row_count), 0)
    ex_dividend_mask = (np.arange(row_count) % _SESSIONS_PER_YEAR == _FIRST_DIVIDEND_INDEX) & events

    rows = []
    close, daily_return, variance = round(generator.uniform(20, 60), 2), 0.0, _VOLATILITY**2
    for shock, is_ex_dividend in zip(shocks.tolist(), ex_dividend_mask.tolist(), strict=True):
        pre_close = round(close * _EX_DIVIDEND_FACTOR, 2) if is_ex_dividend else close
        sigma = math.sqrt(variance)
        innovation = min(max(sigma * shock, -_PRICE_LIMIT), _PRICE_LIMIT)
        daily_return = min(max(autocorrelation * daily_return + innovation, -_PRICE_LIMIT), _PRICE_LIMIT)
        close = max(math.floor(pre_close * (1 + daily_return) * 100 + 0.5 + 1e-9) / 100, _MIN_PRICE)
        rows.append((pre_close, close, sigma))
        if clustering:
            variance = _GARCH_GAMMA * _VOLATILITY**2 + _GARCH_ALPHA * innovation**2 + _GARCH_BETA * variance
    pre_closes, closes, sigmas = np.array(rows).T

    # The open lies on a Brownian bridge between the closes, so the gap does not predict the intraday return.
    returns = closes / pre_closes - 1
    lower_limits, upper_limits = (compute_limit_price(pre_closes, side * _PRICE_LIMIT) for side in (-1, 1))
    opens = pre_closes * (1 + 0.15 * returns + 0.357 * sigmas * generator.normal(size=row_count))
    opens = opens.clip(lower_limits, upper_limits)
    shadow_lengths = 0.45 * sigmas * np.abs(generator.normal(size=(2, row_count)))
    highs = (np.maximum(opens, closes) * (1 + shadow_lengths[0])).clip(None, upper_limits).round(2)
    lows = (np.minimum(opens, closes) * (1 - shadow_lengths[1])).clip(lower_limits, None).round(2)
    relative_volume = (sigmas / _VOLATILITY) * np.exp(
        0.25 * np.abs(returns) / sigmas + 0.25 * generator.normal(size=row_count)
    )
    volume_in_lots = (200_000 * relative_volume).round(2)

    dates = list_sessions("cn", pd.Timestamp(start), row_count + _SUSPENSION_SESSION_COUNT)
    suspension_index = row_count // 3 if events else row_count
    dates = dates.delete(slice(suspension_index, suspension_index + _SUSPENSION_SESSION_COUNT))
    return pd.DataFrame(
        {
            "ts_code": symbol,
            "trade_date": (dates.year * 10_000 + dates.month * 100 + dates.day).astype(str),
            "open": opens.round(2),
            "high": highs,
            "low": lows,
            "close": closes,
            "pre_close": pre_closes,
            "change": (closes - pre_closes).round(2),
            "pct_chg": (100 * returns).round(4),
            "vol": volume_in_lots,
            "amount": (volume_in_lots * (highs + lows + closes) / 30).round(3),
        }
    )
