"""A-share fees, taxes and lot sizes, by date. Price limits are in `data/price_limits.py`."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.data.price_limits import ROUND_HALF_UP_OFFSET, get_board
from stocktui.engine.data.symbols import is_fund, is_index, parse_mainland_symbol


class StampDutyRate(NamedTuple):
    effective_date: date
    buy: float
    sell: float


class TransferFeeRate(NamedTuple):
    effective_date: date
    fraction_of_value: float
    per_share: float = 0


class DividendTaxRate(NamedTuple):
    """An individual's rates by holding period. `over_one_year` is withheld, and the rest is due on sale."""

    effective_date: date
    up_to_one_month: float
    up_to_one_year: float
    over_one_year: float

    def get_rate_due_on_sale(self, purchase_date: date, sale_date: date) -> float:
        if sale_date <= _add_months(purchase_date, 1):
            return self.up_to_one_month - self.over_one_year
        if sale_date <= _add_months(purchase_date, 12):
            return self.up_to_one_year - self.over_one_year
        return 0


class LotSize(NamedTuple):
    """The smallest order and the increment above it, in shares."""

    minimum: float
    step: float


DIVIDEND_TAX_RATES = (
    DividendTaxRate(date.min, 0.2, 0.2, 0.2),
    DividendTaxRate(date(2005, 6, 13), 0.1, 0.1, 0.1),
    DividendTaxRate(date(2013, 1, 1), 0.2, 0.1, 0.05),
    DividendTaxRate(date(2015, 9, 8), 0.2, 0.1, 0),
)
_STAMP_DUTY_RATES = (
    StampDutyRate(date.min, 0.004, 0.004),
    StampDutyRate(date(2001, 11, 16), 0.002, 0.002),
    StampDutyRate(date(2005, 1, 24), 0.001, 0.001),
    StampDutyRate(date(2007, 5, 30), 0.003, 0.003),
    StampDutyRate(date(2008, 4, 24), 0.001, 0.001),
    StampDutyRate(date(2008, 9, 19), 0, 0.001),
    StampDutyRate(date(2023, 8, 28), 0, 0.0005),
)
_UNIFIED_TRANSFER_RATES = (
    TransferFeeRate(date(2015, 8, 1), 0.00002),
    TransferFeeRate(date(2022, 4, 29), 0.00001),
)
# Shanghai charged on par value, which is one yuan per share.
_SHANGHAI_TRANSFER_RATES = (TransferFeeRate(date.min, 0, 0.0003), *_UNIFIED_TRANSFER_RATES)
_OTHER_TRANSFER_RATES = (TransferFeeRate(date.min, 0.0000255), *_UNIFIED_TRANSFER_RATES)

_LOT_SIZE_BY_BOARD = {
    "main": LotSize(100, 100),
    "chinext": LotSize(100, 100),
    "star": LotSize(200, 1),
    "bse": LotSize(100, 1),
}
_FUND_LOT_SIZE = LotSize(100, 100)
_WHOLE_SHARE_LOT_SIZE = LotSize(1, 1)
_FRACTIONAL_LOT_SIZE = LotSize(1e-6, 1e-6)
# A dividend below one cent per share is the rounding error of an adjusted price.
_MIN_TAXED_DIVIDEND = 0.0099

# Commission, stamp duty and transfer fee. A plain tuple, because several are built for each order.
type Fees = tuple[float, float, float]


