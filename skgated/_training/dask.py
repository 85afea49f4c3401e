"""Rows that stay on the workers of a Dask cluster.

Each shard is a future of ordinary `Rows`, so a worker that is lost has its shard
computed again elsewhere. Only weights, gradients and small samples travel.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.column_stats import Columns
from .._data.dataset import Rows, Update
from .._data.random import Noise
from .._models.base import Objective
from .._utils.arrays import Array, Weights
from .gradients import add_up
from .optimizers import State

# The most updates that a worker makes on its own before the weights are averaged.
LOCAL_STEPS = 64


@dataclass(frozen=True)
class Shards:
    """Offers what the training loop asks of `Rows`, and does the work on a cluster.

    Every shard must be a fair sample of the whole, as `deal` makes it.
    """

    client: Any
    futures: list[Any]
    sizes: list[int]
    weights: list[float]
    input_dtype: Any
    dtype: Any = None
    device: None = None

    @classmethod
    def of(cls, client: Any, futures: list[Any]) -> Self:
        """Wait for futures of `Rows`, and keep those that are not empty."""
        facts = client.gather(client.map(_describe, futures, pure=False))
        kept = [(f, *fact) for f, fact in zip(futures, facts, strict=True) if fact[0]]
        futures, sizes, weights, dtypes = map(list, zip(*kept, strict=True))
        return cls(client, futures, sizes, weights, dtypes[0])

    @property
    def n_workers(self) -> int:
        """How many minibatches go into each update."""
        return len(self.futures)

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return sum(self.weights)

    def measure(self) -> Columns:
        """Return the statistics of the columns, in the user's units."""
        return Columns.merge(self._gather(Rows.measure))

    def in_units(self, offset: Array, scale: Array, dtype: Any, device: None) -> Self:
        """Say how batches are to be rescaled and typed."""
        futures = self._submit(Rows.in_units, offset, scale, dtype)
        return replace(self, futures=futures, dtype=dtype)

    def sample(self, n_rows: int, seed: int) -> Rows:
        """Bring about `n_rows` random rows to this process."""
        share = math.ceil(n_rows / len(self.futures))
        return join(self._gather(lambda rows: take(rows.sample(share, seed))))

    def split(self, n_rows: int, rng: np.random.Generator) -> tuple["Shards", "Shards"]:
        """Hold out about `n_rows`, some on each worker."""
        share, seed = math.ceil(n_rows / len(self.futures)), rng.integers(2**31)
        pairs = self._submit(lambda r: r.split(share, np.random.default_rng(seed)))
        kept, held_out = (
            self.of(
                self.client, self.client.map(lambda p, i=i: p[i], pairs, pure=False)
            )
            for i in (0, 1)
        )
        return replace(kept, dtype=self.dtype), replace(held_out, dtype=self.dtype)

    def n_batches(self, batch_size: int) -> int:
        """Count the updates of an epoch, which all workers make side by side."""
        return math.ceil(max(self.sizes) / batch_size)

    def run_epoch(
        self, update: Update, state: State, batch_size: int, clock: Iterator[float]
    ) -> Iterator[Array]:
        """Let each worker take some steps, average the states, and repeat."""
        n_batches, epoch, done = self.n_batches(batch_size), state.epoch, 0
        state.epoch += 1
        n_steps = math.ceil(n_batches / math.ceil(n_batches / LOCAL_STEPS))
        while progress := list(islice(clock, min(n_steps, n_batches - done))):
            steps = _LocalSteps(update, state, batch_size, epoch, done, progress)
            results = self.client.gather(
                [
                    self.client.submit(steps, future, number, pure=False)
                    for number, future in enumerate(self.futures)
                ]
            )
            states, losses = zip(*results, strict=True)
            state.weights = self._average([s.weights for s in states])
            moments = zip(*(s.moments for s in states), strict=True)
            state.moments = [self._average(list(moment)) for moment in moments]
            state.step, done = states[0].step, done + len(progress)
            yield from self._shares @ np.array(losses)

    def loss_and_gradient(
        self, objective: Objective, weights: Weights, seed: int
    ) -> tuple[Array, Weights]:
        """Return the exact mean loss and its gradient."""
        parts = self._gather(lambda r: r.loss_and_gradient(objective, weights, seed))
        return add_up(
            (share * loss, {name: float(share) * g for name, g in gradient.items()})
            for share, (loss, gradient) in zip(self._shares, parts, strict=True)
        )

    def validation_loss(self, objective: Objective, weights: Weights) -> float:
        """Return the mean validation loss."""
        losses = self._gather(lambda rows: rows.validation_loss(objective, weights))
        return float(self._shares @ losses)

    @property
    def _shares(self) -> Array:
        return np.divide(self.weights, self.total_weight)

    def _average(self, parts: list[Weights]) -> Weights:
        terms = list(zip(self._shares.tolist(), parts, strict=True))
        return {name: sum(s * part[name] for s, part in terms) for name in parts[0]}

    def _submit(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [
            self.client.submit(function, f, *args, pure=False) for f in self.futures
        ]

    def _gather(self, function: Callable[[Rows], Any]) -> list[Any]:
        return self.client.gather(self._submit(function))


@dataclass(frozen=True, repr=False)  # Dask prints a task in order to name it.
class _LocalSteps:
    """A worker's share of a round: an update a `progress`, from batch `start`."""

    update: Update
    state: State
    batch_size: int
    epoch: int
    start: int
    progress: list[float]

    def __call__(self, rows: Rows, number: int) -> tuple[State, list[float]]:
        # Dask may run a task twice, or hand it read-only arrays.
        state = deepcopy(self.state)
        order = np.random.default_rng([state.seed, self.epoch, number]).permutation(
            len(rows)
        )
        noise, losses = Noise(state.seed, self.epoch, number, self.start), []
        with np.errstate(over="ignore", invalid="ignore"):  # The solver checks.
            for step, progress in enumerate(self.progress, self.start):
                places = step * self.batch_size + np.arange(
                    min(self.batch_size, len(rows))
                )
                batch = rows.batch(order[places % len(rows)], len(places))
                losses.append(float(self.update(state, batch, noise, progress)))
        return state, losses


def deal(rows: Rows, hand: int, n_hands: int, first: int) -> Rows:
    """Return one of `n_hands` even shares of each class, as cards are dealt."""
    by_class = rows.index[np.argsort(rows.y[rows.index], kind="stable")]
    return take(replace(rows, index=by_class[(hand - first) % n_hands :: n_hands]))


def take(rows: Rows) -> Rows:
    """Copy the rows out of their arrays, so that they can travel alone."""
    X, y, weight = (array[rows.index] for array in (rows.X, rows.y, rows.weight))
    return replace(rows, X=X, y=y, weight=weight, index=np.arange(len(rows)))


def join(parts: list[Rows]) -> Rows:
    """Put together rows that `take` has copied out."""
    stack = sparse.vstack if sparse.issparse(parts[0].X) else np.vstack
    y = np.concatenate([part.y for part in parts])
    return replace(
        parts[0],
        X=stack([part.X for part in parts]),
        y=y,
        weight=np.concatenate([part.weight for part in parts]),
        index=np.arange(len(y)),
    )


def _describe(rows: Rows) -> tuple[int, float, Any]:
    return len(rows), rows.total_weight, rows.input_dtype
