"""Forecasts from newer bars, with the models that a finished run saved for its last fold."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.hashing import DIGEST_LENGTH
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.prediction_schema import FORECAST_COLUMNS
from stocktui.engine.core.process_state import limit_native_threads
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.universe import find_last_session
from stocktui.engine.events import Emit, Note, ignore_event
from stocktui.engine.features.feature_bins import FeatureProfile
from stocktui.engine.features.feature_table import FeatureTable, build_feature_table
from stocktui.engine.features.recent_table import build_recent_table
from stocktui.engine.model_selection.pool import LEGACY_POOL_FORECAST_WARNING
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.models.fold_split import FoldSplit
from stocktui.engine.models.neural.sequences import SEQUENCE_LENGTH
from stocktui.engine.models.prepared_fold import PreparedFold
from stocktui.engine.models.protocols import select_protocol
from stocktui.engine.models.rank_labels import RankLabels
from stocktui.engine.models.targets import ReturnEncoder
from stocktui.engine.storage.checkpoints import CheckpointStore
from stocktui.engine.storage.pretrained import read_base
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.exported_store import (
    ExportedStore,
    MissingCheckpointError,
    supports_export,
    use_exported_networks,
)
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.fold_state import (
    FoldState,
    adopt_outdated_state,
    load_feature_profile,
    load_fold_state,
    save_feature_profile,
    save_fold_state,
)
from stocktui.engine.training.numeric_threads import configure_numeric_libraries
from stocktui.engine.training.prediction_table import build_prediction_table, select_next_forecasts
from stocktui.engine.training.stage_graph import get_stage_names
from stocktui.engine.training.stage_keys import StageKeys, get_checkpoint_prefix
from stocktui.engine.training.stage_runner import StageRunner

_ONE_DAY = pd.Timedelta(days=1)
# Matches the digest in a checkpoint's file name.
_DIGEST_GLOB = "?" * DIGEST_LENGTH
# What a model raises if it loads, but its attributes are not those that the current code expects.
_OUTDATED_MODEL_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


def get_last_fold(run: RunDirectory, symbol: str) -> Fold:
    cutoffs = run.metadata["cutoffs"][run.config.get_training_unit(symbol)]
    cutoff = pd.Timestamp(cutoffs[-1])
    return Fold(number=len(cutoffs) - 1, start=cutoff, cutoff=cutoff, next_cutoff=None)


def predict_from_saved_models(
    run: RunDirectory,
    new_bars: Mapping[str, Bars],
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    *,
    since: pd.Timestamp | None = None,
    refits: Refits | None = None,
    on_table: Callable[[FeatureTable], None] | None = None,
) -> pd.DataFrame:
    """Return the next forecast for each symbol of `new_bars`, or for each current member of a universe.

    The models are the run's own, or the newest among `refits` whose cutoff the bars reach. Up to that cutoff,
    `new_bars` must equal the bars stored with the models, so that the checkpoint keys still match.
    For a universe, `new_bars` must have every past and present member.
    With `since`, the result starts with the forecasts from each earlier bar after that date.
    `on_table` receives each training unit's table, whose features are exact after `since`.
    """
    config, tables = run.config, []
    for unit, unit_bars in group_by_unit(config, new_bars).items():
        last_date = find_last_session(unit_bars.values())
        models = refits.find_models(unit, last_date) if refits else run
        first_date = since or last_date - _ONE_DAY
        if models.has_legacy_pool:
            emit(Note(LEGACY_POOL_FORECAST_WARNING, warning=True))
        try:
            with limit_native_threads():
                runner = _build_exported_runner(models, unit_bars, first_date, cancel)
                tables.append(_predict_last_rows(runner, since))
        except MissingCheckpointError:
            with configure_numeric_libraries():
                runner = _build_training_runner(models, unit_bars, emit, cancel)
                tables.append(_predict_last_rows(runner, since))
                with suppress(OSError):
                    if not models.has_legacy_pool:
                        save_fold_state(runner, models.get_fold_directory(unit, runner.fold.number))
        if on_table:
            on_table(runner.prepared.table)
    forecasts = pd.concat(tables)
    markets = {symbol: bars.market for symbol, bars in new_bars.items()}
    forecasts = forecasts[forecasts["symbol"].isin(new_bars)]
    latest = select_next_forecasts(forecasts, markets, config)
    if since is None:
        return latest
    last_origins = latest.groupby("symbol")["origin_date"].max()
    is_earlier = forecasts["origin_date"].to_numpy() != last_origins.reindex(forecasts["symbol"]).to_numpy()
    return pd.concat([forecasts[is_earlier].assign(provisional=False), latest], ignore_index=True)


def group_by_unit(config: RunConfig, bars_by_symbol: Mapping[str, Bars]) -> dict[str, dict[str, Bars]]:
    groups: dict[str, dict[str, Bars]] = {}
    for symbol, bars in bars_by_symbol.items():
        groups.setdefault(config.get_training_unit(symbol), {})[symbol] = bars
    return groups


def read_feature_profile(run: RunDirectory, symbol: str) -> FeatureProfile:
    """Return the profile of `symbol`'s training unit. If none is saved, it is computed and saved."""
    config, unit, fold = run.config, run.config.get_training_unit(symbol), get_last_fold(run, symbol)
    if profile := load_feature_profile(run.get_fold_directory(unit, fold.number), config):
        return profile
    job = _build_job(run, symbol, run.iterate_bars(run.metadata["markets"] if config.pooled else [symbol]))
    return save_feature_profile(unit, job.table, fold, config, job.directory)


