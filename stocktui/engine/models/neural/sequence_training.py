"""Training of a universe's networks, in phases on successively longer histories."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.data.ranks import rank_rows
from stocktui.engine.events import Epoch
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.neural.sequences import (
    OUTPUT_SESSIONS,
    RANK_COLUMNS,
    SYMBOLS_PER_BATCH,
    WARM_UP_SESSIONS,
    BatchSampler,
    SequenceReader,
    SequenceTargets,
    merge_rank_outputs,
)
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.neural.trainer import Batch, EpochResult, Trainer

if TYPE_CHECKING:
    from stocktui.engine.models.neural.compiled import CompiledNetwork, LossFunction

_WEIGHT_DECAY = 0.15
# An `Epoch` event is emitted about this often.
_STEPS_PER_EPOCH = 100
# A phase's weights are the mean over this final fraction of its epochs.
_AVERAGED_EPOCH_FRACTION = 0.5
# A small universe takes fewer than `sequence_steps` steps, so that it is not memorised.
_MAX_PASSES = 6
_MIN_STEP_COUNT = 200
# The first phase trains on this fraction of the rows that precede the blend validation rows.
_FIRST_PHASE_ROW_FRACTION = 0.8
# The fraction of the steps in each phase. The second phase ends at the blend validation rows.
_PHASE_FRACTIONS = (0.25, 0.15, 0.6)
# The longest rank label ends this many sessions after its row.
_LABEL_SESSIONS = 6
_VALIDATION_BATCH_COUNT = 16


def count_epochs(step_count: int) -> int:
    return math.ceil(step_count / _STEPS_PER_EPOCH)


class StepTraining(NamedTuple):
    """Trains `network` for about `step_count` steps, without early stopping."""

    network: CompiledNetwork
    compute_loss: LossFunction
    step_count: int
    learning_rate: float

    def fit(
        self,
        weights: Floats32,
        draw_batch: Callable[[], Batch],
        rng: np.random.Generator,
        on_epoch: Callable[[EpochResult], None],
    ) -> Floats32:
        """Return the mean weights of the last epochs, starting from `weights`."""
        epoch_count, epoch_weights = count_epochs(self.step_count), []

        def finish_epoch(result: EpochResult) -> None:
            epoch_weights.append(result.weights)
            on_epoch(result)

        trainer = Trainer(
            self.network,
            self.compute_loss,
            learning_rate=self.learning_rate,
            max_epochs=epoch_count,
            patience=epoch_count,
            weight_decay=_WEIGHT_DECAY,
            learning_rate_setting="sequence_learning_rate",
        )
        steps = range(self.step_count // epoch_count)
        trainer.fit(weights, lambda: (draw_batch() for _ in steps), rng, on_epoch=finish_epoch)
        return np.mean(epoch_weights[-math.ceil(_AVERAGED_EPOCH_FRACTION * epoch_count) :], axis=0)


class _Member(NamedTuple):
    number: int
    network: CompiledNetwork
    feature_names: list[str]
    rng: np.random.Generator


class SequenceTraining:
    """The training phases and the validation batches of one fold, which all ensemble members share."""

    def __init__(self, fold: FoldData) -> None:
        self._fold = fold
        self._reader = SequenceReader(fold)
        panel, targets = fold.table.panel, SequenceTargets(fold)
        self._samplers = [BatchSampler(panel, targets, fold.train)]
        self._validation_batches: list[tuple[Rows, Floats32]] = []
        fractions: tuple[float, ...] = (1,)
        if inner_fold := fold.blend_validation_fold:
            fractions = _PHASE_FRACTIONS
            inner_targets = SequenceTargets(inner_fold)
            self._samplers[:0] = [
                BatchSampler(panel, inner_targets, split_first_phase(inner_fold)[0]),
                BatchSampler(panel, inner_targets, inner_fold.train),
            ]
            sampler = BatchSampler(panel, targets, inner_fold.split.test_rows)
            rng = np.random.default_rng(fold.seed("validation batches"))
            self._validation_batches = [sampler.draw_batch(rng) for _ in range(_VALIDATION_BATCH_COUNT)]
        step_count = limit_step_count(fold, fold.config.sequence_steps)
        self._step_counts = [max(1, round(step_count * fraction)) for fraction in fractions]
        self._epoch_counts = list(map(count_epochs, self._step_counts))

    def train_member(self, member: int, spec: NetworkSpec, feature_names: list[str]) -> list[Floats32]:
        """Return the weights of the ensemble member `member` after each phase."""
        from stocktui.engine.models.neural.compiled import get_compiled_network

        rng, network = np.random.default_rng(self._fold.seed(f"network {member}")), get_compiled_network(spec)
        weights = network.initialize_weights(rng, spec.input_width, np.zeros(spec.output_count, np.float32))
        phase_weights = []
        for phase_index in range(len(self._samplers)):
            weights = self._train_phase(_Member(member, network, feature_names, rng), phase_index, weights)
            phase_weights.append(weights)
        return phase_weights

    def _train_phase(self, member: _Member, phase_index: int, weights: Floats32) -> Floats32:
        from stocktui.engine.models.neural.losses import compute_ranking_loss

        fold, is_last_phase = self._fold, phase_index == len(self._samplers) - 1

        def draw_batch() -> Batch:
            fold.stages.raise_if_cancelled()
            rows, targets = self._samplers[phase_index].draw_batch(member.rng)
            return self._reader.read_inputs(rows, member.feature_names), targets

        def report_epoch(result: EpochResult) -> None:
            fold.stages.report_event(
                Epoch,
                member=member.number,
                epoch=sum(self._epoch_counts[:phase_index]) + result.epoch,
                max_epochs=sum(self._epoch_counts),
                loss=result.loss,
                validation_loss=None,
                # The last phase trains on the validation rows.
                validation_rank_ic=None if is_last_phase else self._compute_rank_ic(member, result.weights),
            )

        training = StepTraining(
            member.network,
            compute_ranking_loss,
            self._step_counts[phase_index],
            fold.config.sequence_learning_rate,
        )
        return training.fit(weights, draw_batch, member.rng, report_epoch)

    def _compute_rank_ic(self, member: _Member, weights: Floats32) -> float | None:
        """Return the mean daily RankIC on the validation batches, or None if no session has one."""
        correlations: list[float] = []
        for rows, targets in self._validation_batches:
            inputs = self._reader.read_inputs(rows, member.feature_names)
            outputs = member.network.predict_on_batch(weights, inputs)[0][:, WARM_UP_SESSIONS:]
            labels = targets[..., RANK_COLUMNS.start]
            scores = np.where(np.isnan(labels), np.nan, merge_rank_outputs(outputs)[..., -1])
            score_ranks, label_ranks = (_center_ranks(values) for values in (scores, labels))
            norms = np.linalg.norm(score_ranks, axis=0) * np.linalg.norm(label_ranks, axis=0)
            correlations.extend((score_ranks * label_ranks).sum(axis=0)[norms > 0] / norms[norms > 0])
        return float(np.mean(correlations)) if correlations else None


def _center_ranks(values: Floats32) -> Floats:
    """Return each column's ranks minus their mean, with 0 for NaN."""
    return np.nan_to_num(rank_rows(values.T).T - (np.isfinite(values).sum(axis=0) + 1) / 2)


def split_first_phase(inner_fold: FoldData) -> tuple[Rows, int]:
    """Return the first phase's rows, and the first session that none of their labels overlaps."""
    rows = inner_fold.train
    sessions = inner_fold.table.panel.date_indices[rows]
    last_session = sessions[int((len(rows) - 1) * _FIRST_PHASE_ROW_FRACTION)]
    return rows[: sessions.searchsorted(last_session, "right")], int(last_session) + _LABEL_SESSIONS


def limit_step_count(fold: FoldData, step_count: int) -> int:
    """Return `step_count`, or fewer if that would make more than `_MAX_PASSES` over the training rows."""
    symbols_per_session = len(fold.train) / fold.table.count_dates(fold.train)
    rows_per_batch = OUTPUT_SESSIONS * min(SYMBOLS_PER_BATCH, symbols_per_session)
    step_limit = max(_MIN_STEP_COUNT, round(_MAX_PASSES * len(fold.train) / rows_per_batch))
    return min(step_count, step_limit)
