"""Settings that control which models are trained, and how."""

import math
from datetime import date
from typing import Literal

from pydantic import Field, field_validator

from stocktui.engine.config.base import Settings

Preset = Literal["quick", "standard", "thorough"]

# The default class threshold for a horizon of one day, as a return.
_DAILY_BIG_MOVE = 0.03


class RunSettings(Settings):
    preset: Preset = Field(
        "standard",
        description="Preset that supplies the defaults for models, refits, feature elimination and networks",
    )
    models: tuple[str, ...] = Field(
        ("lstm-tcn", "lstm-rf", "lstm-rf-df", "linear", "boost", "blend"),
        min_length=1,
        description="Models to train, besides the baselines. The primary model is blend, or else the first",
    )
    model_params: tuple[str, ...] = Field(
        (), description="Parameters that a plug-in model declares, as MODEL.KEY=VALUE"
    )
    scheduler: str | None = Field(
        None, description="Address of a Dask scheduler; empty trains on this machine"
    )
    threads: int | None = Field(
        None, ge=1, description="Number of worker threads; empty uses all available cores"
    )
    cache_mb: int = Field(
        1024, ge=0, description="Size limit of the stage cache, in MB; 0 disables the cache"
    )

    @field_validator("models")
    @classmethod
    def _drop_duplicate_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))


class ForecastSettings(Settings):
    horizon: int = Field(1, ge=1, le=20, description="Forecast horizon, in trading days")
    target: Literal["close", "open"] = Field(
        "close",
        description="Return to forecast: close is close to close; open starts at the next "
        "open and is tradable",
    )
    big_fall: float | None = Field(
        None,
        gt=-1,
        lt=0,
        description="Class threshold for a big fall, as a return; empty is -0.03 x sqrt(horizon)",
    )
    big_rise: float | None = Field(
        None, gt=0, description="Class threshold for a big rise, as a return; empty is 0.03 x sqrt(horizon)"
    )
    test_start: date | None = Field(
        None, description="First date of the test period; empty is about 3 years before the last bar"
    )
    refit: Literal["never", "yearly", "quarterly", "monthly"] = Field(
        "yearly", description="How often models are refitted during the walk-forward test"
    )
    holdout: float = Field(
        0.15,
        ge=0,
        le=0.3,
        description="Validation fraction of the training rows, for early stopping and "
        "again for ensemble weights",
    )
    window: int = Field(10, ge=2, le=120, description="Lookback of the networks, in trading days")
    warm_up_until: date | None = Field(
        None, description="Rows before this date are used only to warm up the indicators"
    )
    pooled: bool = Field(False, description="Train one cross-sectional model on all symbols, and rank them")
    execution: Literal["open", "close"] = Field(
        "open", description="Price of the next session at which a pooled run's ranking is traded and scored"
    )
    seed: int = Field(0, ge=0, description="Random seed")

    @property
    def days_ahead(self) -> int:
        """The number of trading days from a forecast's origin date to its target date."""
        return self.horizon + (self.target == "open")

    @property
    def class_thresholds(self) -> tuple[float, float]:
        """The returns that delimit a big fall and a big rise."""
        default_threshold = _DAILY_BIG_MOVE * math.sqrt(self.horizon)
        return self.big_fall or -default_threshold, self.big_rise or default_threshold


class SelectionSettings(Settings):
    features: tuple[str, ...] = Field(
        (), description="Features to use; a non-empty list disables feature elimination"
    )
    keep: int | None = Field(
        None, ge=1, description="Number of features to select; empty selects the best-scoring subset"
    )
    drop_share: float = Field(
        0.2,
        ge=0,
        lt=1,
        description="RFE step: the fraction of features dropped per round; 0 drops one feature",
    )
    selection_forest: Literal["regression", "classification"] = Field(
        "regression",
        description="Rank features by regression on the return, or by classification of its four classes",
    )
    selection_trees: int = Field(
        16, ge=1, le=2000, description="Number of trees in each feature elimination forest"
    )
    selection_splits: int = Field(
        3,
        ge=2,
        le=20,
        description="Number of time-series cross-validation splits that score a feature subset",
    )


