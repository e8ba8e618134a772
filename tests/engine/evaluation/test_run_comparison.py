"""Significance tests between two runs' predictions."""

import numpy as np

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.run_comparison import compare_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()


def get_results(reference, candidate, **changes):
    differences = compare_predictions(reference, CONFIG, candidate, CONFIG.with_changes(**changes))
    return {target: difference.result for target, difference in differences.items()}


def test_a_real_difference_has_a_sign_and_identical_forecasts_are_the_same():
    accurate, noisy = build_predictions(), build_predictions(noise=0.5)
    assert get_results(noisy, accurate)["close"] == "better"
    assert get_results(accurate, noisy)["close"] == "worse"
    assert set(get_results(accurate, accurate).values()) == {"same"}
    assert get_results(noisy, accurate, score_end="2015-02-01")["close"] == "too_little_data"


def test_equally_good_models_rarely_differ_significantly():
    results = []
    for seed in range(60):
        table = build_predictions(200, seed=seed, noise=0.2, models=("blend", "rf"))
        results.append(get_results(table, table, models="rf")["close"])
    assert np.mean(np.array(results) == "noise") >= 0.88


def test_different_horizons_symbols_or_thresholds_are_not_comparable():
    table = build_predictions(150)
    assert set(get_results(table, table, horizon=5).values()) == {"not_comparable"}
    assert set(get_results(table, table.assign(symbol="OTHER")).values()) == {"not_comparable"}
    results = get_results(table, table, big_rise=0.02)
    assert (results["classes"], results["close"]) == ("not_comparable", "same")
