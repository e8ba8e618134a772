"""Test whether one backtest's returns differ significantly from another's."""

from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.statistics import DAYS_PER_YEAR
from stocktui.engine.evaluation.run_comparison import TWO_SIDED_TAIL_LEVEL, RunDifference, classify_difference
from stocktui.engine.evaluation.significance import get_min_test_days, run_mean_test


def compare_backtests(
    reference: BacktestOutcome, candidate: BacktestOutcome, comparison_count: int = 1
) -> RunDifference:
    """Test the annualised daily returns of `candidate` minus those of `reference`, on their common dates.

    The p-value is Bonferroni-adjusted for `comparison_count` comparisons.
    """
    differences = (candidate.curves["equity"].pct_change() - reference.curves["equity"].pct_change()).dropna()
    if len(differences) < 2:
        return RunDifference.from_incomparable("too_few_shared_days")
    calendar_day_count = (differences.index[-1] - differences.index[0]).days
    trading_days_per_year = (len(differences) - 1) / calendar_day_count * DAYS_PER_YEAR
    gain = run_mean_test(differences.to_numpy() * trading_days_per_year, level=TWO_SIDED_TAIL_LEVEL)
    return classify_difference(gain, get_min_test_days(1), comparison_count)
