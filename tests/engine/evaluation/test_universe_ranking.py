import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from stocktui.engine.evaluation.ranking_inputs import TRADABLE_RETURN_COLUMNS
from stocktui.engine.evaluation.significance import get_lag_count
from stocktui.engine.reporting.summary_tables import get_overall_result, list_verdicts
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions
from tests.engine.evaluation.universe_builders import UNIVERSE_CONFIG, build_universe_tables


def summarize_tables(predictions, tradable, distorted=(), **settings):
    return summarize_predictions(
        predictions, UNIVERSE_CONFIG.with_changes(**settings), 1, distorted, tradable
    )


def join_returns(predictions, tradable, model, column):
    rows = predictions[predictions["model"] == model].merge(tradable, on=["symbol", "date"])
    return rows.dropna(subset=column)


def compute_spearman_by_date(predictions, tradable, model, column="return_1"):
    by_date = join_returns(predictions, tradable, model, column).groupby("date")
    return pd.Series({day: stats.spearmanr(rows["score"], rows[column]).statistic for day, rows in by_date})


def fit_newey_west(series, horizon):
    lag_count = get_lag_count(len(series), horizon)
    model = sm.OLS(series.to_numpy(), np.ones(len(series)))
    return model.fit(cov_type="HAC", cov_kwds={"maxlags": lag_count, "use_correction": True})


def test_figures_match_scipy_and_statsmodels():
    predictions, tradable = build_universe_tables({"reversal": 0.03, "blend": 0.1}, day_count=200)
    ranking = summarize_tables(predictions, tradable)["ranking"]
    primary, baseline = ranking["leaderboard"]
    daily = compute_spearman_by_date(predictions, tradable, "blend")
    assert (ranking["rank_ic"], ranking["days"]) == (pytest.approx(daily.mean()), 200)
    assert ranking["rank_icir"] == pytest.approx(daily.mean() / daily.std())
    assert ranking["t_statistic"] == pytest.approx(fit_newey_west(daily, 1).tvalues[0])
    assert primary["daily"] == pytest.approx(daily.tolist(), abs=1e-4)
    assert ranking["dates"] == daily.index.strftime("%Y-%m-%d").tolist()
    by_year = daily.groupby(daily.index.year).mean().to_dict()
    assert {row["year"]: row["rank_ic"] for row in ranking["by_year"]} == pytest.approx(by_year)
    differences = daily - compute_spearman_by_date(predictions, tradable, "reversal")
    assert primary["over_baseline"]["estimate"] == pytest.approx(differences.mean())
    assert (baseline["model"], baseline["baseline"], baseline["result"]) == ("reversal", True, None)
    for row, (horizon, column) in zip(primary["by_horizon"], TRADABLE_RETURN_COLUMNS.items(), strict=True):
        series = compute_spearman_by_date(predictions, tradable, "blend", column)
        assert (row["horizon"], row["rank_ic"]) == (horizon, pytest.approx(series.mean()))
        # The Harvey-Leybourne-Newbold correction for overlap replaces statsmodels' n / (n - 1).
        correction = np.sqrt((201 - 2 * horizon + horizon * (horizon - 1) / 200) / 199)
        assert row["t_statistic"] == pytest.approx(fit_newey_west(series, horizon).tvalues[0] * correction)


def test_quantile_returns_weight_dates_equally():
    predictions, tradable = build_universe_tables({"blend": 0.1}, day_count=40)
    rows = join_returns(predictions, tradable, "blend", "return_1")
    by_date = rows.groupby("date")["score"]
    quantiles = np.floor(((by_date.rank() - 0.5) / by_date.transform("size") * 5).round(9))
    expected = rows["return_1"].groupby([quantiles, rows["date"]]).mean().groupby(level=0).mean()
    ranking = summarize_tables(predictions, tradable)["ranking"]
    assert ranking["leaderboard"][0]["quantile_returns"] == pytest.approx(expected.tolist())


