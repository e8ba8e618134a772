"""`lstm-tcn` in a pretrained run: a universe's network, fine-tuned and calibrated on one stock."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.events import FineTuned
from stocktui.engine.models.exported.runtime import ExportedNetwork
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.neural import own_inputs
from stocktui.engine.models.neural.networks import estimate_output_scale, report_epoch
from stocktui.engine.models.neural.own_inputs import DIRECTION, LOG_SCALE, MEAN
from stocktui.engine.models.neural.pretraining import OwnInputTargets, build_own_input_spec, draw_sequences
from stocktui.engine.models.neural.sequences import (
    OUTPUT_FACTOR,
    OUTPUT_SESSIONS,
    WARM_UP_SESSIONS,
    SequenceReader,
)
from stocktui.engine.models.neural.trainer import Batch, Trainer
from stocktui.engine.models.regressor import Regressor
from stocktui.engine.models.ridge import solve_ridge
from stocktui.engine.models.volatility_baseline import clip_outliers

_DIRECTIONAL_OUTPUTS = [MEAN, DIRECTION]
_SEQUENCES_PER_BATCH = 32
_MAX_STEPS_PER_EPOCH = 20
_MIN_SCALE = 1e-3
_MIN_STANDARD_ERRORS = 2
# A directional signal is stronger on the training dates than later. About this fraction of it persists.
_PERSISTENT_FRACTION = 0.9
# The number of rows at which the output layer moves halfway from its pretrained weights to the stock's own.
_OUTPUT_PRIOR_ROWS = 3000


class _Outputs(NamedTuple):
    values: Floats
    hidden_states: Floats32


class PretrainedNetwork(Regressor):
    """Starts from the fold's `pretrained_weights`.

    The fine-tuned weights replace them only if the validation loss falls by `_MIN_STANDARD_ERRORS`.

    Attributes:
        graph: The bytes of the ONNX graph. Only `fine_tune=all` needs TensorFlow.
        weights: The flat weight vector of each ensemble member.
        linear_kernel: The linear term that is added to the members' mean output.
        is_fine_tuned: Whether `weights` learnt from the stock's `fit_rows`.
        sigma_scale: The factor that gives the stock's standardised training returns a variance of 1.
        output_means: The mean outputs on the training rows. For `MEAN` and `DIRECTION`, the stock's own
            `mean_return`, in reference sigmas, and its own frequency of rises replace them.
        output_scale: The calibration factors of the `MEAN` and `DIRECTION` outputs.
    """

    settings = ("fine_tune", "epochs", "patience", "learning_rate", "seed")
    is_expensive = True

    def fit(self, fold: FoldData) -> None:
        pretrained = fold.prepared.pretrained_weights
        assert pretrained is not None, "assign_network gives each fold of a pretrained run its weights"
        self.unit_count, self.graph = pretrained.unit_count, np.frombuffer(pretrained.graph, np.uint8)
        self.weights = _read_floats(pretrained.content).reshape(pretrained.member_count, -1)
        self.linear_kernel = _read_floats(pretrained.linear_kernel).reshape(-1, own_inputs.OUTPUT_COUNT)
        self.is_fine_tuned, gain = False, None
        if fold.config.fine_tune != "none" and len(fold.split.validation_rows):
            tune_member = (
                self._tune_output_layer if fold.config.fine_tune == "output" else self._tune_all_layers
            )
            weights = np.array([tune_member(fold, member) for member in range(len(self.weights))])
            gains = self._compute_losses(fold, self.weights) - self._compute_losses(fold, weights)
            sample_size = len(gains) * fold.get_effective_sample_fraction(fold.split.validation_rows)
            gain = float(gains.mean())
            if gain > _MIN_STANDARD_ERRORS * gains.std() / np.sqrt(sample_size):
                self.weights, self.is_fine_tuned = weights, True
        self._calibrate_outputs(fold)
        fold.stages.report_event(FineTuned, cutoff=pretrained.cutoff, gain=gain, kept=self.is_fine_tuned)

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        values = self._predict_rows(fold, rows, self.weights).values
        baseline = fold.prepared.volatility_baseline
        sigma_ratio = _get_reference_sigma(fold, rows) / baseline.predict_sigma(fold.table, rows)
        mean, direction = (self.output_scale * (values - self.output_means)[:, _DIRECTIONAL_OUTPUTS]).T
        return np.column_stack(
            [
                (self.mean_return + mean) * sigma_ratio,
                2 * (np.log(self.sigma_scale * sigma_ratio) + values[:, LOG_SCALE]) / baseline.residual_std,
                direction,
            ]
        )

    def compute_hidden_states(self, fold: FoldData, rows: Rows) -> Floats32:
        return self._predict_rows(fold, rows, self.weights).hidden_states

    def select_stacking_rows(self, fold: FoldData) -> Rows:
        """Return the training rows of `fold` on which `weights` were not fine-tuned."""
        return fold.split.validation_rows if self.is_fine_tuned else fold.train

    def _calibrate_outputs(self, fold: FoldData) -> None:
        values = self._predict_rows(fold, fold.train, self.weights).values
        self.sigma_scale = _estimate_sigma_scale(fold, fold.train, values)
        self.output_means = values.mean(axis=0)
        target_means = _read_targets(fold, fold.train).mean(axis=0)
        self.mean_return = float(_PERSISTENT_FRACTION * target_means[MEAN])
        rows = self.select_stacking_rows(fold)
        values = self._predict_rows(fold, rows, self.weights).values
        outputs = (values - self.output_means)[:, _DIRECTIONAL_OUTPUTS]
        targets = (_read_targets(fold, rows) - target_means)[:, _DIRECTIONAL_OUTPUTS]
        sample_fraction = fold.get_effective_sample_fraction(rows)
        slopes = estimate_output_scale(outputs, targets, sample_fraction, prior_mean=1)
        # One stock's slope is noisy, so it is used only if it contradicts the network, as in another market.
        z_scores = (1 - slopes) * np.sqrt(sample_fraction * np.square(outputs).sum(axis=0))
        self.output_scale = _PERSISTENT_FRACTION * np.where(z_scores > _MIN_STANDARD_ERRORS, slopes, 1)

    def _tune_output_layer(self, fold: FoldData, member: int) -> Floats32:
        """Return the weights after one penalised Newton step on the output layer. It needs no gradient."""
        rows, weights = fold.split.fit_rows, self.weights[member]
        values, hidden_states = self._predict_rows(fold, rows, weights[None])
        prior_rows = _OUTPUT_PRIOR_ROWS / fold.get_effective_sample_fraction(rows)
        penalty = prior_rows * max(float(hidden_states.var(axis=0).sum()), _MIN_SCALE)
        kernel = solve_ridge(
            hidden_states, own_inputs.compute_residuals(values, _read_targets(fold, rows)), penalty
        )
        # `_calibrate_outputs` sets the level of each output, so the bias keeps the means as they are.
        change = np.vstack([kernel, -hidden_states.mean(axis=0) @ kernel]).ravel() / OUTPUT_FACTOR
        return weights + np.pad(change, (len(weights) - len(change), 0)).astype(np.float32)

    def _tune_all_layers(self, fold: FoldData, member: int) -> Floats32:
        from stocktui.engine.models.neural.compiled import get_compiled_network
        from stocktui.engine.models.neural.losses import compute_fine_tuning_loss

        config, rng = fold.config, np.random.default_rng(fold.seed(f"fine-tuning {member}"))
        rows = fold.split.fit_rows
        targets = OwnInputTargets(fold, rows)
        step_count = min(len(rows) // (_SEQUENCES_PER_BATCH * OUTPUT_SESSIONS) + 1, _MAX_STEPS_PER_EPOCH)

        def iterate_batches() -> Iterator[Batch]:
            for _ in range(step_count):
                fold.stages.raise_if_cancelled()
                sequence_rows = draw_sequences(fold, rows, _SEQUENCES_PER_BATCH, rng)
                yield (
                    own_inputs.read_inputs(fold.table, sequence_rows),
                    targets.read_targets(sequence_rows[:, WARM_UP_SESSIONS:]),
                )

        trainer = Trainer(
            get_compiled_network(build_own_input_spec(self.unit_count)),
            compute_fine_tuning_loss,
            learning_rate=config.learning_rate,
            max_epochs=config.epochs,
            patience=config.patience,
        )
        return trainer.fit(
            self.weights[member],
            iterate_batches,
            rng,
            lambda weights: float(self._compute_losses(fold, weights[None]).mean()),
            partial(report_epoch, fold, member, config.epochs),
        )

    def _compute_losses(self, fold: FoldData, weights: Floats32) -> Floats:
        """Return the loss on each validation row, with the level of sigma that fits those rows best.

        It has the terms of the training loss for the outputs that a forecast uses.
        """
        rows = fold.split.validation_rows
        values = self._predict_rows(fold, rows, weights).values
        targets = _read_targets(fold, rows)
        ratios = targets[:, LOG_SCALE] * np.exp(-values[:, LOG_SCALE])
        level = max(float(ratios.mean()), _MIN_SCALE)
        squared_errors = np.square(values - targets)[:, _DIRECTIONAL_OUTPUTS].sum(axis=1)
        return squared_errors + 2 * (values[:, LOG_SCALE] + np.log(level) + ratios / level)

    def _predict_rows(self, fold: FoldData, rows: Rows, weights: Floats32) -> _Outputs:
        """Return the mean outputs of the members `weights`, and their hidden states side by side."""
        reader, network = SequenceReader(fold), ExportedNetwork(self.graph.tobytes())
        symbol_indices, start_sessions, sequence_indices, time_steps = reader.locate_rows(rows)
        batches = []
        for batch in reader.iterate_padded_batches(symbol_indices, start_sessions, _SEQUENCES_PER_BATCH):
            inputs = own_inputs.read_inputs(fold.table, batch)
            outputs, states = zip(
                *(network.predict_on_batch(member, inputs) for member in weights), strict=True
            )
            batches.append(np.dstack([np.mean(outputs, axis=0) + inputs @ self.linear_kernel, *states]))
        columns = np.concatenate(batches)[sequence_indices, time_steps]
        values, hidden_states = np.hsplit(columns, [own_inputs.OUTPUT_COUNT])
        return _Outputs(values.astype(float), np.ascontiguousarray(hidden_states))


def _read_floats(content: bytes) -> Floats32:
    return np.frombuffer(content, "<f4").astype(np.float32)


def _read_targets(fold: FoldData, rows: Rows) -> Floats32:
    return own_inputs.read_targets(fold.table, rows, fold.config.horizon)


def _get_reference_sigma(fold: FoldData, rows: Rows) -> Floats32:
    return own_inputs.compute_reference_sigma(fold.table, rows, fold.config.horizon)


def _estimate_sigma_scale(fold: FoldData, rows: Rows, values: Floats) -> float:
    sigma = _get_reference_sigma(fold, rows) * np.exp(values[:, LOG_SCALE])
    standardised = clip_outliers(fold.table.get_metadata_column("actual_return", rows) / sigma)
    return max(float(np.sqrt(np.mean(standardised**2))), _MIN_SCALE)
