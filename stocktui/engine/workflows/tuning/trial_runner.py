"""Trains the validation folds of a search's trials, which share feature tables and checkpoints."""

import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stocktui.engine.config.factors import FactorSettings
from stocktui.engine.config.run_config import INSTANT_SETTINGS, RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import resolve_thread_count
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.events import Emit, Note
from stocktui.engine.features.feature_table import FeatureTable, build_feature_table
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold, plan_folds
from stocktui.engine.models.feature_selection import validate_features
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.storage.pretrained import read_base
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.local_executor import JobExecutor, iterate_completed_jobs
from stocktui.engine.workflows.tuning.definition import SearchDefinition
from stocktui.engine.workflows.tuning.scoring import TrialScorer
from stocktui.engine.workflows.tuning.search_space import get_scored_model
from stocktui.engine.workflows.tuning.validation_data import ValidationData

# The settings on which a feature table depends, besides those that a search cannot vary.
_TABLE_SETTINGS = ("features", "horizon", "target", "warm_up_until", *FactorSettings.model_fields)
_MAX_CACHED_TABLE_SETS = 2
# A screening fit of a stock's network ends with the epoch in which it has seen this many rows.
_SCREENING_ROW_COUNT = 5000
# A screening fit of a pool's network takes this fraction of `sequence_steps`.
_SCREENING_STEP_FRACTION = 0.2


class _UnitFold(NamedTuple):
    unit: str
    number: int