class TradingRules:
    """The fees, taxes and lot size of one symbol. `fractional` removes lots and the minimum commission."""

    def __init__(
        self, symbol: str, settings: TradingSettings, market: str = "other", *, fractional: bool = False
    ) -> None:
        board = get_board(symbol) if settings.market_rules else None
        self.is_a_share = board is not None
        self.min_shares, self.share_step = (
            _get_lot_size(symbol, market)
            if settings.market_rules and not fractional
            else _FRACTIONAL_LOT_SIZE
        )
        self._commission_rate = settings.commission
        self._flat_dividend_tax = settings.dividend_tax
        self._min_commission = settings.min_commission if self.is_a_share and not fractional else 0
        self._is_shanghai = _is_shanghai_symbol(symbol)
        self._flat_rates = (settings.stamp_duty, settings.transfer_fee)

    def compute_fees(self, trade_date: date, is_buy: bool, shares: float, value: float) -> Fees:
        commission = round_to_cents(value * self._commission_rate)
        if not self.is_a_share:
            return commission, 0.0, 0.0
        duty, transfer = _get_fee_rates(trade_date, self._is_shanghai, *self._flat_rates)
        return (
            max(commission, self._min_commission),
            round_to_cents(value * (duty.buy if is_buy else duty.sell)),
            round_to_cents(value * transfer.fraction_of_value + shares * transfer.per_share),
        )

    def get_fee_fractions(self, trade_date: date) -> tuple[float, float]:
        """Return the proportional fees of a purchase and of a sale, as fractions of its value."""
        if not self.is_a_share:
            return self._commission_rate, self._commission_rate
        duty, transfer = _get_fee_rates(trade_date, self._is_shanghai, *self._flat_rates)
        fraction = self._commission_rate + transfer.fraction_of_value
        return fraction + duty.buy, fraction + duty.sell

    def get_dividend_tax_rate(self, ex_date: date, dividend: float) -> DividendTaxRate:
        if self._flat_dividend_tax is None and self.is_a_share and dividend > _MIN_TAXED_DIVIDEND:
            return _get_effective_rate(DIVIDEND_TAX_RATES, ex_date)
        flat_rate = self._flat_dividend_tax or 0
        return DividendTaxRate(date.min, flat_rate, flat_rate, flat_rate)

    def compute_affordable_shares(self, trade_date: date, budget: float, price: float) -> float:
        """Return the largest valid order that `budget` pays for at `price`, fees included."""
        max_shares = budget / price
        if not self.round_down_to_lot(max_shares):
            return 0
        max_fees = sum(self.compute_fees(trade_date, True, max_shares, round_to_cents(max_shares * price)))
        # Fees are either fixed (the minimum commission) or proportional to the order, up to rounding.
        shares_if_fixed = self.round_down_to_lot((budget - max_fees) / price)
        shares_if_proportional = self.round_down_to_lot(max_shares * budget / (budget + max_fees))
        one_step_more = self.round_down_to_lot(shares_if_proportional + self.share_step)
        for shares in (one_step_more, shares_if_proportional):
            if shares <= shares_if_fixed:
                break
            value = round_to_cents(shares * price)
            if round_to_cents(value + sum(self.compute_fees(trade_date, True, shares, value))) <= budget:
                return shares
        return shares_if_fixed

    def round_down_to_lot(self, shares: float) -> float:
        """Return the largest valid order of at most `shares`, or 0 if there is none."""
        shares = math.floor(shares / self.share_step + 1e-9) * self.share_step
        return shares if shares >= self.min_shares else 0

    def round_up_to_lot(self, shares: float) -> float:
        """Return the smallest valid order of at least `shares`."""
        return max(math.ceil(shares / self.share_step - 1e-9) * self.share_step, self.min_shares)


def round_to_cents(amount: float) -> float:
    """Round half up, as brokers do."""
    return math.floor(amount * 100 + ROUND_HALF_UP_OFFSET) / 100


@lru_cache(maxsize=2**14)
def _get_lot_size(symbol: str, market: str) -> LotSize:
    if board := get_board(symbol):
        return _LOT_SIZE_BY_BOARD[board]
    if market == "crypto" or is_index(symbol):
        return _FRACTIONAL_LOT_SIZE
    return _FUND_LOT_SIZE if is_fund(symbol) else _WHOLE_SHARE_LOT_SIZE


@lru_cache(maxsize=2**14)
def _add_months(start_date: date, month_count: int) -> date:
    return start_date + relativedelta(months=month_count)


@lru_cache(maxsize=2**14)
def _is_shanghai_symbol(symbol: str) -> bool:
    return (parse_mainland_symbol(symbol) or "").endswith(".SH")


@lru_cache(maxsize=2**14)
def _get_fee_rates(
    trade_date: date, is_shanghai: bool, flat_duty: float | None, flat_transfer_fee: float | None
) -> tuple[StampDutyRate, TransferFeeRate]:
    duty = _get_effective_rate(_STAMP_DUTY_RATES, trade_date)
    transfer = _get_effective_rate(
        _SHANGHAI_TRANSFER_RATES if is_shanghai else _OTHER_TRANSFER_RATES, trade_date
    )
    return (
        duty if flat_duty is None else StampDutyRate(date.min, 0, flat_duty),
        transfer if flat_transfer_fee is None else TransferFeeRate(date.min, flat_transfer_fee),
    )


def _get_effective_rate[Rate: (StampDutyRate, TransferFeeRate, DividendTaxRate)](
    rates: Sequence[Rate], trade_date: date
) -> Rate:
    return rates[bisect_right(rates, trade_date, key=lambda rate: rate.effective_date) - 1]
