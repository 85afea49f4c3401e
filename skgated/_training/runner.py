"""Where training runs: the `Runner` protocol, and its local implementation."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.dataset import Batch, Dataset, Encoder
from .._data.levels import Counts, Levels
from .._data.random import RandomStream
from .._data.targets import Targets
from .._models.base import Objective
from .._utils.arrays import Array, Weights, chunk_budget, chunks, even_chunks
from .._utils.parallel import in_threads
from .optimizers import TrainingState

# One step on a batch, at some progress of the fit. It returns the batch's loss.
Update: TypeAlias = Callable[[TrainingState, Batch, RandomStream, float], Array]


class Runner(Protocol):
    """Training rows, local or on a cluster, and the computations over them.

    The members without a docstring are those of `Dataset`.
    """

    def __len__(self) -> int: ...
    @property
    def dtype(self) -> Any: ...
    @property
    def device(self) -> str | None: ...
    @property
    def encoder(self) -> Encoder | None: ...
    @property
    def input_dtype(self) -> Any: ...
    @property
    def total_weight(self) -> float: ...
    def label_totals(self, unlabeled: Any = None) -> tuple[np.ndarray, np.ndarray]: ...
    def target_totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def class_totals(self, n_classes: int) -> np.ndarray: ...
    def labeled(self) -> Self: ...
    def with_labels_repeated(self) -> Self: ...
    def column_stats(self, fences: Any = None) -> ColumnStats: ...
    def level_counts(self) -> dict[int, Counts]: ...
    def level_totals(
        self, column: int, levels: Levels, n_classes: int, splits_copies: bool
    ) -> np.ndarray: ...
    def with_targets(self, targets: Targets) -> Self: ...
    def with_encoder(self, encoder: Encoder, dtype: Any, device: Any) -> Self: ...
    def with_mean_weight(self, mean_weight: float) -> Self: ...
    def sample(self, n_rows: int, seed: int) -> Dataset: ...
    def split(self, n_rows: int, rng: np.random.Generator) -> tuple[Self, Self]: ...
    def n_batches(self, batch_size: int) -> int: ...

    @property
    def n_workers(self) -> int:
        """The number of workers that train in parallel."""

    def run_epoch(
        self, update: Update, state: TrainingState, size: int, clock: Iterator[float]
    ) -> Iterator[Array]:
        """Update `state` on minibatches while the clock runs, and yield losses."""

    def loss_and_gradient(
        self, objective: Objective, weights: Weights, seed: int
    ) -> tuple[Array, Weights]:
        """Return the mean loss and its gradient, under the noise that `seed` fixes."""

    def validation_loss(self, objective: Objective, weights: Weights) -> float:
        """Return the mean validation loss, under the same noise at every call."""


class LocalRunner(Dataset):
    """A `Runner` over rows in this process."""

    n_workers = 1

    def run_epoch(
        self, update: Update, state: TrainingState, size: int, clock: Iterator[float]
    ) -> Iterator[Array]:
        stream = RandomStream(state.seed, state.epoch)
        state.epoch += 1
        batches = self.minibatches(size, stream.generator)
        for batch, progress in zip(batches, clock, strict=False):
            yield update(state, batch, stream, progress)

    def loss_and_gradient(
        self, objective: Objective, weights: Weights, seed: int
    ) -> tuple[Array, Weights]:
        stream = RandomStream(seed)
        return sum_gradients(
            objective.loss_and_gradient(weights, batch, stream, 1.0)
            for batch in self.chunks(objective.model.row_size)
        )

    def validation_loss(self, objective: Objective, weights: Weights) -> float:
        stream, batches = RandomStream(0), self.chunks(objective.model.row_size)
        return float(
            sum(objective.validation_loss(weights, b, stream) for b in batches)
        )


def sum_gradients(parts: Iterable[tuple[Array, Weights]]) -> tuple[Array, Weights]:
    """Sum losses and gradients, into the first gradient."""
    parts = iter(parts)
    total, gradient = next(parts)
    for loss, part in parts:
        total = total + loss
        for name, value in part.items():
            gradient[name] += value
    return total, gradient


def batch_gradient(
    objective: Objective,
    weights: Weights,
    batch: Batch,
    stream: RandomStream,
    progress: float,
) -> tuple[Array, Weights]:
    """Return the loss and gradient of a batch. A large one is summed over chunks."""

    def evaluate(task: tuple[slice, RandomStream]) -> tuple[Array, Weights]:
        rows, stream = task
        return objective.loss_and_gradient(weights, batch.take(rows), stream, progress)

    n_rows, row_size = len(batch.weight), objective.model.row_size
    if not isinstance(batch.weight, np.ndarray):
        in_turn = chunks(n_rows, row_size // 2 + 1, str(batch.x.device))
        return sum_gradients(evaluate((rows, stream)) for rows in in_turn)
    n_weights = sum(weight.size for weight in weights.values())
    parts = even_chunks(n_rows, row_size, chunk_budget(n_weights))
    if len(parts) == 1:
        return objective.loss_and_gradient(weights, batch, stream, progress)
    tasks = list(zip(parts, stream.spawn(len(parts)), strict=True))
    with in_threads(evaluate, tasks) as results:
        return sum_gradients(results)
