"""Performance statistics of one ledger."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.backtest.ledger import MIN_EQUITY, Ledger

DAYS_PER_YEAR = 365.25
MIN_DAYS_TO_ANNUALISE = 20
_BISECTION_STEP_COUNT = 32


class SharpeEstimate(NamedTuple):
    """The daily Sharpe `ratio` of `day_count` returns. `standard_error` allows for skew and fat tails."""

    ratio: float = math.nan
    standard_error: float = math.nan
    day_count: int = MIN_DAYS_TO_ANNUALISE

    @classmethod
    def from_returns(cls, returns: Floats) -> Self:
        ratio = returns.mean() / returns.std(ddof=1)
        standardized = (returns - returns.mean()) / returns.std()
        skewness, kurtosis = np.mean(standardized**3), np.mean(standardized**4)
        variance = (1 - skewness * ratio + (kurtosis - 1) / 4 * ratio**2) / (len(returns) - 1)
        return cls(ratio, math.sqrt(max(variance, 1e-18)), len(returns))

    def compute_deflated_ratio(self, trial_count: int) -> float:
        """Return Bailey and López de Prado's deflated Sharpe ratio.

        It is the confidence that the ratio exceeds the expected maximum of `trial_count` unskilled trials.
        """
        normal, expected_max_ratio = NormalDist(), 0.0
        if trial_count > 1:
            lower_quantile = normal.inv_cdf(1 - 1 / trial_count)
            upper_quantile = normal.inv_cdf(1 - 1 / (trial_count * math.e))
            expected_max_z = (1 - np.euler_gamma) * lower_quantile + np.euler_gamma * upper_quantile
            expected_max_ratio = expected_max_z / math.sqrt(self.day_count - 1)
        return normal.cdf((self.ratio - expected_max_ratio) / self.standard_error)


@dataclass(frozen=True)
class AccountStatistics:
    """A statistic is NaN where it is undefined. `volatility`, `sharpe` and `turnover` are annualised.

    `annual_cost` is the yearly `costs` as a fraction of equity.
    """

    final_equity: float
    total_return: float
    annual_return: float
    volatility: float
    sharpe: float
    sharpe_estimate: SharpeEstimate
    max_drawdown: float
    exposure: float
    turnover: float
    costs: float
    annual_cost: float

    @property
    def deflated_sharpe(self) -> float:
        return self.sharpe_estimate.compute_deflated_ratio(1)


def compute_account_statistics(ledger: Ledger, capital: float, years: float) -> AccountStatistics:
    returns = ledger.compute_returns(capital)
    growth = ledger.equity[-1] / capital
    can_annualise = len(returns) >= MIN_DAYS_TO_ANNUALISE
    days_per_year = len(returns) / years if can_annualise else math.nan
    std = float(returns.std(ddof=1)) if len(returns) > 1 else math.nan
    return AccountStatistics(
        final_equity=ledger.equity[-1],
        total_return=growth - 1,
        annual_return=max(growth, 0) ** (days_per_year / len(returns)) - 1 if can_annualise else math.nan,
        volatility=std * math.sqrt(days_per_year),
        sharpe=returns.mean() / std * math.sqrt(days_per_year) if std > 0 else math.nan,
        sharpe_estimate=SharpeEstimate.from_returns(returns)
        if std > 0 and can_annualise
        else SharpeEstimate(),
        max_drawdown=compute_drawdowns(np.append(capital, ledger.equity)).min(),
        exposure=float(np.mean(ledger.invested / np.maximum(ledger.equity, MIN_EQUITY))),
        turnover=float(np.mean(ledger.traded / ledger.compute_previous_equity(capital))) * days_per_year,
        costs=round(ledger.costs.sum(), 2),
        annual_cost=float(np.mean(ledger.costs / ledger.compute_previous_equity(capital))) * days_per_year,
    )


def compute_drawdowns(equity: Floats) -> Floats:
    return equity / np.maximum.accumulate(equity) - 1


def compute_break_even_cost(ledger: Ledger, capital: float, target_growth: float) -> float:
    """Return the cost per unit of traded value at which capital grows by the factor `target_growth`.

    That cost replaces all actual costs. The result is NaN if nothing was traded, or if the growth falls
    short even without costs.
    """
    previous_equity = ledger.compute_previous_equity(capital)
    gross_growth = (ledger.equity + ledger.costs) / previous_equity
    turnover = ledger.traded / previous_equity
    if not turnover.any() or gross_growth.prod() <= target_growth:
        return math.nan
    # Bisection, because importing scipy.optimize (0.1 s) takes longer than backtesting one symbol.
    lower, upper = 0.0, 1.0
    for _ in range(_BISECTION_STEP_COUNT):
        cost = (lower + upper) / 2
        if np.maximum(gross_growth - cost * turnover, 0).prod() > target_growth:
            lower = cost
        else:
            upper = cost
    return lower
