import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS
from stocktui.engine.evaluation.calibration import compute_reliability_bins
from stocktui.engine.evaluation.classification import compute_classification_report
from stocktui.engine.evaluation.metrics import compute_qlike_losses
from stocktui.engine.evaluation.relative_errors import compute_relative_errors
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions


def test_scores_agree_with_scikit_learn():
    table = build_predictions(signal=0.2)
    blend, baseline = (table[table["model"] == model] for model in ("blend", "frequency"))
    returns, close = blend["actual_return"], blend["actual_close"]
    labels = np.digitize(returns, [-0.03, 0, 0.03])
    probabilities = blend[CLASS_PROBABILITY_COLUMNS].to_numpy()
    compute_rmse = sklearn_metrics.root_mean_squared_error
    log_loss = sklearn_metrics.log_loss(labels, probabilities)
    baseline_deviance, model_deviance = (
        sklearn_metrics.mean_gamma_deviance(returns**2, rows["sigma"] ** 2) for rows in (baseline, blend)
    )
    expected = {
        "rmse": compute_rmse(close, blend["pred_close"]),
        "rmse_ratio": compute_rmse(close, blend["pred_close"]) / compute_rmse(close, close / (1 + returns)),
        "mape_pct": 100 * sklearn_metrics.mean_absolute_percentage_error(close, blend["pred_close"]),
        "return_rmse": compute_rmse(returns, blend["pred_return"]),
        "r2": 1 - ((returns - blend["pred_return"]) ** 2).sum() / (returns**2).sum(),
        "accuracy": sklearn_metrics.accuracy_score(returns >= 0, blend["p_up"] >= 0.5),
        "direction_log_loss": sklearn_metrics.log_loss(returns >= 0, blend["p_up"]),
        "accuracy_4": sklearn_metrics.accuracy_score(labels, probabilities.argmax(axis=1)),
        "log_loss": log_loss,
        "log_loss_saved": 1
        - log_loss / sklearn_metrics.log_loss(labels, baseline[CLASS_PROBABILITY_COLUMNS]),
        "qlike_saved": (baseline_deviance - model_deviance) / 2,
        "coverage": close.between(blend["close_lo"], blend["close_hi"]).mean(),
    }
    # The summary is checked rather than `ModelScores`, so that the mapping to its keys is covered too.
    summary = summarize_predictions(table, RunConfig.from_settings())
    entries = {entry["model"]: entry for entry in summary["leaderboard"]}
    assert {key: entries["blend"][key] for key in expected} == pytest.approx(expected)
    assert summary["verdicts"]["close"]["estimate"] == pytest.approx(expected["r2"])
    assert summary["verdicts"]["classes"]["estimate"] == pytest.approx(expected["log_loss_saved"])
    assert entries["garch"]["rmse"] is None


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_precision_recall_and_f1_agree_with_scikit_learn(pairs):
    actual, predicted = zip(*pairs, strict=True)
    report = compute_classification_report(actual, predicted, "abcd")
    expected = sklearn_metrics.precision_recall_fscore_support(
        actual, predicted, labels=sorted(set(actual)), average="macro", zero_division=0
    )
    assert (report.macro_precision, report.macro_recall, report.macro_f1) == pytest.approx(expected[:3])
    assert report.confusion == sklearn_metrics.confusion_matrix(actual, predicted, labels=range(4)).tolist()


def test_qlike_is_finite_for_a_zero_return():
    assert compute_qlike_losses([0.0, 0.02], [0.01, 0.01]).mean() == pytest.approx(np.log(1e-4) + 2)


def test_reliability_bins_distinguish_calibrated_from_overconfident_probabilities():
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.3, 0.7, 50_000)
    outcomes = rng.random(50_000) < probabilities
    for calibrated_bin in compute_reliability_bins(outcomes, probabilities):
        assert calibrated_bin.observed_frequency == pytest.approx(calibrated_bin.mean_probability, abs=0.02)
    overconfident_bin = compute_reliability_bins(outcomes, 2 * probabilities - 0.5)[-1]
    assert overconfident_bin.mean_probability - overconfident_bin.observed_frequency > 0.15


def test_relative_errors_have_a_column_for_each_price_forecast():
    table = build_predictions(5)
    errors = compute_relative_errors(table)
    assert list(errors) == ["blend", "no-change"]
    assert errors["no-change"].tolist() == pytest.approx((1 / (1 + table["actual_return"][:5]) - 1).tolist())