class _SavedKeys(StageKeys):
    """The model checkpoints that a `FoldState` names."""

    def __init__(self, config: RunConfig, model_filenames: Mapping[str, str]) -> None:
        self.config, self._model_filenames = config, model_filenames

    def get_model_filename(self, name: str) -> str:
        return self._model_filenames[name]


def _build_exported_runner(
    run: RunDirectory, unit_bars: Mapping[str, Bars], since: pd.Timestamp, cancel: Cancel | None
) -> StageRunner:
    """Return a runner that forecasts the rows after `since` with exported models, and fits none."""
    if not supports_export(run.config):
        raise MissingCheckpointError
    if not run.config.universe:
        job = _build_unit_job(run, unit_bars)
        runner = job.build_runner(ignore_event, cancel)
        # After an upgrade the shared cache may have the models of another run, whose forecasts differ.
        if not _has_primary_model(job, runner):
            raise MissingCheckpointError
        return _attach_exported_models(
            runner.unit, runner.fold, runner.prepared, runner.store.keys, run, cancel
        )
    symbol = next(iter(unit_bars))
    directory = run.get_fold_directory(
        run.config.get_training_unit(symbol), get_last_fold(run, symbol).number
    )
    state = load_fold_state(directory, run.config) or adopt_outdated_state(
        directory, run.config, partial(_is_state_valid, run, cancel)
    )
    if state is None:
        raise MissingCheckpointError
    return _restore_runner(run, state, unit_bars, since, cancel)


def _is_state_valid(run: RunDirectory, cancel: Cancel | None, state: FoldState) -> bool:
    """Return whether the current code reproduces the stored forecast of `run` from `state`."""
    stored_bars = {bars.symbol: bars for bars in run.iterate_bars(run.metadata["markets"])}
    since = find_last_session(stored_bars.values()) - _ONE_DAY
    try:
        return _reproduces_forecast(_restore_runner(run, state, stored_bars, since, cancel), run)
    except MissingCheckpointError:
        return False


def _restore_runner(
    run: RunDirectory,
    state: FoldState,
    unit_bars: Mapping[str, Bars],
    since: pd.Timestamp,
    cancel: Cancel | None,
) -> StageRunner:
    """Return a runner for the rows of a universe after `since`. It has no training rows."""
    config, symbol = run.config, next(iter(unit_bars))
    unit, fold = config.get_training_unit(symbol), get_last_fold(run, symbol)
    window = max(SEQUENCE_LENGTH, config.window)
    table = build_recent_table(unit_bars.values(), config, since, window, state.history_row_count)
    test_rows = fold.get_test_rows(table.row_metadata)
    no_rows = test_rows[:0]
    split = FoldSplit(no_rows, no_rows, no_rows, test_rows, no_rows, no_rows)
    prepared = PreparedFold(table, config, select_protocol(config), split, state.scaler)
    # These cached properties would be fitted on the training rows. Decoding reads no rank label.
    vars(prepared).update(
        volatility_baseline=state.volatility_baseline,
        target_encoder=ReturnEncoder(state.volatility_baseline, RankLabels(table, test_rows)),
    )
    return _attach_exported_models(
        unit, fold, prepared, _SavedKeys(config, state.model_filenames), run, cancel
    )


def _attach_exported_models(
    unit: str, fold: Fold, prepared: PreparedFold, keys: StageKeys, run: RunDirectory, cancel: Cancel | None
) -> StageRunner:
    checkpoints = CheckpointStore(run.get_fold_directory(unit, fold.number), run.config.cache_mb > 0)
    store = ExportedStore(keys, checkpoints, cancel)
    return StageRunner(unit, fold, use_exported_networks(prepared, checkpoints), store, ignore_event, cancel)


