"""A fold's split and the preprocessing fitted on it, which all of the fold's stages share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from stocktui.engine.arrays import Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.pretrained_weights import PretrainedWeights
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.feature_scaler import FeatureScaler
from stocktui.engine.models.fold_split import FoldSplit
from stocktui.engine.models.predictor import PredictorLoader, load_tensorflow_predictor
from stocktui.engine.models.protocols import TrainingProtocol, select_protocol
from stocktui.engine.models.rank_labels import RankLabels
from stocktui.engine.models.targets import TargetEncoder
from stocktui.engine.models.volatility_baseline import VolatilityBaseline


@dataclass(frozen=True, eq=False)
class PreparedFold:
    """Everything here is fitted on training rows, unless the leakage option `fit_on_all_rows` is set."""

    table: FeatureTable
    config: RunConfig
    protocol: TrainingProtocol
    split: FoldSplit
    scaler: FeatureScaler
    pretrained_weights: PretrainedWeights | None = None
    load_predictor: PredictorLoader = load_tensorflow_predictor

    @classmethod
    def from_rows(cls, table: FeatureTable, train_rows: Rows, test_rows: Rows, config: RunConfig) -> Self:
        protocol = select_protocol(config)
        split = protocol.split_rows(table, train_rows, test_rows, config)
        scaler = protocol.scaler_class(table, split.scaling_rows)
        return cls(table, config, protocol, split, scaler)

    @cached_property
    def return_ranks(self) -> RankLabels:
        """The rank labels, which only the table of a pooled run has."""
        return RankLabels(self.table, self.split.train_rows)

    @cached_property
    def volatility_baseline(self) -> VolatilityBaseline:
        return VolatilityBaseline(
            self.table, self.protocol.select_baseline_rows(self.split.train_rows), self.scaler
        )

    @cached_property
    def target_encoder(self) -> TargetEncoder:
        return self.protocol.build_encoder(self.table, self.split, self.config, self.volatility_baseline)

    @cached_property
    def blend_validation(self) -> Self | None:
        """The fold for `split.blend_validation`. It shares the scaler, and fits its own target encoder."""
        inner_split = self.split.blend_validation
        return replace(self, split=inner_split) if inner_split else None
