"""The public result of a backtest: its typed outcome, with text and the JSON schema."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from stocktui.engine.backtest.capacity import CapacityPoint
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.relative import RelativeOutcome
from stocktui.engine.backtest.statistics import AccountStatistics
from stocktui.engine.core.serialization import to_json_records, to_json_value
from stocktui.engine.evaluation.result_types import InvalidReason
from stocktui.engine.portfolio.selection import PORTFOLIO_STRATEGIES
from stocktui.engine.reporting.backtest_text import get_benchmark_label, get_strategy_label
from stocktui.engine.reporting.relative_document import RelativeEntry, build_relative_json
from stocktui.engine.reporting.relative_text import get_index_label

TURNOVER_SESSIONS = 20
# Public JSON key -> field of `StrategyStatistics`. The keys are also those of `METRICS`.
_STATISTIC_FIELDS = {
    "final_equity": "final_equity",
    "total_return": "total_return",
    "annual_return": "annual_return",
    "volatility": "volatility",
    "sharpe": "sharpe",
    "deflated_sharpe": "deflated_sharpe",
    "max_drawdown": "max_drawdown",
    "exposure": "exposure",
    "turnover": "turnover",
    "costs": "costs",
    "fills": "fill_count",
    "refusals": "rejected_order_count",
    "break_even_cost": "break_even_cost",
    "break_even_vs_hold": "break_even_cost_vs_benchmark",
    "tries": "trial_count",
}


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """`text` states the `outcome` and any verdict against an index, and `notes` are their caveats.

    `statistics`, `benchmark_statistics`, `relative` and `by_symbol` have the public JSON keys, with None for
    NaN. `capacity` is empty unless the curve was requested.
    """

    outcome: BacktestOutcome
    text: str
    notes: list[str]
    relative_outcome: RelativeOutcome
    capacity: list[CapacityPoint] = field(default_factory=list)

    @property
    def model(self) -> str:
        return self.outcome.model

    @property
    def strategy(self) -> str:
        return get_strategy_label(self.outcome)

    @property
    def benchmark(self) -> str:
        return get_benchmark_label(self.outcome)

    @property
    def is_portfolio(self) -> bool:
        return self.outcome.strategy in PORTFOLIO_STRATEGIES

    @property
    def index_label(self) -> str:
        """The benchmark of the verdict in `relative`: the index with its dividends, or else `benchmark`."""
        return get_index_label(self.outcome, self.relative_outcome)

    @cached_property
    def relative(self) -> RelativeEntry:
        return build_relative_json(self.outcome, self.relative_outcome)

    @property
    def relative_curves(self) -> pd.DataFrame:
        return self.relative_outcome.curves

    @property
    def activity(self) -> pd.DataFrame:
        return self.outcome.activity

    @property
    def mean_turnover(self) -> pd.Series:
        """The moving mean of the daily turnover, without the first day, which buys the whole portfolio."""
        turnover = self.activity["turnover"]
        return turnover.iloc[1:].rolling(TURNOVER_SESSIONS, 1).mean().reindex(turnover.index)

    @property
    def flaw(self) -> InvalidReason:
        """Why the result cannot show skill, or an empty string if it can. The JSON has the same key."""
        return self.outcome.invalid_reason

    @property
    def curves(self) -> pd.DataFrame:
        return self.outcome.curves

    @property
    def trades(self) -> pd.DataFrame:
        return self.outcome.trades

    @property
    def holdings(self) -> pd.DataFrame:
        return self.outcome.holdings

    @property
    def planned_orders(self) -> pd.DataFrame:
        return self.outcome.planned_orders

    @cached_property
    def statistics(self) -> dict[str, float | None]:
        return _serialize_statistics(self.outcome.statistics)

    @cached_property
    def benchmark_statistics(self) -> dict[str, float | None]:
        return _serialize_statistics(self.outcome.benchmark_statistics)

    @cached_property
    def by_symbol(self) -> list[dict[str, Any]]:
        return [
            {
                "symbol": symbol_outcome.symbol,
                **_serialize_statistics(symbol_outcome.statistics),
                "hold_return": to_json_value(symbol_outcome.benchmark_return),
                "flaw": symbol_outcome.invalid_reason,
            }
            for symbol_outcome in self.outcome.by_symbol
        ]

    def to_summary_json(self) -> dict[str, Any]:
        """Return the JSON object without the curves and the trade log."""
        history = self.outcome.history
        return {
            "model": self.model,
            "strategy": self.strategy,
            "benchmark": self.benchmark,
            "tries": self.outcome.trial_count,
            "shortcuts": list(self.outcome.leakage_options),
            "flaw": self.flaw,
            "text": self.text,
            "notes": self.notes,
            "statistics": self.statistics,
            "hold_statistics": self.benchmark_statistics,
            "relative": self.relative,
            "by_symbol": self.by_symbol,
            "start_days": [
                {"shift": shift, "total_return": to_json_value(total_return)}
                for shift, total_return in self.outcome.start_day_returns.items()
            ],
            "capacity": [to_json_value(asdict(point)) for point in self.capacity],
            "delistings": [to_json_value(entry._asdict()) for entry in history.delistings],
            "long_halts": [to_json_value(entry._asdict()) for entry in history.long_halts],
            "solver_failures": [to_json_value(entry._asdict()) for entry in history.solver_failures],
            "first_date": to_json_value(self.curves.index[1]),
            "last_date": to_json_value(self.curves.index[-1]),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            **self.to_summary_json(),
            "curves": to_json_records(self.curves.reset_index()),
            "relative_curves": to_json_records(self.relative_curves.reset_index()),
            "trades": to_json_records(self.trades),
        }


def _serialize_statistics(statistics: AccountStatistics) -> dict[str, float | None]:
    return {
        key: to_json_value(getattr(statistics, name))
        for key, name in _STATISTIC_FIELDS.items()
        if hasattr(statistics, name)
    }
