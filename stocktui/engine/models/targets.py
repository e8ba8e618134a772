"""Encoding of labels as training targets, and decoding of model outputs as forecasts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.core.return_classes import classify_returns
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.forecast import CLASS_COUNT, build_forecast, compute_up_probability
from stocktui.engine.models.rank_labels import RankLabels
from stocktui.engine.models.volatility_baseline import VolatilityBaseline

type ClassLabels = NDArray[np.int64]

#: Standardised targets and outputs are clipped to this magnitude.
MAX_STANDARDISED_TARGET = 4
# The class thresholds of a return that is expressed in baseline sigmas.
_SIGMA_THRESHOLDS = (-1.0, 1.0)
_MIN_MEAN_RETURN = -0.99
_UP_PROBABILITY_RANGE = (0.01, 0.99)


class TargetEncoder(ABC):
    """Converts between a table's labels and what regressors and classifiers learn."""

    #: The name of each column of `encode`.
    target_names: tuple[str, ...]

    @abstractmethod
    def encode(self, table: FeatureTable, rows: Rows) -> Floats32:
        """Return the regression targets of `rows`."""

    @abstractmethod
    def decode(
        self, table: FeatureTable, rows: Rows, predict_targets: Callable[[Rows], Floats]
    ) -> pd.DataFrame:
        """Return the forecast for `rows` of the regressor whose outputs `predict_targets` returns."""

    @abstractmethod
    def encode_classes(self, table: FeatureTable, rows: Rows) -> ClassLabels:
        """Return the classification targets of `rows`."""

    @abstractmethod
    def decode_classes(
        self, table: FeatureTable, rows: Rows, probabilities: Floats, class_frequencies: Floats, mean: Floats
    ) -> pd.DataFrame:
        """Return a forecast from a classifier's `probabilities` and a regressor's `mean` return.

        `class_frequencies` are those of `encode_classes` on the training rows.
        """

    @abstractmethod
    def compute_signals(self, outputs: Floats, predict_previous: Callable[[], Floats]) -> list[NDArray[Any]]:
        """Return the input columns that a stacked classifier takes from a regressor's `outputs`.

        `predict_previous` returns the regressor's outputs for the preceding rows.
        """


class ReturnEncoder(TargetEncoder):
    """Targets with a standard deviation near 1, for which an output of 0 is the baseline forecast.

    - `mean`: the return divided by the baseline sigma.
    - `size`: the standardised error of the baseline's log variance.
    - `up`: the direction minus its unconditional probability.
    - `rank`: the tradable return's rank among the members of its session, if `return_ranks` is given.

    The classes are in baseline sigmas, so that a classifier does not have to learn volatility again.
    """

    def __init__(self, volatility: VolatilityBaseline, return_ranks: RankLabels | None = None) -> None:
        self._volatility = volatility
        self._return_ranks = return_ranks
        self.target_names = ("mean", "size", "up", "rank") if return_ranks else ("mean", "size", "up")

    def encode(self, table: FeatureTable, rows: Rows) -> Floats32:
        volatility = self._volatility
        returns = table.get_metadata_column("actual_return", rows)
        log_variance = table.get_metadata_column("log_variance", rows)
        columns = [
            returns / volatility.predict_sigma(table, rows),
            (log_variance - volatility.predict_log_variance(table, rows)) / volatility.residual_std,
            2 * ((returns >= 0) - volatility.shape.up_probability),
        ]
        if self._return_ranks:
            columns.append(self._return_ranks.get_ranks(rows).astype(float))
        targets = np.column_stack(columns).clip(-MAX_STANDARDISED_TARGET, MAX_STANDARDISED_TARGET)
        return targets.astype(np.float32)

    def decode(
        self, table: FeatureTable, rows: Rows, predict_targets: Callable[[Rows], Floats]
    ) -> pd.DataFrame:
        volatility = self._volatility
        outputs = predict_targets(rows).clip(-MAX_STANDARDISED_TARGET, MAX_STANDARDISED_TARGET)
        estimates = dict(zip(self.target_names, outputs.T, strict=True))
        baseline_sigma = volatility.predict_sigma(table, rows)
        return build_forecast(
            rows,
            mean=np.maximum(estimates["mean"] * baseline_sigma, _MIN_MEAN_RETURN),
            sigma=baseline_sigma * np.exp(estimates["size"] * volatility.residual_std / 2),
            up=(volatility.shape.up_probability + estimates["up"] / 2).clip(*_UP_PROBABILITY_RANGE),
            score=estimates.get("rank", np.nan),
        )

    def encode_classes(self, table: FeatureTable, rows: Rows) -> ClassLabels:
        return classify_returns(self.encode(table, rows)[:, 0], _SIGMA_THRESHOLDS)

    def decode_classes(
        self, table: FeatureTable, rows: Rows, probabilities: Floats, class_frequencies: Floats, mean: Floats
    ) -> pd.DataFrame:
        implied_sigma = self._infer_sigma(probabilities)
        unconditional_sigma = self._infer_sigma(class_frequencies[None])
        sigma = self._volatility.predict_sigma(table, rows) * implied_sigma / unconditional_sigma
        return build_forecast(rows, mean=mean, sigma=sigma, up=compute_up_probability(probabilities))

    def estimate_size_and_direction(self, probabilities: Floats, class_frequencies: Floats) -> Floats:
        """Return the estimates of the targets `size` and `up` that a classifier's `probabilities` imply."""
        sigma_ratio = self._infer_sigma(probabilities) / self._infer_sigma(class_frequencies[None])
        direction = compute_up_probability(probabilities) - self._volatility.shape.up_probability
        return 2 * np.column_stack([np.log(sigma_ratio) / self._volatility.residual_std, direction])

    def compute_signals(self, outputs: Floats, predict_previous: Callable[[], Floats]) -> list[NDArray[Any]]:
        return [classify_returns(outputs[:, 0], _SIGMA_THRESHOLDS), *outputs.T]

    def _infer_sigma(self, probabilities: Floats) -> Floats:
        tail_probability = probabilities[:, 0] + probabilities[:, -1]
        return self._volatility.shape.infer_sigma(tail_probability, _SIGMA_THRESHOLDS)


