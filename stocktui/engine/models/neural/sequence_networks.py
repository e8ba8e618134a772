"""The networks of a universe run, which forecast every session of a sequence in one pass."""

from typing import ClassVar

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.features.factors import DAILY_INPUTS
from stocktui.engine.features.user_factors import select_pinned_factors
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.network_style import NetworkStyle
from stocktui.engine.models.neural.networks import estimate_output_scale
from stocktui.engine.models.neural.sequence_training import SequenceTraining, split_first_phase
from stocktui.engine.models.neural.sequences import SEQUENCE_LENGTH, SequenceReader, merge_rank_outputs
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.regressor import Regressor

_STYLE = NetworkStyle(
    output_activation=None,
    forget_gate_bias=1,
    tcn_initial_gain=1.0,
    tcn_decay_per_day=None,
    kernel_initializer="glorot",
    starts_at_target_mean=False,
)
_TCN_KERNEL_SIZE = 2
_SEQUENCES_PER_PREDICTION = 64


def build_sequence_spec(
    input_width: int, output_count: int, unit_count: int, has_lstm: bool = True, has_tcn: bool = True
) -> NetworkSpec:
    return NetworkSpec(
        window=SEQUENCE_LENGTH,
        input_width=input_width,
        output_count=output_count,
        style=_STYLE,
        lstm_layers=int(has_lstm),
        lstm_units=unit_count if has_lstm else 0,
        tcn_filters=unit_count if has_tcn else 0,
        tcn_kernel=_TCN_KERNEL_SIZE,
        returns_sequences=True,
    )


