"""Lazily loaded results of a finished run. They block, so use them in worker threads only."""

import secrets
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from stocktui.engine.core.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future

    import pandas as pd

    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.reporting.backtest_result import BacktestResult
    from stocktui.engine.reporting.comparison_result import Comparison
    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.reporting.risk_result import RiskResult
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.engine.storage.summary_schema import RunSummary
    from stocktui.ui.state.account import AccountInput
    from stocktui.ui.state.training_history import TrainingHistory


def call_worker_function(target: str, *arguments: object) -> Any:
    """Return the result of `WorkerCall(target, *arguments)`, which the first frame must not import."""
    from stocktui.ui.worker_process.client import call_in_worker
    from stocktui.ui.worker_process.messages import WorkerCall

    return call_in_worker(WorkerCall(target, *arguments))


class _LatestValue[T]:
    """Caches the value or the `InputError` of the latest key. Concurrent callers compute it only once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry: tuple[object, T | InputError] | None = None

    def get_or_compute(self, key: object, compute: Callable[[], T]) -> T:
        with self._lock:
            if self._entry is None or self._entry[0] != key:
                self._entry = None
                try:
                    self._entry = key, compute()
                except InputError as error:
                    # A copy, because the traceback would keep the computation's data in memory.
                    self._entry = key, InputError(str(error))
            value = self._entry[1]
        if isinstance(value, InputError):
            raise InputError(str(value))
        return value


class StoredRun:
    """A cache of the data that instant settings do not affect, shared by all `RunResults` of one run."""

    def __init__(self, run_directory: RunDirectory) -> None:
        self.run_directory = run_directory
        self._cached_predictions: tuple[str, pd.DataFrame] | None = None
        self._cached_history: tuple[str, TrainingHistory] | None = None
        self.session_id = secrets.token_hex()

    @cached_property
    def summary(self) -> RunSummary:
        from stocktui.engine.workflows.reevaluation import read_summary

        return read_summary(self.run_directory)

    @cached_property
    def next_forecasts(self) -> pd.DataFrame:
        return self.run_directory.next()

    def call_trading_function(self, name: str, *arguments: object) -> Any:
        """Return the result of the function `name` of `worker_process.trading` for this run."""
        target = f"ui.worker_process.trading:{name}"
        return call_worker_function(target, self.session_id, self.run_directory, *arguments)

    def get_symbol_predictions(self, symbol: str) -> pd.DataFrame:
        """Return the predictions for `symbol`. Only the latest symbol is cached."""
        if self._cached_predictions is None or self._cached_predictions[0] != symbol:
            self._cached_predictions = (symbol, self.run_directory.predictions(symbol))
        return self._cached_predictions[1]

    def get_training_history(self, symbol: str) -> TrainingHistory:
        """Return the history of the unit that trained `symbol`. Only the latest unit is cached."""
        from stocktui.ui.state.live_run import replay_journal

        training_unit = self.run_directory.config.get_training_unit(symbol)
        if self._cached_history is None or self._cached_history[0] != training_unit:
            self._cached_history = (training_unit, replay_journal(self.run_directory, training_unit))
        return self._cached_history[1]


class RunResults:
    """The summary and backtest of a run under `config`, which may change the run's instant settings.

    Reading them records no trial. If the caller is recording one in another thread, it passes that write
    as `pending_trial`, and trials are counted only once the write has finished.
    """

    def __init__(
        self, stored: StoredRun, config: RunConfig | None = None, pending_trial: Future[None] | None = None
    ) -> None:
        self.stored = stored
        self.run_directory = stored.run_directory
        self.config = config or stored.run_directory.config
        self._pending_trial = pending_trial
        self._backtest: _LatestValue[BacktestResult] = _LatestValue()
        self._risk: _LatestValue[RiskResult] = _LatestValue()
        self._orders: _LatestValue[OrdersResult] = _LatestValue()

    @property
    def changed_settings(self) -> dict[str, Any]:
        """The instant settings whose values differ from those that the run was trained with."""
        return self.config.get_differences(self.run_directory.config)

    @cached_property
    def summary(self) -> RunSummary:
        from stocktui.engine.workflows.reevaluation import SCORE_PERIOD_SETTINGS, get_current_summary

        self._wait_for_pending_trial()
        if self.changed_settings.keys().isdisjoint(SCORE_PERIOD_SETTINGS):
            return get_current_summary(self.run_directory, self.config)
        target = "engine.workflows.reevaluation:get_current_summary"
        return cast("RunSummary", call_worker_function(target, self.run_directory, self.config))

    @property
    def backtest(self) -> BacktestResult:
        return self._backtest.get_or_compute(None, lambda: self._fetch_backtest(with_capacity=False))

    @cached_property
    def backtest_with_capacity(self) -> BacktestResult:
        return self._fetch_backtest(with_capacity=True)

    def _fetch_backtest(self, with_capacity: bool) -> BacktestResult:
        arguments = self.config, self.summary["tries"], with_capacity
        return cast("BacktestResult", self.stored.call_trading_function("get_backtest", *arguments))

    @property
    def risk(self) -> RiskResult:
        return self._risk.get_or_compute(
            None, lambda: self.stored.call_trading_function("get_risk", self.config)
        )

    def get_orders(self, account: AccountInput) -> OrdersResult:
        arguments = self.run_directory, self.config, account.holdings_path, account.cash, account.signal_date
        return self._orders.get_or_compute(
            account, lambda: call_worker_function("ui.worker_process.trading:plan_orders", *arguments)
        )

    def count_trials(self) -> int:
        """Return the current trial count, which may exceed the count in the cached `summary`."""
        from stocktui.engine.storage.trials import count_trials

        self._wait_for_pending_trial()
        return count_trials(self.run_directory, self.config)

    def _wait_for_pending_trial(self) -> None:
        if self._pending_trial is not None:
            self._pending_trial.result()


def compare_results(runs: Sequence[RunResults]) -> Comparison:
    """Compare `runs` with the first, under their current trial counts."""
    variants = [(results.stored.session_id, results.run_directory, results.config) for results in runs]
    return cast("Comparison", call_worker_function("ui.worker_process.comparison:compare_results", variants))
