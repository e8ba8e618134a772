"""Backtest a finished run."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta

import pandas as pd

from stocktui.engine.backtest.backtester import BACKTEST_COLUMNS, Backtester, PredictionSource
from stocktui.engine.backtest.capacity import compute_capacity_curve
from stocktui.engine.backtest.market_index import MarketIndex
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.relative import RelativeOutcome
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.hashing import compute_digest
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.data.bars import BAR_COLUMNS, Bars
from stocktui.engine.data.watchlists import resolve_source
from stocktui.engine.events import ignore_event
from stocktui.engine.reporting.backtest_result import BacktestResult
from stocktui.engine.reporting.backtest_text import describe_backtest, list_backtest_notes
from stocktui.engine.reporting.relative_text import describe_relative, list_relative_notes
from stocktui.engine.storage.result_cache import read_or_compute
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.trials import count_trials, record_trial
from stocktui.engine.workflows.trading_keys import compute_trading_key

# The bars that a universe needs before its test, with a margin over the window of the covariance.
_HISTORY_PERIOD = timedelta(days=550)

type _Outcomes = tuple[BacktestOutcome, RelativeOutcome]


class RunBacktests:
    """The backtests of the finished `run`, from the result cache where possible. It records no trial.

    The data of the latest benchmark stays in memory. Several threads may call the methods.
    """

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self._lock = threading.Lock()
        self._indices: dict[str | None, MarketIndex | None] = {}
        self._backtesters: dict[str | None, Backtester] = {}

    def get_backtest(
        self,
        config: RunConfig,
        symbol: str | None = None,
        trial_count: int = 1,
        *,
        with_capacity: bool = False,
    ) -> BacktestResult:
        """Return the backtest of all symbols, or only of `symbol`. The arguments are as in `run_backtest`."""
        outcomes = self.get_result(
            config,
            ("backtest", symbol),
            lambda: _compute_outcomes(self.get_backtester(config), config, symbol),
        )
        result = _build_result(*outcomes, trial_count)
        if not with_capacity:
            return result
        capacity = self.get_result(
            config,
            ("capacity", symbol),
            lambda: compute_capacity_curve(self.get_backtester(config), config, symbol),
        )
        return replace(result, capacity=capacity)

    def get_result[T](self, config: RunConfig, name: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, which may depend only on `name` and on the inputs of a backtest of `config`."""
        self.run.require_done()
        # One symbol's results take no longer to compute than to store.
        if len(self.run.symbols) == 1:
            return compute()
        key = compute_trading_key(self.run, config, self._get_index(config))
        return read_or_compute(compute_digest(key, name), compute)

    def get_backtester(self, config: RunConfig) -> Backtester:
        """Return the backtester with the benchmark of `config`. Raise `InputError` if that is unusable."""
        with self._lock:
            if config.benchmark not in self._backtesters:
                self._backtesters.clear()
                try:
                    backtester = _read_backtester(self.run, config, self._get_index(config))
                except InputError:
                    # The user may correct the benchmark's file and try again.
                    self._indices.pop(config.benchmark, None)
                    raise
                self._backtesters[config.benchmark] = backtester
            return self._backtesters[config.benchmark]

    def _get_index(self, config: RunConfig) -> MarketIndex | None:
        """Return the benchmark of `config`. It is read once, so a key and its result have the same bars."""
        if config.benchmark not in self._indices:
            self._indices.setdefault(config.benchmark, _load_index(self.run, config))
        return self._indices[config.benchmark]


def run_backtest(
    run: RunDirectory,
    config: RunConfig | None = None,
    symbol: str | None = None,
    *,
    with_capacity: bool = False,
) -> BacktestResult:
    """Backtest `run`, or only `symbol`, under `config` (by default the run's own), and record the trial.

    `with_capacity` adds the capacity curve, which takes a further backtest for each of its points.
    """
    config = resolve_benchmark(config or run.config)
    get_trained_benchmark_config(run, config).require_instant_changes(run.config)
    result = RunBacktests(run).get_backtest(
        config, symbol, count_trials(run, config), with_capacity=with_capacity
    )
    record_trial(run, config)
    return result


def resolve_benchmark(config: RunConfig) -> RunConfig:
    """Return `config` with its benchmark spelled as a run stores it, so that one source is one trial."""
    return config.model_copy(update={"benchmark": config.benchmark and resolve_source(config.benchmark)})


def get_trained_benchmark_config(run: RunDirectory, config: RunConfig) -> RunConfig:
    """Return `config` with the benchmark of `run`, the only training setting that a backtest may change."""
    return config.model_copy(update={"benchmark": run.config.benchmark})


def load_backtester(run: RunDirectory, config: RunConfig | None = None) -> Backtester:
    """Return a backtester with the benchmark of `config`, by default that of `run`."""
    return RunBacktests(run).get_backtester(config or run.config)


