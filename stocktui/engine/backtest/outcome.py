"""The typed result of a backtest."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from stocktui.engine.backtest.caveats import DataCaveat, StalePosition, UnknownReturn
from stocktui.engine.backtest.history import TradingHistory
from stocktui.engine.backtest.ledger import FILL_ACTIONS, MIN_EQUITY
from stocktui.engine.backtest.performance import BenchmarkTest, StrategyStatistics
from stocktui.engine.backtest.statistics import AccountStatistics
from stocktui.engine.evaluation.result_types import InvalidReason
from stocktui.engine.evaluation.validity import Validity
from stocktui.engine.portfolio.selection import StrategyName


@dataclass(frozen=True)
class SymbolOutcome:
    """The result of one symbol's own account. `invalid_reason` is as in `Validity`."""

    symbol: str
    statistics: StrategyStatistics
    benchmark_return: float
    invalid_reason: InvalidReason


@dataclass(frozen=True, eq=False)
class BacktestOutcome:
    """A strategy's performance after costs, compared with its benchmark.

    - `curves`: by date, from the close before the first order: `equity`, `hold` (the benchmark's equity),
      `drawdown`, `hold_drawdown` and `exposure`
    - `trades`: every fill, rejected order, dividend and adjustment, in `ledger.TRADE_LOG_COLUMNS`
    - `by_symbol`: empty unless several symbols each had an account. The curves and statistics are then
      those of the mean account, and the counts are totals.
    - `stale_positions`: a universe's final positions whose bars ended early, after a delisting or a halt
    - `stale_return`: the part of the total return that is lost if those positions are worthless
    - `has_dated_universe`: whether dated membership chose the symbols, which avoids survivorship bias
    - `tied_day_count`: the number of days on which top-k found all scores equal
    - `excluded_indices`: the market indices that were left out of a run of stocks
    - `history`: the daily positions and planned orders, and the delistings, long halts and failed solves
    - `start_day_returns`: with `trade_every` above 1, the total return of several rebalance schedules,
      by the number of days that each is shifted
    - `ungrouped_symbols`: the symbols that the `groups` setting lacks, to which no group limit applies
    """

    model: str
    strategy: StrategyName
    top_k: int
    symbols: list[str]
    statistics: StrategyStatistics
    benchmark_statistics: AccountStatistics
    benchmark_test: BenchmarkTest
    by_symbol: list[SymbolOutcome]
    curves: pd.DataFrame
    trades: pd.DataFrame
    validity: Validity
    data_caveats: dict[DataCaveat, list[str]]
    unknown_returns: list[UnknownReturn]
    stale_positions: list[StalePosition]
    stale_return: float
    has_dated_universe: bool
    tied_day_count: int
    excluded_indices: list[str]
    history: TradingHistory
    drop_count: int | None
    start_day_returns: dict[int, float]
    ungrouped_symbols: list[str]

    def scale_trial_counts(self, factor: int) -> BacktestOutcome:
        """Return the outcome with each trial count multiplied by `factor`."""

        def scale_count[T: (BacktestOutcome, SymbolOutcome)](outcome: T) -> T:
            statistics = replace(outcome.statistics, trial_count=outcome.statistics.trial_count * factor)
            return replace(outcome, statistics=statistics)

        return replace(scale_count(self), by_symbol=list(map(scale_count, self.by_symbol)))

    @property
    def holdings(self) -> pd.DataFrame:
        return self.history.holdings

    @property
    def planned_orders(self) -> pd.DataFrame:
        return self.history.planned_orders

    @property
    def cash(self) -> pd.Series:
        """The cash after each close."""
        return (self.curves["equity"] * (1 - self.curves["exposure"])).round(2).rename("cash")

    @cached_property
    def activity(self) -> pd.DataFrame:
        """By date, the count of `positions`, and the `max_weight` and `turnover` as fractions of equity."""
        equity = self.curves["equity"].clip(lower=MIN_EQUITY) * self.history.account_count
        values = self.holdings.groupby("date")["value"]
        traded = self.trades[self.trades["action"].isin(FILL_ACTIONS)].groupby("date")["value"].sum()
        table = pd.DataFrame({"positions": values.size(), "max_weight": values.max(), "turnover": traded})
        table = table.reindex(equity.index[1:]).astype(float).fillna(0).astype({"positions": int})
        return table.assign(
            max_weight=table["max_weight"] / equity, turnover=table["turnover"] / equity.shift()
        )

    @property
    def trial_count(self) -> int:
        return self.statistics.trial_count

    @property
    def leakage_options(self) -> list[str]:
        return self.validity.leakage_options

    @property
    def invalid_reason(self) -> InvalidReason:
        return self.validity.invalid_reason
