"""Fill an account's orders within the market's restrictions, the volume limit and the cash.

A symbol gets at most one order per day, so nothing is sold on the day of its purchase (T+1).
Throughout, `day` and `index` are the row and the column of the `MarketData` arrays.
"""

import math

from stocktui.engine.backtest.account import Account
from stocktui.engine.backtest.liquidity import LiquidityModel, compute_fill_price
from stocktui.engine.backtest.market_data import OrderRestriction
from stocktui.engine.backtest.planning import OrderPlan
from stocktui.engine.backtest.rules import round_to_cents
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.portfolio.orders import Orders

_EXECUTION_VERBS = {"open": "opened", "close": "closed"}
_REJECTION_REASONS: dict[int, str] = {
    OrderRestriction.SUSPENDED: "suspended",
    OrderRestriction.LIMIT_UP: "{verb} at the upper limit",
    OrderRestriction.LIMIT_DOWN: "{verb} at the lower limit",
    OrderRestriction.UNKNOWN_RETURN: "unknown return",
}
_BLOCKING_LIMITS = {"buy": OrderRestriction.LIMIT_UP, "sell": OrderRestriction.LIMIT_DOWN}
_NO_CASH_REASON = "too little cash for one lot"
_MIN_ORDER_VALUE = 0.01
# A smaller relative change of a share count is rounding, and does not change an order.
_MIN_SPLIT_CHANGE = 0.01


class OrderExecutor:
    """`capped_order_count` is the number of orders that the day's volume cut short."""

    def __init__(
        self, account: Account, data: TradingData, settings: TradingSettings, liquidity: LiquidityModel
    ) -> None:
        self.capped_order_count = 0
        self._account, self._rules, self._dates = account, account.rules, account.dates
        self._holdings = account.holdings
        self._data, self._market, self._settings = data, data.market, settings
        self._liquidity = liquidity if liquidity.is_active else None

    def execute_amounts(self, day: int, orders: Orders) -> None:
        """Size `orders` at their fill prices. Purchases are scaled down equally if they exceed the cash."""
        purchases = {}
        for index, amount in orders.items():
            if amount < 0:
                shares = self._holdings.shares[index]
                price = self._get_fill_price(
                    day, index, -1, min(-amount, self._get_value(day, index, shares))
                )
                if -amount < shares * price:
                    shares = self._rules[index].round_down_to_lot(-amount / price)
                self._execute_sale(day, index, shares)
            else:
                purchases[index] = amount
        total_amount = sum(purchases.values())
        scale = min(1, self._holdings.cash / total_amount) if total_amount else 0
        for index, amount in purchases.items():
            # Rounded down, so that no order spends a cent of the budget of a later symbol.
            budget = min(math.floor(amount * scale * 100 + 1e-4) / 100, self._holdings.cash)
            price = self._get_fill_price(day, index, 1, min(budget, self._get_max_value(day, index)))
            shares = self._rules[index].compute_affordable_shares(self._dates[day], budget, price)
            self._execute_purchase(day, index, shares, budget)

    def execute_plan(self, day: int, plan: OrderPlan) -> None:
        """Fill the orders in their sequence. A split of a held symbol on `day` scales its order too."""
        for order in plan.orders:
            index, shares = order.index, order.shares
            held_shares = self._holdings.shares.get(index, 0)
            if (share_ratio := self._account.share_ratios.get(index)) is not None:
                shares *= share_ratio
                is_whole_position = order.side == "sell" and math.isclose(shares, held_shares)
                if is_whole_position or abs(share_ratio - 1) < _MIN_SPLIT_CHANGE:
                    shares = held_shares if is_whole_position else order.shares
                else:
                    shares = self._rules[index].round_down_to_lot(shares)
            if order.side == "sell":
                self._execute_sale(day, index, min(shares, held_shares))
            elif self._market.is_member.item(day, index):
                self._execute_purchase(day, index, shares, self._holdings.cash)
            else:
                self._account.record_rejection(day, index, "buy", shares, "left the universe")
        for index in plan.unaffordable:
            self._account.record_rejection(day, index, "buy", 0, _NO_CASH_REASON)

    def _execute_sale(self, day: int, index: int, shares: float) -> None:
        if shares and (shares := self._accept_order(day, index, "sell", shares)):
            price = self._get_fill_price(day, index, -1, self._get_value(day, index, shares))
            self._account.record_fill(day, index, "sell", shares, price)

    def _execute_purchase(self, day: int, index: int, shares: float, budget: float) -> None:
        """Buy as many of `shares` as the volume limit and `budget` allow."""
        price = self._market.execution_price.item(day, index)
        if shares * price >= _MIN_ORDER_VALUE:
            if not (shares := self._accept_order(day, index, "buy", shares)):
                return
            price = self._get_fill_price(day, index, 1, shares * price)
            rules, value = self._rules[index], round_to_cents(shares * price)
            if (
                round_to_cents(value + sum(rules.compute_fees(self._dates[day], True, shares, value)))
                > budget
            ):
                shares = rules.compute_affordable_shares(self._dates[day], budget, price)
                price = self._get_fill_price(day, index, 1, self._get_value(day, index, shares))
        if shares * price >= _MIN_ORDER_VALUE:
            self._account.record_fill(day, index, "buy", shares, price)
        elif index not in self._holdings.shares:
            self._account.record_rejection(day, index, "buy", 0, _NO_CASH_REASON)

    def _get_value(self, day: int, index: int, shares: float) -> float:
        return shares * self._market.execution_price.item(day, index)

    def _get_traded_value(self, day: int, index: int) -> float:
        return self._data.get_traded_values(self._settings.volume_unit)[0].item(day, index)

    def _get_max_value(self, day: int, index: int) -> float:
        if not self._liquidity:
            return math.inf
        return self._liquidity.max_volume_fraction * self._get_traded_value(day, index)

    def _get_fill_price(self, day: int, index: int, sign: int, value: float) -> float:
        """Return the mean price of trading `value`. `sign`: 1 buys, -1 sells."""
        market, settings, impact = self._market, self._settings, 0.0
        if self._liquidity:
            volatility = self._data.trailing_volatility.item(day, index)
            impact = self._liquidity.compute_impact(
                max(value, 0), self._get_traded_value(day, index), volatility
            )
        tick_size = market.tick_sizes.item(day, index) if settings.tick_size is None else settings.tick_size
        return compute_fill_price(
            market.execution_price.item(day, index), sign, settings.slippage, tick_size, impact
        )

    def _accept_order(self, day: int, index: int, side: str, shares: float) -> float:
        """Return the part of `shares` that the restrictions and the volume limit allow, and log the rest."""
        restriction = self._market.restriction.item(day, index)
        if restriction and self._is_blocked(index, side, restriction):
            verb = _EXECUTION_VERBS[self._market.symbol_data[index].execution]
            reason = _REJECTION_REASONS[restriction].format(verb=verb)
            self._account.record_rejection(day, index, side, shares, reason)
            return 0
        max_shares = self._get_max_value(day, index) / self._market.execution_price.item(day, index)
        if shares <= max_shares:
            return shares
        max_shares = self._rules[index].round_down_to_lot(max_shares)
        self.capped_order_count += 1
        self._account.record_rejection(day, index, side, shares - max_shares, "above max_volume_fraction")
        return max_shares

    def _is_blocked(self, index: int, side: str, restriction: int) -> bool:
        if restriction in (OrderRestriction.SUSPENDED, OrderRestriction.UNKNOWN_RETURN):
            return True
        return restriction == _BLOCKING_LIMITS[side] and self._rules[index].is_a_share
