"""The daily positions and planned orders of a backtest, and the events among them that need reporting."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from stocktui.engine.arrays import DateArray, Floats, Rows
from stocktui.engine.backtest.simulation import Simulation

# A position without a bar for at least this many sessions is reported.
LONG_HALT_SESSION_COUNT = 20
_PLANNED_ORDER_FIELDS = ("side", "shares", "reference_price", "target_weight", "estimated_cost")


class Delisting(NamedTuple):
    """A position whose bars end. `loss` is the amount by which it was written down."""

    symbol: str
    last_bar_date: np.datetime64
    loss: float


class LongHalt(NamedTuple):
    """A position that had no bar for `session_count` sessions. `weight` is its fraction of equity before."""

    symbol: str
    last_bar_date: np.datetime64
    session_count: int
    weight: float


class SolverFailure(NamedTuple):
    signal_date: np.datetime64
    status: str


@dataclass(frozen=True, eq=False)
class TradingHistory:
    """Tables and lists over the `account_count` accounts of a backtest.

    - `holdings`: the `date`, `symbol`, `shares` and `value` of each position after each close
    - `planned_orders`: each order planned at the close of `signal_date` for `date`, whether or not it filled
    - `long_halts`: those of positions that were not written down, longest first
    - `capped_order_count`: the number of orders that the day's volume cut short
    """

    account_count: int
    holdings: pd.DataFrame
    planned_orders: pd.DataFrame
    delistings: list[Delisting]
    long_halts: list[LongHalt]
    solver_failures: list[SolverFailure]
    capped_order_count: int

    @classmethod
    def from_simulations(cls, simulations: Sequence[Simulation]) -> Self:
        halts = chain.from_iterable(map(_find_long_halts, simulations))
        return cls(
            account_count=len(simulations),
            holdings=_build_holdings(simulations),
            planned_orders=_build_planned_orders(simulations),
            delistings=[
                Delisting(item.data.symbols[index], item.data.market.symbol_data[index].dates[-1], loss)
                for item in simulations
                for index, (_, loss) in item.account.write_downs.items()
            ],
            long_halts=sorted(halts, key=lambda halt: -halt.session_count),
            solver_failures=[
                SolverFailure(item.data.market.dates[day - 1], plan.failure)
                for item in simulations
                for day, plan in item.plans.items()
                if plan.failure
            ],
            capped_order_count=sum(item.capped_order_count for item in simulations),
        )


def _build_holdings(simulations: Sequence[Simulation]) -> pd.DataFrame:
    """Return the positions in the order of their dates and symbols."""
    symbols = pd.Index(sorted(symbol for simulation in simulations for symbol in simulation.data.symbols))
    parts = [_list_positions(simulation, symbols) for simulation in simulations]
    dates, symbol_indices, shares, values = map(np.concatenate, zip(*parts, strict=True))
    table = {"date": dates, "symbol": symbols.take(symbol_indices), "shares": shares, "value": values}
    return pd.DataFrame(table).take(np.lexsort((symbol_indices, dates))).reset_index(drop=True)


def _list_positions(simulation: Simulation, symbols: pd.Index) -> tuple[DateArray, Rows, Floats, Floats]:
    """Return the date, the index in `symbols`, the share count and the value of each daily position."""
    market, positions = simulation.data.market, simulation.positions
    days = np.repeat(simulation.days, list(map(len, positions)))
    indices = np.fromiter(chain.from_iterable(positions), int)
    shares = np.fromiter(chain.from_iterable(map(dict.values, positions)), float)
    values = shares * market.close[days, indices]
    for index, (day, loss) in simulation.account.write_downs.items():
        values[(indices == index) & (days >= day)] -= loss
    symbol_indices = np.array(list(map(symbols.get_loc, simulation.data.symbols)))
    return market.dates[days], symbol_indices[indices], shares, values


def _build_planned_orders(simulations: Sequence[Simulation]) -> pd.DataFrame:
    get_fields, rows, date_pairs = attrgetter(*_PLANNED_ORDER_FIELDS), [], []
    for simulation in simulations:
        symbols, plans = simulation.data.symbols, simulation.plans
        rows += [
            (symbols[order.index], *get_fields(order)) for plan in plans.values() for order in plan.orders
        ]
        days = np.repeat(list(plans), [len(plan.orders) for plan in plans.values()])
        date_pairs.append(simulation.data.market.dates[np.array([days - 1, days])])
    signal_dates, dates = np.hstack(date_pairs)
    orders = pd.DataFrame(rows, columns=["symbol", *_PLANNED_ORDER_FIELDS])
    return pd.DataFrame({"signal_date": signal_dates, "date": dates}).join(orders)


def _find_long_halts(simulation: Simulation) -> list[LongHalt]:
    market, days = simulation.data.market, simulation.days
    idle_counts = market.idle_session_counts[days.start : days.stop]
    halts = []
    for row, index in np.argwhere(idle_counts == LONG_HALT_SESSION_COUNT).tolist():
        if index in simulation.positions[row] and index not in simulation.account.write_downs:
            last_bar_row = row - LONG_HALT_SESSION_COUNT
            session_count = LONG_HALT_SESSION_COUNT - 1 + int(np.append(idle_counts[row:, index], 0).argmin())
            value = simulation.positions[row][index] * market.close.item(days[row], index)
            weight = value / simulation.ledger.equity.item(last_bar_row)
            last_bar_date = market.dates[days[last_bar_row]]
            halts.append(LongHalt(simulation.data.symbols[index], last_bar_date, session_count, weight))
    return halts
