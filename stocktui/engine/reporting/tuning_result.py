"""The result of a search as a JSON document."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.run_document import RunJson
from stocktui.engine.reporting.summary_tables import TextTable
from stocktui.engine.reporting.tuning_text import describe_best_trial, describe_overfitting
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.search_log import (
    Objective,
    SearchLog,
    TrialRecord,
    ValidationPeriod,
    find_best_trial,
)
from stocktui.engine.storage.summary_schema import DifferenceEntry

if TYPE_CHECKING:
    from stocktui.engine.evaluation.overfitting import OverfittingEstimate
    from stocktui.engine.reporting.comparison_result import Comparison

_DEFAULTS_WON_TEXT = "The best settings are the defaults, so the test has one run and no difference."


class OverfittingEntry(TypedDict):
    probability: float | None
    trials: int
    days: int
    text: str


class SearchFindings(TypedDict):
    """What a search adds to the JSON of its best run."""

    experiment_id: str
    default_run_dir: str
    objective: Objective
    test_start: str
    validation: ValidationPeriod
    best_trial: int
    # The winner's value of every searched setting.
    best_settings: dict[str, Any]
    # The command that trains the winner.
    command: str
    trials: list[TrialRecord]
    importances: dict[str, float]
    overfitting: OverfittingEntry
    # The test scores of "default" and "best", by metric key.
    test_scores: dict[str, dict[str, float | None]]
    # The test of the winner against the defaults on the objective, or None if the defaults won.
    difference: DifferenceEntry | None
    # The same test on every target.
    differences: dict[str, DifferenceEntry]
    conclusion: list[str]


class TuningResult(RunJson, SearchFindings):
    """The JSON of `stocktui tune`."""


def build_tuning_result(
    experiment_id: str,
    log: SearchLog,
    best_settings: dict[str, Any],
    overfitting: OverfittingEstimate,
    comparison: Comparison,
    runs: Sequence[RunDirectory],
) -> SearchFindings:
    """`runs` and `comparison` have the defaults and then the winner, or only one run if the defaults won."""
    best_trial, best_run = find_best_trial(log["trials"]), comparison.runs[-1]
    assert best_trial is not None
    differences = dict(best_run.differences)
    if best_run.trading_difference:
        differences["trading"] = best_run.trading_difference
    difference = differences.get(log["objective"])
    overfitting_text = describe_overfitting(
        overfitting.probability, overfitting.trial_count, overfitting.day_count
    )
    conclusion = [describe_best_trial(log), overfitting_text]
    if len(runs) == 1:
        conclusion.append(_DEFAULTS_WON_TEXT)
    elif difference:
        conclusion.append(f"The best trial against the defaults on the test days. {difference['text']}")
    return SearchFindings(
        experiment_id=experiment_id,
        default_run_dir=str(runs[0].path),
        objective=log["objective"],
        test_start=log["test_start"],
        validation=log["validation"],
        best_trial=best_trial["number"],
        best_settings=best_settings,
        command=runs[-1].config.to_command_line(),
        trials=log["trials"],
        importances=log["importances"],
        overfitting=OverfittingEntry(
            probability=overfitting.probability,
            trials=overfitting.trial_count,
            days=overfitting.day_count,
            text=overfitting_text,
        ),
        test_scores={
            role: {key: run.scores.get(key) for key in comparison.score_keys}
            for role, run in (("default", comparison.runs[0]), ("best", best_run))
        },
        difference=difference,
        differences=differences,
        conclusion=conclusion,
    )


def build_test_table(result: TuningResult) -> TextTable:
    default_scores, best_scores = result["test_scores"]["default"], result["test_scores"]["best"]
    rows = [
        [METRICS[key].label, format_metric(key, default_scores[key]), format_metric(key, best_scores[key])]
        for key in best_scores
    ]
    return TextTable(f"The test, from {result['test_start']}", ["", "Defaults", "Best"], rows)
