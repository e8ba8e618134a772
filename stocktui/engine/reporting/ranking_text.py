"""The verdict on a cross-sectional ranking as a sentence and a short label."""

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.rank_ic import MAX_PLAUSIBLE_RANK_IC, RankingEvaluation
from stocktui.engine.evaluation.row_statistics import MIN_SYMBOL_COUNT
from stocktui.engine.evaluation.significance import SIGNIFICANCE_LEVEL, MeanTestResult
from stocktui.engine.reporting.metric_definitions import format_metric
from stocktui.engine.reporting.result_labels import (
    INVALID_REASON_CLAUSES,
    RESULT_LABELS,
    SUSPECTED_LEAKAGE_LABEL,
)
from stocktui.engine.reporting.validity_text import describe_search_correction, format_invalid_label

_RANDOM_ORDER, _REVERSAL = "a random order", "short-term reversal"


def format_ranking_label(ranking: RankingEvaluation) -> str:
    """Return a label of at most 24 characters."""
    if ranking.invalid_reason:
        return format_invalid_label(ranking.invalid_reason)
    if ranking.by_model[ranking.model].is_suspected_leakage:
        return SUSPECTED_LEAKAGE_LABEL
    if ranking.result == "beats_baseline":
        return f"beats {ranking.baseline or 'random'}"
    return RESULT_LABELS[ranking.result]


def describe_ranking(ranking: RankingEvaluation, config: RunConfig) -> str:
    """Return the verdict on `ranking` as a sentence."""
    model, figures = ranking.model, ranking.by_model[ranking.model]
    test = figures.tests.against_zero
    if figures.is_tied:
        return f"No verdict on the ranking: {model} gives every symbol the same score, so there is no RankIC."
    if ranking.result == "too_little_data":
        return (
            f"Too little data to test the ranking: it requires {ranking.min_day_count} test days "
            f"with at least {MIN_SYMBOL_COUNT} symbols, and there are {test.day_count}."
        )
    clauses = [f"tradable RankIC {_format_test(test)} over {test.day_count:,} test days"]
    if config.universe or ranking.baseline:
        clauses.append(f"ICIR {format_metric('rank_icir', figures.tradable.icir)}")
    elif config.target == "close":
        clauses.append(f"RankIC {figures.forecast.mean:+.3f} from the close, which is not tradable")
    if paired_test := figures.tests.against_baseline:
        clauses.append(f"difference from {_REVERSAL} {_format_test(paired_test)}")
    if unflagged := figures.unflagged_tests:
        clause = (
            "RankIC without the coarse-tick and distorted symbols "
            f"{format_metric('reachable_rank_ic', unflagged.against_zero.mean)}"
        )
        is_withdrawn = figures.tests.p_above < SIGNIFICANCE_LEVEL <= unflagged.p_above
        clauses.append(f"{clause}, where the gain is not significant" if is_withdrawn else clause)
    if ranking.search_trial_count > 1:
        clauses.append(describe_search_correction(ranking.search_trial_count))
    if figures.is_suspected_leakage:
        advice = "" if config.has_imported_scores else ", so run `stocktui audit`"
        clauses.append(f"a RankIC above {MAX_PLAUSIBLE_RANK_IC} suggests leakage{advice}")
    return f"{_describe_result(ranking)}: {'; '.join(clauses)}."


def list_ranking_warnings(ranking: RankingEvaluation) -> list[str]:
    models = [model for model, figures in ranking.by_model.items() if figures.is_suspected_leakage]
    if not models or ranking.invalid_reason == "look_ahead":
        return []
    return [
        f"The tradable RankIC of {', '.join(models)} is above {MAX_PLAUSIBLE_RANK_IC}. Assume leakage until "
        "shown otherwise: run `stocktui audit`."
    ]


def _describe_result(ranking: RankingEvaluation) -> str:
    model, tests = ranking.model, ranking.by_model[ranking.model].tests
    if ranking.invalid_reason:
        cause = INVALID_REASON_CLAUSES[ranking.invalid_reason]
        return f"No verdict of skill for the ranking by {model}, because {cause}"
    if ranking.result == "beats_baseline":
        references = f"{_RANDOM_ORDER} and {_REVERSAL}" if ranking.baseline else _RANDOM_ORDER
        return f"{model} ranks the symbols better than {references}"
    if ranking.result == "worse":
        is_negative = tests.against_zero.p_below < SIGNIFICANCE_LEVEL
        return f"{model} ranks the symbols worse than {_RANDOM_ORDER if is_negative else _REVERSAL}"
    fails_baseline_only = tests.against_zero.p_above < SIGNIFICANCE_LEVEL <= tests.p_above
    reference = _REVERSAL if fails_baseline_only else _RANDOM_ORDER
    return f"No evidence that {model} ranks the symbols better than {reference}"


def _format_test(test: MeanTestResult) -> str:
    statistic = format_metric("rank_ic_t", test.statistic)
    return f"{test.mean:+.3f} (90% interval {test.lower:+.3f} to {test.upper:+.3f}, t {statistic})"
