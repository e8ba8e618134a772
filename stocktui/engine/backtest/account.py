"""One account's cash, positions and trade log, and the corporate actions and taxes that change them.

Throughout, `day` and `index` are the row and the column of the `MarketData` arrays.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import date

from stocktui.engine.arrays import BoolArray
from stocktui.engine.backtest.corporate_actions import resolve_corporate_action
from stocktui.engine.backtest.ledger import TradeLogEntry
from stocktui.engine.backtest.market_data import OrderRestriction
from stocktui.engine.backtest.rules import Fees, round_to_cents
from stocktui.engine.backtest.tax_lots import TaxLots
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.portfolio.orders import Holdings


class Account:
    """`fractional` is as in `TradingRules`. `rules` has an element per symbol, and `dates` one per row.

    `share_ratios` has, by symbol index, the factor by which the current day's split changed a position.
    """

    def __init__(self, data: TradingData, settings: TradingSettings, *, fractional: bool = False) -> None:
        self.log_entries: list[TradeLogEntry] = []
        self.holdings = Holdings(settings.capital)
        # Symbol index -> the row on which the position was written down, and the loss.
        self.write_downs: dict[int, tuple[int, float]] = {}
        self._data, self._market, self._settings = data, data.market, settings
        self.rules = data.build_rules(settings, fractional=fractional)
        self._tax_lots: defaultdict[int, TaxLots] = defaultdict(TaxLots)
        self.dates: list[date] = self._market.dates.tolist()
        self._is_return_unknown = self._market.restriction == OrderRestriction.UNKNOWN_RETURN
        self._has_adjustment = self._market.is_adjusted.any(axis=1).tolist()
        self._has_unknown_return = self._is_return_unknown.any(axis=1).tolist()
        self._traded = self._costs = self._unknown_moves = 0.0
        self.share_ratios: dict[int, float] = {}

    def open_day(self, day: int) -> None:
        """Apply the corporate actions of `day`."""
        self._traded = self._costs = self._unknown_moves = 0.0
        self.share_ratios = {}
        if self._has_adjustment[day]:
            for index in self.list_positions(self._market.is_adjusted[day]):
                self._apply_corporate_action(day, index)

    def close_day(self, day: int, *, is_last: bool) -> tuple[float, ...]:
        """Value the positions at the close, and return the day's element of each field of `Ledger`."""
        holdings = self.holdings
        if self._has_unknown_return[day]:
            for index in self.list_positions(self._is_return_unknown[day]):
                self._apply_unknown_return(day, index)
        for index in self._market.delistings.get(day, ()):
            if index in holdings.shares:
                self._write_down_position(day, index)
        if is_last:
            self._pay_dividend_tax(day, holdings.shares, "owed on shares held at the end")
        closes = self._market.close[day].tolist()
        invested = sum([closes[index] * shares for index, shares in holdings.shares.items()])
        if self.write_downs:
            invested -= sum(loss for _, loss in self.write_downs.values())
        return (
            round_to_cents(holdings.cash + invested),
            invested,
            self._traded,
            self._costs,
            self._unknown_moves,
        )

    def list_positions(self, mask: BoolArray) -> list[int]:
        return [index for index in self.holdings.shares if mask[index]]

    def record_fill(self, day: int, index: int, side: str, shares: float, price: float) -> None:
        """Book a trade of `shares` at `price`, with its fees and any dividend tax that a sale makes due."""
        holdings = self.holdings
        sign = 1 if side == "buy" else -1
        value = round_to_cents(shares * price)
        fees = self.rules[index].compute_fees(self.dates[day], sign > 0, shares, value)
        total_fees = sum(fees)
        slippage = round_to_cents(shares * abs(price - self._market.execution_price.item(day, index)))
        holdings.cash = round_to_cents(holdings.cash - sign * value - total_fees)
        self._set_position(index, holdings.shares.get(index, 0) + sign * shares)
        self._traded += value
        self._costs += total_fees + slippage
        self._log_entry(day, index, side, shares, price, value, fees, slippage)
        if sign > 0:
            self._tax_lots[index].add_shares(self.dates[day], shares)
        else:
            self._pay_dividend_tax(day, {index: shares})

    def record_rejection(self, day: int, index: int, side: str, shares: float, reason: str) -> None:
        self._log_entry(day, index, f"{side} refused", shares, reason=reason)

    def _pay_dividend_tax(self, day: int, shares: Mapping[int, float], reason: str = "") -> None:
        """Pay the tax that is due if the oldest `shares`, by symbol index, are sold on `day`.

        The tax of several symbols is one log entry without a symbol.
        """
        taxes = {
            index: tax
            for index, count in shares.items()
            if (tax := round_to_cents(self._tax_lots[index].remove_shares(self.dates[day], count)))
        }
        if not taxes:
            return
        self._add_cash(-(total := round_to_cents(sum(taxes.values()))))
        if len(taxes) > 1:
            self._log_entry(day, None, "dividend tax", 0, value=-total, reason=reason)
        else:
            [index] = taxes
            self._log_entry(
                day, index, "dividend tax", shares[index], -total / shares[index], -total, reason=reason
            )

    def _apply_corporate_action(self, day: int, index: int) -> None:
        """Convert a position to the day's reference price. Its value is conserved, except for tax."""
        market, shares = self._market, self.holdings.shares[index]
        data, bar_index = market.symbol_data[index], market.bar_index.item(day, index)
        reference = market.reference.item(day, index)
        dividend, share_ratio, reason = resolve_corporate_action(
            previous_close=market.previous_close.item(day, index),
            reference=reference,
            cash_dividend=data.cash_dividend.item(bar_index),
            split_ratio=data.split_ratio.item(bar_index),
        )
        if dividend:
            tax_rate = self.rules[index].get_dividend_tax_rate(self.dates[day], dividend)
            self._tax_lots[index].add_dividend(dividend, tax_rate)
            payment = round_to_cents(shares * dividend * (1 - tax_rate.over_one_year))
            self._add_cash(payment)
            self._log_entry(day, index, "dividend", shares, dividend, payment)
        if share_ratio != 1:
            self._scale_position(day, index, share_ratio, reference, reason)
            self.share_ratios[index] = self.holdings.shares.get(index, 0) / shares

    def _write_down_position(self, day: int, index: int) -> None:
        """Book the loss of a delisting. The remaining value stays in the position, and is never paid out."""
        close, loss_fraction = self._market.close.item(day, index), self._settings.delisting_loss
        self.write_downs[index] = day, self.holdings.shares[index] * close * loss_fraction
        reason = f"delisted, written down by {loss_fraction:.0%}"
        self._log_entry(day, index, "adjustment", 0, close * (1 - loss_fraction), reason=reason)

    def _apply_unknown_return(self, day: int, index: int) -> None:
        """Value a position at the lower of the previous close and the close, so only a loss is booked."""
        previous_close = self._market.previous_close.item(day, index)
        close = self._market.close.item(day, index)
        self._unknown_moves += self.holdings.shares[index] * abs(close - previous_close)
        if close > previous_close:
            ratio = previous_close / close
            self._scale_position(day, index, ratio, close, "unknown return, gain not credited")
        else:
            self._log_entry(day, index, "adjustment", 0, close, reason="unknown return, loss kept")

    def _scale_position(self, day: int, index: int, ratio: float, price: float, reason: str) -> None:
        """Multiply the share count by `ratio`. A fraction that cannot be held is paid in cash at `price`."""
        old_shares = self.holdings.shares[index]
        exact_shares = old_shares * ratio
        new_shares = math.floor(exact_shares + 1e-6) if self.rules[index].share_step >= 1 else exact_shares
        cash_in_lieu = round_to_cents((exact_shares - new_shares) * price)
        self._add_cash(cash_in_lieu)
        self._set_position(index, new_shares)
        self._tax_lots[index].apply_split(new_shares / old_shares)
        self._log_entry(day, index, "adjustment", new_shares - old_shares, price, cash_in_lieu, reason=reason)

    def _add_cash(self, amount: float) -> None:
        self.holdings.cash = round_to_cents(self.holdings.cash + amount)

    def _set_position(self, index: int, shares: float) -> None:
        if shares > 0:
            self.holdings.shares[index] = shares
        else:
            del self.holdings.shares[index]

    def _log_entry(
        self,
        day: int,
        index: int | None,
        action: str,
        shares: float,
        price: float = math.nan,
        value: float = 0.0,
        fees: Fees = (0.0, 0.0, 0.0),
        slippage: float = 0.0,
        reason: str = "",
    ) -> None:
        trade_date, cash = self.dates[day], self.holdings.cash
        symbol = "" if index is None else self._data.symbols[index]
        position = 0 if index is None else self.holdings.shares.get(index, 0)
        self.log_entries.append(
            (trade_date, symbol, action, shares, price, value, *fees, slippage, position, cash, reason)
        )
