"""The search loop: sample a batch of trials, score it step by step, prune, and store the log."""

import shutil
import time
from collections.abc import Sequence

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.events import Emit, Event, Note, TrialDone
from stocktui.engine.features.leakage.screening import LeakScreen, raise_on_leaks
from stocktui.engine.features.user_factors import list_screened_names
from stocktui.engine.reporting.tuning_text import describe_search_period, describe_trial
from stocktui.engine.storage.checkpoints import trim_cache
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.storage.pretrained import read_base
from stocktui.engine.storage.run_lifecycle import RunRecorder
from stocktui.engine.storage.search_log import (
    SearchLog,
    SettingValue,
    TrialRecord,
    TrialState,
    find_best_trial,
    get_scores_path,
    read_search_log,
    write_search_log,
)
from stocktui.engine.storage.trials import Trial
from stocktui.engine.training.scheduler import open_executor
from stocktui.engine.workflows.snapshot import take_snapshot
from stocktui.engine.workflows.train import require_single_market
from stocktui.engine.workflows.tuning.definition import SearchDefinition
from stocktui.engine.workflows.tuning.final_test import record_search, run_final_test
from stocktui.engine.workflows.tuning.sampling import compute_importances, find_pruned_trials, sample_settings
from stocktui.engine.workflows.tuning.scoring import compute_gain
from stocktui.engine.workflows.tuning.trial_runner import TrialRunner
from stocktui.engine.workflows.tuning.validation_data import ValidationData


def finish_search(
    experiment: ExperimentDirectory, emit: Emit, recorder: RunRecorder, frames: Sequence[pd.DataFrame] = ()
) -> None:
    """Finish the trials of `experiment`, test the winner, and store the result.

    `frames` are sources in addition to those of its config.
    """
    definition, log = SearchDefinition.from_experiment(experiment), read_search_log(experiment)
    if log is None or not log["is_finished"]:
        data = _load_validation_data(experiment, definition, frames, recorder)

        def forward_note(event: Event) -> None:
            if isinstance(event, Note):
                emit(event)

        config = experiment.config.with_changes(score_start=None, score_end=None)
        with isolate_process_state(), open_executor(config, forward_note) as executor:
            runner = TrialRunner(experiment, data, config, definition, executor, emit, recorder)
            log = log or SearchLog(
                objective=definition.objective,
                test_start=data.test_start.isoformat(),
                validation=data.describe_period(runner.is_screened),
                trials=[],
                committed_count=0,
                elapsed_seconds=0,
                is_finished=False,
                importances={},
            )
            emit(Note(describe_search_period(log)))
            _Search(experiment, config, definition, data, runner, log, emit).run_trials()
        del data, runner
    run_final_test(experiment, definition, log, emit, recorder)
    for name in ("folds", "bars"):
        shutil.rmtree(experiment.path / name, ignore_errors=True)


def _load_validation_data(
    experiment: ExperimentDirectory,
    definition: SearchDefinition,
    frames: Sequence[pd.DataFrame],
    recorder: RunRecorder,
) -> ValidationData:
    config, snapshot = experiment.config, take_snapshot(experiment, frames, recorder)
    if config.pooled:
        require_single_market(snapshot.markets)
    all_bars = list(snapshot.iterate_bars(snapshot.markets))
    days_ahead = _find_max_days_ahead(config, definition)
    data = ValidationData.from_bars(all_bars, config, days_ahead, read_base(experiment))
    # A column that leaks the future would otherwise be rejected only after the search, by the test.
    screen = LeakScreen(list_screened_names(config))
    for symbol, bars in list(data.bars.items()):
        try:
            raise_on_leaks(symbol, screen.screen_symbol(bars))
        except InputError:
            del data.bars[symbol]
            if not data.bars:
                raise
    raise_on_leaks("The watchlist", screen.screen_pool())
    return data


def _find_max_days_ahead(config: RunConfig, definition: SearchDefinition) -> int:
    values = {name: item.values for name, item in definition.ranges.items()}
    horizon = max([config.horizon, *map(int, values.get("horizon", ()))])
    return horizon + ("open" in (config.target, *values.get("target", ())))


