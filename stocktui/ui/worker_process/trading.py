"""Backtests, risk and orders in the worker process, which keeps the latest run's market data in memory.

`session_id` identifies one opening of `run`, so that a run that was repaired since is read again.
"""

from typing import TYPE_CHECKING

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.reporting.backtest_result import BacktestResult
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.backtest import RunBacktests, get_trained_benchmark_config, resolve_benchmark

if TYPE_CHECKING:
    from datetime import date
    from pathlib import Path

    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.reporting.risk_result import RiskResult

_latest_backtests: tuple[str, RunBacktests] | None = None


def _get_backtests(session_id: str, run: RunDirectory) -> RunBacktests:
    global _latest_backtests
    latest = _latest_backtests
    if latest is None or latest[0] != session_id:
        latest = _latest_backtests = session_id, RunBacktests(run)
    return latest[1]


def get_backtest(
    session_id: str, run: RunDirectory, config: RunConfig, trial_count: int, with_capacity: bool
) -> BacktestResult:
    backtests = _get_backtests(session_id, run)
    return backtests.get_backtest(config, trial_count=trial_count, with_capacity=with_capacity)


def get_risk(session_id: str, run: RunDirectory, config: RunConfig) -> RiskResult:
    from stocktui.engine.workflows.risk import get_backtest_risk

    return get_backtest_risk(_get_backtests(session_id, run), config)


def load_benchmark(session_id: str, run: RunDirectory, config: RunConfig) -> str | None:
    """Read the benchmark of `config`, or raise `InputError`, and return it as a run would store it."""
    config = resolve_benchmark(config)
    _get_backtests(session_id, run).get_backtester(config)
    return config.benchmark


def plan_orders(
    run: RunDirectory, config: RunConfig, holdings_path: Path | None, cash: float, signal_date: date | None
) -> OrdersResult:
    from stocktui.engine.data.holdings import read_holdings
    from stocktui.engine.workflows.orders import compute_orders

    positions = read_holdings(holdings_path) if holdings_path else []
    config = get_trained_benchmark_config(run, config)
    return compute_orders(run, positions, cash, config=config, signal_date=signal_date)
