"""Scheduling of a run's fold jobs. A training unit is one symbol, or the whole pool in a pooled run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from pyarrow import parquet

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import resolve_thread_count
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.data.bars import BAR_COLUMNS, Bars
from stocktui.engine.events import Emit, FoldDone, Note, Planned, UnitFailed
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.features.leakage.screening import LeakScreen, filter_used_columns, raise_on_leaks
from stocktui.engine.features.user_factors import list_screened_names
from stocktui.engine.model_selection.pool import find_pool_end, require_same_trading_week, truncate_bars
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold, plan_folds
from stocktui.engine.models.feature_selection import validate_features
from stocktui.engine.storage.pretrained import read_base
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.local_executor import JobExecutor, iterate_completed_jobs, open_local_executor
from stocktui.engine.training.stage_graph import get_stage_names


def open_executor(config: RunConfig, emit: Emit) -> AbstractContextManager[JobExecutor]:
    """Return the executor of the Dask cluster `config.scheduler`, or without one a local thread pool."""
    if config.scheduler:
        from stocktui.engine.training.dask_executor import open_dask_executor

        return open_dask_executor(config.scheduler, emit)
    return open_local_executor(config, emit)


class TrainingScheduler:
    """Trains every fold of every training unit, and writes each fold's predictions to `run_directory`.

    A symbol that fails is reported with `UnitFailed` and excluded. Training fails only if no unit remains.
    """

    def __init__(
        self, run_directory: RunDirectory, symbols: list[str], emit: Emit, read_bars: Callable[[str], Bars]
    ) -> None:
        self._read_bars = read_bars
        self._run_directory = run_directory
        self._config = run_directory.config
        self._base = read_base(run_directory)
        self._symbols = symbols
        self._emit = emit
        self._folds_by_unit: dict[str, list[Fold]] = {}
        self._failed_units: set[str] = set()

    def train(self, cancel: Cancel) -> None:
        pool_bars = self._screen_symbols(cancel)
        if self._config.pooled:
            jobs = self._generate_unit_jobs(POOL, self._drain_pool(pool_bars))
        else:
            jobs = self._generate_symbol_jobs()
        with open_executor(self._config, self._emit) as executor:
            for job, future in iterate_completed_jobs(jobs, executor, cancel):
                try:
                    future.result()
                    self._emit(FoldDone(job.unit, job.fold.number))
                except StocktuiError as error:
                    self._exclude_unit(job.unit, error)

    def get_successful_symbols(self) -> list[str]:
        return [symbol for symbol in self._symbols if symbol not in self._failed_units]

    def get_finished_folds(self) -> dict[str, list[Fold]]:
        return {unit: folds for unit, folds in self._folds_by_unit.items() if unit not in self._failed_units}

    def _screen_symbols(self, cancel: Cancel) -> dict[str, Bars]:
        """Exclude each symbol with a look-ahead column. If pooled, return the bars of the other symbols.

        Some leaks are detectable only across symbols, so screening must finish before any training starts.
        A non-pooled run retains no bars, and loads here only the symbols that have a column to screen.
        """
        screen = LeakScreen(list_screened_names(self._config))
        pool_bars = {}
        for symbol in self._symbols:
            raise_if_cancelled(cancel)
            try:
                if self._config.pooled or self._uses_extra_columns(symbol):
                    bars = self._read_bars(symbol)
                    raise_on_leaks(symbol, screen.screen_symbol(bars))
                    if self._config.pooled:
                        pool_bars[symbol] = bars
            except InputError as error:
                self._exclude_unit(symbol, error)
        raise_on_leaks("The watchlist", screen.screen_pool())
        if self._config.pooled:
            require_same_trading_week(pool_bars.values())
        return pool_bars

    def _uses_extra_columns(self, symbol: str) -> bool:
        """Return whether the run uses an extra column of `symbol`, reading only its snapshot's schema."""
        path = self._run_directory.get_bars_path(symbol)
        schema = self._run_directory.read_file(path, parquet.read_schema)
        standard_names = [*BAR_COLUMNS, *schema.pandas_metadata["index_columns"]]
        extra_names = [name for name in schema.names if name not in standard_names]
        return bool(filter_used_columns(extra_names, list_screened_names(self._config)))

    def _generate_symbol_jobs(self) -> Iterator[FoldJob]:
        """Yield the jobs of a non-pooled run, loading each symbol only when its first job is requested."""
        for symbol in self.get_successful_symbols():
            try:
                yield from self._generate_unit_jobs(symbol, [self._read_bars(symbol)])
            except InputError as error:
                self._exclude_unit(symbol, error)

    def _drain_pool(self, pool_bars: dict[str, Bars]) -> Iterator[Bars]:
        """Yield each symbol's bars up to the pool's end date, releasing them from `pool_bars`."""
        # A universe ends with its members' last session, which its feature table determines.
        end_date = (
            None if self._config.universe else find_pool_end(bars.frame.index for bars in pool_bars.values())
        )
        for symbol in list(pool_bars):
            bars = pool_bars.pop(symbol)
            dates = bars.frame.index
            if end_date and dates[-1] > end_date:
                message = (
                    f"{symbol}: its rows after {end_date:%Y-%m-%d}, where the rest of the pool ends, "
                    "are excluded."
                )
                if dates[0] > end_date:
                    self._exclude_unit(symbol, InputError(message))
                    continue
                self._emit(Note(message, warning=True))
            yield truncate_bars(bars, end_date)

    def _generate_unit_jobs(self, unit: str, unit_bars: Iterable[Bars]) -> Iterator[FoldJob]:
        """Plan the folds of `unit` and yield a job for each, stopping if the unit fails in the meantime."""
        config = self._config
        table = build_feature_table(unit_bars, config)
        release_free_memory(len(table.panel))
        folds = plan_folds(table.row_metadata, config, unit)
        if self._base:
            bars = self._read_bars(unit)
            folds = [assign_network(fold, self._base, bars, config) for fold in folds]
        # Each later fold's training rows include the first fold's.
        validate_features(table, folds[0], config)
        self._folds_by_unit[unit] = folds
        self._emit(Planned(unit, [f"{fold.start:%Y-%m-%d}" for fold in folds], get_stage_names(config)))
        # With more threads than jobs, each job uses the surplus to run its stages concurrently.
        unit_count = 1 if config.pooled else len(self._symbols)
        threads_per_job = max(1, resolve_thread_count(config.threads) // (len(folds) * unit_count))
        for fold in folds:
            if unit not in self._failed_units:
                fold_directory = self._run_directory.get_fold_directory(unit, fold.number)
                yield FoldJob(unit, table, fold, config, fold_directory, threads_per_job)

    def _exclude_unit(self, unit: str, error: StocktuiError) -> None:
        """Record that `unit` failed with `error`. Raise if that was a cancellation or no unit remains."""
        if unit == POOL or len(self._symbols) == 1 or isinstance(error, Cancelled):
            raise error
        if unit not in self._failed_units:
            self._failed_units.add(unit)
            self._emit(UnitFailed(unit, str(error)))
        if len(self._failed_units) == len(self._symbols):
            raise type(error)(f"No symbol could be forecast. The last error was: {error}")
