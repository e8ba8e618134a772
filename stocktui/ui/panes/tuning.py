"""The Experiments pane's panels for a search: its trials, the best so far, and which settings matter."""

from itertools import accumulate
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.reporting import tuning_text
from stocktui.engine.reporting.experiment_listing import KIND_LABELS
from stocktui.engine.reporting.tuning_result import TuningResult, build_test_table
from stocktui.engine.storage.search_log import SearchLog, TrialRecord, find_best_trial, read_search_log
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.renderables import build_bullet_list, build_grid, build_heading
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.document_view import Document
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory

_STATE_ROLES = {"running": "primary", "complete": "", "pruned": "muted", "failed": "error"}


def describe_unfinished_experiment(state: AppState, experiment: ExperimentDirectory) -> str:
    status, label = experiment.status, KIND_LABELS[experiment.kind]
    if status in ("queued", "running"):
        return f"The {label} is {status}."
    reason = experiment.metadata.get("message", "") if status == "failed" else ""
    parts = [f"The {label} did not finish.", reason, f"Press {state.get_key_label('resume')} to resume it."]
    return " ".join(filter(None, parts))


def _require_search(state: AppState) -> tuple[ExperimentDirectory, SearchLog]:
    if (experiment := state.experiments.get("tune")) is None:
        raise NoContentError(
            f"Press {state.get_key_label('tune')} to search settings on the rows before the test, or "
            f"{state.get_key_label('experiments')} to open an earlier search."
        )
    if (log := read_search_log(experiment)) is None:
        raise NoContentError(describe_unfinished_experiment(state, experiment))
    return experiment, log


def build_trials_table(state: AppState) -> TableModel:
    experiment, log = _require_search(state)
    status, best_trial, objective = experiment.status, find_best_trial(log["trials"]), log["objective"]
    # The newest trial is first, so that it is visible without scrolling.
    trials = [trial for trial in log["trials"][::-1] if status == "running" or trial["state"] != "running"]

    def build_state_cell(trial: TrialRecord) -> Cell:
        if trial is best_trial:
            return Cell("best", "success")
        return Cell(trial["state"], _STATE_ROLES[trial["state"]])

    label, format_spec = tuning_text.get_gain_label(objective), tuning_text.get_gain_format(objective)
    columns = [
        Column("Trial", "d"),
        Column("State", description="A trial is pruned when it falls behind on the first folds."),
        Column("Gain", format_spec, f"{label} against the defaults, on all validation days."),
        Column(
            tuning_text.FIRST_FOLD_LABEL, format_spec, "The same on the first fold, for pruned trials too."
        ),
        Column("Settings"),
    ]
    rows = [
        [
            trial["number"],
            build_state_cell(trial),
            *(
                BLANK_CELL if gain is None else gain
                for gain in tuning_text.get_comparable_gains(trial, objective)
            ),
            tuning_text.format_trial_changes(trial, log),
        ]
        for trial in trials
    ]
    # A backtest covers all folds in one step, so it has no gain on the first fold.
    if objective == "trading":
        del columns[-2]
        for row in rows:
            del row[-2]
    title = f"{status} · {sum(trial['state'] != 'running' for trial in trials)}"
    if trial_count := experiment.definition["arguments"]["trial_count"]:
        title += f" of {trial_count}"
    if best_trial and best_trial["number"]:
        title += (
            f" · best on validation days: trial {best_trial['number']}, {best_trial['gain']:{format_spec}}"
        )
    elif best_trial:
        title += " · best on validation days: the defaults"
    return TableModel(
        columns,
        rows,
        keys=[str(trial["number"]) for trial in trials],
        notes=[trial["message"] or tuning_text.format_settings(trial["settings"]) for trial in trials],
        title=title,
        follows_first_row=True,
    )


def build_best_trial_document(state: AppState) -> Document:
    experiment, log = _require_search(state)
    best_trial = find_best_trial(log["trials"])
    blocks: list[RenderableType] = []
    if best_trial and best_trial["settings"]:
        blocks += [Text(tuning_text.format_settings(best_trial["settings"]), "accent"), ""]
    if experiment.status == "done":
        blocks += _build_conclusion(experiment.read_result())
    else:
        blocks += [tuning_text.describe_best_trial(log), describe_unfinished_experiment(state, experiment)]
    return Document([*blocks, "", Text(tuning_text.describe_search_period(log), "muted")])


def _build_conclusion(result: TuningResult) -> list[RenderableType]:
    selection_text, overfitting_text, *test_texts = result["conclusion"]
    if not result["best_trial"]:
        return [build_heading(selection_text), "", build_bullet_list([*test_texts, overfitting_text])]
    # The test's conclusion is first, because it is the only unbiased one.
    table = build_test_table(result)
    # The scores that differ are first.
    rows = sorted(table.rows, key=lambda row: row[1] == row[2])
    return [
        *map(build_heading, test_texts),
        build_bullet_list([selection_text, overfitting_text]),
        "",
        build_heading(table.title),
        build_grid(table.headers, rows),
    ]


def build_progress_figure(state: AppState) -> Figure:
    _, log = _require_search(state)
    trials = [trial for trial in log["trials"] if trial["state"] != "running"]
    if len(trials) < 2:
        raise NoContentError("This appears as the trials finish.")
    complete_gains = [trial["gain"] if trial["state"] == "complete" else None for trial in trials]
    pruned_gains = [trial["gain"] if trial["state"] == "pruned" else None for trial in trials]
    best_gains = list(accumulate((gain or 0 for gain in complete_gains), max))
    return Figure(
        [str(trial["number"]) for trial in trials],
        [
            Series("best so far", best_gains, "success"),
            Series("pruned", pruned_gains, "muted", "dots"),
            Series("complete", complete_gains, "primary", "dots"),
        ],
        format=tuning_text.get_gain_format(log["objective"]),
        x_axis_name="trial",
        title=tuning_text.get_gain_label(log["objective"]),
    )


def build_importances_document(state: AppState) -> Document:
    _, log = _require_search(state)
    if not log["importances"]:
        raise NoContentError("This appears when a trial's score differs from the defaults'.")
    bars = [Bar(tuning_text.shorten_setting_name(name), share) for name, share in log["importances"].items()]
    return Document([BarChart(bars, ".0%")])
