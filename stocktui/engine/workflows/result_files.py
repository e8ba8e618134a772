"""Write the result files of a finished run: its summary, next forecasts and predictions table."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.arrays import to_date_array
from stocktui.engine.core import paths
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.core.serialization import write_predictions_csv
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.panel import Panel
from stocktui.engine.evaluation.pivoted_predictions import PivotedPredictions
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.storage.prediction_files import open_predictions_writer
from stocktui.engine.storage.run_directory import REQUIRED_RESULT_FILES, RunDirectory
from stocktui.engine.storage.trials import Trial
from stocktui.engine.training.prediction_table import select_next_forecasts
from stocktui.engine.workflows.summary import summarize_run
from stocktui.engine.workflows.tradable_table import (
    TRADABLE_TABLE_FILE,
    build_tradable_table,
    read_tradable_table,
    select_scored_keys,
)

# A universe with more symbols leaves `predictions.csv` to `export`.
_MAX_CSV_SYMBOLS = 100
# The table is sorted by symbol, so reading one symbol skips the other row groups.
_ROW_GROUP_SIZE = 50_000


class _MergedFolds(NamedTuple):
    """What the other result files need of the folds' rows. `pending` has the rows without a target date."""

    predictions: PivotedPredictions
    pending: pd.DataFrame
    scored_keys: list[pd.DataFrame]
    first_date: pd.Timestamp
    last_date: pd.Timestamp


def list_result_files(run: RunDirectory) -> tuple[str, ...]:
    """Return the result files that `run` must have when it is finished."""
    is_large_universe = run.config.universe and len(run.symbols) > _MAX_CSV_SYMBOLS
    return REQUIRED_RESULT_FILES if is_large_universe else (*REQUIRED_RESULT_FILES, "predictions.csv")


def write_results(
    run: RunDirectory,
    folds_by_unit: dict[str, list[Fold]],
    markets: dict[str, str],
    failed: dict[str, str],
    bars: Iterable[Bars] | None = None,
) -> None:
    """Record the run as a trial, and write all its result files.

    `folds_by_unit` has the training units that finished, `markets` the market of each of their symbols,
    and `failed` the error message of each other symbol. `bars` spares reading the run's stored bars again.
    """
    fold_keys = [(unit, fold.number) for unit, folds in folds_by_unit.items() for fold in folds]
    file_names = list_result_files(run)
    merged = _merge_fold_tables(run, fold_keys, file_names)
    trial = Trial(run.config, markets, merged.first_date, merged.last_date)
    trial.record()
    cutoffs = {unit: [f"{fold.cutoff:%Y-%m-%d}" for fold in folds] for unit, folds in folds_by_unit.items()}
    run.update_metadata(
        tries=trial.count(), search_trials=trial.count_search_trials(), markets=markets, cutoffs=cutoffs
    )
    symbol_bars = (
        run.iterate_bars(markets) if bars is None else (item for item in bars if item.symbol in markets)
    )
    tradable_table = build_tradable_table(pd.concat(merged.scored_keys), symbol_bars, run.config.execution)
    if tradable_table is not None:
        content = tradable_table.to_parquet(index=False, use_dictionary=["symbol", "date"])
        paths.write_atomically(run.path / TRADABLE_TABLE_FILE, content)
    release_free_memory(len(merged.predictions.panel))
    _write_summary(run, merged.predictions, tradable_table, failed)
    _write_next_forecasts(run, merged.pending)
    run.save_manifest()


def rewrite_results(
    run: RunDirectory, fold_keys: list[tuple[str, int]], failed: dict[str, str], file_names: Collection[str]
) -> None:
    """Rebuild the files `file_names` from `fold_keys`, which are (training unit, fold number) pairs."""
    merged = _merge_fold_tables(run, fold_keys, file_names)
    if "summary.json" in file_names:
        _write_summary(run, merged.predictions, read_tradable_table(run, merged.scored_keys), failed)
    if "next.parquet" in file_names:
        _write_next_forecasts(run, merged.pending)


@isolate_process_state()
def _write_summary(
    run: RunDirectory,
    predictions: PivotedPredictions,
    tradable_table: pd.DataFrame | None,
    failed: dict[str, str],
) -> None:
    summary = summarize_run(run, predictions, run.config, run.metadata["tries"], tradable_table)
    summary["failed"] = failed
    paths.write_atomically(run.path / "summary.json", json.dumps(summary, allow_nan=False))


def _write_next_forecasts(run: RunDirectory, pending: pd.DataFrame) -> None:
    next_forecasts = select_next_forecasts(pending, run.metadata["markets"], run.config)
    paths.write_atomically(run.path / "next.parquet", next_forecasts.to_parquet(index=False))


def _merge_fold_tables(
    run: RunDirectory, fold_keys: Iterable[tuple[str, int]], file_names: Collection[str]
) -> _MergedFolds:
    """Write the rows that have a target date, sorted by symbol and date, to the tables among `file_names`."""
    pending_batches, scored_keys, date_limits = [], [], []

    def iterate_sorted_batches(write_batch: Callable[[pd.DataFrame], None]) -> Iterator[pd.DataFrame]:
        for table in run.iterate_fold_predictions(fold_keys):
            is_pending = table["date"].isna().to_numpy()
            pending_batches.append(table[is_pending])
            rows = np.flatnonzero(~is_pending)
            _, panel_rows = Panel.from_keys(table["symbol"][~is_pending], to_date_array(table["date"])[rows])
            batch = table.take(rows[np.argsort(panel_rows, kind="stable")])
            write_batch(batch)
            scored_keys.append(select_scored_keys(batch))
            date_limits.extend([batch["date"].min(), batch["date"].max()])
            yield batch

    with _open_table_writer(run, file_names) as write_batch:
        predictions = PivotedPredictions.from_table(iterate_sorted_batches(write_batch), run.config)
    dates = pd.DatetimeIndex(date_limits)
    return _MergedFolds(predictions, pd.concat(pending_batches), scored_keys, dates.min(), dates.max())


@contextmanager
def _open_table_writer(
    run: RunDirectory, file_names: Collection[str]
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a batch to each predictions table that is among `file_names`."""
    with ExitStack() as stack:
        writers: list[Callable[[pd.DataFrame], None]] = []
        if "predictions.parquet" in file_names:
            path = run.path / "predictions.parquet"
            writers.append(stack.enter_context(open_predictions_writer(path, _ROW_GROUP_SIZE)))
        if "predictions.csv" in file_names:
            file = stack.enter_context(paths.open_atomic_writer(run.path / "predictions.csv"))
            writers.append(lambda batch: write_predictions_csv(batch, file, include_header=not file.tell()))

        def write_batch(batch: pd.DataFrame) -> None:
            for write in writers:
                write(batch)

        yield write_batch
