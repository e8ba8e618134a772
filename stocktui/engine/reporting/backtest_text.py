"""A backtest's outcome and caveats as sentences."""

from stocktui.engine.backtest.caveats import DataCaveat
from stocktui.engine.backtest.corporate_actions import MAX_ASSUMED_DIVIDEND
from stocktui.engine.backtest.history import LONG_HALT_SESSION_COUNT
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.evaluation.significance import get_min_test_days
from stocktui.engine.portfolio.selection import PORTFOLIO_STRATEGIES
from stocktui.engine.reporting.result_labels import INVALID_REASON_CLAUSES
from stocktui.engine.reporting.validity_text import list_validity_warnings

_MIN_EXPECTED_EXPOSURE = 0.9
CONCLUSION_TEXTS = {
    "better": "significantly better",
    "worse": "significantly worse",
    "inconclusive": "inconclusive, because unknown returns could outweigh it",
    "not_significant": "not significant",
}
_CAVEAT_TEXTS = {
    DataCaveat.NO_MARKET_RULES: "proportional costs and fractional shares, with no A-share rules",
    DataCaveat.UNKNOWN_ST_STATUS: (
        "ST status is unknown, so the wider limit is assumed; a column is_st gives it"
    ),
    DataCaveat.ADJUSTED_PRICES: (
        "prices are adjusted, so lots and limits are approximate, and dividends untaxed"
    ),
    DataCaveat.MISSING_OPEN: "the open is missing, so orders fill at the next close",
    DataCaveat.ASSUMED_DIVIDENDS: (
        f"the source lists no dividends, so a fall of pre_close by under {MAX_ASSUMED_DIVIDEND:.0%} "
        "is assumed to be a cash dividend, and any other change a split"
    ),
    DataCaveat.BARS_END_EARLY: (
        "bars end early, so a position keeps its last close, which overstates its value after a delisting"
    ),
    DataCaveat.NO_VOLUME: "the source has no volume, so fills have no volume limit and no price impact",
    DataCaveat.ASSUMED_VOLUME_UNIT: "volume is assumed to be in shares; for lots, set volume_unit=100",
}


def get_strategy_label(outcome: BacktestOutcome) -> str:
    if outcome.drop_count:
        return f"top-{outcome.top_k}, drop {outcome.drop_count}"
    return f"top-{outcome.top_k}" if outcome.strategy == "top-k" else outcome.strategy


def get_benchmark_label(outcome: BacktestOutcome) -> str:
    return "equal weights" if outcome.strategy in PORTFOLIO_STRATEGIES else "buy-and-hold"


def describe_missing_test(outcome: BacktestOutcome, conclusion: str, day_count: int) -> str:
    """Return a clause on why `day_count` days give no significance test, or "" if `conclusion` is one's."""
    if conclusion == "invalid":
        return f"that shows no skill, because {INVALID_REASON_CLAUSES[outcome.invalid_reason]}"
    if conclusion == "too_little_data":
        return f"a significance test needs at least {get_min_test_days(1)} days, not {day_count}"
    return ""


def describe_backtest(outcome: BacktestOutcome, *, with_test: bool = True) -> str:
    """State both returns and, `with_test`, whether their daily difference is statistically significant."""
    test, benchmark = outcome.benchmark_test, get_benchmark_label(outcome)
    benchmark_return = outcome.benchmark_statistics.total_return
    bound = ""
    if test.max_benchmark_return is not None:
        bound = f" (up to {test.max_benchmark_return:+.1%} allowing for unknown returns)"
    if test.conclusion == "no_trades":
        return f"The strategy never traded; {benchmark} returned {benchmark_return:+.1%}{bound}."
    returns = (
        f"The strategy returned {outcome.statistics.total_return:+.1%} after costs, "
        f"against {benchmark_return:+.1%} for {benchmark}{bound}"
    )
    if not with_test:
        return f"{returns}."
    excess = test.excess_return
    if reason := describe_missing_test(outcome, test.conclusion, excess.day_count):
        return f"{returns}; {reason}."
    return (
        f"{returns}: a mean excess return of {excess.mean:+.1%} a year "
        f"(90% interval {excess.lower:+.1%} to {excess.upper:+.1%}), "
        f"which is {CONCLUSION_TEXTS[test.conclusion]}."
    )


