"""Verdicts and evaluation warnings as sentences and short labels."""

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import DRIFT, FREQUENCY, INTERVAL_COVERAGE, MAJORITY, NO_CHANGE
from stocktui.engine.core.text import format_count
from stocktui.engine.evaluation.forecast_comparison import DirectionDiagnostics
from stocktui.engine.evaluation.result_types import Target
from stocktui.engine.evaluation.run_evaluation import RunEvaluation
from stocktui.engine.evaluation.verdicts import MAX_PLAUSIBLE_HIT_RATE, Verdict
from stocktui.engine.reporting.metric_definitions import format_interval
from stocktui.engine.reporting.ranking_text import list_ranking_warnings
from stocktui.engine.reporting.result_labels import (
    BASELINE_LABELS,
    GAIN_LABELS,
    INVALID_REASON_CLAUSES,
    RESULT_LABELS,
    SUSPECTED_LEAKAGE_LABEL,
    TARGET_LABELS,
)
from stocktui.engine.reporting.validity_text import (
    describe_search_correction,
    format_invalid_label,
    list_validity_warnings,
)

_SHORT_BASELINE_LABELS = BASELINE_LABELS | {
    NO_CHANGE: "random walk",
    FREQUENCY: "unconditional",
    DRIFT: "drift",
    MAJORITY: "majority",
}


def format_verdict_label(verdict: Verdict) -> str:
    """Return a label of at most 24 characters."""
    baseline = _SHORT_BASELINE_LABELS[verdict.baseline]
    if not verdict.has_forecast:
        return "not forecast"
    if verdict.invalid_reason:
        return format_invalid_label(verdict.invalid_reason)
    if verdict.is_suspected_leakage:
        return SUSPECTED_LEAKAGE_LABEL
    if verdict.result == "beats_baseline":
        return f"beats {baseline}"
    if verdict.result == "worse":
        return f"worse than {baseline}"
    if verdict.is_near_naive and verdict.result == "no_evidence":
        return "near naive forecast"
    return RESULT_LABELS[verdict.result]


def describe_verdict(verdict: Verdict, config: RunConfig) -> str:
    """Return a verdict on the primary model, for all symbols or for one of them, as a sentence."""
    if not verdict.has_forecast:
        return f"No verdict on {TARGET_LABELS[verdict.target]}: {verdict.model} gives no forecast to test."
    clauses = [*_describe_gains(verdict), *_list_caveats(verdict, config.horizon)]
    return f"{_describe_result(verdict, config)}: {'; '.join(clauses)}."


def list_evaluation_warnings(evaluation: RunEvaluation) -> list[str]:
    warnings = list_validity_warnings(evaluation.validity)
    if models := evaluation.suspected_leakage_models:
        warnings.append(
            f"The hit rate of {', '.join(models)} is above {MAX_PLAUSIBLE_HIT_RATE:.0%}. On a liquid stock, "
            "assume leakage until shown otherwise: run `stocktui audit`."
        )
    if evaluation.ranking:
        warnings += list_ranking_warnings(evaluation.ranking)
    if evaluation.deficient_coverage is not None:
        warnings.append(
            f"The {INTERVAL_COVERAGE:.0%} prediction interval covered only "
            f"{evaluation.deficient_coverage:.0%} of prices: it understates the risk."
        )
    return warnings


def _get_baseline_label(baseline: str, target: Target) -> str:
    if baseline == FREQUENCY and target == "volatility":
        return "a constant variance"
    return BASELINE_LABELS[baseline]


def _describe_result(verdict: Verdict, config: RunConfig) -> str:
    model, baseline = verdict.model, _get_baseline_label(verdict.baseline, verdict.target)
    subject = TARGET_LABELS[verdict.target]
    if verdict.target == "close" and config.target == "open":
        subject = "the return from the next open"
    if verdict.invalid_reason:
        cause = INVALID_REASON_CLAUSES[verdict.invalid_reason]
        return f"No verdict of skill for {model} against {baseline} on {subject}, because {cause}"
    text = {
        "beats_baseline": f"{model} beats {baseline} on {subject}",
        "no_evidence": f"No evidence that {model} beats {baseline} on {subject}",
        "worse": f"{model} is worse than {baseline} on {subject}",
        "too_little_data": f"Too little data to test whether {model} beats {baseline} on {subject}",
    }[verdict.result]
    if verdict.family_size > 1:
        text += f", Holm-adjusted for {verdict.family_size:,} symbols"
    return text


def _describe_gains(verdict: Verdict) -> list[str]:
    """Return a clause for the gain over the verdict's baseline, and one for each other baseline."""
    if not verdict.gain.day_count:
        return ["no test day is scored"]
    clauses = [f"{_describe_main_gain(verdict)} over {format_count(verdict.gain.day_count, 'test day')}"]
    for baseline, gain in verdict.gains_by_baseline.items():
        if baseline != verdict.baseline:
            interval = format_interval(verdict.target, gain.mean, gain.lower, gain.upper, "")
            clauses.append(f"against {_get_baseline_label(baseline, verdict.target)} {interval}")
    return clauses


def _describe_main_gain(verdict: Verdict) -> str:
    gain, diagnostics = verdict.gain, verdict.diagnostics
    if not isinstance(diagnostics, DirectionDiagnostics):
        interval = format_interval(verdict.target, gain.mean, gain.lower, gain.upper)
        return f"{GAIN_LABELS[verdict.target]} {interval}"
    text = f"hit rate {diagnostics.hit_rate:.1%}"
    # The bounds are NaN if there are too few days for an interval.
    if diagnostics.lower <= diagnostics.upper:
        text += f" (90% interval {diagnostics.lower:.1%} to {diagnostics.upper:.1%})"
    return f"{text} against {diagnostics.hit_rate - gain.mean:.1%}"


def _list_caveats(verdict: Verdict, horizon: int) -> list[str]:
    gain, caveats = verdict.gain, []
    is_direction = verdict.target == "direction"
    is_single_valid_test = verdict.family_size == 1 and not verdict.invalid_reason
    if verdict.search_trial_count > 1:
        caveats.append(describe_search_correction(verdict.search_trial_count))
    elif is_direction and is_single_valid_test and verdict.result == "no_evidence" and gain.mean > 0:
        if gain.lower > 0:
            caveats.append(f"its market timing is not significant (p = {gain.p_above:.2f})")
        else:
            caveats.append("the difference is not significant")
    if verdict.is_near_naive:
        caveats.append("the forecast is near the naive forecast, the last close")
    if verdict.is_suspected_leakage:
        caveats.append(
            f"a hit rate above {MAX_PLAUSIBLE_HIT_RATE:.0%} suggests leakage, so run `stocktui audit`"
        )
    if verdict.result == "too_little_data":
        requirement = f"a verdict requires at least {verdict.required_day_count:,} test days"
        if is_direction and horizon == 1:
            requirement += ", and distinguishing a hit rate of 53% from 50% about 1,700"
        caveats.append(requirement)
    return caveats
