"""The stage of a universe run that trains the network from which single stocks start."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Floats32, Rows
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.core.pretrained_weights import PretrainedWeights
from stocktui.engine.models.base import Model
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.forecast import build_forecast
from stocktui.engine.models.neural import own_inputs
from stocktui.engine.models.neural.networks import report_epoch
from stocktui.engine.models.neural.own_inputs import INPUT_WIDTH, OUTPUT_COUNT
from stocktui.engine.models.neural.sequence_networks import build_sequence_spec
from stocktui.engine.models.neural.sequence_training import StepTraining, count_epochs, limit_step_count
from stocktui.engine.models.neural.sequences import (
    OUTPUT_SESSIONS,
    SYMBOLS_PER_BATCH,
    WARM_UP_SESSIONS,
    BatchSampler,
    SequenceReader,
)
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.neural.trainer import Batch
from stocktui.engine.models.ridge import solve_ridge

type InputReader = Callable[[Rows], Floats32]

# The inputs of this many rows take 260 MB.
_MAX_PRECOMPUTED_ROWS = 1_500_000
_LINEAR_SEQUENCE_COUNT = 8192
# The ridge penalty of the linear term, in rows, and the fraction of its estimate that is used.
_LINEAR_PENALTY = 3000
_LINEAR_FRACTION = 0.6


def build_own_input_spec(unit_count: int) -> NetworkSpec:
    return build_sequence_spec(INPUT_WIDTH, OUTPUT_COUNT, unit_count)


class OwnInputTargets:
    """The `own_inputs` targets of `known_rows`, with NaN for every other row of the fold's table."""

    def __init__(self, fold: FoldData, known_rows: Rows) -> None:
        self._fold = fold
        # The extra last element is the one that the row -1 indexes.
        self._is_known = np.zeros(len(fold.table.panel) + 1, bool)
        self._is_known[known_rows] = True

    def read_targets(self, rows: Rows) -> Floats32:
        targets = own_inputs.read_targets(self._fold.table, rows, self._fold.config.horizon)
        targets[~self._is_known[rows]] = np.nan
        return targets


def draw_sequences(fold: FoldData, rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """Return the table rows of `count` sequences, whose outputs start at random ones of `rows`."""
    panel, first_rows = fold.table.panel, rng.choice(rows, count)
    return SequenceReader(fold).find_rows(panel.symbol_indices[first_rows], panel.date_indices[first_rows])


def _build_input_reader(fold: FoldData) -> InputReader:
    """Return `own_inputs.read_inputs` for the fold's table. A small table's inputs are computed once."""
    table = fold.table
    row_count = len(table.panel)
    if row_count > _MAX_PRECOMPUTED_ROWS:
        return partial(own_inputs.read_inputs, table)
    # The extra last row is the one that the row -1 indexes.
    inputs = np.zeros((row_count + 1, INPUT_WIDTH), np.float32)
    for rows in fold.iterate_batches(np.arange(row_count)):
        inputs[rows] = own_inputs.read_inputs(table, rows)
    return lambda rows: inputs[rows]


class Pretraining(Model):
    """LSTM-TCNs that forecast a stock's return and volatility from its own bars, trained on all members.

    They take no part in the universe's forecasts, whose networks also read the market and the other members.

    Attributes:
        member_weights: The flat weight vector of each network. There is one fewer than `ensemble`.
        linear_kernel: A regression of their errors on the inputs. Their loss discounts the market's moves,
            which they would memorise, so this term learns what the members' inputs say about those.
    """

    settings = ("sequence_steps", "sequence_units", "sequence_learning_rate", "ensemble", "seed")
    is_expensive = True
    handles_blend_validation = True
    needs_tensorflow = True

    def fit(self, fold: FoldData) -> None:
        self.unit_count = fold.config.sequence_units
        targets = OwnInputTargets(fold, fold.train)
        sampler = BatchSampler(fold.table.panel, targets, fold.train)
        train_member = partial(self._train_member, fold, sampler, _build_input_reader(fold))
        members = range(max(fold.config.ensemble - 1, 1))
        self.member_weights = np.array(list(map_ahead(train_member, members, fold.stages.thread_count)))
        self.linear_kernel = self._fit_linear_term(fold, targets)

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        return build_forecast(rows)

    def export_weights(self, cutoff: pd.Timestamp) -> PretrainedWeights:
        return PretrainedWeights(
            cutoff=f"{cutoff:%Y-%m-%d}",
            unit_count=self.unit_count,
            member_count=len(self.member_weights),
            content=self.member_weights.astype("<f4").tobytes(),
            linear_kernel=self.linear_kernel.astype("<f4").tobytes(),
            graph=_export_graph(self.unit_count),
        )

    def _train_member(
        self, fold: FoldData, sampler: BatchSampler, read_inputs: InputReader, member: int
    ) -> Floats32:
        from stocktui.engine.models.neural.compiled import get_compiled_network
        from stocktui.engine.models.neural.losses import compute_pretraining_loss

        network = get_compiled_network(build_own_input_spec(self.unit_count))
        rng = np.random.default_rng(fold.seed(f"pretraining {member}"))
        step_count = limit_step_count(fold, fold.config.sequence_steps)

        def draw_batch() -> Batch:
            fold.stages.raise_if_cancelled()
            rows, targets = sampler.draw_batch(rng)
            return read_inputs(rows), targets

        weights = network.initialize_weights(rng, INPUT_WIDTH, np.zeros(OUTPUT_COUNT, np.float32))
        training = StepTraining(
            network, compute_pretraining_loss, step_count, fold.config.sequence_learning_rate
        )
        on_epoch = partial(report_epoch, fold, member, count_epochs(step_count))
        return training.fit(weights, draw_batch, rng, on_epoch)

    def _fit_linear_term(self, fold: FoldData, targets: OwnInputTargets) -> Floats:
        network = fold.prepared.load_predictor(build_own_input_spec(self.unit_count))
        sequence_count = min(_LINEAR_SEQUENCE_COUNT, len(fold.train) // OUTPUT_SESSIONS + 1)
        rng = np.random.default_rng(fold.seed("linear term"))
        input_batches, residual_batches = [], []
        for rows in fold.iterate_batches(
            draw_sequences(fold, fold.train, sequence_count, rng), SYMBOLS_PER_BATCH
        ):
            inputs = own_inputs.read_inputs(fold.table, rows)
            outputs = np.mean(
                [network.predict_on_batch(weights, inputs)[0] for weights in self.member_weights], 0
            )
            residuals = own_inputs.compute_residuals(outputs.astype(float), targets.read_targets(rows))[
                :, WARM_UP_SESSIONS:
            ]
            is_known = np.isfinite(residuals).all(axis=-1)
            input_batches.append(inputs[:, WARM_UP_SESSIONS:][is_known])
            residual_batches.append(residuals[is_known])
        kernel = solve_ridge(np.concatenate(input_batches), np.concatenate(residual_batches), _LINEAR_PENALTY)
        return _LINEAR_FRACTION * kernel


@cache
def _export_graph(unit_count: int) -> bytes:
    from stocktui.engine.models.neural.onnx_export import export_network

    return export_network(build_own_input_spec(unit_count))