def _build_training_runner(
    run: RunDirectory, unit_bars: Mapping[str, Bars], emit: Emit, cancel: Cancel | None
) -> StageRunner:
    """Return a runner on the full table, which fits any model that cannot be loaded."""
    config, job = run.config, _build_unit_job(run, unit_bars)
    runner = job.build_runner(ignore_event, cancel)
    if run.has_legacy_pool or _has_primary_model(job, runner):
        return runner
    if not _migrate_saved_models(run, list(run.metadata["markets"] if config.pooled else unit_bars), cancel):
        reason = "the saved models no longer reproduce the run's forecast, so they are fitted again"
        emit(Note(f"{job.unit}: {reason}.", warning=True))
    elif not _has_primary_model(job, runner) and config.learns_from_test_rows:
        reason = "with these leakage options, the models are fitted again when there are new rows"
        emit(Note(f"{job.unit}: {reason}.", warning=True))
    return runner


def _has_primary_model(job: FoldJob, runner: StageRunner) -> bool:
    return (job.directory / runner.store.keys.get_model_filename(job.config.primary_model)).exists()


def _build_unit_job(run: RunDirectory, unit_bars: Mapping[str, Bars]) -> FoldJob:
    """Return the job of the last fold on `unit_bars`, and on the stored bars of a pool's other symbols."""
    symbols = list(run.metadata["markets"] if run.config.pooled else unit_bars)
    # A pool's symbols that were listed after a refit's cutoff are not among its markets.
    input_symbols = unit_bars if run.config.universe else dict.fromkeys([*symbols, *unit_bars])
    return _build_job(run, symbols[0], (unit_bars.get(name) or run.bars(name) for name in input_symbols))


def _build_job(run: RunDirectory, symbol: str, symbol_bars: Iterable[Bars]) -> FoldJob:
    """Return the job of the last fold of `symbol`'s training unit, on `symbol_bars`."""
    unit, fold = run.config.get_training_unit(symbol), get_last_fold(run, symbol)
    if base := read_base(run):
        fold = assign_network(fold, base, run.bars(symbol), run.config)
    table = build_feature_table(symbol_bars, run.config)
    return FoldJob(unit, table, fold, run.config, run.get_fold_directory(unit, fold.number))


def _predict_last_rows(runner: StageRunner, since: pd.Timestamp | None = None) -> pd.DataFrame:
    table, test_rows = runner.prepared.table, runner.prepared.split.test_rows
    is_selected = np.isin(test_rows, table.get_last_rows())
    if since is not None:
        is_selected |= table.panel.row_dates[test_rows] > since.to_datetime64()
    return build_prediction_table(runner, test_rows[is_selected])


def _migrate_saved_models(run: RunDirectory, symbols: list[str], cancel: Cancel | None) -> bool:
    """Copy the saved models to their current checkpoint keys, if they reproduce the stored forecast.

    An upgrade changes every key. A matching `format_version` only shows that a model can be loaded: its
    features, scaling and target encoding are recomputed by the current code and libraries.
    Return whether the saved models are valid.
    """
    from stocktui.engine.models.serialization import deserialize_model

    job = _build_job(run, symbols[0], run.iterate_bars(symbols))
    with tempfile.TemporaryDirectory() as temporary_path:
        staging_directory = Path(temporary_path)
        staging_job = replace(job, directory=staging_directory, config=job.config.with_changes(cache_mb=0))
        runner = staging_job.build_runner(ignore_event, cancel)
        if _has_primary_model(job, runner):
            return True
        for name in get_stage_names(job.config):
            if saved_paths := list(job.directory.glob(f"{get_checkpoint_prefix(name)}-{_DIGEST_GLOB}.skops")):
                newest_path = max(saved_paths, key=lambda path: path.stat().st_mtime)
                # A copy would keep earlier attribute names, and might lack the exported trees.
                if model := deserialize_model(name, newest_path.read_bytes(), job.config):
                    runner.store.save_model(name, model)
        if not _reproduces_forecast(runner, run):
            return False
        with suppress(OSError):
            for path in staging_directory.glob("*.skops"):
                write_atomically(job.directory / path.name, path.read_bytes())
    return True


def _reproduces_forecast(runner: StageRunner, run: RunDirectory) -> bool:
    """Compare with the next forecast of `run`, with tolerances for the networks' single precision."""
    try:
        forecasts = _predict_last_rows(runner)
    except _OUTDATED_MODEL_ERRORS:
        return False
    actual, expected = (
        table.set_index(["symbol", "model"])[FORECAST_COLUMNS] for table in (forecasts, run.next())
    )
    return np.allclose(actual, expected.reindex(actual.index), rtol=1e-4, atol=1e-6, equal_nan=True)
