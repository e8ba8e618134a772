"""A seeded simulator of a stock index with changing members, for the demo, the tests and the benchmarks."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.calendars import list_sessions
from stocktui.engine.data.price_limits import compute_limit_price

INDEX_SYMBOL = "SIM000"

_START_DATE = pd.Timestamp("2010-01-04")
_FIRST_SYMBOL_NUMBER = 10_001
_SESSIONS_PER_YEAR = 243
_SESSIONS_TO_2015 = 1456
_MARKET_VOLATILITY = 0.011
_SPECIFIC_VOLATILITY = 0.016
# The fraction of a day's variance that falls between the previous close and the open.
_OVERNIGHT_VARIANCE_FRACTION = 0.15
_PRICE_LIMIT = 0.10
_EX_DIVIDEND_FACTOR = 0.98
_MIN_PRICE = 0.5
# In yuan, as for most A-shares. At higher prices, one board lot exceeds a typical order of the optimizer.
_INITIAL_PRICE_RANGE = (5, 20)

# The AR(1) coefficients of the volatility, of abnormal volume and of the average of recent specific returns.
_VOLATILITY_PERSISTENCE, _ATTENTION_PERSISTENCE, _REVERSAL_PERSISTENCE = 0.97, 0.9, 0.8
# The weights of abnormal volume and of recent returns in the planted signal. Their squares sum to 1.
_ATTENTION_WEIGHT, _REVERSAL_WEIGHT = 0.92, 0.392

_LATE_LISTING_FRACTION = 0.2
_DELISTING_FRACTION = 0.1
_HALT_PROBABILITY = 0.001
_MAX_HALT_SESSION_COUNT = 15
_REVIEW_INTERVAL = 121
_MIN_LISTED_SESSION_COUNT = 60


class SimulatedUniverse(NamedTuple):
    """The stocks' `bars` and the `index` in Tushare's layout, and `symbol, start_date, end_date` spells.

    The spells of the last session's members have no `end_date`.
    """

    bars: pd.DataFrame
    members: pd.DataFrame
    index: pd.DataFrame


def simulate_universe(
    symbol_count: int = 72,
    member_count: int = 48,
    session_count: int = _SESSIONS_TO_2015,
    seed: int = 0,
    signal_strength: float = 0.08,
) -> SimulatedUniverse:
    """Simulate `symbol_count` A-shares, of which the `member_count` largest form an index, from 2010 on.

    Stocks are listed, halted and delisted, and the index is reviewed twice a year. Returns have a market
    factor and a specific part. `signal_strength` is the correlation of the specific part with a signal that
    is known at the previous close: mostly low abnormal volume, and partly low recent returns. With 0, no
    return can be forecast.
    """
    generator = np.random.default_rng(seed)
    shape = (session_count, symbol_count)
    is_listed, has_bar = _simulate_trading_status(generator, shape)
    prices = _simulate_prices(generator, has_bar, signal_strength)
    market_values = prices["close"] / prices["close"][0] * generator.lognormal(0, 0.3, symbol_count)
    is_member = _select_members(market_values, is_listed, member_count)

    dates = list_sessions("cn", _START_DATE, session_count)
    symbols = pd.Index([f"SIM{_FIRST_SYMBOL_NUMBER + index}" for index in range(symbol_count)])
    symbol_indices, date_indices = np.nonzero(has_bar.T)
    bars = pd.DataFrame(
        {"ts_code": symbols[symbol_indices], "trade_date": dates[date_indices]}
        | {name: values[date_indices, symbol_indices] for name, values in prices.items()}
    )
    return SimulatedUniverse(
        bars, _build_spells(is_member, dates, symbols), _build_index(prices, is_member, dates)
    )


def _simulate_trading_status(
    generator: np.random.Generator, shape: tuple[int, int]
) -> tuple[BoolArray, BoolArray]:
    """Return the session x symbol masks of listed stocks, and of listed stocks that are not halted."""
    session_count, symbol_count = shape
    sessions = np.arange(session_count)[:, None]
    quantiles = generator.permutation(symbol_count) / symbol_count
    event_sessions = (session_count * generator.uniform(0.15, 0.9, symbol_count)).astype(int)
    is_listed = np.where(quantiles < _LATE_LISTING_FRACTION, sessions >= event_sessions, True)
    is_listed &= np.where(quantiles >= 1 - _DELISTING_FRACTION, sessions <= event_sessions, True)
    halt_lengths = generator.integers(1, _MAX_HALT_SESSION_COUNT + 1, shape)
    halt_ends = np.where(generator.random(shape) < _HALT_PROBABILITY, sessions + halt_lengths, 0)
    return is_listed, is_listed & (sessions >= np.maximum.accumulate(halt_ends))


def _simulate_autoregression(
    generator: np.random.Generator, shape: tuple[int, int], coefficient: float
) -> Floats:
    """Return an AR(1) process with unit variance in each column."""
    values = generator.normal(size=shape)
    for session in range(1, len(values)):
        values[session] = coefficient * values[session - 1] + math.sqrt(1 - coefficient**2) * values[session]
    return values


def _simulate_prices(
    generator: np.random.Generator, has_bar: BoolArray, signal_strength: float
) -> dict[str, Floats]:
    """Return a session x symbol array for each of Tushare's columns. Without a bar, the close is constant."""
    shape = session_count, symbol_count = has_bar.shape
    volatility_state = _simulate_autoregression(generator, shape, _VOLATILITY_PERSISTENCE)
    sigmas = _SPECIFIC_VOLATILITY * np.exp(0.25 * volatility_state + generator.normal(0, 0.15, symbol_count))
    market_state = _simulate_autoregression(generator, (session_count, 1), _VOLATILITY_PERSISTENCE)
    factor_sigmas = (
        _MARKET_VOLATILITY * np.exp(0.3 * market_state) * generator.uniform(0.7, 1.3, symbol_count)
    )
    attention = _simulate_autoregression(generator, shape, _ATTENTION_PERSISTENCE)
    dividend_sessions = generator.integers(_SESSIONS_PER_YEAR, size=symbol_count)
    # The standard deviations of the overnight and the intraday part of a shock with unit variance.
    part_scales = np.sqrt([[_OVERNIGHT_VARIANCE_FRACTION], [1 - _OVERNIGHT_VARIANCE_FRACTION]])

    pre_closes, opens, closes = np.empty((3, *shape))
    close = np.round(generator.uniform(*_INITIAL_PRICE_RANGE, symbol_count), 2)
    signal, recent_return = np.zeros((2, symbol_count))
    for session in range(session_count):
        # Student's t with 6 degrees of freedom has a variance of 1.5.
        specific = part_scales * generator.standard_t(6, (2, symbol_count)) / math.sqrt(1.5)
        specific += part_scales**2 * signal_strength * signal
        market = part_scales * generator.normal(size=(2, 1))
        overnight, intraday = sigmas[session] * specific + factor_sigmas[session] * market
        is_ex_dividend = has_bar[session] & (session % _SESSIONS_PER_YEAR == dividend_sessions)
        pre_close = np.where(is_ex_dividend, (close * _EX_DIVIDEND_FACTOR).round(2), close)
        limits = _compute_price_limits(pre_close)
        opens[session] = (pre_close * (1 + overnight)).round(2).clip(*limits)
        close = np.where(has_bar[session], (opens[session] * (1 + intraday)).round(2).clip(*limits), close)
        pre_closes[session], closes[session] = pre_close, close
        recent_return *= _REVERSAL_PERSISTENCE
        recent_return += math.sqrt(1 - _REVERSAL_PERSISTENCE**2) * specific.sum(axis=0) * has_bar[session]
        signal = -_ATTENTION_WEIGHT * attention[session] - _REVERSAL_WEIGHT * recent_return

    limits = _compute_price_limits(pre_closes)
    highs = (np.maximum(opens, closes) * (1 + 0.45 * sigmas * np.abs(generator.normal(size=shape)))).round(2)
    lows = (np.minimum(opens, closes) * (1 - 0.45 * sigmas * np.abs(generator.normal(size=shape)))).round(2)
    highs, lows = highs.clip(*limits), lows.clip(*limits)
    log_volume = 0.5 * attention + 0.1 * np.abs(closes / pre_closes - 1) / sigmas
    log_volume += generator.normal(0, 0.12, shape) + generator.normal(0, 0.5, symbol_count)
    volume_in_lots = (800_000 * np.exp(log_volume)).round(2)
    return {
        "open": opens,
        "high": highs,
        "low": lows,
        "close": closes,
        "pre_close": pre_closes,
        "vol": volume_in_lots,
        "amount": (volume_in_lots * (highs + lows + closes) / 30).round(3),
    }


