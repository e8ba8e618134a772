"""Reliability diagrams: forecast probabilities against observed frequencies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stocktui.engine.core.prediction_schema import CLASS_NAMES
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions

_MAX_BIN_COUNT = 10
_ROWS_PER_BIN = 50


@dataclass(frozen=True, kw_only=True)
class ReliabilityBin:
    mean_probability: float
    observed_frequency: float
    row_count: int


def evaluate_calibration(aligned: AlignedPredictions, model: str) -> dict[str, list[ReliabilityBin]]:
    """Return the bins of each event that `model` forecasts: "up", "big_move", "big_fall" and "big_rise"."""
    p_big_fall, p_big_rise = aligned.get_column(model, "p_big_fall"), aligned.get_column(model, "p_big_rise")
    is_big_fall = aligned.class_labels == CLASS_NAMES.index("big_fall")
    is_big_rise = aligned.class_labels == CLASS_NAMES.index("big_rise")
    events = {
        "up": (aligned.is_up, aligned.get_column(model, "p_up")),
        "big_move": (is_big_fall | is_big_rise, p_big_fall + p_big_rise),
        "big_fall": (is_big_fall, p_big_fall),
        "big_rise": (is_big_rise, p_big_rise),
    }
    bins_by_event = {}
    for event, (outcomes, probabilities) in events.items():
        is_forecast = ~np.isnan(probabilities)
        if is_forecast.any():
            bin_count = min(_MAX_BIN_COUNT, 1 + int(is_forecast.sum()) // _ROWS_PER_BIN)
            bins_by_event[event] = compute_reliability_bins(
                outcomes[is_forecast], probabilities[is_forecast], bin_count
            )
    return bins_by_event


def compute_reliability_bins(
    outcomes: ArrayLike, probabilities: ArrayLike, bin_count: int = _MAX_BIN_COUNT
) -> list[ReliabilityBin]:
    """Group binary `outcomes` by quantile of `probabilities`, into at most `bin_count` non-empty bins."""
    probabilities = np.asarray(probabilities, float)
    edges = np.unique(np.quantile(probabilities, np.linspace(0, 1, bin_count + 1)[1:-1]))
    bin_indices = np.searchsorted(edges, probabilities)
    totals = zip(
        np.bincount(bin_indices).tolist(),
        np.bincount(bin_indices, probabilities).tolist(),
        np.bincount(bin_indices, np.asarray(outcomes, float)).tolist(),
        strict=True,
    )
    return [
        ReliabilityBin(
            mean_probability=probability_sum / row_count,
            observed_frequency=outcome_sum / row_count,
            row_count=row_count,
        )
        for row_count, probability_sum, outcome_sum in totals
        if row_count
    ]
