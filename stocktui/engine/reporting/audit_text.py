"""The sentences of the look-ahead audit."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

from stocktui.engine.core.text import format_list

type AuditStatus = Literal["passed", "inconclusive", "failed"]
# What was done to the rows after a cutoff.
type Perturbation = Literal["altered", "removed"]

CONCLUSIONS: dict[AuditStatus, str] = {
    "passed": "PASSED: no earlier value changed when later rows were altered or removed.",
    "inconclusive": "INCONCLUSIVE: the built-in features and the training stages do not look ahead, but the "
    "source's extra columns cannot be verified.",
    "failed": "FAILED: at least one column, feature or stage looks ahead.",
}

_LOOK_AHEAD_OPTIONS = ("fill_calendar", "fit_on_all_rows", "cascade_on_test")
_MAX_LISTED_COLUMNS = 12


def describe_changed_feature(feature: str, cutoff: date, perturbation: Perturbation) -> str:
    return f"Feature {feature} changed on earlier dates {_format_cause(cutoff, perturbation)}."


def describe_changed_forecasts(stage: str, cutoff: date, perturbation: Perturbation) -> str:
    return f"Earlier forecasts of {stage} changed {_format_cause(cutoff, perturbation)}."


def describe_changed_training(stage: str, cutoff: date, perturbation: Perturbation) -> str:
    return f"The training of {stage} changed {_format_cause(cutoff, perturbation)}."


def describe_leakage_option(option: str) -> str:
    if option in _LOOK_AHEAD_OPTIONS:
        return f"{option} is enabled: it looks ahead."
    return f"{option} is enabled: it does not look ahead, but it biases the scores upward."


def describe_unverified_columns(columns: Sequence[str], flagged_count: int) -> str:
    names = format_list(columns, _MAX_LISTED_COLUMNS)
    return (
        "The source's extra columns cannot be verified, because they were computed before it was read: "
        f"{names}. The statistical screen flagged {flagged_count or 'none'} "
        "of them, and it can miss a weak leak. Check that each value was known on its row's date."
    )


def _format_cause(cutoff: date, perturbation: Perturbation) -> str:
    return f"when the rows after {cutoff:%Y-%m-%d} were {perturbation}"