class SequenceNetwork(Regressor):
    """An ensemble of causal networks, trained for a fixed number of steps to rank each session's members.

    Members with an even index read a stock's daily inputs, and the others also read the selected factors.
    The two kinds are about equally accurate but make different errors.

    Training has three phases, on successively longer histories. The weights after each phase are kept, so
    that the stacked models and the blend learn from out-of-sample outputs although the final weights have
    seen every training row. With `holdout=0` there is one phase.

    Attributes:
        member_features: The input features of each ensemble member.
        member_weights: The flat weight vector of each ensemble member after each phase.
        output_scale: The calibration factor of each target.
    """

    settings = ("sequence_steps", "sequence_units", "sequence_learning_rate", "ensemble", "seed")
    format_version = 2
    is_expensive = True
    handles_blend_validation = True
    needs_tensorflow = True
    has_lstm: ClassVar[bool] = True
    has_tcn: ClassVar[bool] = True

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        return ("selection",)

    def fit(self, fold: FoldData) -> None:
        self.member_features = [
            _select_input_features(fold, member) for member in range(fold.config.ensemble)
        ]
        self.member_weights = self._train_members(fold)
        self.output_scale = np.ones(len(fold.target_encoder.target_names))
        if validation_fold := fold.blend_validation_fold:
            rows = validation_fold.split.test_rows
            self.output_scale = estimate_output_scale(
                self.outputs(validation_fold, rows),
                fold.targets(rows),
                fold.get_effective_sample_fraction(rows),
            )

    def _train_members(self, fold: FoldData) -> list[list[Floats32]]:
        training = SequenceTraining(fold)

        def train_member(member: int) -> list[Floats32]:
            feature_names = self.member_features[member]
            return training.train_member(member, self._build_spec(fold, feature_names), feature_names)

        return list(map_ahead(train_member, range(len(self.member_features)), fold.stages.thread_count))

    def outputs(self, fold: FoldData, rows: Rows) -> Floats:
        phase_index = -2 if fold.split.is_blend_validation else -1
        outputs = self._predict_rows(fold, rows, len(self.member_weights), phase_index)
        return self.output_scale * merge_rank_outputs(outputs)

    def _predict_targets(self, fold: FoldData, rows: Rows) -> Floats:
        # `outputs` batches by sequence. Batches of date-ordered rows would compute each sequence repeatedly.
        return self.outputs(fold, rows).astype(float)

    def select_stacking_rows(self, fold: FoldData) -> Rows:
        """Return the training rows of `fold` that follow those of the first phase."""
        first_session = split_first_phase(fold.blend_validation_fold or fold)[1]
        return fold.train[fold.table.panel.date_indices[fold.train] >= first_session]

    def compute_hidden_states(self, fold: FoldData, rows: Rows) -> Floats32:
        """Return the first two members' hidden states and mean outputs after the first phase, side by side.

        Those weights have seen neither `select_stacking_rows(fold)` nor any later row.
        """
        member_count, output_count = min(len(self.member_weights), 2), len(self.output_scale) + 1
        columns = self._predict_rows(fold, rows, member_count, 0, with_hidden_states=True)
        return np.hstack([columns[:, :-output_count], merge_rank_outputs(columns[:, -output_count:])])

    def _predict_rows(
        self,
        fold: FoldData,
        rows: Rows,
        member_count: int,
        phase_index: int,
        with_hidden_states: bool = False,
    ) -> Floats32:
        """Return the mean outputs of the first `member_count` members, after their hidden states if asked."""
        reader = SequenceReader(fold)
        symbol_indices, start_sessions, sequence_indices, time_steps = reader.locate_rows(rows)
        results: dict[int, Floats32] = {}
        for names in dict.fromkeys(map(tuple, self.member_features[:member_count])):
            members = [
                member for member in range(member_count) if tuple(self.member_features[member]) == names
            ]
            sequences, indices = np.arange(len(symbol_indices)), sequence_indices
            if fold.table is not fold.prepared.table:
                # Most copies that feature attribution makes differ only in features that are not in `names`.
                hashes = reader.hash_inputs(reader.find_rows(symbol_indices, start_sessions), names)
                _, sequences, inverse = np.unique(hashes, return_index=True, return_inverse=True)
                indices = inverse[sequence_indices]
            columns = self._predict_sequences(
                fold,
                symbol_indices[sequences],
                start_sessions[sequences],
                list(names),
                [self.member_weights[member][phase_index] for member in members],
                with_hidden_states,
            )
            results |= dict(zip(members, columns[:, indices, time_steps], strict=True))
        output_count = len(self.output_scale) + 1
        ordered = [results[member] for member in range(member_count)]
        outputs = np.mean([result[:, -output_count:] for result in ordered], axis=0)
        return np.hstack([*(result[:, :-output_count] for result in ordered), outputs])

    def _predict_sequences(
        self,
        fold: FoldData,
        symbol_indices: Rows,
        start_sessions: Rows,
        feature_names: list[str],
        member_weights: list[Floats32],
        with_hidden_states: bool,
    ) -> Floats32:
        """Return the outputs, after the hidden state if asked, by (member, sequence, time step, column)."""
        reader, network = (
            SequenceReader(fold),
            fold.prepared.load_predictor(self._build_spec(fold, feature_names)),
        )

        def predict_batch(sequence_rows: Rows) -> Floats32:
            inputs = reader.read_inputs(sequence_rows, feature_names)
            results = [network.predict_on_batch(weights, inputs) for weights in member_weights]
            return np.stack(
                [
                    np.dstack([hidden, outputs]) if with_hidden_states else outputs
                    for outputs, hidden in results
                ]
            )

        batches = reader.iterate_padded_batches(symbol_indices, start_sessions, _SEQUENCES_PER_PREDICTION)
        return np.concatenate(list(map_ahead(predict_batch, batches, fold.stages.thread_count)), axis=1)

    def _build_spec(self, fold: FoldData, feature_names: list[str]) -> NetworkSpec:
        # The `rank` target has an output for each of the two rank labels.
        output_count = len(fold.target_encoder.target_names) + 1
        return build_sequence_spec(
            len(feature_names), output_count, fold.config.sequence_units, self.has_lstm, self.has_tcn
        )


class SequenceLstm(SequenceNetwork):
    has_tcn = False


class SequenceTcn(SequenceNetwork):
    has_lstm = False


def _select_input_features(fold: FoldData, member: int) -> list[str]:
    """Return the `features` setting's columns, or else the daily inputs and the factors of `member`."""
    selection = fold.stages.fitted("selection", fold)
    if fold.config.features:
        return selection.kept
    if member % 2 or fold.config.ensemble == 1:
        return [*DAILY_INPUTS, *selection.kept]
    return [*DAILY_INPUTS, *select_pinned_factors(fold.config, selection.ranking)]
