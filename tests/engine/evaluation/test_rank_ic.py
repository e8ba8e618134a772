import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.run_evaluation import evaluate_predictions
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()


def test_rank_ic_is_the_spearman_correlation_and_tradable_rank_ic_lags_one_day():
    table = build_predictions(150, 10, signal=0.3, pooled=True)
    # One symbol is listed late.
    table = table[(table["symbol"] != "S003") | (table["date"] > "2015-03-01")]
    blend = table[table["model"] == "blend"]
    blend = blend.assign(next_return=blend.groupby("symbol")["actual_return"].shift(-1))
    ranking = evaluate_predictions(table, CONFIG).ranking
    rank_ic = ranking.by_model["blend"]
    for test, column in ((rank_ic.forecast, "actual_return"), (rank_ic.tests.against_zero, "next_return")):
        by_date = blend.dropna(subset=column).groupby("date")
        correlations = [stats.spearmanr(rows["score"], rows[column]).statistic for _, rows in by_date]
        assert test.mean == pytest.approx(np.mean(correlations))
        assert test.statistic == pytest.approx(stats.ttest_1samp(correlations, 0).statistic, rel=0.3)
    assert rank_ic.forecast.statistic > 5
    assert ranking.result == "no_evidence"
    assert evaluate_predictions(table, CONFIG.with_changes(target="open")).ranking.result == "beats_baseline"


def test_quantiles_are_ordered_from_the_lowest_scores_to_the_highest():
    table = build_predictions(120, 10, signal=0.5, pooled=True)
    blend = table[table["model"] == "blend"]
    quintiles = blend.groupby("date")["score"].transform(lambda scores: pd.qcut(scores, 5, labels=False))
    returns = [quantile.forecast_return for quantile in evaluate_predictions(table, CONFIG).ranking.quantiles]
    assert returns == pytest.approx(blend["actual_return"].groupby(quintiles).mean().tolist())


def test_tied_scores_have_no_rank_ic():
    table = build_predictions(150, 5, pooled=True)
    table.loc[table["model"] == "blend", "score"] = 0.25
    ranking = evaluate_predictions(table, CONFIG).ranking
    assert (ranking.by_model["blend"].is_tied, ranking.result, ranking.quantiles) == (True, "no_evidence", [])
    assert set(summarize_predictions(table, CONFIG)["ranking"]["models"]["blend"].values()) == {None}