def test_score_period_selects_the_dates():
    predictions, tradable = build_universe_tables({"blend": 0.1}, day_count=60)
    ranking = summarize_tables(predictions, tradable, score_start="2015-07-01", score_end="2015-07-31")[
        "ranking"
    ]
    expected = compute_spearman_by_date(predictions, tradable, "blend")["2015-07-01":"2015-07-31"]
    assert (ranking["rank_ic"], ranking["days"]) == (pytest.approx(expected.mean()), len(expected))
    assert summarize_tables(predictions, tradable, score_start="2030-01-01")["ranking"] is None


@pytest.mark.parametrize(
    ("signal", "baseline_signal", "expected"),
    [
        (0.12, 0.03, "beats_baseline"),
        (0.1, 0.1, "no_evidence"),
        (0.05, 0.14, "worse"),
        (0.0, -0.1, "no_evidence"),
        (-0.05, -0.14, "worse"),
    ],
)
def test_win_must_beat_zero_and_the_baseline(signal, baseline_signal, expected):
    summary = summarize_tables(*build_universe_tables({"blend": signal, "reversal": baseline_signal}))
    assert summary["ranking"]["result"] == get_overall_result(summary)[0] == expected
    assert not summary["ranking"]["likely_leak"]
    assert list_verdicts(summary)[0] is summary["ranking"]
    assert summary["symbols"] == {}


def test_random_scores_rarely_win():
    signals = {"blend": 0, "linear": 0, "boost": 0, "reversal": 0}
    rankings = [
        summarize_tables(*build_universe_tables(signals, 120, 12, seed))["ranking"] for seed in range(40)
    ]
    results = np.array([[entry["result"] for entry in ranking["leaderboard"]] for ranking in rankings])
    is_win = results == "beats_baseline"
    assert is_win[:, 0].mean() <= 0.05
    assert is_win[:, 1:].any(axis=1).mean() <= 0.05


def test_implausible_rank_ic_is_flagged_as_leakage():
    summary = summarize_tables(*build_universe_tables({"blend": 0.25, "reversal": 0}))
    assert summary["ranking"]["likely_leak"]
    assert get_overall_result(summary) == ("no_evidence", "suspected leakage")
    assert any("0.15" in warning for warning in summary["warnings"])


def test_distorted_symbols_stay_in_the_cross_section_and_do_not_void_a_win():
    predictions, tradable = build_universe_tables({"blend": 0.12, "reversal": 0})
    summary = summarize_tables(predictions, tradable, ["S000", "S001"])
    assert (summary["flaw"], summary["ranking"]["result"]) == ("", "beats_baseline")
    assert summary["ranking"]["rank_ic"] == summarize_tables(predictions, tradable)["ranking"]["rank_ic"]
    assert "S000" in summary["warnings"][0]
    majority = summarize_tables(predictions, tradable, [f"S{index:03}" for index in range(20)])
    assert (majority["flaw"], majority["ranking"]["result"]) == ("distorted", "no_evidence")


def test_ranking_win_that_rests_on_distorted_symbols_is_withdrawn():
    predictions, tradable = build_universe_tables({"blend": 0, "reversal": 0})
    distorted = ["S000", "S001", "S002"]
    future_returns = predictions.merge(tradable, how="left", on=["symbol", "date"])["return_1"].fillna(0)
    is_leaked = predictions["symbol"].isin(distorted) & (predictions["model"] == "blend")
    predictions.loc[is_leaked, "score"] = 50 * future_returns
    assert summarize_tables(predictions, tradable)["ranking"]["result"] == "beats_baseline"
    assert summarize_tables(predictions, tradable, distorted)["ranking"]["result"] == "no_evidence"


def test_forecast_win_that_rests_on_a_distorted_symbol_is_withdrawn():
    predictable = build_predictions(300, signal=2, seed=1, pooled=True).assign(symbol="BAD")
    predictions = pd.concat([build_predictions(300, 5, pooled=True), predictable], ignore_index=True)
    assert summarize_tables(predictions, None)["verdicts"]["close"]["result"] == "beats_baseline"
    summary = summarize_tables(predictions, None, ["BAD"])
    assert summary["verdicts"]["close"]["result"] != "beats_baseline"
    assert summary["verdicts"]["volatility"]["result"] == "beats_baseline"
    json.dumps(summary, allow_nan=False)
