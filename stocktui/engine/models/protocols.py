"""The training protocols: returns (the default), a universe's ranking, and the papers' price levels.

A protocol chooses the split, the feature scaler, the targets and the hyper-parameters that depend on them.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.model_selection.pool import validate_pool_settings
from stocktui.engine.models.feature_scaler import FeatureScaler, MinMaxScaler, ZScoreScaler
from stocktui.engine.models.fold_split import FoldSplit, subsample_rows
from stocktui.engine.models.network_style import NetworkStyle
from stocktui.engine.models.rank_labels import RankLabels
from stocktui.engine.models.targets import PriceLevelEncoder, ReturnEncoder, TargetEncoder
from stocktui.engine.models.volatility_baseline import VolatilityBaseline

type EstimatorParams = dict[str, Any]

_MAX_UNIVERSE_BASELINE_ROWS = 200_000
# A standard regression forest has fully grown trees, whose splits consider every feature.
_STANDARD_FOREST_PARAMS: EstimatorParams = {"max_features": None, "min_samples_leaf": 1}


class TrainingProtocol(ABC):
    scaler_class: ClassVar[type[FeatureScaler]]
    network_style: ClassVar[NetworkStyle]
    #: Whether a network's outputs are rescaled on the validation rows.
    calibrates_networks: ClassVar[bool]
    svr_params: ClassVar[EstimatorParams]
    #: What the protocol changes in the `LightForest` that ranks features.
    ranking_forest_params: ClassVar[EstimatorParams] = {}

    def split_rows(
        self, table: FeatureTable, train_rows: Rows, test_rows: Rows, config: RunConfig
    ) -> FoldSplit:
        return FoldSplit.from_rows(table, train_rows, test_rows, config)

    def round_forecasts(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Return `forecasts` with the precision at which they are stored."""
        return forecasts

    def select_baseline_rows(self, train_rows: Rows) -> Rows:
        """Return the rows on which the volatility baseline is fitted."""
        return train_rows

    @abstractmethod
    def build_encoder(
        self, table: FeatureTable, split: FoldSplit, config: RunConfig, volatility: VolatilityBaseline
    ) -> TargetEncoder:
        """Return a fold's target encoder."""

    @abstractmethod
    def get_forest_params(self, row_count: int) -> EstimatorParams:
        """Return the tree parameters of a regression forest that is fitted on `row_count` rows."""

    @abstractmethod
    def get_cascade_params(self, row_count: int) -> EstimatorParams:
        """Return the parameters of a `CascadeForestClassifier` that is fitted on `row_count` rows."""


class ReturnProtocol(TrainingProtocol):
    """Forecast standardised returns. They are mostly noise, so every model is strongly regularised."""

    scaler_class = ZScoreScaler
    network_style = NetworkStyle(
        output_activation=None,
        # The latest day matters most, so the LSTM starts with a short memory.
        forget_gate_bias=-2,
        tcn_initial_gain=1.0,
        tcn_decay_per_day=0.5,
        # With Glorot initialisation the gradients are so small that training stops on a plateau.
        kernel_initializer="fan_in",
        starts_at_target_mean=False,
        # Consecutive windows overlap, so a fraction of them can supply all targets in an epoch.
        max_output_steps=8,
    )
    calibrates_networks = True
    svr_params: ClassVar[EstimatorParams] = {"C": 0.05, "epsilon": 0.7}

    def build_encoder(
        self, table: FeatureTable, split: FoldSplit, config: RunConfig, volatility: VolatilityBaseline
    ) -> TargetEncoder:
        return ReturnEncoder(volatility)

    def get_forest_params(self, row_count: int) -> EstimatorParams:
        return {"max_features": "sqrt", "min_samples_leaf": _compute_min_leaf_size(row_count)}

    def get_cascade_params(self, row_count: int) -> EstimatorParams:
        return {"min_samples_leaf": _compute_min_leaf_size(row_count), "scoring": "log_loss"}


class UniverseProtocol(ReturnProtocol):
    """Forecast standardised returns, and rank each session's members by their tradable return."""

    def build_encoder(
        self, table: FeatureTable, split: FoldSplit, config: RunConfig, volatility: VolatilityBaseline
    ) -> TargetEncoder:
        return ReturnEncoder(volatility, RankLabels(table, split.train_rows))

    def split_rows(
        self, table: FeatureTable, train_rows: Rows, test_rows: Rows, config: RunConfig
    ) -> FoldSplit:
        return FoldSplit.from_universe_rows(table, train_rows, test_rows, config)

    def round_forecasts(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Keep single precision, which halves the compressed size of millions of forecasts."""
        return forecasts.astype(np.float32).astype(float)

    def select_baseline_rows(self, train_rows: Rows) -> Rows:
        return subsample_rows(train_rows, _MAX_UNIVERSE_BASELINE_ROWS)


class PriceLevelProtocol(TrainingProtocol):
    """Forecast min-max scaled closes with fully grown trees and a ReLU output, as the papers do."""

    scaler_class = MinMaxScaler
    network_style = NetworkStyle(
        output_activation="relu",
        forget_gate_bias=1,
        # A price level should pass through unchanged, so the residual blocks start near the identity.
        tcn_initial_gain=0.3,
        tcn_decay_per_day=None,
        kernel_initializer="glorot",
        # A positive initial output keeps the ReLU active.
        starts_at_target_mean=True,
    )
    calibrates_networks = False
    svr_params: ClassVar[EstimatorParams] = {"C": 1, "epsilon": 0.01}
    # Sampled features would spread the importance over all correlated price levels.
    ranking_forest_params = _STANDARD_FOREST_PARAMS

    def build_encoder(
        self, table: FeatureTable, split: FoldSplit, config: RunConfig, volatility: VolatilityBaseline
    ) -> TargetEncoder:
        return PriceLevelEncoder(
            table.get_metadata_column("close", split.scaling_rows), config.class_thresholds
        )

    def get_forest_params(self, row_count: int) -> EstimatorParams:
        return _STANDARD_FOREST_PARAMS

    def get_cascade_params(self, row_count: int) -> EstimatorParams:
        return {"min_samples_leaf": 1, "scoring": "accuracy"}


def select_protocol(config: RunConfig) -> TrainingProtocol:
    if config.pooled:
        validate_pool_settings(config)
        return UniverseProtocol()
    return PriceLevelProtocol() if config.price_levels else ReturnProtocol()


def _compute_min_leaf_size(row_count: int) -> int:
    """Return a `min_samples_leaf` at which a leaf's mean return is not dominated by noise."""
    typical_leaf_size = max(2, round(min(row_count / 8, 2.5 * np.sqrt(row_count))))
    return typical_leaf_size // 2 + 1
