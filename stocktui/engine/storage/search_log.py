"""The stored state of a search: `search.json`, and a table of each trial's daily scores."""

from pathlib import Path
from typing import Literal, TypedDict

from stocktui.engine.storage.experiment_directory import SEARCH_LOG_FILE, ExperimentDirectory

type Objective = Literal["classes", "volatility", "close", "direction", "ranking", "trading"]
type TrialState = Literal["running", "complete", "pruned", "failed"]
type SettingValue = int | float | str


class TrialRecord(TypedDict):
    number: int
    state: TrialState
    # The group of settings that was sampled, and the trial that supplied the other settings.
    group: str
    parent: int
    # Every searched setting that the trial or its ancestors sampled. Trial 0 has none.
    settings: dict[str, SettingValue]
    # The gain over trial 0 on the first fold and, if the trial is complete, on all the folds that rank it.
    # Higher is better.
    step_gains: list[float]
    # The last of `step_gains`.
    gain: float | None
    # Why the trial failed.
    message: str


class ValidationPeriod(TypedDict):
    """The ISO dates on which trials are scored."""

    fold_starts: list[str]
    last_date: str
    # Whether the first fold only screens the trials, with networks that are trained briefly.
    is_screened: bool


class SearchLog(TypedDict):
    """The content of `search.json`."""

    objective: Objective
    test_start: str
    validation: ValidationPeriod
    trials: list[TrialRecord]
    # The number of trials in finished batches. A resumed search discards the others and repeats them.
    committed_count: int
    elapsed_seconds: float
    is_finished: bool
    # The share of the variation in gain that each setting explains, largest first.
    importances: dict[str, float]


def read_search_log(experiment: ExperimentDirectory) -> SearchLog | None:
    """Return the log, or None if the search has not started."""
    return experiment.read_json(SEARCH_LOG_FILE) if (experiment.path / SEARCH_LOG_FILE).exists() else None


def write_search_log(experiment: ExperimentDirectory, log: SearchLog) -> None:
    experiment.write_json(SEARCH_LOG_FILE, log)


def get_scores_path(experiment: ExperimentDirectory, trial_number: int) -> Path:
    return experiment.path / "scores" / f"{trial_number}.parquet"


def find_best_trial(trials: list[TrialRecord]) -> TrialRecord | None:
    """Return the complete trial with the highest gain. A tie goes to the earliest, such as the defaults."""
    complete_trials = [trial for trial in trials if trial["state"] == "complete"]
    return max(complete_trials, key=lambda trial: trial["gain"] or 0, default=None)
