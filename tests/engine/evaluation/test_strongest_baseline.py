import numpy as np
import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS
from stocktui.engine.evaluation.run_evaluation import evaluate_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()


def copy_forecast(table, source, destination, columns):
    values = table.loc[table["model"] == source, columns].to_numpy()
    table.loc[table["model"] == destination, columns] = values


def get_results(evaluation, target):
    """Return the distinct results on `target` of every model and every symbol."""
    all_verdicts = (*evaluation.model_verdicts.values(), *evaluation.symbol_verdicts.values())
    return {verdicts[target].result for verdicts in all_verdicts}


@pytest.mark.parametrize(
    ("target", "baseline", "columns"),
    [
        ("classes", "har", CLASS_PROBABILITY_COLUMNS),
        ("volatility", "garch", ["sigma"]),
        ("volatility", "frequency", ["sigma"]),
        ("direction", "har", ["p_up"]),
    ],
)
def test_tie_with_any_baseline_is_not_a_win(target, baseline, columns):
    table = build_predictions(1500, 2, signal=0.3, models=("blend", "rf"))
    assert get_results(evaluate_predictions(table, CONFIG), target) == {"beats_baseline"}
    for model in (baseline, "rf"):
        copy_forecast(table, "blend", model, columns)
    evaluation = evaluate_predictions(table, CONFIG)
    assert get_results(evaluation, target) == {"no_evidence"}
    assert evaluation.primary_verdicts[target].baseline == baseline


@pytest.mark.parametrize("symbol_count", [1, 5])
def test_forecasting_only_the_drift_is_not_a_win(symbol_count):
    table = build_predictions(1000, symbol_count, noise=0.01)
    is_trending = table["symbol"] == "S000"
    table.loc[is_trending, "actual_return"] += 0.01
    table.loc[is_trending & (table["model"] == "blend"), "pred_return"] += 0.01
    evaluation = evaluate_predictions(table, CONFIG)
    assert evaluation.scores["blend"].out_of_sample_r2 > 0.03
    assert "beats_baseline" not in get_results(evaluation, "close")
    assert evaluation.primary_verdicts["close"].baseline == "drift"


def test_direction_win_must_beat_the_majority_class():
    table = build_predictions(2000, signal=0.3)
    table["actual_return"] += 0.015
    table.loc[table["model"].isin(["frequency", "har"]), "p_up"] = 0.4
    verdict = evaluate_predictions(table, CONFIG).primary_verdicts["direction"]
    assert (verdict.result, verdict.baseline) == ("no_evidence", "majority")
    majority_rate = np.mean(table["actual_return"] >= 0)
    assert verdict.gain.mean == pytest.approx(verdict.diagnostics.hit_rate - majority_rate)
