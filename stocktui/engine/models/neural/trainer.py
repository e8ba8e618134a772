"""The training loop of all networks. It knows nothing of folds: callers supply batches and a loss."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stocktui.engine.arrays import Floats32
from stocktui.engine.core.errors import StocktuiError

if TYPE_CHECKING:
    from stocktui.engine.models.neural.compiled import CompiledNetwork, LossFunction

#: Inputs and targets, with the same first dimension.
type Batch = tuple[Floats32, Floats32]

# Early stopping waits for this many steps, because a short history has very few steps per epoch.
_MIN_STEPS = 60


class DivergenceError(StocktuiError):
    """A network's loss or output is not finite."""


@dataclass(frozen=True)
class EpochResult:
    epoch: int
    loss: float
    validation_loss: float | None
    #: The mean of the weights over the epoch's steps.
    weights: Floats32


@dataclass(frozen=True)
class Trainer:
    """Trains `network` with AdamW, and stops after `patience` epochs without a lower validation loss."""

    network: CompiledNetwork
    compute_loss: LossFunction
    learning_rate: float
    max_epochs: int
    patience: int
    weight_decay: float = 0
    #: The setting that `learning_rate` comes from, for error messages.
    learning_rate_setting: str = "learning_rate"
    #: Multiplies `learning_rate`, when the batches are larger than those that it was chosen for.
    learning_rate_factor: float = 1

    def fit(
        self,
        weights: Floats32,
        iterate_batches: Callable[[], Iterable[Batch]],
        rng: np.random.Generator,
        compute_validation_loss: Callable[[Floats32], float] | None = None,
        on_epoch: Callable[[EpochResult], None] = lambda result: None,
    ) -> Floats32:
        """Return the weights of the best epoch or, without validation, the mean of the last 10% of epochs.

        Args:
            weights: The initial flat weights.
            iterate_batches: Returns the batches of one epoch.
            rng: The source of the dropout seeds.
            compute_validation_loss: Returns the validation loss of the given weights.
            on_epoch: Called after each epoch.

        Raises:
            DivergenceError: A loss is not finite.
        """
        state = self.network.initialize_optimizer(weights)
        learning_rate = self.learning_rate * self.learning_rate_factor
        best_weights, best_loss, best_epoch = weights, math.inf, 0
        for epoch in range(1, self.max_epochs + 1):
            weight_sum, loss_sum, batch_count, sample_count = np.zeros_like(weights), 0.0, 0, 0
            for batch in iterate_batches():
                state, loss = self.network.train_on_batch(
                    state, batch, self.compute_loss, learning_rate, rng, self.weight_decay
                )
                self._check_finite(loss, epoch)
                weight_sum += np.asarray(state.weights)
                loss_sum += loss * len(batch[0])
                batch_count += 1
                sample_count += len(batch[0])
            # The mean over the epoch's steps has less variance than the last step's weights.
            weights = weight_sum / np.float32(batch_count)
            validation_loss = None
            if compute_validation_loss:
                validation_loss = compute_validation_loss(weights)
                self._check_finite(validation_loss, epoch)
            on_epoch(EpochResult(epoch, loss_sum / sample_count, validation_loss, weights))
            if validation_loss is None:
                averaged_epoch_count = max(1, epoch - self.max_epochs * 9 // 10)
                best_weights = best_weights + (weights - best_weights) / np.float32(averaged_epoch_count)
            elif validation_loss < best_loss:
                best_weights, best_loss, best_epoch = weights, validation_loss, epoch
            elif epoch - best_epoch >= self.patience and state.step_count >= _MIN_STEPS:
                break
        return best_weights

    def _check_finite(self, loss: float, epoch: int) -> None:
        if not math.isfinite(loss):
            raise DivergenceError(
                f"Training diverged: the loss was not finite in epoch {epoch} "
                f"({self.learning_rate_setting}={self.learning_rate:g}). Reduce {self.learning_rate_setting}."
            )
