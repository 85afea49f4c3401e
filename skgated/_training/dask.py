"""The `Runner` whose rows stay on the workers of a Dask cluster.

Each shard is a future of a `LocalRunner`, so the shard of a lost worker is computed
again elsewhere. Only weights, gradients and small samples are sent.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from typing import Any, Self

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.dataset import Dataset, Encoder
from .._data.levels import Counts, Levels
from .._data.random import RandomStream
from .._data.targets import Targets
from .._models.base import Objective
from .._utils.arrays import Array, Weights
from .optimizers import TrainingState
from .runner import LocalRunner, Runner, Update, sum_gradients

# The most updates that a worker makes on its own before the weights are averaged.
LOCAL_STEPS = 64


@dataclass(frozen=True)
class DaskRunner(Runner):
    """Shards of rows, with the number of rows and the total weight of each."""

    client: Any
    shards: list[Any]
    sizes: list[int]
    totals: list[float]
    input_dtype: Any = None
    encoder: Encoder | None = None
    dtype: Any = None
    device: None = None

    @classmethod
    def from_arrays(
        cls, client: Any, X: Any, y: Any, weight: Any, validate: Callable[..., Dataset]
    ) -> Self:
        """Make a shard of each chunk of X, y and the weights. y may be None."""
        blocks = [
            [None] * len(weight.chunks[0])
            if array is None
            else client.compute(_blocks(array))
            for array in (X, y, weight)
        ]
        shards = [
            client.submit(validate, *block, pure=False)
            for n_rows, *block in zip(weight.chunks[0], *blocks, strict=True)
            if n_rows
        ]
        if not shards:
            raise ValueError("X has no rows.")
        return cls(client, [], [], [])._with_shards(shards)

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def n_workers(self) -> int:
        return len(self.shards)

    @property
    def total_weight(self) -> float:
        return sum(self.totals)

    def label_totals(self, unlabeled: Any = None) -> tuple[np.ndarray, np.ndarray]:
        parts = self._gather(lambda shard: shard.label_totals(unlabeled))
        labels, totals = zip(*([p for p in parts if len(p[0])] or parts), strict=True)
        return np.concatenate(labels), np.concatenate(totals)

    def target_totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, weight, counts = np.hstack(self._gather(Dataset.target_totals))
        return values, weight, counts

    def class_totals(self, n_classes: int) -> np.ndarray:
        return np.sum(self._gather(lambda shard: shard.class_totals(n_classes)), axis=0)

    def labeled(self) -> Self:
        return self._with_shards(self._submit(Dataset.labeled))

    def with_labels_repeated(self) -> Self:
        return self._with_shards(self._submit(Dataset.with_labels_repeated))

    def column_stats(self, fences: Any = None) -> ColumnStats:
        return ColumnStats.merge(self._gather(lambda shard: shard.column_stats(fences)))

    def level_counts(self) -> dict[int, Counts]:
        parts = self._gather(Dataset.level_counts)
        columns = sorted({j for part in parts for j in part})
        return {j: Counts.merge(p[j] for p in parts if j in p) for j in columns}

    def level_totals(
        self, column: int, levels: Levels, n_classes: int, splits_copies: bool
    ) -> np.ndarray:
        parts = self._gather(
            lambda s: s.level_totals(column, levels, n_classes, splits_copies)
        )
        return np.sum(parts, axis=0)

    def with_targets(self, targets: Targets) -> Self:
        """Encode y, and give each worker an even part of every class in every chunk."""
        workers = list(self.client.nthreads())
        if not workers:
            raise ValueError("The Dask cluster has no workers. Scale it up first.")
        encoded, shards = self._submit(Dataset.with_targets, targets), []
        for worker_index, worker in enumerate(workers):
            parts = [
                self.client.submit(_partition, chunk, worker_index - i, len(workers))
                for i, chunk in enumerate(encoded)
            ]
            placement = {"workers": [worker], "allow_other_workers": True}
            shards.append(self.client.submit(Dataset.concatenate, parts, **placement))
        return self._with_shards(shards)

    def with_encoder(self, encoder: Encoder, dtype: Any, device: None) -> Self:
        shards = self._submit(Dataset.with_encoder, encoder, dtype, None)
        return replace(self, shards=shards, encoder=encoder, dtype=dtype)

    def with_mean_weight(self, mean_weight: float) -> Self:
        return replace(self, shards=self._submit(Dataset.with_mean_weight, mean_weight))

    def sample(self, n_rows: int, seed: int) -> Dataset:
        each = math.ceil(n_rows / self.n_workers)
        return Dataset.concatenate(
            self._gather(lambda s: s.sample(each, seed).compact())
        )

    def split(self, n_rows: int, rng: np.random.Generator) -> tuple[Self, Self]:
        each, seed = math.ceil(n_rows / self.n_workers), rng.integers(2**31)
        splits = self._submit(lambda s: s.split(each, np.random.default_rng(seed)))
        training, held_out = (
            self._with_shards(self.client.map(itemgetter(i), splits, pure=False))
            for i in (0, 1)
        )
        return training, held_out

    def n_batches(self, batch_size: int) -> int:
        return math.ceil(max(self.sizes) / batch_size)

    def run_epoch(
        self, update: Update, state: TrainingState, size: int, clock: Iterator[float]
    ) -> Iterator[Array]:
        """Let each worker take some steps, average their states, and repeat."""
        n_batches, epoch, done = self.n_batches(size), state.epoch, 0
        state.epoch += 1
        n_steps = math.ceil(n_batches / math.ceil(n_batches / LOCAL_STEPS))
        while progress := list(islice(clock, min(n_steps, n_batches - done))):
            steps = _LocalSteps(update, state, size, epoch, done, progress)
            futures = [
                self.client.submit(steps, shard, worker_index, pure=False)
                for worker_index, shard in enumerate(self.shards)
            ]
            states, losses = zip(*self.client.gather(futures), strict=True)
            state.weights = self._average([s.weights for s in states])
            state.slots = {
                slot: self._average([s.slots[slot] for s in states])
                for slot in state.slots
            }
            state.step, done = states[0].step, done + len(progress)
            yield from self._fractions @ np.array(losses)

    def loss_and_gradient(
        self, objective: Objective, weights: Weights, seed: int
    ) -> tuple[Array, Weights]:
        parts = self._gather(lambda s: s.loss_and_gradient(objective, weights, seed))
        return sum_gradients(
            (p * loss, {name: float(p) * g for name, g in gradient.items()})
            for p, (loss, gradient) in zip(self._fractions, parts, strict=True)
        )

    def validation_loss(self, objective: Objective, weights: Weights) -> float:
        losses = self._gather(lambda shard: shard.validation_loss(objective, weights))
        return float(self._fractions @ losses)

    @property
    def _fractions(self) -> np.ndarray:
        return np.divide(self.totals, self.total_weight)

    def _average(self, parts: list[Weights]) -> Weights:
        terms = list(zip(self._fractions.tolist(), parts, strict=True))
        return {name: sum(p * part[name] for p, part in terms) for name in parts[0]}

    def _with_shards(self, shards: list[Any]) -> Self:
        """Wait for the shards, and keep those that are not empty."""
        facts = replace(self, shards=shards)._gather(
            lambda shard: (len(shard), shard.total_weight, shard.input_dtype)
        )
        sizes, totals, dtypes = zip(*facts, strict=True)
        kept = np.flatnonzero(sizes)
        return replace(
            self,
            shards=[shards[i] for i in kept],
            sizes=[sizes[i] for i in kept],
            totals=[totals[i] for i in kept],
            input_dtype=dtypes[0],
        )

    def _submit(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [self.client.submit(function, s, *args, pure=False) for s in self.shards]

    def _gather(self, function: Callable[[LocalRunner], Any]) -> list[Any]:
        return self.client.gather(self._submit(function))


@dataclass(frozen=True, repr=False)  # Dask prints a task in order to name it.
class _LocalSteps:
    """A worker's part of a round: an update for each `progress`, from batch `start`."""

    update: Update
    state: TrainingState
    batch_size: int
    epoch: int
    start: int
    progress: list[float]

    def __call__(
        self, shard: Dataset, worker: int
    ) -> tuple[TrainingState, list[float]]:
        # Dask may run a task twice, or hand it read-only arrays.
        state, n_rows = deepcopy(self.state), len(shard)
        order = np.random.default_rng([state.seed, self.epoch, worker]).permutation(
            n_rows
        )
        stream, losses = RandomStream(state.seed, self.epoch, worker, self.start), []
        with np.errstate(over="ignore", invalid="ignore"):  # The solver checks.
            for step, progress in enumerate(self.progress, self.start):
                rows = step * self.batch_size + np.arange(min(self.batch_size, n_rows))
                batch = shard.batch(order[rows % n_rows], len(rows))
                losses.append(float(self.update(state, batch, stream, progress)))
        return state, losses


def _partition(data: Dataset, part: int, n_parts: int) -> Dataset:
    """Sort the rows by class, and return every `n_parts`-th, starting from `part`."""
    by_class = data.index[np.argsort(data.strata, kind="stable")]
    return replace(data, index=by_class[part % n_parts :: n_parts]).compact()


def _blocks(collection: Any) -> list[Any]:
    """Return the chunks of a Dask array, or the partitions of a Dask data frame."""
    blocks = collection.to_delayed()
    return list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks


def empty_like(client: Any, X: Any) -> Any:
    """Return a local data frame or matrix that has the columns of X, and no rows."""
    if hasattr(X, "columns"):
        return client.compute(X.head(0, compute=False)).result()
    return np.empty((0, math.prod(X.shape[1:])))