class NetworkSettings(Settings):
    epochs: int = Field(30, ge=1, le=10_000, description="Maximum number of training epochs")
    patience: int = Field(
        2, ge=1, description="Early stopping patience, in epochs without a lower validation loss"
    )
    batch_size: int = Field(128, ge=1, le=8192, description="Number of input sequences per training step")
    learning_rate: float = Field(0.001, gt=0, description="Learning rate of the Adam optimizer")
    ensemble: int = Field(
        1,
        ge=1,
        le=20,
        description="Number of networks whose outputs are averaged; in a pooled run every second one "
        "also reads the factors",
    )
    lstm_units: int = Field(64, ge=1, le=1024, description="Number of LSTM units in lstm and lstm-tcn")
    tcn_filters: int = Field(64, ge=1, le=1024, description="Number of filters in each TCN convolution")
    tcn_kernel: int = Field(5, ge=2, le=32, description="Kernel size of each TCN convolution, in time steps")
    tcn_dropout: float = Field(0.2, ge=0, lt=1, description="Dropout rate after each TCN convolution")
    deep_layers: int = Field(
        3, ge=1, le=8, description="Number of layers in the deep LSTM of lstm-rf and lstm-rf-df"
    )
    deep_units: int = Field(128, ge=1, le=1024, description="Number of units in each layer of the deep LSTM")
    deep_dropout: float = Field(
        0.1, ge=0, lt=1, description="Dropout rate between the layers of the deep LSTM"
    )
    deep_lstm_rival: bool = Field(
        False, description="Use the deep LSTM as the lstm baseline, as the LSTM-RF-DF paper does"
    )
    sequence_steps: int = Field(
        2400,
        ge=1,
        le=1_000_000,
        description="Maximum number of training steps of a pooled run's networks; a small pool takes fewer",
    )
    sequence_units: int = Field(
        32, ge=1, le=1024, description="Number of units in each layer of a pooled run's networks"
    )
    sequence_learning_rate: float = Field(0.004, gt=0, description="Learning rate of a pooled run's networks")


class PretrainingSettings(Settings):
    pretrained: str | None = Field(
        None, description="Universe run whose network starts each stock's network, as an id, name or path"
    )
    fine_tune: Literal["none", "output", "all"] = Field(
        "output",
        description="Layers of a pretrained network that are fitted to the stock, if that lowers the "
        "validation loss",
    )
    save_pretrained: bool = Field(
        True,
        description="In a pooled run with lstm-tcn, also train the network that --pretrained starts from",
    )

    @field_validator("pretrained")
    @classmethod
    def _parse_no_base(cls, reference: str | None) -> str | None:
        return None if reference and reference.lower() == "none" else reference


class ForestSettings(Settings):
    forest_trees: int = Field(100, ge=1, le=2000, description="Number of trees in rf")
    stack_trees: int = Field(30, ge=1, le=2000, description="Number of trees in the forest of lstm-rf")


class CascadeSettings(Settings):
    cascade_trees: int = Field(
        20, ge=1, le=2000, description="Number of trees in each of the four forests of a cascade layer"
    )
    cascade_layers: int = Field(8, ge=1, le=50, description="Maximum number of cascade layers")
    cascade_width: int = Field(80, ge=2, description="Number of inputs to the cascade, including the signal")
    direction_cascade: bool = Field(False, description="Train a second, binary cascade for the direction")


class LeakageSettings(Settings):
    """Options that reproduce the papers' upward biases. A run that enables one cannot report skill."""

    fill_calendar: bool = Field(
        False, description="Interpolate weekends and holidays, which uses the next bar"
    )
    fit_on_all_rows: bool = Field(
        False, description="Fit scaling and feature selection on all rows, including test rows"
    )
    stack_in_sample: bool = Field(
        False, description="Train each stacked stage on the previous stage's in-sample outputs"
    )
    cascade_on_test: bool = Field(False, description="Select the cascade's depth on the test rows")
    price_levels: bool = Field(False, description="Forecast unadjusted price levels from price levels")

    @property
    def learns_from_test_rows(self) -> bool:
        return self.fit_on_all_rows or self.cascade_on_test

    @property
    def leakage_options(self) -> list[str]:
        """The names of the enabled options."""
        return [name for name in LeakageSettings.model_fields if getattr(self, name)]
