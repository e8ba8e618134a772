"""Factor statistics against pandas and NumPy calculations on small seeded panels."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.panel import Panel
from stocktui.engine.evaluation.factor_cross_section import CrossSectionAnalyser
from stocktui.engine.evaluation.factor_statistics import FactorInputs
from stocktui.engine.evaluation.factor_time_series import TimeSeriesAnalyser
from stocktui.engine.evaluation.factor_verdicts import (
    classify_factors,
    find_implausible_horizon,
    is_significant,
)

ROUND_TRIP_COST = 0.002


def generate_table(seed, day_count=120, symbol_count=20, missing_fraction=0.0):
    """Return rows by symbol and date, with a factor that is partly `known` and predicts `return_1`."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [range(symbol_count), pd.bdate_range("2020-10-01", periods=day_count)], names=["symbol", "date"]
    )
    table = pd.DataFrame(rng.normal(size=(len(index), 4)), index, ["known", "factor", "return_1", "return_5"])
    table["factor"] += table["known"]
    table["return_1"] = 0.01 * (table["return_1"] + 0.08 * table["factor"])
    table = table.mask(rng.random(table.shape) < missing_fraction)
    return table[rng.random(len(table)) >= missing_fraction].reset_index()


def compute_statistics(table, analyser_class=CrossSectionAnalyser, flagged_symbols=()):
    panel, _ = Panel.from_keys(table["symbol"], table["date"].to_numpy())
    inputs = FactorInputs(
        panel=panel,
        returns={1: table["return_1"].to_numpy(), 5: table["return_5"].to_numpy()},
        known_factors={"known": table["known"].to_numpy()},
        is_flagged=table["symbol"].isin(flagged_symbols).to_numpy(),
        blocked_sides=np.asarray(table.get("blocked_side", np.zeros(len(table))), np.int8),
        round_trip_costs=np.full(len(panel.dates), ROUND_TRIP_COST),
    )
    return analyser_class(inputs).compute_statistics(table["factor"].to_numpy())


def correlate_by_date(table, column, method):
    return table.groupby("date").apply(lambda day: day["factor"].corr(day[column], method))


@pytest.mark.parametrize("seed", range(2))
def test_correlations_match_pandas_with_ties_and_gaps(seed):
    table = generate_table(seed, day_count=80, missing_fraction=0.1)
    table["factor"] = table["factor"].round(1)
    statistics = compute_statistics(table)
    rank_ic = correlate_by_date(table, "return_1", "spearman")
    np.testing.assert_allclose(statistics.daily_rank_ic, rank_ic, atol=1e-12)
    np.testing.assert_allclose(statistics.daily_ic, correlate_by_date(table, "return_1", "pearson"))
    assert statistics.rank_ic.icir == pytest.approx(rank_ic.mean() / rank_ic.std())
    assert statistics.decay[5].test.mean == pytest.approx(
        correlate_by_date(table, "return_5", "spearman").mean()
    )
    by_year = {year: item.rank_ic.test.mean for year, item in statistics.by_year.items()}
    assert by_year == pytest.approx(rank_ic.groupby(rank_ic.index.year).mean().to_dict())
    assert statistics.coverage == table["factor"].notna().mean()


def test_quantiles_turnover_and_costs_match_pandas():
    table = generate_table(2)
    statistics = compute_statistics(table)
    table["quantile"] = table.groupby("date")["factor"].transform(pd.qcut, 5, labels=False)
    expected_returns = table.groupby("quantile")["return_1"].mean().tolist()
    assert statistics.quantile_returns == pytest.approx(expected_returns)
    assert statistics.spread == pytest.approx(expected_returns[-1] - expected_returns[0])
    quantiles = table.pivot(index="date", columns="symbol", values="quantile")
    weights = [quantiles.eq(quantile) / 4 for quantile in (0, 4)]
    purchases = sum(leg.diff().clip(lower=0).sum(axis=1) for leg in weights)
    assert statistics.turnover == pytest.approx(purchases[1:].mean() / 2)
    assert statistics.net_spread == pytest.approx(statistics.spread - purchases.mean() * ROUND_TRIP_COST)


