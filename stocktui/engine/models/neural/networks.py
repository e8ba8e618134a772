"""The neural network models. TensorFlow is imported only when one is fitted or predicts."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import Epoch
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.neural.trainer import Batch, DivergenceError, EpochResult, Trainer
from stocktui.engine.models.regressor import Regressor

_TRAINING_SETTINGS = ("window", "epochs", "patience", "batch_size", "learning_rate", "ensemble", "seed")
_TCN_SETTINGS = ("tcn_filters", "tcn_kernel", "tcn_dropout")
# Inputs are padded with zeros to a multiple of this, so that folds with different features share a trace.
_INPUT_WIDTH_MULTIPLE = 64
# From this many fitting rows, a window has several targets. That is faster, but less stable on fewer rows.
_LONG_HISTORY_ROWS = 500
# Each of those targets follows at least this many days of the window.
_MIN_CONTEXT_DAYS = 3
# A step then has this many times `batch_size` rows and `learning_rate`, so that its matrices are not tiny.
_LONG_HISTORY_STEP_FACTOR = 2
# Each epoch draws at most this many rows, so that its duration is bounded on a very long history.
_MAX_EPOCH_ROWS = 16_384
_MAX_VALIDATION_ROWS = 6_144
# Prediction batches are padded to this size, so that a row's output does not depend on the other rows.
_PREDICTION_BATCH_SIZE = 128
# The Gaussian prior of the factor that calibrates an output, and the factor's bounds.
_OUTPUT_SCALE_PRIOR_MEAN = 0.7
_OUTPUT_SCALE_PRIOR_STD = 0.4
_OUTPUT_SCALE_RANGE = (0.05, 2)


def estimate_output_scale(
    outputs: Floats, targets: Floats32, sample_fraction: float, prior_mean: float = _OUTPUT_SCALE_PRIOR_MEAN
) -> Floats:
    """Return the posterior mean slope of each column of `targets` on that column of `outputs`.

    `sample_fraction` is the effective sample size divided by the row count.
    """
    data_weight = sample_fraction * _OUTPUT_SCALE_PRIOR_STD**2
    numerator = data_weight * (outputs * targets).sum(axis=0) + prior_mean
    denominator = data_weight * (outputs**2).sum(axis=0) + 1
    return (numerator / denominator).clip(*_OUTPUT_SCALE_RANGE)


def report_epoch(fold: FoldData, member: int, max_epochs: int, result: EpochResult) -> None:
    fold.stages.report_event(
        Epoch,
        member=member,
        epoch=result.epoch,
        max_epochs=max_epochs,
        loss=result.loss,
        validation_loss=result.validation_loss,
    )


def _scatter_targets(fold: FoldData, rows: Rows) -> Floats32:
    """Return the targets of every row of the fold's table, with NaN for all but `rows`."""
    targets = np.full((len(fold.table.panel), len(fold.target_encoder.target_names)), np.nan, np.float32)
    targets[rows] = fold.targets(rows)
    return targets


