"""Comparisons and sweeps as text tables."""

from stocktui.engine.core.text import format_count
from stocktui.engine.evaluation.result_types import TARGETS
from stocktui.engine.reporting.comparison_result import ComparedRun, Comparison
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.result_labels import INVALID_REASON_LABELS, SURVIVORSHIP_LABEL
from stocktui.engine.reporting.summary_tables import TextTable

DIFFERENT_BASELINES_WARNING = (
    "The baselines of these runs differ, for example because of other dates, refits or horizons, so their "
    "scores cannot be subtracted. Only the significance tests compare the runs' forecasts directly."
)
_UNCONDITIONAL_SCORES = frozenset({"log_loss_saved", "qlike_saved"})


def build_comparison_table(comparison: Comparison) -> TextTable:
    """Return a table with a column for each run and rows of settings, scores and significance tests."""
    runs = comparison.runs
    rows = [[name, *(_format_setting(run, name) for run in runs)] for name in comparison.varied_settings]
    for key in comparison.score_keys:
        rows.append([METRICS[key].label, *(format_metric(key, run.scores.get(key)) for run in runs)])
    for subject in ("ranking", *TARGETS):
        tests = [run.differences.get(subject) for run in runs[1:]]
        if any(tests):
            labels = [test["short"] if test else "" for test in tests]
            rows.append([f"{subject.capitalize()} against the first", "", *labels])
    return TextTable(
        "Each run's own scores, then tests on the days that it shares with the first",
        ["", *(_append_caveats(run.name or run.id, run) for run in runs)],
        rows,
    )


def build_sweep_table(comparison: Comparison) -> TextTable:
    """Return a table with a row for each run and columns of settings, status and scores."""
    settings, score_keys = comparison.varied_settings, comparison.score_keys
    rows = [
        [
            *(_format_setting(run, name) for name in settings),
            _append_caveats(run.status, run),
            *(format_metric(key, run.scores.get(key)) if run.scores else "" for key in score_keys),
        ]
        for run in comparison.runs
    ]
    headers = [*settings, "Status", *(METRICS[key].label for key in score_keys)]
    title = format_sweep_title(comparison)
    if not _UNCONDITIONAL_SCORES.isdisjoint(score_keys):
        title += ". Skill and gain are against constant forecasts, not HAR"
    return TextTable(title, headers, rows, text_column_count=len(settings) + 1)


def format_sweep_title(comparison: Comparison) -> str:
    title = f"{format_count(len(comparison.runs), 'trial')}: the best score is biased upward"
    return title if comparison.same_baselines else f"{title}, and the baselines differ"


def _format_setting(run: ComparedRun, name: str) -> str:
    return run.settings[name] or "(empty)"


def _append_caveats(text: str, run: ComparedRun) -> str:
    caveats = [INVALID_REASON_LABELS[run.invalid_reason]] if run.invalid_reason else []
    if run.has_survivorship_bias:
        caveats.append(SURVIVORSHIP_LABEL)
    return f"{text} ({', '.join(caveats)})" if caveats else text