def test_a_constant_order_has_no_turnover_and_a_constant_has_no_verdict():
    table = generate_table(3)
    assert compute_statistics(table.assign(factor=table["symbol"] * 1.0)).turnover == 0
    constant = compute_statistics(table.assign(factor=0.1))
    assert constant.is_constant
    assert classify_factors([constant], [False], 1, is_valid=True)[0].result == "no_evidence"


def test_the_markets_return_does_not_separate_the_quantiles_of_a_binary_factor():
    table = generate_table(4)
    market = table.groupby("date")["known"].transform("first")
    table = table.assign(factor=(table["factor"] + market > 0) * 1.0, return_1=0.01 * market)
    statistics = compute_statistics(table)
    assert np.ptp(statistics.quantile_returns) == pytest.approx(0)
    assert statistics.spread == pytest.approx(0)


def test_the_residual_matches_a_least_squares_fit():
    table = generate_table(5)
    ranks = table.groupby("date")[["known", "factor", "return_1"]].rank()
    expected = []
    for _, day in ranks.groupby(table["date"]):
        residual = day["factor"] - np.polyval(np.polyfit(day["known"], day["factor"], 1), day["known"])
        expected.append((residual.corr(day["return_1"]), day["known"].corr(day["factor"])))
    statistics = compute_statistics(table)
    actual = (statistics.residual.test.mean, statistics.correlations["known"])
    assert actual == pytest.approx(np.mean(expected, axis=0), abs=1e-5)
    assert compute_statistics(table.assign(factor=np.exp(table["known"]))).residual.test.mean == 0


def test_earlier_trials_withdraw_a_marginal_result():
    statistics = compute_statistics(generate_table(6))
    (verdict,) = classify_factors([statistics], [False], 1, is_valid=True)
    assert verdict.result == "significant"
    trial_count = int(0.06 / verdict.p_value)
    (later,) = classify_factors([statistics], [False], trial_count, is_valid=True)
    assert (later.result, later.adjusted_p_value) == (
        "no_evidence",
        pytest.approx(verdict.p_value * trial_count),
    )
    assert classify_factors([statistics], [False], 1, is_valid=False)[0].result == "no_evidence"


def test_a_result_must_hold_without_the_flagged_symbols():
    table = generate_table(7)
    table["factor"] = np.where(table["symbol"] < 3, 100 * table["return_1"], table["return_5"])
    statistics = compute_statistics(table, flagged_symbols=range(3))
    assert is_significant(statistics.rank_ic.test)
    assert classify_factors([statistics], [False], 1, is_valid=True)[0].result == "no_evidence"


def test_a_long_horizon_is_implausible_only_for_an_extra_column():
    table = generate_table(8, day_count=130)
    statistics = compute_statistics(table.assign(factor=table["return_5"]))
    assert find_implausible_horizon(statistics, reads_extra_columns=True) == 5
    assert find_implausible_horizon(statistics, reads_extra_columns=False) is None
    assert find_implausible_horizon(compute_statistics(table.assign(factor=-table["return_1"])), False) == 1


def test_one_symbol_gets_the_time_series_correlation():
    table = generate_table(9, day_count=400, symbol_count=1, missing_fraction=0.05)
    statistics = compute_statistics(table, TimeSeriesAnalyser)
    assert statistics.ic.test.mean == pytest.approx(table["factor"].corr(table["return_1"]))
    assert statistics.rank_ic.test.mean == pytest.approx(table["factor"].corr(table["return_1"], "spearman"))
    year = table[table["date"].dt.year == 2021]
    assert statistics.by_year[2021].ic == pytest.approx(year["factor"].corr(year["return_1"]))
    assert statistics.spread == pytest.approx(
        statistics.quantile_returns[-1] - statistics.quantile_returns[0]
    )


def test_the_price_of_a_random_walk_is_rarely_significant():
    table, rng = generate_table(10, day_count=500, symbol_count=1), np.random.default_rng(0)
    results = []
    for _ in range(100):
        returns = rng.normal(0, 0.01, len(table))
        table = table.assign(return_1=returns, factor=np.cumsum(returns) - returns)
        statistics = compute_statistics(table, TimeSeriesAnalyser)
        (verdict,) = classify_factors([statistics], [False], 1, is_valid=True)
        results.append((is_significant(statistics.rank_ic.test), verdict.result == "significant"))
    uncorrected_rate, corrected_rate = np.mean(results, axis=0)
    assert corrected_rate <= 0.08 < uncorrected_rate
