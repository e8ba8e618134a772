import math

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS
from stocktui.engine.evaluation.run_evaluation import evaluate_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()


def compute_verdicts(table, config=CONFIG):
    return evaluate_predictions(table, config).primary_verdicts


def test_true_skill_is_detected_and_a_high_hit_rate_is_flagged_as_leakage():
    evaluation = evaluate_predictions(build_predictions(1000, signal=0.3), CONFIG)
    verdicts = evaluation.primary_verdicts
    assert [verdict.result for verdict in verdicts.values()] == ["beats_baseline"] * 4
    assert verdicts["direction"].is_suspected_leakage
    assert evaluation.suspected_leakage_models == ["blend"]
    assert verdicts["close"].diagnostics.clark_west_statistic > verdicts["close"].gain.statistic
    assert list(verdicts["volatility"].gains_by_baseline) == ["har", "garch", "frequency"]
    assert verdicts["classes"].gains_by_baseline["har"].mean > 0


def test_small_mape_on_a_random_walk_is_flagged_as_near_naive():
    evaluation = evaluate_predictions(build_predictions(), CONFIG)
    verdict = evaluation.primary_verdicts["close"]
    assert evaluation.scores["blend"].price_mape_pct < 2
    assert (verdict.result, verdict.is_near_naive) == ("no_evidence", True)


def test_noisy_forecast_is_worse_than_the_baseline():
    verdict = compute_verdicts(build_predictions(noise=0.5))["close"]
    assert (verdict.result, verdict.is_near_naive) == ("worse", False)


def test_market_timing_with_a_lower_hit_rate_is_worse():
    table = build_predictions(2000, signal=0.3)
    table["actual_return"] += 0.015
    table.loc[table["model"] == "frequency", "p_up"] = 0.8
    assert compute_verdicts(table)["direction"].result == "worse"


def test_direction_win_requires_a_significant_excess_hit_rate():
    signals = np.linspace(0.04, 0.3, 14)
    verdicts = [compute_verdicts(build_predictions(1000, signal=signal))["direction"] for signal in signals]
    wins = [verdict for verdict in verdicts if verdict.result == "beats_baseline"]
    assert 0 < len(wins) < len(verdicts)
    assert all(verdict.gain.lower > 0 for verdict in wins)


@pytest.mark.parametrize(("day_count", "horizon", "required_day_count"), [(60, 1, 100), (400, 20, 500)])
def test_too_little_data_reports_the_required_day_count(day_count, horizon, required_day_count):
    verdicts = compute_verdicts(build_predictions(day_count, signal=1), CONFIG.with_changes(horizon=horizon))
    for verdict in verdicts.values():
        assert (verdict.result, verdict.required_day_count) == ("too_little_data", required_day_count)


def test_hard_labels_and_missing_sigma_count_as_no_forecast():
    table = build_predictions()
    is_blend = table["model"] == "blend"
    table.loc[is_blend, CLASS_PROBABILITY_COLUMNS] = [0.0, 0.0, 1.0, 0.0]
    table.loc[is_blend, "sigma"] = np.nan
    evaluation = evaluate_predictions(table, CONFIG)
    verdicts = evaluation.primary_verdicts
    assert [target for target in verdicts if not verdicts[target].has_forecast] == ["classes", "volatility"]
    assert math.isnan(evaluation.scores["blend"].class_log_loss)
    assert evaluation.scores["blend"].class_accuracy > 0.3


def test_duplicating_a_symbol_does_not_increase_significance():
    table = build_predictions(signal=0.1)
    single = compute_verdicts(table)
    duplicated = compute_verdicts(pd.concat([table.assign(symbol=symbol) for symbol in "ABCDE"]))
    for target in ("close", "classes", "volatility"):
        assert duplicated[target].gain.p_above == pytest.approx(single[target].gain.p_above)
    assert duplicated["direction"].gain.statistic == pytest.approx(
        single["direction"].gain.statistic, rel=0.15
    )


def test_p_values_of_symbols_and_other_models_are_holm_adjusted():
    other_models = ("rf", "svr", "tcn")
    table = build_predictions(300, 12, signal=0.1, models=("blend", *other_models))
    evaluation = evaluate_predictions(table, CONFIG)

    unadjusted = [compute_verdicts(rows)["close"].gain.p_above for _, rows in table.groupby("symbol")]
    adjusted = [verdicts["close"].gain.p_above for verdicts in evaluation.symbol_verdicts.values()]
    assert min(adjusted) == pytest.approx(min(1, 12 * min(unadjusted)))

    unadjusted = [
        compute_verdicts(table, CONFIG.with_changes(models=model))["close"].gain.p_above
        for model in other_models
    ]
    adjusted = [evaluation.model_verdicts[model]["close"].gain.p_above for model in other_models]
    assert min(adjusted) == pytest.approx(3 * min(unadjusted))


def test_narrow_prediction_interval_is_flagged():
    table = build_predictions()
    assert evaluate_predictions(table, CONFIG).deficient_coverage is None
    table["close_lo"] = table["pred_close"]
    blend = table[table["model"] == "blend"]
    expected = blend["actual_close"].between(blend["close_lo"], blend["close_hi"]).mean()
    assert evaluate_predictions(table, CONFIG).deficient_coverage == pytest.approx(expected)
