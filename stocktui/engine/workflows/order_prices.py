"""Limit prices of planned orders."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from stocktui.engine.config.fractions import parse_change
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.price_limits import compute_limit_price, get_board, get_limit_band
from stocktui.engine.data.symbols import is_fund
from stocktui.engine.reporting.order_result import Order
from stocktui.engine.workflows.signal_day import SignalDay

# By execution. The backtest fills at any price within the day's limits, and a close is a whole session away.
_DEFAULT_LIMIT_OFFSETS = {"open": 0.02, "close": 0.1}
_MAX_LIMIT_OFFSET = 0.3
# A price that is this fraction of a tick from a whole tick differs from it by floating-point rounding.
_TICK_TOLERANCE = 1e-3
# A note reports limits that would have missed more than this fraction of fills in as many recent sessions.
_MAX_MISSED_FRACTION, _MISSED_SESSION_COUNT = 0.05, 60


def parse_limit_offset(
    value: float | str | None, default_unit: Literal["percent", "fraction"]
) -> float | None:
    """Return `value` as a fraction. `default_unit` applies if it has no percent sign."""
    if value is None:
        return None
    try:
        offset = parse_change(value, default_unit)
    except InputError as error:
        raise InputError(str(error).replace("change", "--limit-offset", 1)) from None
    if not 0 <= offset <= _MAX_LIMIT_OFFSET:
        raise InputError(f"--limit-offset must be from 0% to {_MAX_LIMIT_OFFSET:.0%}; got {100 * offset:g}%.")
    return offset


def get_tick_size(symbol: str, price: float) -> float:
    """Return the mainland exchanges' tick, or elsewhere a cent, or the fourth digit of a price below 1."""
    if is_fund(symbol):
        return 0.001
    return 0.01 if get_board(symbol) or price >= 1 else 10.0 ** (math.floor(math.log10(price)) - 3)


def is_on_tick(price: float, tick_size: float) -> bool:
    return abs(price / tick_size - round(price / tick_size)) < max(_TICK_TOLERANCE, price / tick_size * 1e-6)


def add_limit_prices(
    orders: Sequence[Order],
    day: SignalDay,
    execution_date: pd.Timestamp,
    cash_after: float,
    limit_offset: float | None,
    config: RunConfig,
) -> tuple[list[Order], list[str]]:
    """Return `orders` with limit prices, and notes on them.

    A broker reserves cash for a purchase at its limit price, so `cash_after` bounds those limits. At the
    close, the default (`limit_offset` None) is sequential entry, so a purchase may also reserve the cash of
    the later ones.
    """
    is_sequential = limit_offset is None and config.execution == "close"
    limit_offset = _DEFAULT_LIMIT_OFFSETS[config.execution] if limit_offset is None else limit_offset
    changes, notes = {"buy": limit_offset, "sell": -limit_offset}, []
    purchase_value = sum(order.value for order in orders if order.side == "buy")
    if orders and is_sequential:
        notes.append(
            "The backtest trades at the close, so each limit is only the worst acceptable price. Enter the "
            "orders shortly before the close, one at a time and in this order. If the cash runs out, reduce "
            "the last purchases, as the backtest does."
        )
    # `cash_after` is rounded to cents.
    elif round(limit_offset * purchase_value - cash_after, 2) > 0.01:
        changes["buy"] = max(cash_after, 0) / purchase_value
        notes.append(
            f"The cash covers purchases only up to {changes['buy']:.2%} above the close, so their limit "
            f"prices are that low. --set cash_buffer={limit_offset:g} keeps enough cash."
        )
    priced_orders, missed_fractions = [], []
    for order in orders:
        frame, change = day.bars[order.symbol].frame.loc[: day.date], changes[order.side]
        if order.side == "buy" and is_sequential:
            purchase_value -= order.value
            change = min(change, max(cash_after + purchase_value, 0) / order.value)
        is_st = frame["is_st"].iloc[-1]
        limit_price = compute_order_limit(order.symbol, order.reference_price, change, is_st, execution_date)
        priced_orders.append(replace(order, limit_price=limit_price))
        recent = frame.tail(_MISSED_SESSION_COUNT)
        prices = (
            order.reference_price * recent[config.execution].fillna(recent["close"]) / recent["pre_close"]
        )
        missed_fractions.append(
            (prices > limit_price if order.side == "buy" else prices < limit_price).mean()
        )
    if orders and (missed_fraction := np.mean(missed_fractions)) > _MAX_MISSED_FRACTION:
        notes.append(
            f"In the last {_MISSED_SESSION_COUNT} sessions, {missed_fraction:.0%} of these symbols' "
            f"{config.execution}s were beyond such limits. The backtest takes those fills, so to follow it, "
            "raise --limit-offset or move the limit of an order that does not fill."
        )
    return priced_orders, notes


def compute_order_limit(
    symbol: str, close: float, change: float, is_st: float, execution_date: pd.Timestamp
) -> float:
    """Return `close * (1 + change)`, rounded to a tick toward `close` and kept within the price limits.

    An unknown `is_st` (NaN) counts as ST, whose narrower limits are valid for either status.
    """
    tick_size = get_tick_size(symbol, close)
    sign = 1 if change >= 0 else -1
    ticks = sign * math.floor(sign * close * (1 + change) / tick_size + _TICK_TOLERANCE)
    # Rounding never moves the limit past the tick that is nearest to `close`.
    price = sign * max(sign * ticks, sign * round(close / tick_size)) * tick_size
    band = get_limit_band(symbol, pd.DatetimeIndex([execution_date]), is_st != 0).item()
    if not math.isnan(band):
        price_limit = compute_limit_price(np.array([close]), sign * band, get_board(symbol)).item()
        price = sign * min(sign * price, sign * price_limit)
    return round(price, -math.floor(math.log10(tick_size)))