class TrialRunner:
    """Scores trials one step at a time. The first fold is one step, and the later folds are another.

    A backtest needs all the folds, so the objective `trading` has a single step.

    `defaults` is the config of trial 0. The folds that it cannot train are omitted from every trial.
    """

    def __init__(
        self,
        experiment: ExperimentDirectory,
        data: ValidationData,
        defaults: RunConfig,
        definition: SearchDefinition,
        executor: JobExecutor,
        emit: Emit,
        cancel: Cancel | None,
    ) -> None:
        self._experiment = experiment
        self._data = data
        self._objective = definition.objective
        self._executor = executor
        self._cancel = cancel
        self._scorer = TrialScorer(definition.objective, data)
        self._tables: dict[object, dict[str, FeatureTable]] = {}
        self._folds: dict[object, Fold] = {}
        # The last trained config, without its instant settings, and its predictions.
        self._last_predictions: tuple[object, pd.DataFrame] | None = None
        fold_numbers = list(range(len(data.fold_starts)))
        step_folds = [fold_numbers] if self._objective == "trading" else [[0], fold_numbers[1:]]
        unit_folds = self._list_unit_folds(defaults, emit)
        steps = ([item for item in unit_folds if item.number in numbers] for numbers in step_folds)
        self._steps = [step for step in steps if step]
        self.is_screened = definition.is_screened and len(self._steps) > 1

    @property
    def step_count(self) -> int:
        return len(self._steps)

    def score_step(
        self, configs: Mapping[int, RunConfig], parent: int, step: int
    ) -> Iterator[tuple[int, pd.Series | StocktuiError]]:
        """Yield each trial's number with its daily scores or its error, as its jobs finish.

        `configs` has the trials by number. Each starts from the checkpoints of the trial `parent`.
        """
        configs = {number: self._drop_unscored_models(config) for number, config in configs.items()}
        cached = {number for number, config in configs.items() if self._has_predictions(config, step)}
        for number in sorted(cached):
            yield number, self._score_trial(number, configs[number], step)
        jobs: dict[Path, tuple[int, FoldJob]] = {}
        pending_counts = {number: len(self._steps[step]) for number in configs if number not in cached}
        job_count = sum(pending_counts.values()) or 1
        thread_count = max(1, resolve_thread_count(configs[min(configs)].threads) // job_count)
        for unit_fold in self._steps[step]:
            for number in list(pending_counts):
                try:
                    job = self._build_job(number, configs[number], parent, unit_fold, thread_count)
                    jobs[job.directory] = number, job
                except InputError as error:
                    del pending_counts[number]
                    yield number, error
        queued_jobs = (job for number, job in jobs.values() if number in pending_counts)
        for job, future in iterate_completed_jobs(queued_jobs, self._executor, self._cancel):
            if (number := jobs[job.directory][0]) not in pending_counts:
                continue
            try:
                future.result()
            except Cancelled:
                raise
            except StocktuiError as error:
                # A network that diverges, for example, fails only its own trial.
                del pending_counts[number]
                yield number, error
                continue
            pending_counts[number] -= 1
            if not pending_counts[number]:
                yield number, self._score_trial(number, configs[number], step)

    def delete_checkpoints(self, number: int) -> None:
        shutil.rmtree(self._get_trial_directory(number), ignore_errors=True)

    def _drop_unscored_models(self, config: RunConfig) -> RunConfig:
        model = get_scored_model(config, self._objective)
        is_independent = model != "blend" and model in config.models
        models = (model,) if is_independent else config.models
        return config.model_copy(update={"models": models, "save_pretrained": False})

    def _list_unit_folds(self, config: RunConfig, emit: Emit) -> list[_UnitFold]:
        unit_folds, errors = [], {}
        for unit in [POOL] if config.pooled else self._data.bars:
            for number in range(len(self._data.fold_starts)):
                try:
                    self._plan_fold(config, _UnitFold(unit, number))
                    unit_folds.append(_UnitFold(unit, number))
                except InputError as error:
                    errors[unit] = error
        if not unit_folds:
            raise InputError(f"No fold before the test can be trained. {next(iter(errors.values()))}")
        for unit in errors.keys() - {item.unit for item in unit_folds}:
            emit(Note(f"The search omits {unit}, and the test does not. {errors[unit]}", warning=True))
        return unit_folds

    def _get_table(self, config: RunConfig, unit: str) -> FeatureTable:
        key = _get_table_key(config)
        # Reinserting makes the dictionary's order that of the last use.
        tables = self._tables[key] = self._tables.pop(key, {})
        if len(self._tables) > _MAX_CACHED_TABLE_SETS:
            del self._tables[next(iter(self._tables))]
        if unit not in tables:
            raise_if_cancelled(self._cancel)
            unit_bars = self._data.bars.values() if config.pooled else [self._data.bars[unit]]
            tables[unit] = build_feature_table(unit_bars, config)
        return tables[unit]

    def _plan_fold(self, config: RunConfig, unit_fold: _UnitFold) -> Fold:
        if (key := (_get_table_key(config), config.holdout, unit_fold)) not in self._folds:
            unit, number = unit_fold
            table, start = self._get_table(config, unit), self._data.fold_starts[number]
            fold_config = config.model_copy(update={"test_start": start.date(), "refit": "never"})
            (fold,) = plan_folds(table.row_metadata, fold_config, unit)
            # A fold with a `next_cutoff` saves fewer models, and computes no attributions.
            fold = replace(fold, number=number, next_cutoff=self._data.get_fold_end(number))
            if not len(table.select_labelled_rows(fold.get_test_rows(table.row_metadata))):
                raise InputError(f"{unit} has no bars in the fold that starts on {start:%Y-%m-%d}.")
            validate_features(table, fold, config)
            if base := read_base(self._experiment):
                fold = assign_network(fold, base, self._data.bars[unit], config)
            self._folds[key] = fold
        return self._folds[key]

    def _build_job(
        self, number: int, config: RunConfig, parent: int, unit_fold: _UnitFold, thread_count: int
    ) -> FoldJob:
        fold, table = self._plan_fold(config, unit_fold), self._get_table(config, unit_fold.unit)
        directory = self._get_fold_directory(number, unit_fold)
        if number != parent:
            _copy_checkpoints(self._get_fold_directory(parent, unit_fold), directory)
        if self.is_screened and not unit_fold.number:
            config = _shorten_training(config, len(fold.get_train_rows(table.row_metadata)))
        return FoldJob(unit_fold.unit, table, fold, config, directory, thread_count)

    def _get_trial_directory(self, number: int) -> Path:
        return self._experiment.path / "folds" / f"trial-{number}"

    def _get_fold_directory(self, number: int, unit_fold: _UnitFold) -> Path:
        fold_directory = self._experiment.get_fold_directory(*unit_fold)
        return self._get_trial_directory(number).joinpath(*fold_directory.parts[-2:])

    def _has_predictions(self, config: RunConfig, step: int) -> bool:
        return bool(self._last_predictions and self._last_predictions[0] == _get_forecast_key(config, step))

    def _score_trial(self, number: int, config: RunConfig, step: int) -> pd.Series | InputError:
        raise_if_cancelled(self._cancel)
        if not (self._last_predictions and self._has_predictions(config, step)):
            model = get_scored_model(config, self._objective)
            tables = [self._read_predictions(number, model, unit_fold) for unit_fold in self._steps[step]]
            self._last_predictions = _get_forecast_key(config, step), pd.concat(tables, ignore_index=True)
        try:
            return self._scorer.compute_scores(self._last_predictions[1], config, step)
        except InputError as error:
            return error

    def _read_predictions(self, number: int, model: str, unit_fold: _UnitFold) -> pd.DataFrame:
        path = self._get_fold_directory(number, unit_fold) / "predictions.parquet"
        table = pd.read_parquet(path, filters=[("model", "==", model)])
        return table[table["date"] < self._data.get_fold_end(unit_fold.number)]


def _copy_checkpoints(source_directory: Path, directory: Path) -> None:
    # A checkpoint's name has a digest after a hyphen.
    for path in source_directory.glob("[!.]*-*"):
        if not (directory / path.name).exists():
            write_atomically(directory / path.name, path.read_bytes())


def _shorten_training(config: RunConfig, train_row_count: int) -> RunConfig:
    changes = {
        "ensemble": 1,
        "epochs": min(config.epochs, math.ceil(_SCREENING_ROW_COUNT / train_row_count)),
        "sequence_steps": math.ceil(_SCREENING_STEP_FRACTION * config.sequence_steps),
    }
    return config.model_copy(update=changes)


def _get_table_key(config: RunConfig) -> object:
    return tuple(getattr(config, name) for name in _TABLE_SETTINGS)


def _get_forecast_key(config: RunConfig, step: int) -> object:
    """Return a value that is equal for configs with the same predictions in `step`."""
    return step, config.trade_model, config.model_dump(exclude=set(INSTANT_SETTINGS))
