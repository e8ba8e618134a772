"""Plan one day's orders from the signal date's data and an account's state.

The backtest calls `OrderPlanner.plan_orders` on each day and the `orders` command calls it once.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stocktui.engine.arrays import BoolArray, Rows
from stocktui.engine.backtest.liquidity import LiquidityModel
from stocktui.engine.backtest.order_sizing import OrderSizer, PlannedOrder, TradeAmounts
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.portfolio.groups import GroupSpells
from stocktui.engine.portfolio.optimizer import PortfolioProblem, SolverError, TradeTerms, optimize_weights
from stocktui.engine.portfolio.orders import CLOSE_POSITION, Holdings, TargetWeights, build_orders
from stocktui.engine.portfolio.selection import (
    REQUIRED_SIGNALS,
    StrategyName,
    build_strategy,
    compute_default_max_weight,
)
from stocktui.engine.portfolio.strategies import EqualWeightStrategy, Signals

# A position without a bar for this many sessions counts toward neither the equity nor `top_k`.
DORMANT_SESSION_COUNT = 120
# The optimizer weighs costs against the expected return and the risk of this many sessions.
_HOLDING_SESSIONS = 4
# The optimizer's order is skipped if `min_commission` is more than this fraction of its value...
_MAX_COMMISSION_FRACTION = 0.002
# ...unless the order is at least this fraction of `max_weight`, as it is in a small account.
_MIN_POSITION_FRACTION = 0.1


@dataclass(frozen=True)
class OrderPlan:
    """`orders` has the sales first. `target_weights` are fractions of equity, before rounding to lots.

    `failure` is the status of a failed solve. The plan then sells only the former members.
    `unaffordable` has the indices of the new positions whose targets are less than one lot.
    """

    orders: list[PlannedOrder]
    target_weights: TargetWeights
    failure: str = ""
    unaffordable: list[int] = field(default_factory=list)


class OrderPlanner:
    """Plans the orders of one account. A plan depends only on its arguments, not on earlier calls."""

    def __init__(
        self,
        data: TradingData,
        settings: TradingSettings,
        strategy_name: StrategyName,
        top_k: int,
        groups: GroupSpells | None = None,
    ) -> None:
        market = data.market
        self.data, self.strategy_name, self.top_k = data, strategy_name, top_k
        self.strategy = build_strategy(
            strategy_name, settings, market.symbol_data[0].market, data.horizon, top_k
        )
        self.has_signal: BoolArray = ~np.isnan(getattr(data.signals, REQUIRED_SIGNALS[strategy_name]))
        self.liquidity = LiquidityModel.from_settings(settings, is_universe=market.is_universe)
        self._settings, self.groups = settings, groups
        self._rules = data.build_rules(settings)

    @classmethod
    def for_buy_and_hold(cls, data: TradingData, settings: TradingSettings, has_signal: BoolArray) -> Self:
        """Return a planner that stays fully invested, with no impact or volume limit."""
        planner = cls(data, settings, "threshold", top_k=1)
        planner.strategy, planner.liquidity = EqualWeightStrategy(), LiquidityModel()
        planner.has_signal = has_signal
        return planner

    def plan_orders(self, day: int, holdings: Holdings, *, should_rebalance: bool = True) -> OrderPlan:
        """Return the orders for row `day` of `data`, given the `holdings` at the close of row `day - 1`.

        Former members are always sold. Without `should_rebalance`, nothing else is traded.
        """
        market, prices = self.data.market, self.data.get_prices(day)
        idle_counts, is_member = market.idle_session_counts[day - 1], market.is_member[day - 1]
        # A signal is aligned to the order date after its own bar, so a halted symbol has none.
        is_tradable = self.has_signal[day] & is_member
        shares = {
            index: count
            for index, count in sorted(holdings.shares.items())
            if count > 0 and (idle_counts.item(index) < DORMANT_SESSION_COUNT or is_tradable.item(index))
        }
        values = {index: count * prices.item(index) for index, count in shares.items()}
        equity = holdings.cash + sum(values.values())
        if equity <= 0:
            return OrderPlan([], {})
        holdings = Holdings(holdings.cash, shares, holdings.sellable)
        exits = [index for index in shares if not (is_member.item(index) or idle_counts.item(index))]
        trades, failure = TradeAmounts(dict.fromkeys(exits, CLOSE_POSITION)), ""
        if should_rebalance:
            try:
                trades = self._compute_trades(day, holdings, equity, is_tradable, exits)
            except SolverError as error:
                failure = str(error)
        for index, amount in trades.amounts.items():
            values[index] = max(values.get(index, 0) + amount, 0)
        target_weights = {index: value / equity for index, value in values.items()}
        if not trades.amounts:
            return OrderPlan([], target_weights, failure)
        sizer = OrderSizer(self.data, day, self._settings, self._rules, self.liquidity)
        orders = sizer.size_orders(trades, holdings, target_weights)
        # The optimizer has many targets below one lot, and spends their cash on other symbols.
        unaffordable = [
            order.index for order in orders if self.strategy and not (order.shares or order.index in shares)
        ]
        return OrderPlan([order for order in orders if order.shares], target_weights, failure, unaffordable)

    def _compute_trades(
        self, day: int, holdings: Holdings, equity: float, is_tradable: BoolArray, exits: list[int]
    ) -> TradeAmounts:
        if self.strategy is None:
            return self._optimize_trades(day, holdings, equity, is_tradable, exits)
        signals = Signals._make(values[day] for values in self.data.signals)
        kept_shares = {index: count for index, count in holdings.shares.items() if index not in exits}
        weights = self.strategy.compute_weights(signals, is_tradable, Holdings(holdings.cash, kept_shares))
        weights |= dict.fromkeys(exits, 0.0)
        prices = self.data.get_prices(day).tolist()
        return TradeAmounts(build_orders(weights, holdings, prices, self.strategy.rebalance_band))

    def _optimize_trades(
        self, day: int, holdings: Holdings, equity: float, is_tradable: BoolArray, exits: list[int]
    ) -> TradeAmounts:
        problem = self.build_problem(day, holdings, equity, is_tradable, exits)
        targets = optimize_weights(problem)
        indices = np.flatnonzero(targets != problem.weights)
        amounts = np.where(targets > 0, (targets - problem.weights) * equity, CLOSE_POSITION)
        room = problem.compute_max_trades(targets)
        keys = indices.tolist()
        return TradeAmounts(
            amounts=dict(zip(keys, amounts[indices].tolist(), strict=True)),
            max_amounts=dict(zip(keys, (room[indices] * equity).tolist(), strict=True)),
            min_order_value=min(
                self._settings.min_commission / _MAX_COMMISSION_FRACTION,
                _MIN_POSITION_FRACTION * problem.max_weights[is_tradable].max(initial=0) * equity,
            ),
        )

    def build_problem(
        self, day: int, holdings: Holdings, equity: float, is_tradable: BoolArray, exits: list[int]
    ) -> PortfolioProblem:
        """Return the optimizer's problem. `is_tradable` marks the members that have a bar and a score."""
        data, settings, prices = self.data, self._settings, self.data.get_prices(day)
        weights, sellable = np.zeros((2, len(prices)))
        weights[list(holdings.shares)] = list(holdings.shares.values())
        sellable[list(holdings.shares)] = list(map(holdings.get_sellable_shares, holdings.shares))
        max_weight = settings.max_weight or compute_default_max_weight(int(is_tradable.sum()))
        max_weights = np.full(len(prices), max_weight)
        max_weights[exits] = 0
        if settings.threshold is not None:
            max_weights[data.signals.pred_return[day] <= settings.threshold] = 0
        is_sellable = is_tradable.copy()
        is_sellable[exits] = True

        mean_values = data.get_traded_values(settings.volume_unit)[1][day]
        capacity = self.liquidity.max_volume_fraction * mean_values / equity
        # The impact grows as the weight to the power 1.5. The quadratic has its value and slope at this size.
        typical_trade = np.minimum(capacity, max_weight / 2)
        impact = self.liquidity.compute_impact(
            typical_trade * equity, mean_values, data.trailing_volatility[day]
        )
        spread = np.maximum(settings.slippage, data.market.get_tick_sizes(day - 1, settings) / 2 / prices)
        linear, quadratic = spread + impact / 2, impact / 2 / typical_trade
        buy_fee, sell_fee = self._rules[int(is_tradable.argmax())].get_fee_fractions(
            data.market.dates.item(day)
        )
        holding_sessions = max(_HOLDING_SESSIONS, settings.trade_every)
        groups: Rows = np.full(len(prices), -1)
        if self.groups:
            groups = self.groups.get_group_indices(data.market.dates[day - 1])
        return PortfolioProblem(
            weights=weights * prices / equity,
            expected_returns=data.calibration.compute_expected_returns(
                day, data.trailing_volatility[day], holding_sessions
            ),
            covariance=data.get_covariance(day, data.holding_volatility[day]),
            index_weights=data.get_index_weights(day),
            risk_aversion=settings.risk_aversion * holding_sessions,
            purchases=TradeTerms(linear + buy_fee, quadratic, np.where(is_tradable, capacity, 0)),
            sales=TradeTerms(
                linear + sell_fee, quadratic, np.minimum(capacity, sellable * prices / equity) * is_sellable
            ),
            max_weights=max_weights,
            max_turnover=settings.max_turnover,
            groups=groups,
            max_group_weight=settings.max_group_weight,
        )