class _Search:
    """Adds trials to `log`. Only finished batches inform later ones, so no choice depends on timing."""

    def __init__(
        self,
        experiment: ExperimentDirectory,
        config: RunConfig,
        definition: SearchDefinition,
        data: ValidationData,
        runner: TrialRunner,
        log: SearchLog,
        emit: Emit,
    ) -> None:
        self._experiment = experiment
        self._config = config
        self._definition = definition
        self._data = data
        self._runner = runner
        self._log = log
        self._emit = emit
        self._trials = log["trials"]
        del self._trials[log["committed_count"] :]
        self._start_time = time.monotonic() - log["elapsed_seconds"]

    def run_trials(self) -> None:
        if not self._trials:
            self._run_batch("", 0, [{}])
        while self._measure_used_budget() < 1:
            if not self._run_next_batch():
                self._emit(Note(f"The ranges have no untried values after {len(self._trials)} trials."))
                break
        self._log["is_finished"] = True
        write_search_log(self._experiment, self._log)

    def _measure_used_budget(self) -> float:
        finished_count = sum(trial["state"] != "running" for trial in self._trials)
        minutes = self._definition.minutes
        time_fraction = (time.monotonic() - self._start_time) / (60 * minutes) if minutes else 0
        return min(max(finished_count / self._definition.trial_count, time_fraction), 1)

    def _run_next_batch(self) -> bool:
        """Run a batch of the next group that has untried values, and return whether there was one."""
        space, parent = self._definition.space, find_best_trial(self._trials)
        assert parent is not None
        groups = list(space)
        next_index = groups.index(last_group) + 1 if (last_group := self._trials[-1]["group"]) else 0
        count = min(self._definition.batch_size, self._definition.trial_count - len(self._trials))
        for group in groups[next_index:] + groups[:next_index]:
            if samples := sample_settings(
                self._trials, parent, group, space[group], count, self._config.seed
            ):
                self._run_batch(group, parent["number"], samples)
                return True
        return False

    def _run_batch(self, group: str, parent: int, samples: list[dict[str, SettingValue]]) -> None:
        earlier_trials = list(self._trials)
        self._trials += [
            TrialRecord(
                number=number,
                state="running",
                group=group,
                parent=parent,
                settings=settings,
                step_gains=[],
                gain=None,
                message="",
            )
            for number, settings in enumerate(samples, len(earlier_trials))
        ]
        batch = self._trials[len(earlier_trials) :]
        write_search_log(self._experiment, self._log)
        configs = {}
        for trial in batch:
            try:
                configs[trial["number"]] = self._config.with_changes(**trial["settings"])
            except InputError as error:
                self._fail_trial(trial, error)
        step_scores: dict[int, list[pd.Series]] = {number: [] for number in configs}
        for step in range(self._runner.step_count):
            running = {key: item for key, item in configs.items() if self._trials[key]["state"] == "running"}
            for number, outcome in self._runner.score_step(running, parent, step) if running else ():
                if isinstance(outcome, StocktuiError):
                    self._fail_trial(self._trials[number], outcome)
                    continue
                step_scores[number].append(outcome)
                self._add_step(self._trials[number], step_scores[number])
            # Trial 0 is the reference on every fold.
            if earlier_trials:
                survivors = [trial for trial in batch if trial["state"] == "running"]
                for trial in find_pruned_trials(survivors, earlier_trials):
                    self._finish_trial(trial, "pruned")
        self._commit_batch([parent, *configs])

    def _add_step(self, trial: TrialRecord, step_scores: list[pd.Series]) -> None:
        scores = pd.concat(step_scores)
        path = get_scores_path(self._experiment, trial["number"])
        paths.write_atomically(path, scores.to_frame("score").to_parquet())
        default_scores = self._experiment.read_file(get_scores_path(self._experiment, 0), pd.read_parquet)
        # Brief training favours the settings that learn fastest, so it does not count toward the final gain.
        ranked_scores = step_scores[-1] if self._runner.is_screened else scores
        trial["gain"] = gain = compute_gain(
            ranked_scores, default_scores["score"], self._definition.objective
        )
        trial["step_gains"].append(gain)
        if len(step_scores) == self._runner.step_count:
            self._finish_trial(trial, "complete")
        else:
            write_search_log(self._experiment, self._log)
        if len(step_scores) == 1:
            self._record_trial(trial)

    def _record_trial(self, trial: TrialRecord) -> None:
        """Log `trial` on the validation dates, so that a later test on them counts it."""
        first_date, last_date = self._data.fold_starts[0].date(), self._data.last_date.date()
        config = self._config.with_changes(**trial["settings"])
        config = config.model_copy(update={"test_start": first_date, "end": last_date})
        Trial(config, self._data.bars, first_date, last_date).record()

    def _fail_trial(self, trial: TrialRecord, error: StocktuiError) -> None:
        if not trial["number"]:
            raise error
        trial["message"] = str(error)
        self._finish_trial(trial, "failed")

    def _finish_trial(self, trial: TrialRecord, state: TrialState) -> None:
        trial["state"] = state
        write_search_log(self._experiment, self._log)
        fraction = self._measure_used_budget()
        seconds_left = (time.monotonic() - self._start_time) * (1 - fraction) / fraction
        self._emit(TrialDone(describe_trial(trial, self._log), fraction, seconds_left))

    def _commit_batch(self, trained_numbers: list[int]) -> None:
        record_search(self._experiment, self._log)
        self._log["committed_count"] = len(self._trials)
        self._log["elapsed_seconds"] = time.monotonic() - self._start_time
        self._log["importances"] = compute_importances(self._trials, self._definition.space)
        write_search_log(self._experiment, self._log)
        best_trial = find_best_trial(self._trials)
        for number in trained_numbers:
            if best_trial and number != best_trial["number"]:
                self._runner.delete_checkpoints(number)
        if self._config.cache_mb:
            trim_cache(self._config.cache_mb)
