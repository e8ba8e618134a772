"""The end of a search: the defaults and the winner each meet the test once, and are compared."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.serialization import to_json_value
from stocktui.engine.evaluation.overfitting import OverfittingEstimate, estimate_overfitting
from stocktui.engine.events import Emit, Note
from stocktui.engine.reporting.run_document import build_run_json
from stocktui.engine.reporting.tuning_result import build_tuning_result
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.search_log import SearchLog, find_best_trial, get_scores_path
from stocktui.engine.storage.searched_settings import SearchEntry, list_changed_settings, write_search_entry
from stocktui.engine.storage.trials import update_trial_count
from stocktui.engine.workflows.compare import compare_runs
from stocktui.engine.workflows.reevaluation import get_current_summary
from stocktui.engine.workflows.snapshot import copy_snapshot
from stocktui.engine.workflows.train import train_run
from stocktui.engine.workflows.tuning.definition import SearchDefinition
from stocktui.engine.workflows.tuning.ranges import get_setting


def record_search(experiment: ExperimentDirectory, log: SearchLog, default_wins: Sequence[str] = ()) -> None:
    """Log the settings of the trials so far. Every run that has them corrects its wins for the search."""
    trials = []
    for trial in log["trials"]:
        # A trial whose settings contradict each other has failed.
        with suppress(InputError):
            config = experiment.config.with_changes(**trial["settings"])
            trials.append(list_changed_settings(config, experiment.config))
    entry = SearchEntry(
        symbols=experiment.symbols,
        last_date=log["validation"]["last_date"],
        trials=trials,
        default_wins=list(default_wins),
    )
    write_search_entry(experiment.id, entry)


def run_final_test(
    experiment: ExperimentDirectory,
    definition: SearchDefinition,
    log: SearchLog,
    emit: Emit,
    cancel: Cancel | None,
) -> None:
    """Train the two runs, or one if the defaults won, and store the result of `experiment`."""
    best_trial = find_best_trial(log["trials"])
    assert best_trial is not None
    default_config = experiment.config.with_changes(test_start=log["test_start"])
    best_config = default_config.with_changes(**best_trial["settings"])

    def train_member(role: str, config: RunConfig, parent: str = "") -> RunDirectory:
        emit(Note(f"Testing the {role} settings from {log['test_start']}."))
        name = f"{role} {experiment.id}"
        run = experiment.open_member_run(role, config, name, is_main=role == "best", parent=parent)
        copy_snapshot(experiment, run)
        return train_run(run.config, emit, cancel, run)

    # The defaults are trained first, because the winner's verdicts depend on theirs.
    runs = []
    if best_config != default_config:
        runs.append(train_member("default", default_config))
        record_search(experiment, log, _list_wins(runs[0]))
    best_run = train_member("best", best_config, runs[0].id if runs else "")
    if runs:
        update_trial_count(runs[0])
    else:
        record_search(experiment, log, _list_wins(best_run))
    runs.append(best_run)
    result = build_tuning_result(
        experiment.id,
        log,
        {name: to_json_value(get_setting(best_config, name)) for name in definition.ranges},
        _estimate_overfitting(experiment, log),
        compare_runs(runs, test_trading=definition.objective == "trading"),
        runs,
    )
    experiment.write_result({**build_run_json(best_run, get_current_summary(best_run)), **result})


def _list_wins(run: RunDirectory) -> list[str]:
    summary = get_current_summary(run)
    results = {target: verdict["result"] for target, verdict in summary["verdicts"].items()}
    if ranking := summary["ranking"]:
        results["ranking"] = ranking["result"]
    return [target for target, result in results.items() if result == "beats_baseline"]


def _estimate_overfitting(experiment: ExperimentDirectory, log: SearchLog) -> OverfittingEstimate:
    """Use every scored trial, on the days that all have. Omitting the pruned ones would bias the estimate."""
    tables = [
        experiment.read_file(get_scores_path(experiment, trial["number"]), pd.read_parquet)
        for trial in log["trials"]
        if trial["state"] in ("complete", "pruned")
    ]
    return estimate_overfitting(pd.concat(tables, axis=1, join="inner").to_numpy())
