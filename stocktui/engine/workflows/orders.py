"""The orders that a run's strategy gives for an account, planned by the backtest's own function."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.backtest.order_sizing import PlannedOrder
from stocktui.engine.backtest.planning import OrderPlan, OrderPlanner
from stocktui.engine.backtest.rules import round_to_cents
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.core.text import format_list
from stocktui.engine.data.calendars import (
    EXCHANGES,
    get_exchange_rules,
    get_timezone,
    has_closed,
    is_provisional,
)
from stocktui.engine.data.holdings import Position
from stocktui.engine.data.loader import Source
from stocktui.engine.data.samples import SAMPLES
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.portfolio.orders import Holdings
from stocktui.engine.reporting.order_result import Order, OrdersResult, UnmanagedPosition
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.backtest import build_backtester
from stocktui.engine.workflows.order_prices import add_limit_prices, get_tick_size, is_on_tick
from stocktui.engine.workflows.reevaluation import get_current_summary
from stocktui.engine.workflows.risk import compute_holdings_risk, resolve_positions
from stocktui.engine.workflows.signal_day import SignalDay, load_signal_day

_MAX_CASH = 1e12
_MAX_LISTED_SYMBOLS = 8


class _Account(NamedTuple):
    """A planner, its row for the execution date, and the positions that it manages by symbol index."""

    planner: OrderPlanner
    row: int
    positions: dict[int, Position]

    @property
    def position_value(self) -> float:
        prices = self.planner.data.get_prices(self.row)
        return sum(position.shares * float(prices[index]) for index, position in self.positions.items())

    def is_rebalance_day(self, config: RunConfig) -> bool:
        """Return whether `row` is on the backtest's schedule, which starts on its first trading day."""
        data = self.planner.data
        trading_dates = data.test_dates[data.test_dates >= np.datetime64(config.score_start or date.min)]
        first_row = int(np.searchsorted(data.market.dates, trading_dates[0])) if len(trading_dates) else 0
        return (self.row - first_row) % config.trade_every == 0


def compute_orders(
    run: RunDirectory,
    positions: Sequence[Position],
    cash: float,
    *,
    symbol: str | None = None,
    config: RunConfig | None = None,
    sources: Sequence[Source] = (),
    signal_date: date | str | None = None,
    limit_offset: float | None = None,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    now: datetime | None = None,
) -> OrdersResult:
    """Return the orders for the session after `signal_date`, or else after the last closed session.

    `sources` have newer bars, `symbol` restricts trading to one symbol, and `config` may change the run's
    instant settings. No trial is recorded, because the result shows no performance.
    """
    config = config or run.config
    validate_account(run, config, cash)
    day = load_signal_day(
        run,
        sources,
        signal_date,
        model=config.trade_model,
        held_symbols=[position.symbol for position in positions],
        require_current=True,
        emit=emit,
        cancel=cancel,
        now=now,
    )
    return plan_signal_day(run, day, positions, cash, config, symbol, limit_offset, now)


def validate_account(run: RunDirectory, config: RunConfig, cash: float) -> None:
    config.require_instant_changes(run.config)
    if not 0 <= cash <= _MAX_CASH:
        raise InputError(f"--cash must be an amount from 0 to {_MAX_CASH:.0e}; got {cash:g}.")


