"""The correction of a tuned run's wins."""

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions
from tests.engine.evaluation.universe_builders import UNIVERSE_CONFIG, build_universe_tables


def test_a_win_is_withdrawn_exactly_if_it_fails_the_bonferroni_correction():
    predictions, config = build_predictions(signal=0.2), RunConfig.from_settings()
    verdicts = summarize_predictions(predictions, config)["verdicts"]
    assert verdicts["close"]["result"] == "beats_baseline"
    max_count = int(0.05 / verdicts["close"]["p_value"])
    assert (
        summarize_predictions(predictions, config, search_trials={"close": max_count})["verdicts"] == verdicts
    )
    adjusted = summarize_predictions(predictions, config, search_trials={"close": max_count + 1})["verdicts"]
    assert adjusted["close"]["result"] == "no_evidence"
    assert "Bonferroni" in adjusted["close"]["text"]
    assert adjusted["direction"] == verdicts["direction"]


def test_a_ranking_win_is_withdrawn_after_enough_trials():
    predictions, tradable = build_universe_tables({"reversal": 0.03, "blend": 0.1}, day_count=200)
    rankings = [
        summarize_predictions(predictions, UNIVERSE_CONFIG, 1, (), tradable, {"ranking": count})["ranking"]
        for count in (1, 10**30)
    ]
    assert [ranking["result"] for ranking in rankings] == ["beats_baseline", "no_evidence"]
    assert rankings[1]["leaderboard"][0]["result"] == "no_evidence"