def _compute_price_limits(pre_closes: Floats) -> tuple[Floats, Floats]:
    lower_limits = np.maximum(
        compute_limit_price(pre_closes, -_PRICE_LIMIT), np.minimum(pre_closes, _MIN_PRICE)
    )
    return lower_limits, compute_limit_price(pre_closes, _PRICE_LIMIT)


def _select_members(market_values: Floats, is_listed: BoolArray, member_count: int) -> BoolArray:
    """Return the membership mask. Each review selects the largest stocks at the previous close."""
    is_member = np.zeros_like(is_listed)
    for session in range(0, len(is_listed), _REVIEW_INTERVAL):
        is_eligible = is_listed[session] & is_listed[max(0, session - _MIN_LISTED_SESSION_COUNT)]
        sizes = np.where(is_eligible, market_values[max(0, session - 1)], 0)
        largest = np.argsort(-sizes)[:member_count]
        is_member[session : session + _REVIEW_INTERVAL, largest[is_eligible[largest]]] = True
    return is_member & is_listed


def _build_spells(is_member: BoolArray, dates: pd.DatetimeIndex, symbols: pd.Index) -> pd.DataFrame:
    symbol_indices, edges = np.nonzero(np.diff(is_member.T, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    return pd.DataFrame(
        {
            "symbol": symbols[symbol_indices[::2]],
            "start_date": dates[starts],
            "end_date": dates[stops - 1].where(stops < len(dates)),
        }
    )


def _build_index(prices: dict[str, Floats], is_member: BoolArray, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the closes of the equally weighted total return index of the members."""
    returns = np.mean(prices["close"] / prices["pre_close"] - 1, axis=1, where=is_member)
    closes = (1000 * np.cumprod(1 + returns)).round(3)
    return pd.DataFrame({"ts_code": INDEX_SYMBOL, "trade_date": dates, "close": closes})