def _read_backtester(run: RunDirectory, config: RunConfig, index: MarketIndex | None) -> Backtester:
    """Return a backtester that reads a model's forecasts when it first trades them."""

    def read_forecasts(model: str) -> pd.DataFrame:
        return run.predictions(models=[model], columns=BACKTEST_COLUMNS)

    next_forecasts = run.next()
    forecasts = read_forecasts(run.config.primary_model)
    unused_forecasts = {run.config.primary_model: forecasts}
    symbols = set(forecasts["symbol"].unique())
    if run.config.universe:
        # A member that joined on the last session has only a next forecast.
        symbols.update(next_forecasts["symbol"].unique())
    if index and config.benchmark != run.config.benchmark:
        _require_index_bars(index, config, forecasts["origin_date"].min(), forecasts["origin_date"].max())
    first_date = forecasts["origin_date"].min() - _HISTORY_PERIOD

    def drop_old_bars(bars: Bars) -> Bars:
        first_row = max(int(bars.frame.index.searchsorted(first_date)) - 1, 0)
        # The copy releases the memory of the earlier rows.
        return replace(bars, frame=bars.frame[first_row:].copy())

    def replace_benchmark_returns(bars: Bars) -> Bars:
        returns = index.returns if index else None
        return replace(
            bars, frame=bars.frame.assign(benchmark_return=math.nan if returns is None else returns)
        )

    all_bars = run.iterate_bars(sorted(symbols), BAR_COLUMNS)
    if run.config.universe:
        all_bars = map(drop_old_bars, all_bars)
    if config.benchmark != run.config.benchmark:
        all_bars = map(replace_benchmark_returns, all_bars)
    return build_backtester(
        run,
        lambda model: unused_forecasts.pop(model) if model in unused_forecasts else read_forecasts(model),
        all_bars,
        next_forecasts,
        index,
    )


def _load_index(run: RunDirectory, config: RunConfig) -> MarketIndex | None:
    """Return the benchmark of `config`."""
    if not (source := config.benchmark):
        return None
    is_new = source != run.config.benchmark
    # A single symbol's bars lack the index's returns during its halts, so only a pool's are complete.
    if config.pooled and not is_new:
        return MarketIndex.from_source(source)
    # Imported here because it loads the file readers and the vendors.
    from stocktui.engine.data.loader import load_benchmark

    try:
        bars = load_benchmark((), config, ignore_event, None)
    except StocktuiError:
        if is_new:
            raise
        return MarketIndex.from_source(source, pd.Series([], pd.DatetimeIndex([]), float))
    assert bars is not None
    return MarketIndex.from_source(source, bars.returns)


def _require_index_bars(
    index: MarketIndex, config: RunConfig, first_date: pd.Timestamp, last_date: pd.Timestamp
) -> None:
    if index.returns is None or len(index.returns.loc[first_date:last_date]) < 2:
        raise InputError(
            f"The benchmark {config.benchmark} has no bars from {first_date:%Y-%m-%d} "
            f"to {last_date:%Y-%m-%d}, the dates of the test.\nGive --benchmark a source with those dates."
        )


def build_backtester(
    run: RunDirectory,
    predictions: PredictionSource,
    bars: Iterable[Bars],
    next_forecasts: pd.DataFrame,
    index: MarketIndex | None = None,
) -> Backtester:
    """Return a backtester with the execution and the universe of `run`, on data that may be newer."""
    has_dated_universe = bool(run.config.universe) and not run.metadata.get("universe_warning")
    return Backtester(
        predictions,
        bars,
        next_forecasts,
        execution=run.config.execution,
        has_dated_universe=has_dated_universe,
        index=index,
    )


def compute_backtest(
    backtester: Backtester, config: RunConfig, symbol: str | None = None, trial_count: int = 1
) -> BacktestResult:
    """Return the outcome of `backtester.run_strategy` with its text. Nothing is cached or recorded."""
    return _build_result(*_compute_outcomes(backtester, config, symbol), trial_count)


@isolate_process_state()
def _compute_outcomes(backtester: Backtester, config: RunConfig, symbol: str | None) -> _Outcomes:
    outcome = backtester.run_strategy(config, symbol)
    return outcome, backtester.compare_with_index(outcome, config)


def _build_result(outcome: BacktestOutcome, relative: RelativeOutcome, trial_count: int) -> BacktestResult:
    """Return the result of outcomes that count one trial, as it is after `trial_count` trials."""
    outcome = outcome.scale_trial_counts(trial_count)
    relative = replace(relative, trial_count=outcome.trial_count)
    # The optimizer tracks the index, so its gap to equal weights is mostly the index's and shows no skill.
    text = describe_backtest(outcome, with_test=not (relative.index_name and outcome.strategy == "optimized"))
    if relative.index_name:
        text += f" {describe_relative(outcome, relative)}"
    notes = [*list_relative_notes(relative), *list_backtest_notes(outcome)]
    return BacktestResult(outcome, text, notes, relative)