class PriceLevelEncoder(TargetEncoder):
    """The papers' target: the future close, min-max scaled by `training_closes`."""

    target_names = ("level",)

    def __init__(self, training_closes: Floats, class_thresholds: tuple[float, float]) -> None:
        self._min_close = training_closes.min()
        self._close_range = np.ptp(training_closes) or 1.0
        self._class_thresholds = class_thresholds

    def encode(self, table: FeatureTable, rows: Rows) -> Floats32:
        returns = table.get_metadata_column("actual_return", rows)
        future_closes = table.get_metadata_column("close", rows) * (1 + returns)
        return ((future_closes - self._min_close) / self._close_range).astype(np.float32)[:, None]

    def decode(
        self, table: FeatureTable, rows: Rows, predict_targets: Callable[[Rows], Floats]
    ) -> pd.DataFrame:
        outputs = predict_targets(rows)
        classes = self._classify_changes(outputs, predict_targets(table.get_previous_rows(rows)))
        mean = self._decode_closes(outputs) / table.get_metadata_column("close", rows) - 1
        return build_forecast(rows, np.eye(CLASS_COUNT)[classes], mean=mean)

    def encode_classes(self, table: FeatureTable, rows: Rows) -> ClassLabels:
        return classify_returns(table.get_metadata_column("actual_return", rows), self._class_thresholds)

    def decode_classes(
        self, table: FeatureTable, rows: Rows, probabilities: Floats, class_frequencies: Floats, mean: Floats
    ) -> pd.DataFrame:
        return build_forecast(rows, probabilities, mean=mean)

    def compute_signals(self, outputs: Floats, predict_previous: Callable[[], Floats]) -> list[NDArray[Any]]:
        return [self._classify_changes(outputs, predict_previous())]

    def _decode_closes(self, outputs: Floats) -> Floats:
        return self._min_close + self._close_range * outputs.ravel().astype(float)

    def _classify_changes(self, outputs: Floats, previous_outputs: Floats) -> ClassLabels:
        """Return the second paper's signal: the class of the change between consecutive predicted closes."""
        changes = self._decode_closes(outputs) / self._decode_closes(previous_outputs) - 1
        return classify_returns(changes, self._class_thresholds)
