"""An account's daily totals and its trade log."""

from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats

# The trade log's public columns. Exports and JSON depend on these names and on the `action` values: buy,
# sell, buy refused, sell refused, dividend, dividend tax and adjustment. `price` and `value` include
# `slippage`. `position` and `cash` are the balances after the entry.
TRADE_LOG_COLUMNS = (
    "date", "symbol", "action", "shares", "price", "value", "commission", "stamp_duty", "transfer_fee",
    "slippage", "position", "cash", "reason",
)  # fmt: skip
COST_COLUMNS = ["commission", "stamp_duty", "transfer_fee", "slippage"]
FILL_ACTIONS = ("buy", "sell")
REJECTION_ACTIONS = ("buy refused", "sell refused")
# The floor of equity as a divisor. Minimum commissions can take a small account's last cent.
MIN_EQUITY = 0.01

# One value for each of `TRADE_LOG_COLUMNS`.
type TradeLogEntry = tuple[Any, ...]


class Ledger(NamedTuple):
    """One element per day: the closing `equity`, its `invested` part, the `traded` value and the `costs`.

    `unknown_moves` is the absolute change in the quoted value of positions whose return that day is unknown.
    """

    equity: Floats
    invested: Floats
    traded: Floats
    costs: Floats
    unknown_moves: Floats

    def compute_previous_equity(self, capital: float) -> Floats:
        return np.maximum(np.append(capital, self.equity[:-1]), MIN_EQUITY)

    def compute_returns(self, capital: float) -> Floats:
        return np.diff(self.equity, prepend=capital) / self.compute_previous_equity(capital)


def count_actions(entries: list[TradeLogEntry]) -> Counter[str]:
    return Counter(map(itemgetter(TRADE_LOG_COLUMNS.index("action")), entries))


def build_trade_log(entries: list[TradeLogEntry]) -> pd.DataFrame:
    """Return `entries` in date order. Entries of the same date keep their order."""
    trade_log = pd.DataFrame(entries, columns=list(TRADE_LOG_COLUMNS)).astype({"date": "datetime64[s]"})
    return trade_log.sort_values("date", kind="stable", ignore_index=True)