@isolate_process_state()
def plan_signal_day(
    run: RunDirectory,
    day: SignalDay,
    positions: Sequence[Position],
    cash: float,
    config: RunConfig,
    symbol: str | None = None,
    limit_offset: float | None = None,
    now: datetime | None = None,
) -> OrdersResult:
    """As `compute_orders`, for a `day` that is already loaded."""
    held = {position.symbol: position for position in resolve_positions(day, positions, config)}
    accounts, unmanaged = _build_accounts(run, day, held, config, symbol)
    data = accounts[0].planner.data
    execution_date = pd.Timestamp(data.market.dates[accounts[0].row])
    orders: list[Order] = []
    notes = [] if held else ["The holdings list no position, so the orders start from cash alone."]
    if config.execution == "open" and _has_missed_open(day, execution_date, now or datetime.now(UTC)):
        notes.append(
            f"The open of {execution_date:%Y-%m-%d} has passed. The backtest fills these orders at that "
            "open, and their limit prices ignore later moves. For the next open, plan again after the close."
        )
    if not any(account.is_rebalance_day(config) for account in accounts):
        notes.append(
            f"With trade_every={config.trade_every}, {execution_date:%Y-%m-%d} is no rebalance day, so only "
            "former members are sold. --set trade_every=1 rebalances now."
        )
    unaffordable_symbols = []
    for account, account_cash in zip(accounts, _allocate_cash(cash, accounts), strict=True):
        plan = _plan_account(account, account_cash, config)
        orders += [_build_order(account, planned, day) for planned in plan.orders]
        unaffordable_symbols += [account.planner.data.symbols[index] for index in plan.unaffordable]
        if plan.failure:
            notes.append(f"The optimizer failed ({plan.failure}), so only former members are sold.")
    if unaffordable_symbols:
        symbols = format_list(unaffordable_symbols, _MAX_LISTED_SYMBOLS)
        notes.append(f"{symbols}: the strategy would buy, but the cash for it is less than one lot.")
    orders.sort(key=lambda order: order.side == "buy")
    cash_after = round_to_cents(
        cash
        + sum(
            (order.value if order.side == "sell" else -order.value) - order.estimated_cost for order in orders
        )
    )
    orders, limit_notes = add_limit_prices(orders, day, execution_date, cash_after, limit_offset, config)

    shares_after = {name: position.shares for name, position in held.items()}
    shares_after |= {order.symbol: order.shares_after for order in orders}
    shares_after = {name: shares for name, shares in shares_after.items() if shares > 0}
    managed = [position for account in accounts for position in account.positions.values()]
    return OrdersResult(
        signal_date=day.date.date(),
        execution_date=execution_date.date(),
        execution=config.execution,
        model=config.trade_model or config.primary_model,
        strategy=accounts[0].planner.strategy_name,
        orders=orders,
        cash=cash,
        cash_after=cash_after,
        unmanaged=unmanaged,
        risk=compute_holdings_risk(day, shares_after, config, "orders"),
        summary=get_current_summary(run),
        notes=[*notes, *limit_notes, *_list_notes(day, execution_date, orders, managed, config)],
    )


def _has_missed_open(day: SignalDay, execution_date: pd.Timestamp, now: datetime) -> bool:
    """Return whether the session of `execution_date` is in progress at `now` on an exchange of `day`."""
    current_time = pd.Timestamp(now)
    for market in {bars.market for bars in day.bars.values() if not bars.simulated} & EXCHANGES.keys():
        local_time = current_time.tz_convert(get_timezone(market)).tz_localize(None)
        open_time = datetime.combine(execution_date, get_exchange_rules(market).open_times[-1][1])
        if local_time >= open_time and not has_closed(market, execution_date, current_time):
            return True
    return False


def _build_accounts(
    run: RunDirectory, day: SignalDay, held: Mapping[str, Position], config: RunConfig, symbol: str | None
) -> tuple[list[_Account], list[UnmanagedPosition]]:
    """Return the accounts that have a forecast on `day`, and the positions that none of them manages."""
    reasons = {name: _find_unmanaged_reason(day, name) for name in held}
    managed_symbols = {name for name, reason in reasons.items() if not reason}
    forecast_symbols = {*day.predictions["symbol"].unique(), *day.next_forecasts["symbol"].unique()}
    all_bars = [day.bars[name] for name in sorted(forecast_symbols | managed_symbols)]
    backtester = build_backtester(run, day.predictions, all_bars, day.next_forecasts)
    accounts, errors = [], []
    for planner in backtester.build_planners(config, symbol and day.resolve_symbols([symbol])[0]):
        try:
            row = planner.data.find_day(day.date.date())
        except InputError as error:
            errors.append(error)
            reasons |= {
                name: "no forecast on the signal day" for name in planner.data.symbols if name in held
            }
            continue
        positions = {
            index: held[name] for index, name in enumerate(planner.data.symbols) if name in managed_symbols
        }
        accounts.append(_Account(planner, row, positions))
    if not accounts:
        raise errors[0]
    managed_symbols = {position.symbol for account in accounts for position in account.positions.values()}
    return accounts, [
        UnmanagedPosition(name, position.name, position.shares, reasons[name] or "not traded by the strategy")
        for name, position in held.items()
        if name not in managed_symbols
    ]


