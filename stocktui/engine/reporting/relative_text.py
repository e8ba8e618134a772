"""A backtest's comparison with its index as sentences."""

from stocktui.engine.backtest.attribution import MIN_STYLE_MEMBER_COUNT
from stocktui.engine.backtest.market_index import ASSUMED_YIELD
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.relative import RelativeOutcome
from stocktui.engine.core.text import format_count
from stocktui.engine.reporting.backtest_text import (
    CONCLUSION_TEXTS,
    describe_missing_test,
    get_benchmark_label,
)

_CONCLUSION_TEXTS = {
    **CONCLUSION_TEXTS,
    "hindsight": "no evidence of skill, because the symbols were chosen with hindsight",
}


def get_index_label(outcome: BacktestOutcome, relative: RelativeOutcome) -> str:
    """Return the name of the benchmark against which the verdict is reached."""
    if not relative.index_name:
        return get_benchmark_label(outcome)
    return relative.index_name + (" with dividends" if relative.has_dividend_part else "")


def describe_relative(outcome: BacktestOutcome, relative: RelativeOutcome) -> str:
    """State the excess return without the omitted dividends, and whether it is significant."""
    net, label = relative.overall.net, get_index_label(outcome, relative)
    excess, conclusion = net.excess, relative.conclusion
    if conclusion == "no_trades":
        return f"The strategy never traded; {label} returned {net.benchmark_return:+.1%}."
    if reason := describe_missing_test(outcome, conclusion, excess.day_count):
        return (
            f"The strategy returned {net.total_return:+.1%} after costs, against {net.benchmark_return:+.1%} "
            f"for {label}; {reason}."
        )
    ratio = f", information ratio {net.information_ratio:.2f}" if net.tracking_error > 0 else ""
    text = (
        f"Against {label}, the excess return after costs is {excess.mean:+.1%} a year (90% interval "
        f"{excess.lower:+.1%} to {excess.upper:+.1%}{ratio}), which is {_CONCLUSION_TEXTS[conclusion]}."
    )
    trials = format_count(relative.trial_count, "trial")
    if conclusion != "better" or relative.trial_count == 1:
        return f"{text} These dates have had {trials}."
    if relative.survives_trials:
        return f"{text} It stays significant after a correction for {trials} on these dates."
    return f"{text} It is not significant after a correction for {trials} on these dates."


def list_relative_notes(relative: RelativeOutcome) -> list[str]:
    name, overall, notes = relative.index_name, relative.overall, []
    if name:
        notes.append(_describe_dividends(relative))
    if relative.uncovered_index_name:
        notes.append(
            f"{relative.uncovered_index_name} cannot be read for the days of the backtest, "
            "so it is not used. Name another source with --benchmark."
        )
    if relative.uncovered_day_count:
        first_date, last_date = relative.curves.index[[1, -1]]
        notes.append(
            f"The bars of {name} cover only {first_date:%Y-%m-%d} to {last_date:%Y-%m-%d}, so the comparison "
            f"omits {format_count(relative.uncovered_day_count, 'day')} of the backtest."
        )
    if relative.gap_day_count:
        notes.append(
            f"{name} has no bar on {format_count(relative.gap_day_count, 'day')}, on which it keeps its last "
            "close. That raises the tracking error."
        )
    if (
        relative.conclusion == "better"
        and not overall.parts["selection"].lower > -overall.parts["costs"].mean
    ):
        notes.append(
            "The selection part does not significantly exceed the costs, so the excess may come from "
            "exposure to the market or to styles."
        )
    return notes


def describe_attribution(relative: RelativeOutcome) -> str:
    text = (
        "The parts sum to the excess return. Selection is what the other parts do not explain, before costs. "
    )
    if "size" not in relative.overall.parts:
        return text + (
            f"Styles need at least {MIN_STYLE_MEMBER_COUNT} symbols, so here they count as selection. "
            "The market part includes the days spent in cash."
        )
    return text + (
        "Exposures are differences from the benchmark: in beta for the market, and in standard deviations "
        "for a style. Size is measured by traded value."
    )


def _describe_dividends(relative: RelativeOutcome) -> str:
    name = relative.index_name
    if relative.dividend_basis == "included":
        return f"{name} is taken to include dividends, so none are deducted. If not, set benchmark_yield."
    if relative.dividend_basis == "stated":
        return f"The dividends of {name} are those of benchmark_yield, and the verdict excludes them."
    amount = "as estimated from its members' dividends"
    if relative.dividend_basis == "assumed":
        amount = f"at an assumed {ASSUMED_YIELD:.0%} a year, because the run's bars do not show its dividends"
    return (
        f"{name} is taken to be a price index. The dividends that it omits are no skill, so the verdict "
        f"excludes them, {amount}. Set benchmark_yield to state them, or to 0 for a total-return index."
    )