class Network(Regressor):
    """An ensemble of networks on windows of the selected features.

    Attributes:
        feature_names: The input features.
        member_weights: The flat weight vector of each ensemble member.
        output_scale: The calibration factor of each output.
        output_steps: The number of a training window's last days that have a target.
    """

    is_expensive = True
    needs_tensorflow = True
    output_steps = 1

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("selection",)

    @abstractmethod
    def get_layer_options(self, config: RunConfig) -> dict[str, Any]:
        """Return the LSTM and TCN fields of the `NetworkSpec`."""

    def fit(self, fold: FoldData) -> None:
        self.feature_names: list[str] = fold.stages.fitted("selection", fold).kept
        if len(fold.split.fit_rows) >= _LONG_HISTORY_ROWS:
            max_steps = fold.protocol.network_style.max_output_steps
            self.output_steps = max(1, min(max_steps, fold.config.window - _MIN_CONTEXT_DAYS + 1))
        self.member_weights = [self._train_member(fold, member) for member in range(fold.config.ensemble)]
        validation_rows = subsample_rows(fold.split.validation_rows, _MAX_VALIDATION_ROWS)
        self.output_scale = np.ones(len(fold.target_encoder.target_names))
        if len(validation_rows) and fold.protocol.calibrates_networks:
            self.output_scale = estimate_output_scale(
                self.outputs(fold, validation_rows),
                fold.targets(validation_rows),
                fold.get_effective_sample_fraction(validation_rows),
            )

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        member_outputs = [
            self._predict_finite(fold, rows, weights)[0][:, -1] for weights in self.member_weights
        ]
        return self.output_scale * np.mean(member_outputs, axis=0, dtype=float)

    def compute_hidden_states(self, fold: FoldData, rows: Rows) -> Floats32:
        """Return the first member's hidden states. Those of different members cannot be averaged."""
        return self._predict_finite(fold, rows, self.member_weights[0])[1]

    def _train_member(self, fold: FoldData, member: int) -> Floats32:
        """Train on windows that end `output_steps` rows apart, and have a target for each of those rows."""
        from stocktui.engine.models.neural.compiled import compute_masked_squared_error, get_compiled_network

        config, network = fold.config, get_compiled_network(self._build_spec(fold))
        rng, stride = np.random.default_rng(fold.seed(f"network {member}")), self.output_steps
        fit_rows, validation_rows = fold.split.fit_rows, fold.split.validation_rows
        fit_targets = _scatter_targets(fold, fit_rows)
        step_factor = _LONG_HISTORY_STEP_FACTOR if stride > 1 else 1
        # All batches have one size, so that they share a trace. Powers of 2 limit the number of small sizes.
        max_batch_size = 2 ** (len(fit_rows) // stride).bit_length()
        batch_size = min(math.ceil(step_factor * config.batch_size / stride), max_batch_size)

        def iterate_batches() -> Iterator[Batch]:
            offset = rng.integers(min(stride, len(fit_rows)))
            end_rows = rng.permutation(fit_rows[offset::stride])[: _MAX_EPOCH_ROWS // stride]
            for rows in np.resize(end_rows, (math.ceil(len(end_rows) / batch_size), batch_size)):
                fold.stages.raise_if_cancelled()
                yield self._build_windows(fold, rows), fit_targets[fold.table.get_window_rows(rows, stride)]

        def compute_validation_loss(weights: Floats32) -> float:
            rows = subsample_rows(validation_rows[::-stride], _MAX_VALIDATION_ROWS // stride)
            targets = _scatter_targets(fold, validation_rows)[fold.table.get_window_rows(rows, stride)]
            errors = self._predict_member(fold, rows, weights)[0] - targets
            return float(np.mean(np.square(errors[~np.isnan(targets)], dtype=float)))

        trainer = Trainer(
            network,
            compute_masked_squared_error,
            learning_rate=config.learning_rate,
            learning_rate_factor=step_factor,
            max_epochs=config.epochs,
            patience=config.patience,
        )
        return trainer.fit(
            network.initialize_weights(rng, len(self.feature_names), np.nanmean(fit_targets, axis=0)),
            iterate_batches,
            rng,
            compute_validation_loss if len(validation_rows) else None,
            partial(report_epoch, fold, member, config.epochs),
        )

    def _predict_member(self, fold: FoldData, rows: Rows, weights: Floats32) -> tuple[Floats32, Floats32]:
        """Return the outputs, with the shape (row, output step, target), and the hidden states."""
        network = fold.prepared.load_predictor(self._build_spec(fold))
        batches = [
            network.predict_on_batch(
                weights, self._build_windows(fold, np.resize(batch, _PREDICTION_BATCH_SIZE))
            )
            for batch in fold.iterate_batches(rows, _PREDICTION_BATCH_SIZE)
        ]
        outputs, hidden_states = (
            np.concatenate(arrays)[: len(rows)] for arrays in zip(*batches, strict=True)
        )
        return outputs, hidden_states

    def _predict_finite(self, fold: FoldData, rows: Rows, weights: Floats32) -> tuple[Floats32, Floats32]:
        outputs, hidden_states = self._predict_member(fold, rows, weights)
        if not np.isfinite(outputs).all():
            raise DivergenceError(
                f"A network's predictions are not finite (learning_rate={fold.config.learning_rate:g}). "
                "Reduce learning_rate."
            )
        return outputs, hidden_states

    @property
    def _input_width(self) -> int:
        return math.ceil(len(self.feature_names) / _INPUT_WIDTH_MULTIPLE) * _INPUT_WIDTH_MULTIPLE

    def _build_spec(self, fold: FoldData) -> NetworkSpec:
        return NetworkSpec(
            window=fold.config.window,
            input_width=self._input_width,
            output_count=len(fold.target_encoder.target_names),
            style=fold.protocol.network_style,
            output_steps=self.output_steps,
            **self.get_layer_options(fold.config),
        )

    def _build_windows(self, fold: FoldData, rows: Rows) -> Floats32:
        """Return the zero-padded inputs, with the shape (row, day, feature)."""
        window_rows = fold.table.get_window_rows(rows, fold.config.window)
        windows = np.zeros((*window_rows.shape, self._input_width), np.float32)
        windows[..., : len(self.feature_names)] = fold.inputs(window_rows, self.feature_names)
        return windows


class Tcn(Network):
    settings = (*_TRAINING_SETTINGS, *_TCN_SETTINGS)

    def get_layer_options(self, config: RunConfig) -> dict[str, Any]:
        return {name: getattr(config, name) for name in _TCN_SETTINGS}


class LstmTcn(Network):
    settings = (*_TRAINING_SETTINGS, *_TCN_SETTINGS, "lstm_units")

    def get_layer_options(self, config: RunConfig) -> dict[str, Any]:
        return {"lstm_layers": 1, "lstm_units": config.lstm_units, **Tcn().get_layer_options(config)}


class DeepLstm(Network):
    settings = (*_TRAINING_SETTINGS, "deep_layers", "deep_units", "deep_dropout")

    def get_layer_options(self, config: RunConfig) -> dict[str, Any]:
        return {
            "lstm_layers": config.deep_layers,
            "lstm_units": config.deep_units,
            "lstm_activation": "relu",
            "lstm_dropout": config.deep_dropout,
        }


class Lstm(Network):
    """The first paper's LSTM baseline or, with `deep_lstm_rival`, a copy of the fitted `deep-lstm` stage."""

    settings = (*_TRAINING_SETTINGS, "lstm_units", "deep_lstm_rival")

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("deep-lstm",) if config.deep_lstm_rival else ("selection",)

    def get_layer_options(self, config: RunConfig) -> dict[str, Any]:
        if config.deep_lstm_rival:
            return DeepLstm().get_layer_options(config)
        return {"lstm_layers": 1, "lstm_units": config.lstm_units}

    def fit(self, fold: FoldData) -> None:
        if fold.config.deep_lstm_rival:
            vars(self).update(vars(fold.stages.fitted("deep-lstm", fold)))
        else:
            super().fit(fold)
