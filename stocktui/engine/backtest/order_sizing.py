"""Convert amounts of money to whole lots, with costs estimated from the signal date's data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.backtest.liquidity import LiquidityModel, compute_fill_price
from stocktui.engine.backtest.rules import TradingRules, round_to_cents
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.portfolio.orders import Holdings, Orders, TargetWeights

# Rounding the fees and the estimated cost to cents can add this much to a purchase.
_ROUNDING_MARGIN = 0.03


@dataclass(slots=True)
class PlannedOrder:
    """`reference_price` is the last close. `estimated_cost` is the fees, slippage and impact."""

    index: int
    side: Literal["buy", "sell"]
    shares: float
    reference_price: float
    target_weight: float
    estimated_cost: float


@dataclass(frozen=True)
class TradeAmounts:
    """The `amounts` to trade, before lots and limits.

    `max_amounts` keeps the weight limits: a purchase may be rounded up to the next lot within it, and a sale
    is rounded up to reach a negative one. An amount below `min_order_value` is not traded, unless it closes
    a position or a limit requires it.
    """

    amounts: Orders
    max_amounts: Orders = field(default_factory=dict)
    min_order_value: float = 0


class OrderSizer:
    """Sizes the orders of row `day` of `data`. `rules` has an element per symbol."""

    def __init__(
        self,
        data: TradingData,
        day: int,
        settings: TradingSettings,
        rules: Sequence[TradingRules],
        liquidity: LiquidityModel,
    ) -> None:
        self._rules, self._liquidity, self._slippage = rules, liquidity, settings.slippage
        self._cash_buffer = settings.cash_buffer
        self._scores: Floats = np.nan_to_num(data.signals.score[day]) if len(rules) > 1 else np.zeros(1)
        self._date: date = data.market.dates.item(day)
        self._prices = data.get_prices(day)
        self._tick_sizes = data.market.get_tick_sizes(day - 1, settings)
        self._mean_values: Floats = data.get_traded_values(settings.volume_unit)[1][day]
        self._volatility: Floats = data.trailing_volatility[day]

    def size_orders(
        self, trades: TradeAmounts, holdings: Holdings, weights: TargetWeights
    ) -> list[PlannedOrder]:
        """Return the sales and then the purchases, within the sellable shares, the volume limit and the cash.

        Each side starts with its largest amount, and equal amounts with the highest score. A purchase that
        is less than one lot has 0 shares.
        """
        amounts = sorted(
            trades.amounts.items(), key=lambda item: (-abs(item[1]), -self._scores.item(item[0]))
        )
        orders, cash = [], holdings.cash
        for index, amount in amounts:
            if amount < 0 and (shares := self._size_sale(index, trades, holdings)):
                price, cost = self._prices.item(index), self._estimate_cost(index, shares, -1)
                cash += shares * price - cost
                orders.append(PlannedOrder(index, "sell", shares, price, weights[index], cost))

        requested_shares = {
            index: min(amount / self._prices.item(index), self._get_max_shares(index))
            for index, amount in amounts
            if amount > 0 and amount >= trades.min_order_value
        }
        # The optimizer's purchases differ in size, so a shortage of cash cuts its smallest ones instead.
        scale = 1 if trades.max_amounts else self._compute_affordable_fraction(requested_shares, cash)
        purchases = []
        for index, shares in requested_shares.items():
            price, rules = self._prices.item(index), self._rules[index]
            shares = rules.round_down_to_lot(shares * scale)
            cost = self._estimate_cost(index, shares, 1)
            if shares and self._compute_reserved_cash(index, shares, cost) > cash:
                max_price = self._estimate_fill_price(index, shares, 1) + self._cash_buffer * price
                shares = rules.compute_affordable_shares(self._date, cash - _ROUNDING_MARGIN, max_price)
                shares *= shares * price >= trades.min_order_value
                cost = self._estimate_cost(index, shares, 1)
            cash -= self._compute_reserved_cash(index, shares, cost)
            purchases.append(PlannedOrder(index, "buy", shares, price, weights[index], cost))
        if trades.max_amounts:
            self._round_up_purchases(purchases, trades, cash)
        return orders + purchases

    def _size_sale(self, index: int, trades: TradeAmounts, holdings: Holdings) -> float:
        rules, price, amount = self._rules[index], self._prices.item(index), -trades.amounts[index]
        shares = amount / price if amount >= trades.min_order_value else 0
        if (required_amount := -trades.max_amounts.get(index, 0)) > 0:
            shares = max(shares, rules.round_up_to_lot(required_amount / price))
        max_shares = min(holdings.get_sellable_shares(index), self._get_max_shares(index))
        if min(max(shares, amount / price), max_shares) == holdings.shares[index]:
            return holdings.shares[index]
        return rules.round_down_to_lot(min(shares, max_shares))

    def _compute_affordable_fraction(self, requested_shares: dict[int, float], cash: float) -> float:
        """Return the common fraction of `requested_shares`, by symbol index, that `cash` covers."""
        if len(requested_shares) < 2:
            return 1
        costs = sum(self._estimate_cost(index, shares, 1) for index, shares in requested_shares.items())
        value = sum(
            self._compute_reserved_cash(index, shares, 0) for index, shares in requested_shares.items()
        )
        return min(max(cash - costs, 0) / value, 1)

    def _compute_reserved_cash(self, index: int, shares: float, cost: float) -> float:
        """Return the cash that a purchase needs at `cash_buffer` above the close."""
        return shares * self._prices.item(index) * (1 + self._cash_buffer) + cost

    def _round_up_purchases(self, purchases: list[PlannedOrder], trades: TradeAmounts, cash: float) -> None:
        """Spend `cash` on one more lot of each purchase, starting with the one that rounding cut the most."""

        def compute_shortfall(order: PlannedOrder) -> float:
            return trades.amounts[order.index] - order.shares * order.reference_price

        for order in sorted(purchases, key=compute_shortfall, reverse=True):
            rules, price = self._rules[order.index], order.reference_price
            shares = max(order.shares + rules.share_step, rules.min_shares)
            added_value = self._compute_reserved_cash(order.index, shares - order.shares, 0)
            if (
                added_value < cash
                and trades.min_order_value <= shares * price <= trades.max_amounts[order.index]
            ):
                cost = self._estimate_cost(order.index, shares, 1)
                if (added_outlay := added_value + cost - order.estimated_cost) <= cash:
                    cash -= added_outlay
                    order.shares, order.estimated_cost = shares, cost

    def _get_max_shares(self, index: int) -> float:
        return self._liquidity.max_volume_fraction * self._mean_values.item(index) / self._prices.item(index)

    def _estimate_fill_price(self, index: int, shares: float, sign: int) -> float:
        price = self._prices.item(index)
        impact = self._liquidity.compute_impact(
            shares * price, self._mean_values.item(index), self._volatility.item(index)
        )
        return compute_fill_price(price, sign, self._slippage, self._tick_sizes.item(index), impact)

    def _estimate_cost(self, index: int, shares: float, sign: int) -> float:
        if not shares:
            return 0
        price = self._estimate_fill_price(index, shares, sign)
        fees = self._rules[index].compute_fees(self._date, sign > 0, shares, shares * price)
        return round_to_cents(sum(fees) + shares * abs(price - self._prices.item(index)))
