"""Run a strategy or its benchmark through an `Account`, one day at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray
from stocktui.engine.backtest.account import Account
from stocktui.engine.backtest.execution import OrderExecutor
from stocktui.engine.backtest.ledger import Ledger
from stocktui.engine.backtest.liquidity import LiquidityModel
from stocktui.engine.backtest.planning import OrderPlan, OrderPlanner
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.portfolio.orders import CLOSE_POSITION, build_orders
from stocktui.engine.portfolio.strategies import EqualWeightStrategy, Signals

# The settings on which the benchmark's ledger depends.
BENCHMARK_SETTINGS = {
    "capital", "commission", "min_commission", "slippage", "tick_size", "dividend_tax", "market_rules",
    "stamp_duty", "transfer_fee", "delisting_loss", "cash_buffer",
}  # fmt: skip
_MAX_START_DAY_COUNT = 5


@dataclass(frozen=True, eq=False)
class Simulation:
    """One account over the rows `days` of `data`.

    `positions` has the share counts by symbol index after each close, and `plans` each row's `OrderPlan`.
    """

    data: TradingData
    days: range
    account: Account
    ledger: Ledger
    positions: list[dict[int, float]]
    plans: dict[int, OrderPlan]
    capped_order_count: int


@isolate_process_state()
def simulate_strategy(
    planner: OrderPlanner, settings: TradingSettings, days: range, first_rebalance: int = 0
) -> Simulation:
    """Rebalance on the first day, and every `trade_every` days from `first_rebalance` days after it.

    Each day fills the share counts that `planner` gives at the previous close.
    """
    is_rebalance_day = (np.arange(days.stop) - days.start - first_rebalance) % settings.trade_every == 0
    is_rebalance_day[days.start] = True
    return _simulate_plans(planner, settings, days, is_rebalance_day)


def compute_start_day_returns(
    accounts: list[tuple[OrderPlanner, range]], settings: TradingSettings, total_return: float
) -> dict[int, float]:
    """Return the mean account's total return by the shift of its schedule. Shift 0 has `total_return`."""
    if settings.trade_every == 1:
        return {}
    count = min(settings.trade_every, _MAX_START_DAY_COUNT)
    returns = {0: total_return}
    for shift in (step * settings.trade_every // count for step in range(1, count)):
        equities = [
            simulate_strategy(planner, settings, days, shift).ledger.equity[-1] for planner, days in accounts
        ]
        returns[shift] = float(np.mean(equities)) / settings.capital - 1
    return returns


def simulate_benchmark(
    data: TradingData, has_signal: BoolArray, settings: TradingSettings, days: range
) -> Ledger:
    """Return the ledger of equal weights in the members with a signal. It has no impact or volume limit."""
    if len(data.symbols) > 1:
        return _simulate_equal_weights(data, has_signal, settings, days)
    planner = OrderPlanner.for_buy_and_hold(data, settings, has_signal)
    return _simulate_plans(planner, settings, days, np.ones(days.stop, bool)).ledger


def _simulate_plans(
    planner: OrderPlanner, settings: TradingSettings, days: range, is_rebalance_day: BoolArray
) -> Simulation:
    account, plans = Account(planner.data, settings), {}
    executor = OrderExecutor(account, planner.data, settings, planner.liquidity)

    def trade_day(day: int) -> None:
        plans[day] = planner.plan_orders(day, account.holdings, should_rebalance=is_rebalance_day.item(day))
        account.open_day(day)
        executor.execute_plan(day, plans[day])

    ledger, positions = _run_days(account, days, trade_day)
    return Simulation(planner.data, days, account, ledger, positions, plans, executor.capped_order_count)


def _simulate_equal_weights(
    data: TradingData, has_signal: BoolArray, settings: TradingSettings, days: range
) -> Ledger:
    """Rebalance monthly and when the members change. A former member is sold whenever it has a bar."""
    # In whole lots, equal weights over many symbols would leave much cash idle and be easy to beat.
    account = Account(data, settings, fractional=True)
    executor = OrderExecutor(account, data, settings, LiquidityModel())
    market, holdings, strategy = data.market, account.holdings, EqualWeightStrategy()
    is_rebalance_day = _find_month_starts(market.dates)
    is_rebalance_day[days.start] = True
    if market.is_universe:
        is_rebalance_day[days.start :] |= _find_membership_changes(market.is_member[days.start :])
    must_sell = ~market.is_member & market.has_bar

    def trade_day(day: int) -> None:
        account.open_day(day)
        exits = account.list_positions(must_sell[day]) if must_sell[day].any() else []
        orders = dict.fromkeys(exits, CLOSE_POSITION)
        if is_rebalance_day[day]:
            signals = Signals._make(values[day] for values in data.signals)
            weights = strategy.compute_weights(signals, has_signal[day] & market.is_member[day], holdings)
            weights |= dict.fromkeys(exits, 0.0)
            orders = build_orders(weights, holdings, market.reference[day].tolist(), strategy.rebalance_band)
        executor.execute_amounts(day, orders)

    return _run_days(account, days, trade_day)[0]


def _run_days(
    account: Account, days: range, trade_day: Callable[[int], None]
) -> tuple[Ledger, list[dict[int, float]]]:
    totals, positions, last_day = [], [], days[-1]
    for day in days:
        trade_day(day)
        totals.append(account.close_day(day, is_last=day == last_day))
        positions.append(account.holdings.shares.copy())
    return Ledger(*np.array(totals).T.copy()), positions


def _find_month_starts(dates: DateArray) -> BoolArray:
    months = dates.astype("datetime64[M]")
    return np.append(True, months[1:] != months[:-1])


def _find_membership_changes(is_member: BoolArray) -> BoolArray:
    """Return the dates on which a symbol leaves, or has its first order date after the close on joining."""
    is_changed = np.zeros(len(is_member), bool)
    is_changed[1:] = (is_member[:-1] & ~is_member[1:]).any(axis=1)
    is_changed[2:] |= (~is_member[:-2] & is_member[1:-1]).any(axis=1)
    # A symbol may have joined on the first date.
    is_changed[1:2] = True
    return is_changed
