"""Confusion matrices, precision, recall and F1 for the direction and the four return classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stocktui.engine.arrays import Floats
from stocktui.engine.core.prediction_schema import CLASS_NAMES
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.result_types import Target

_DIRECTION_NAMES = ("down", "up")


@dataclass(frozen=True, kw_only=True)
class ClassScores:
    """`precision` is None if the class was never predicted, and `recall` and `f1` if it never occurred."""

    precision: float | None
    recall: float | None
    f1: float | None
    support: int


@dataclass(frozen=True, kw_only=True)
class ClassificationReport:
    """`confusion` has a row per actual class and a column per predicted class.

    The macro averages cover the classes that occurred. One that was never predicted has a precision of 0.
    """

    confusion: list[list[int]]
    accuracy: float
    per_class: dict[str, ClassScores]
    macro_precision: float
    macro_recall: float
    macro_f1: float


def evaluate_classification(aligned: AlignedPredictions, model: str) -> dict[Target, ClassificationReport]:
    """Return a report on "direction" and on "classes", each only if `model` predicts it."""
    tasks: dict[Target, tuple[np.ndarray, Floats, Sequence[str]]] = {
        "direction": (aligned.is_up, aligned.get_predicted_directions(model), _DIRECTION_NAMES),
        "classes": (aligned.class_labels, get_predicted_classes(aligned, model), CLASS_NAMES),
    }
    return {
        target: compute_classification_report(actual[is_predicted], predicted[is_predicted], class_names)
        for target, (actual, predicted, class_names) in tasks.items()
        if (is_predicted := ~np.isnan(predicted)).any()
    }


def get_predicted_classes(aligned: AlignedPredictions, model: str) -> Floats:
    """Return the index of each row's most probable class, or NaN where `model` has no probabilities."""
    probabilities = aligned.get_class_probabilities(model)
    return np.where(np.isnan(probabilities[:, 0]), np.nan, probabilities.argmax(axis=1))


def compute_classification_report(
    actual_labels: ArrayLike, predicted_labels: ArrayLike, class_names: Sequence[str]
) -> ClassificationReport:
    """Return the report for labels that are indices into `class_names`."""
    class_count = len(class_names)
    cells = np.asarray(actual_labels, int) * class_count + np.asarray(predicted_labels, int)
    confusion = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
    per_class = {
        name: _compute_class_scores(
            correct_count=int(confusion[index, index]),
            actual_count=int(confusion[index].sum()),
            predicted_count=int(confusion[:, index].sum()),
        )
        for index, name in enumerate(class_names)
    }
    supported = [scores for scores in per_class.values() if scores.support]
    return ClassificationReport(
        confusion=confusion.tolist(),
        accuracy=float(confusion.trace() / confusion.sum()),
        per_class=per_class,
        macro_precision=sum(scores.precision or 0 for scores in supported) / len(supported),
        macro_recall=sum(scores.recall or 0 for scores in supported) / len(supported),
        macro_f1=sum(scores.f1 or 0 for scores in supported) / len(supported),
    )


def _compute_class_scores(*, correct_count: int, actual_count: int, predicted_count: int) -> ClassScores:
    return ClassScores(
        precision=correct_count / predicted_count if predicted_count else None,
        recall=correct_count / actual_count if actual_count else None,
        f1=2 * correct_count / (predicted_count + actual_count) if actual_count else None,
        support=actual_count,
    )
