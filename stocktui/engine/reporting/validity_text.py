"""Warnings about results that cannot show skill."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.reporting.result_labels import INVALID_REASON_LABELS

if TYPE_CHECKING:
    from stocktui.engine.arrays import DateArray
    from stocktui.engine.evaluation.score_leakage import ScoreLeak
    from stocktui.engine.evaluation.validity import Validity


def format_leakage_warning(leakage_options: Sequence[str]) -> str:
    return (
        f"Leakage options are enabled ({', '.join(leakage_options)}): these figures may be biased upward, "
        "and show no skill."
    )


def describe_score_leak(leak: ScoreLeak, sessions: DateArray) -> str:
    """Return a warning that states the evidence in `leak`, whose session indices refer to `sessions`."""
    subject = "The changes of the scores" if leak.is_change else "The scores"
    later = f"{format_count(leak.lead, 'session')} after their date"
    quantity = {
        "return": f"the return {later}",
        "tradable_return": f"the tradable return over {format_count(leak.lead, 'session')}",
        "isolated_return": "the tradable one-day return, beyond that with the adjacent sessions' returns",
        "volume": f"the change in volume {later}",
        "range": f"the change in the high-low range {later}",
    }[leak.quantity]
    period = f" from {sessions[leak.sessions[0]]} to {sessions[leak.sessions[1]]}" if leak.sessions else ""
    return (
        f"{subject} have a rank correlation of {leak.correlation:+.2f} with {quantity}{period}, where more "
        f"than {leak.limit:.2f} in magnitude suggests leakage, so these figures show no skill. Check that "
        "each date is the last day that its score saw, and that the model was not trained on the scored days."
    )


def describe_search_correction(trial_count: int) -> str:
    """Return the clause for a win that the correction for a search's `trial_count` trials withdraws."""
    return (
        "a search tried these settings, and the gain is not significant when Bonferroni-adjusted for its "
        f"{trial_count:,} trials"
    )


def format_invalid_label(invalid_reason: str) -> str:
    """Return the label that replaces a verdict's short text if `invalid_reason` applies."""
    return f"{INVALID_REASON_LABELS[invalid_reason]}: no verdict"


def list_validity_warnings(validity: Validity, *, is_backtest: bool = False) -> list[str]:
    """Return a sentence for each cause in `validity`, with its effect on the scores or on a backtest."""
    warnings = []
    if validity.leakage_options:
        warnings.append(format_leakage_warning(validity.leakage_options))
    if validity.score_leakage:
        warnings.append(validity.score_leakage)
    if validity.invalid_reason:
        effect = "these figures show no skill"
    elif is_backtest:
        effect = "the backtest's totals, which do not exclude them, may be biased"
    elif validity.requires_confirmation:
        effect = "a verdict of skill on the forecasts must also hold without them"
    else:
        effect = "the overall scores exclude them"
    if validity.distorted_symbols:
        warnings.append(
            f"{format_list(validity.distorted_symbols)}: dividends were subtracted from the prices, which "
            f"exaggerates returns, so {effect}. Export the prices unadjusted, or adjusted by ratio."
        )
    if validity.coarse_tick_symbols:
        warnings.append(
            f"{format_list(validity.coarse_tick_symbols)}: one tick is a large fraction of a typical price "
            f"move. Rounding and bid-ask bounce make such returns predictable but not tradable, so {effect}."
        )
    return warnings
