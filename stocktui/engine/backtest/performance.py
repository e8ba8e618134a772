"""A strategy's ledger with its benchmark's: the mean over accounts, statistics, curves and their test."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from stocktui.engine.arrays import DateArray, Floats
from stocktui.engine.backtest.ledger import (
    FILL_ACTIONS,
    MIN_EQUITY,
    REJECTION_ACTIONS,
    Ledger,
    TradeLogEntry,
    count_actions,
)
from stocktui.engine.backtest.statistics import (
    DAYS_PER_YEAR,
    AccountStatistics,
    compute_account_statistics,
    compute_break_even_cost,
    compute_drawdowns,
)
from stocktui.engine.evaluation.significance import MeanTestResult, get_min_test_days, run_mean_test

# A smaller effect of unknown returns on the benchmark's total return is not reported.
_MIN_UNKNOWN_RETURN_EFFECT = 0.001

type Conclusion = Literal[
    "no_trades", "invalid", "too_little_data", "better", "worse", "inconclusive", "not_significant"
]


@dataclass(frozen=True)
class StrategyStatistics(AccountStatistics):
    """The break-even costs are fractions of traded value: to return 0, and to match the benchmark."""

    fill_count: int
    rejected_order_count: int
    break_even_cost: float
    break_even_cost_vs_benchmark: float
    trial_count: int

    @property
    def deflated_sharpe(self) -> float:
        return self.sharpe_estimate.compute_deflated_ratio(self.trial_count)


@dataclass(frozen=True)
class BenchmarkTest:
    """The test of the strategy's annualised `excess_return` over the benchmark.

    `max_benchmark_return` is the benchmark's total return if every unknown return favoured it, or None
    if that makes no material difference. `conclusion` is `inconclusive` if the excess return is significant
    but the benchmark's return, at that bound, exceeds the strategy's without its stale positions.
    """

    conclusion: Conclusion
    excess_return: MeanTestResult
    max_benchmark_return: float | None


@dataclass(frozen=True, eq=False)
class LedgerPair:
    """A strategy's ledger and its benchmark's over `dates`. Both hold `capital` on `previous_date`."""

    capital: float
    previous_date: np.datetime64
    dates: DateArray
    strategy: Ledger
    benchmark: Ledger
    log_entries: list[TradeLogEntry]

    @property
    def years(self) -> float:
        return float((self.dates[-1] - self.previous_date).astype(int)) / DAYS_PER_YEAR

    def compute_strategy_statistics(self, trial_count: int) -> StrategyStatistics:
        action_counts = count_actions(self.log_entries)
        benchmark_growth = float(np.prod(1 + self._compute_max_benchmark_returns()))
        return StrategyStatistics(
            **vars(compute_account_statistics(self.strategy, self.capital, self.years)),
            fill_count=sum(action_counts[action] for action in FILL_ACTIONS),
            rejected_order_count=sum(action_counts[action] for action in REJECTION_ACTIONS),
            break_even_cost=compute_break_even_cost(self.strategy, self.capital, 1),
            break_even_cost_vs_benchmark=compute_break_even_cost(
                self.strategy, self.capital, benchmark_growth
            ),
            trial_count=trial_count,
        )

    def compute_benchmark_statistics(self) -> AccountStatistics:
        return compute_account_statistics(self.benchmark, self.capital, self.years)

    def compute_total_return(self, ledger: Ledger) -> float:
        return ledger.equity.item(-1) / self.capital - 1

    def build_curves(self) -> pd.DataFrame:
        equity = np.append(self.capital, self.strategy.equity)
        benchmark_equity = np.append(self.capital, self.benchmark.equity)
        curves = {
            "equity": equity,
            "hold": benchmark_equity,
            "drawdown": compute_drawdowns(equity),
            "hold_drawdown": compute_drawdowns(benchmark_equity),
            "exposure": np.append(0, self.strategy.invested) / np.maximum(equity, MIN_EQUITY),
        }
        return pd.DataFrame(curves, pd.DatetimeIndex(np.append(self.previous_date, self.dates), name="date"))

    def run_benchmark_test(
        self, *, has_fills: bool, is_valid: bool, stale_return: float = 0
    ) -> BenchmarkTest:
        """Test the daily excess returns. `is_valid` is false if the forecasts cannot show skill.

        `stale_return` is as in `BacktestOutcome`.
        """
        benchmark_returns = self.benchmark.compute_returns(self.capital)
        max_benchmark_returns = self._compute_max_benchmark_returns()
        max_return = float(np.prod(1 + max_benchmark_returns)) - 1
        is_material = max_return - self.compute_total_return(self.benchmark) >= _MIN_UNKNOWN_RETURN_EFFECT
        excess = self.strategy.compute_returns(self.capital) - benchmark_returns
        # A day on which the benchmark had more exposure to an unknown return never counts for the strategy.
        excess = np.where(max_benchmark_returns > benchmark_returns, np.minimum(excess, 0), excess)
        excess_return = run_mean_test(excess * len(excess) / self.years)

        conclusion: Conclusion = "not_significant"
        if not has_fills:
            conclusion = "no_trades"
        elif not is_valid:
            conclusion = "invalid"
        elif len(excess) < get_min_test_days(1):
            conclusion = "too_little_data"
        elif excess_return.lower > 0 and self.compute_total_return(self.strategy) - stale_return > max_return:
            conclusion = "better"
        elif excess_return.lower > 0 and (is_material or stale_return):
            conclusion = "inconclusive"
        elif excess_return.upper < 0:
            conclusion = "worse"
        return BenchmarkTest(conclusion, excess_return, max_return if is_material else None)

    def _compute_max_benchmark_returns(self) -> Floats:
        """Return the benchmark's daily returns, with each unknown return resolved against the strategy.

        Both accounts keep an unknown loss and forgo an unknown gain. Where the benchmark held more than
        the strategy, that would favour the strategy, so the difference is added back here.
        """
        strategy_moves, benchmark_moves = (
            ledger.unknown_moves / ledger.compute_previous_equity(self.capital)
            for ledger in (self.strategy, self.benchmark)
        )
        return self.benchmark.compute_returns(self.capital) + np.maximum(benchmark_moves - strategy_moves, 0)


def average_ledger_pairs(pairs: list[LedgerPair]) -> LedgerPair:
    """Return the mean account of `pairs`, with all of their trades."""
    if len(pairs) == 1:
        return pairs[0]
    dates = np.unique(np.concatenate([pair.dates for pair in pairs]))
    capital = pairs[0].capital
    return LedgerPair(
        capital=capital,
        previous_date=min(pair.previous_date for pair in pairs),
        dates=dates,
        strategy=_average_ledgers([(pair.dates, pair.strategy) for pair in pairs], dates, capital),
        benchmark=_average_ledgers([(pair.dates, pair.benchmark) for pair in pairs], dates, capital),
        log_entries=[entry for pair in pairs for entry in pair.log_entries],
    )


def _average_ledgers(ledgers: list[tuple[DateArray, Ledger]], dates: DateArray, capital: float) -> Ledger:
    """An account holds `capital` in cash before its first date, and keeps its last value after its last."""
    totals = np.zeros((len(Ledger._fields), len(dates)))
    equity, invested, traded, costs, unknown_moves = totals
    for ledger_dates, ledger in ledgers:
        elapsed_day_counts = np.searchsorted(ledger_dates, dates, "right")
        equity += np.append(capital, ledger.equity)[elapsed_day_counts]
        invested += np.append(0, ledger.invested)[elapsed_day_counts]
        date_indices = np.searchsorted(dates, ledger_dates)
        traded[date_indices] += ledger.traded
        costs[date_indices] += ledger.costs
        unknown_moves[date_indices] += ledger.unknown_moves
    return Ledger(*totals / len(ledgers))
