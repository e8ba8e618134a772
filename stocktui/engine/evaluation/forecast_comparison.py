"""Test one model against one baseline on one target."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.metrics import compute_nanmean
from stocktui.engine.evaluation.result_types import Target
from stocktui.engine.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    MeanTestResult,
    run_bootstrap_test,
    run_mean_test,
    run_pesaran_timmermann_test,
)

# Losses that differ by at most this fraction differ by floating-point rounding alone.
_LOSS_TOLERANCE = 1e-9
# The timing test needs this many actual and predicted rises and falls per day of horizon to be reliable.
_MIN_ROWS_PER_DIRECTION = 10


@dataclass(frozen=True, kw_only=True)
class CloseDiagnostics:
    """The Clark-West test against the random walk, and the ratio of predicted to actual RMS return."""

    clark_west_statistic: float
    clark_west_p_value: float
    move_ratio: float


@dataclass(frozen=True, kw_only=True)
class DirectionDiagnostics:
    """The hit rate and its 90% confidence interval."""

    hit_rate: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True)
class ForecastComparison:
    """`gain` tests the daily baseline loss minus model loss: relative to the former for close and classes.

    `model_loss` and `baseline_loss` are means over the rows that both forecast.
    """

    model: str
    baseline: str
    target: Target
    model_loss: float
    baseline_loss: float
    gain: MeanTestResult
    diagnostics: CloseDiagnostics | DirectionDiagnostics | None = None


def compare_forecasts(
    aligned: AlignedPredictions, model: str, baseline: str, target: Target, level: float = SIGNIFICANCE_LEVEL
) -> ForecastComparison:
    """Test the loss difference between `baseline` and `model`, at `level` in each tail."""
    model_losses = aligned.compute_losses(model, target)
    baseline_losses = aligned.compute_losses(baseline, target)
    is_missing = np.isnan(model_losses + baseline_losses)
    model_losses = np.where(is_missing, np.nan, model_losses)
    baseline_losses = np.where(is_missing, np.nan, baseline_losses)
    row_gains = baseline_losses - model_losses
    is_tie = np.abs(row_gains) <= _LOSS_TOLERANCE * np.abs(baseline_losses)
    daily_gains = aligned.average_by_date(np.where(is_tie, 0, row_gains))
    if target in ("close", "classes"):
        daily_gains = daily_gains / (compute_nanmean(aligned.average_by_date(baseline_losses)) or 1)
    run_test = run_bootstrap_test if target in ("classes", "volatility") else run_mean_test
    return ForecastComparison(
        model=model,
        baseline=baseline,
        target=target,
        model_loss=compute_nanmean(model_losses),
        baseline_loss=compute_nanmean(baseline_losses),
        gain=run_test(daily_gains, aligned.horizon, level),
    )


def compare_with_baseline(
    aligned: AlignedPredictions, model: str, baseline: str, target: Target
) -> ForecastComparison:
    """Return `compare_forecasts` with diagnostics. A gain on direction must also pass the timing test."""
    comparison = compare_forecasts(aligned, model, baseline, target)
    gain = comparison.gain
    if gain.day_count and target == "close":
        return replace(comparison, diagnostics=_compute_close_diagnostics(aligned, model))
    if gain.day_count and target == "direction":
        statistic, p_value = _run_timing_test(aligned, aligned.get_predicted_directions(model))
        if p_value > gain.p_above:
            gain = replace(gain, statistic=statistic, p_above=p_value)
        return replace(comparison, gain=gain, diagnostics=_compute_direction_diagnostics(aligned, model))
    return comparison


def _compute_close_diagnostics(aligned: AlignedPredictions, model: str) -> CloseDiagnostics:
    forecast = aligned.get_column(model, "pred_return")
    # Against a forecast of 0, the Clark-West adjusted loss difference reduces to this product.
    clark_west = run_mean_test(aligned.average_by_date(2 * aligned.actual_return * forecast), aligned.horizon)
    actual_mean_square = compute_nanmean(np.square(aligned.actual_return))
    forecast_mean_square = compute_nanmean(np.square(forecast))
    return CloseDiagnostics(
        clark_west_statistic=clark_west.statistic,
        clark_west_p_value=clark_west.p_above,
        move_ratio=math.sqrt(forecast_mean_square / actual_mean_square) if actual_mean_square else math.nan,
    )


def _compute_direction_diagnostics(aligned: AlignedPredictions, model: str) -> DirectionDiagnostics:
    daily_hit_rates = aligned.average_by_date(1 - aligned.compute_losses(model, "direction"))
    test = run_bootstrap_test(daily_hit_rates, aligned.horizon)
    return DirectionDiagnostics(hit_rate=test.mean, lower=max(test.lower, 0), upper=min(test.upper, 1))


def _run_timing_test(aligned: AlignedPredictions, predicted_directions: Floats) -> tuple[float, float]:
    """Return the statistic and p-value of the Pesaran-Timmermann test.

    With overlapping horizons or several symbols, test the within-symbol covariance with a robust variance.
    """
    is_predicted = ~np.isnan(predicted_directions)
    actual_up, predicted_up = aligned.is_up[is_predicted], predicted_directions[is_predicted]
    min_count = min(actual_up.sum(), (1 - actual_up).sum(), predicted_up.sum(), (1 - predicted_up).sum())
    if min_count < _MIN_ROWS_PER_DIRECTION * aligned.horizon:
        return math.nan, 1.0
    symbol_indices = aligned.symbol_indices[is_predicted]
    if aligned.horizon == 1 and symbol_indices[0] == symbol_indices[-1]:
        return run_pesaran_timmermann_test(actual_up, predicted_up)
    symbol_indices = symbol_indices - symbol_indices[0]
    row_counts = np.maximum(np.bincount(symbol_indices), 1)
    actual_deviations, predicted_deviations = (
        values - (np.bincount(symbol_indices, values) / row_counts)[symbol_indices]
        for values in (actual_up, predicted_up)
    )
    products = np.full(len(aligned), np.nan)
    products[is_predicted] = actual_deviations * predicted_deviations
    test = run_mean_test(aligned.average_by_date(products), aligned.horizon)
    return test.statistic, test.p_above