def _find_unmanaged_reason(day: SignalDay, symbol: str) -> str:
    """Return why `symbol` is left alone, or an empty string if it is or was a member up to `day`."""
    if symbol in day.bars and (day.bars[symbol].frame["is_member"].loc[: day.date] != 0).any():
        return ""
    return "outside the run's universe"


def _allocate_cash(cash: float, accounts: Sequence[_Account]) -> list[float]:
    """Divide `cash` so that the accounts' equities are as equal as their positions allow."""
    values = np.array([account.position_value for account in accounts])
    equity = np.min((cash + np.cumsum(np.sort(values))) / np.arange(1, len(values) + 1))
    return [cash] if len(accounts) == 1 else (np.floor(np.maximum(equity - values, 0) * 100) / 100).tolist()


def _plan_account(account: _Account, cash: float, config: RunConfig) -> OrderPlan:
    holdings = Holdings(
        cash,
        shares={index: position.shares for index, position in account.positions.items()},
        sellable={index: position.sellable_shares for index, position in account.positions.items()},
    )
    return account.planner.plan_orders(
        account.row, holdings, should_rebalance=account.is_rebalance_day(config)
    )


def _build_order(account: _Account, planned: PlannedOrder, day: SignalDay) -> Order:
    """Return `planned` without a limit price."""
    symbol = account.planner.data.symbols[planned.index]
    position = account.positions.get(planned.index, Position(symbol, 0, 0))
    share_change = planned.shares if planned.side == "buy" else -planned.shares
    return Order(
        symbol=symbol,
        name=position.name or day.bars[symbol].name,
        side=planned.side,
        shares=_to_share_count(planned.shares),
        reference_price=float(planned.reference_price),
        limit_price=math.nan,
        value=round_to_cents(planned.shares * planned.reference_price),
        estimated_cost=float(planned.estimated_cost),
        target_weight=float(planned.target_weight),
        shares_after=_to_share_count(position.shares + share_change),
    )


def _to_share_count(shares: float) -> float:
    """Return `shares` as an integer if it is whole, so that JSON and CSV show no decimals."""
    shares = round(float(shares), 8)
    return int(shares) if shares.is_integer() else shares


def _list_notes(
    day: SignalDay,
    execution_date: pd.Timestamp,
    orders: Sequence[Order],
    managed: Sequence[Position],
    config: RunConfig,
) -> list[str]:
    symbols_by_note = {
        f"no bar on {day.date:%Y-%m-%d}, so no order is planned": [
            position.symbol for position in managed if day.date not in day.bars[position.symbol].frame.index
        ],
        "not all shares are sellable, which limits any sale": [
            position.symbol for position in managed if position.sellable_shares < position.shares
        ],
        "the close is not a quoted price, so the source is probably adjusted. Do not place these shares and "
        "limit prices: use unadjusted bars": [
            order.symbol
            for order in orders
            if day.bars[order.symbol].market == "cn"
            and not is_on_tick(order.reference_price, get_tick_size(order.symbol, order.reference_price))
        ],
    }
    notes = [
        f"{format_list(symbols, _MAX_LISTED_SYMBOLS)}: {text}."
        for text, symbols in symbols_by_note.items()
        if symbols
    ]
    all_bars = day.bars.values()
    if any(is_provisional(market, execution_date) for market in {bars.market for bars in all_bars}):
        notes.append(f"The holidays of {execution_date.year} are not published, so the date is provisional.")
    if any(bars.simulated for bars in all_bars):
        notes.append("The prices are simulated.")
    elif any(source in SAMPLES for source in config.sources):
        notes.append(f"The prices are a sample, so these are the orders of {execution_date:%Y-%m-%d}.")
    if config.trade_model not in (None, config.primary_model):
        notes.append(
            f"The verdict is on {config.primary_model}, and these orders follow {config.trade_model}."
        )
    return notes