def list_backtest_notes(outcome: BacktestOutcome) -> list[str]:
    """Return one sentence for each warning or caveat that applies to `outcome`."""
    symbol_count = len(outcome.symbols)
    notes = []
    if outcome.strategy == "top-k" and outcome.top_k >= symbol_count:
        notes.append(f"top_k is {outcome.top_k}, so all {symbol_count} symbols are held: lower it.")
    notes += list_validity_warnings(outcome.validity, is_backtest=True)
    if outcome.unknown_returns:
        occurrences = format_list(
            f"{symbol} on {date} (quoted {quoted_return:+.1%})"
            for symbol, date, quoted_return in outcome.unknown_returns
        )
        notes.append(
            f"Unknown return for {occurrences}: a holder keeps a loss and is credited no gain, "
            "and the comparison with the benchmark assumes the worse case for the strategy."
        )
    for caveat, symbols in outcome.data_caveats.items():
        notes.append(f"{format_list(symbols)}: {_CAVEAT_TEXTS[caveat]}.")
    notes += _list_trading_notes(outcome)
    if outcome.stale_positions:
        positions = format_list(
            f"{symbol} (last bar {last_bar_date})" for symbol, last_bar_date, _ in outcome.stale_positions
        )
        min_return = outcome.statistics.total_return - outcome.stale_return
        notes.append(
            f"Held at the end, halted or delisted, and not saleable: {positions}. With no value "
            f"for them, the strategy's return is {min_return:+.1%}."
        )
    if symbol_count > 1 and not outcome.has_dated_universe:
        notes.append("Symbols chosen with hindsight carry survivorship bias, which inflates both curves.")
    if outcome.tied_day_count:
        notes.append(
            f"All scores are equal on {outcome.tied_day_count:,} of {len(outcome.curves) - 1:,} days, "
            "so the scores favour no symbol on those days."
        )
    if outcome.excluded_indices:
        notes.append(
            f"{format_list(outcome.excluded_indices)}: an index is neither traded nor in the benchmark."
        )
    return notes


def _list_trading_notes(outcome: BacktestOutcome) -> list[str]:
    history, notes = outcome.history, []
    if failures := history.solver_failures:
        dates = format_list(f"{signal_date} ({status})" for signal_date, status in failures)
        notes.append(
            f"The optimizer failed on {format_count(len(failures), 'day')}, on which the portfolio was held "
            f"and only former members were sold: {dates}."
        )
    if returns := list(outcome.start_day_returns.values()):
        notes.append(
            f"The result depends on the rebalance days: over {len(returns)} start days, the return runs from "
            f"{min(returns):+.1%} to {max(returns):+.1%}, with a mean of {sum(returns) / len(returns):+.1%}."
        )
    if outcome.strategy == "optimized" and outcome.statistics.exposure < _MIN_EXPECTED_EXPOSURE:
        notes.append(
            f"On average {1 - outcome.statistics.exposure:.0%} of equity stayed in cash, because of "
            "whole lots, max_weight, max_group_weight, max_volume_fraction or threshold."
        )
    if history.capped_order_count:
        notes.append(
            f"The day's volume cut {format_count(history.capped_order_count, 'order')} short "
            "(max_volume_fraction)."
        )
    if history.delistings:
        positions = format_list(f"{symbol} (last bar {date})" for symbol, date, _ in history.delistings)
        notes.append(
            "Treated as delisted while held, because their bars end, and written down by "
            f"{sum(entry.loss for entry in history.delistings):,.0f} in all (delisting_loss): {positions}."
        )
    if history.long_halts:
        positions = format_list(
            f"{halt.symbol} ({halt.session_count} sessions after {halt.last_bar_date}, "
            f"{halt.weight:.1%} of equity)"
            for halt in history.long_halts
        )
        notes.append(
            f"Held through a halt of {LONG_HALT_SESSION_COUNT} sessions or more, at the last close, which "
            f"understates the volatility: {positions}."
        )
    if outcome.ungrouped_symbols:
        notes.append(f"{format_list(outcome.ungrouped_symbols)}: not in groups, so no group limit applies.")
    return notes
