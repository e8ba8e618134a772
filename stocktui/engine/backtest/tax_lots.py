"""First-in, first-out tax lots. The tax on a dividend depends on how long its shares are held."""

from collections import deque
from dataclasses import dataclass, field
from datetime import date

from stocktui.engine.backtest.rules import DividendTaxRate

# A smaller share count is floating-point residue.
_MIN_SHARES = 1e-9


@dataclass(slots=True)
class _TaxLot:
    """One purchase. `dividends` are amounts per share, each with the tax rate in effect on its ex-date."""

    purchase_date: date
    shares: float
    dividends: list[tuple[float, DividendTaxRate]] = field(default_factory=list)


class TaxLots:
    """The purchases that make up one position, oldest first."""

    def __init__(self) -> None:
        self._lots: deque[_TaxLot] = deque()

    def add_shares(self, purchase_date: date, shares: float) -> None:
        self._lots.append(_TaxLot(purchase_date, shares))

    def add_dividend(self, dividend: float, tax_rate: DividendTaxRate) -> None:
        for lot in self._lots:
            lot.dividends.append((dividend, tax_rate))

    def apply_split(self, ratio: float) -> None:
        if not ratio:
            self._lots.clear()
        for lot in self._lots:
            lot.shares *= ratio
            lot.dividends = [(dividend / ratio, tax_rate) for dividend, tax_rate in lot.dividends]

    def remove_shares(self, sale_date: date, shares: float) -> float:
        """Remove the oldest `shares`, and return the dividend tax that their sale makes due."""
        tax_due = 0.0
        while self._lots and shares > _MIN_SHARES:
            lot = self._lots[0]
            sold_shares = min(shares, lot.shares)
            if lot.dividends:
                tax_due += sum(
                    sold_shares * dividend * tax_rate.get_rate_due_on_sale(lot.purchase_date, sale_date)
                    for dividend, tax_rate in lot.dividends
                )
            shares -= sold_shares
            lot.shares -= sold_shares
            if lot.shares < _MIN_SHARES:
                self._lots.popleft()
        return tax_due
