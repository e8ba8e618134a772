"""Differences between runs as JSON entries with sentences."""

from typing import TYPE_CHECKING, Literal

from stocktui.engine.core.serialization import to_json_value
from stocktui.engine.evaluation.result_types import DifferenceResult, Target
from stocktui.engine.reporting.metric_definitions import format_interval
from stocktui.engine.reporting.result_labels import GAIN_LABELS, INVALID_REASON_CLAUSES, TARGET_LABELS
from stocktui.engine.storage.summary_schema import DifferenceEntry

if TYPE_CHECKING:
    from stocktui.engine.evaluation.run_comparison import IncomparableReason, RunDifference

type Subject = Target | Literal["trading", "ranking"]

_SUBJECT_LABELS = TARGET_LABELS | {"trading": "trading", "ranking": "the ranking"}
_GAIN_LABELS = GAIN_LABELS | {"trading": "annualised return", "ranking": "tradable RankIC"}
_RESULT_LABELS: dict[DifferenceResult, str] = {
    "better": "better",
    "worse": "worse",
    "noise": "not significant",
    "same": "the same",
    "too_little_data": "too little data",
    "not_comparable": "not comparable",
}
_INCOMPARABLE_CLAUSES: dict[IncomparableReason, str] = {
    "horizon": "the runs differ in horizon",
    "target": "the runs differ in target",
    "class_thresholds": "the runs have different class thresholds",
    "execution": "the runs differ in execution",
    "universe": "the runs differ in members or returns",
    "no_shared_forecasts": "the runs have no such forecast for the same symbol and date",
    "too_few_shared_days": "the backtests share too few days",
}


def build_difference_entry(
    subject: Subject, difference: RunDifference, invalid_reason: str = ""
) -> DifferenceEntry:
    """Return `difference` with its text. `invalid_reason` is the `flaw` of either run's summary."""
    text = _describe_difference(subject, difference)
    if invalid_reason:
        text += f" This shows no skill, because {INVALID_REASON_CLAUSES[invalid_reason]}."
    gain = difference.gain
    entry = DifferenceEntry(
        result=difference.result,
        short=_RESULT_LABELS[difference.result],
        text=text,
        days=gain.day_count,
        estimate=gain.mean,
        lo=gain.lower,
        hi=gain.upper,
        p_value=difference.p_value,
    )
    return to_json_value(entry)


def _describe_difference(subject: Subject, difference: RunDifference) -> str:
    opening = f"On {_SUBJECT_LABELS[subject]}"
    if difference.incomparable_reason:
        return f"{opening} it cannot be compared: {_INCOMPARABLE_CLAUSES[difference.incomparable_reason]}."
    gain = difference.gain
    period = f"over {gain.day_count:,} shared days"
    match difference.result:
        case "same":
            return f"{opening} it is the same {period}."
        case "too_little_data":
            finding = f"it cannot be tested on fewer than {difference.min_day_count} days"
        case "noise":
            finding = "the difference is not significant"
            if difference.comparison_count > 1:
                finding += f" (Bonferroni-adjusted for {difference.comparison_count} comparisons)"
        case _:
            finding = f"it is significantly {difference.result}"
    interval = format_interval(subject, gain.mean, gain.lower, gain.upper, "95% interval ")
    return f"{opening} {finding}: {_GAIN_LABELS[subject]} {interval} {period}."
