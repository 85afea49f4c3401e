"""A data set, served as batches in the model's internal units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse

from .. import _ops
from .._models.base import Batch, Objective
from .._training.gradients import add_up
from .._training.optimizers import State
from .._utils.arrays import Array, Weights, chunks, namespace
from .._utils.device import move, room_for_data
from .column_stats import Columns
from .random import Noise

# One step on a batch, at some progress of the fit. It returns the batch's loss.
Update: TypeAlias = Callable[[State, Batch, Noise, float], Array]


def read_rows(X: Array, index: Array | slice) -> Array:
    """Return some rows of a dense or CSR matrix, dense."""
    return X[index].toarray() if sparse.issparse(X) else np.asarray(X[index])


@dataclass(frozen=True)
class Rows:
    """The rows `index` of X, y and `weight`.

    X is never copied or converted whole: a batch is read, made dense and rescaled to
    ``(x - offset) * scale`` when it is needed. Splitting only splits `index`. Only a
    device with room for them gets all the rows at once.
    """

    X: Array
    y: Array
    weight: Array
    index: Array
    offset: Array = None
    scale: Array = None
    dtype: Any = None
    device: str | None = None
    unit_weight: float | None = None  # What counts as 1; by default the mean.
    n_workers: ClassVar[int] = 1

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array) -> Self:
        """Keep the rows of positive weight. They need `in_units` to give batches."""
        return cls(X, y, weight, np.flatnonzero(weight))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def input_dtype(self) -> Any:
        """The type that the user's rows have."""
        return self.X.dtype

    @cached_property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.weight[self.index].sum())

    def measure(self) -> Columns:
        """Return the statistics of the columns, in the user's units."""
        parts = (self.index[chunk] for chunk in chunks(len(self), self.X.shape[1]))
        return Columns.merge(
            Columns.measure(read_rows(self.X, part), self.weight[part])
            for part in parts
        )

    def in_units(
        self, offset: Array, scale: Array, dtype: Any, device: str | None = None
    ) -> Self:
        """Say how batches are to be rescaled, typed and placed."""
        return replace(self, offset=offset, scale=scale, dtype=dtype, device=device)

    def sample(self, n_rows: int, seed: int) -> "Rows":
        """Keep at most `n_rows` rows, chosen at random, and serve them on the host."""
        chosen = np.random.default_rng(seed).permutation(self.index)[:n_rows]
        return replace(self, index=chosen, device=None)

    def split(self, n_rows: int, rng: np.random.Generator) -> tuple[Self, Self]:
        """Hold out `n_rows`, from every class in proportion, but never its last row."""
        order = rng.permutation(len(self))
        labels = self.y[self.index][order]
        order, labels = order[np.argsort(labels, kind="stable")], np.sort(labels)
        spare = order[1:][labels[1:] == labels[:-1]]
        if len(spare) == 0:
            raise ValueError(
                f"early_stopping cannot spare any of n_samples={len(self)} rows for "
                "validation. Give more rows, pass X_val, or set early_stopping=False."
            )
        n_rows = min(n_rows, len(spare))
        picks = (np.arange(n_rows) + 0.5) * len(spare) / n_rows
        held_out = np.zeros(len(self), dtype=bool)
        held_out[spare[picks.astype(int)]] = True
        kept, spared = self.index[~held_out], self.index[held_out]
        return replace(self, index=kept), replace(self, index=spared)

    def whole(self) -> Batch:
        """Return all rows as one batch, whose weights sum to one."""
        return self.batch(slice(None), len(self))

    def chunks(self, row_size: int) -> Iterator[Batch]:
        """Yield the rows in order, in batches whose losses add up to the mean loss."""
        for chunk in chunks(len(self), row_size, self.device):
            yield self.batch(chunk, len(self))

    def n_batches(self, batch_size: int) -> int:
        """Count the updates of an epoch."""
        return -(-len(self) // batch_size)

    def minibatches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Shuffle, and yield even batches whose losses each estimate the mean loss."""
        order, n_batches = rng.permutation(len(self)), self.n_batches(batch_size)
        if self._resident is not None:
            order = move(order, self.device)
        size, n_larger = divmod(len(self), n_batches)
        for i in range(n_batches):
            start, n_rows = i * size + min(i, n_larger), size + (i < n_larger)
            yield self.batch(order[start : start + n_rows], n_rows)

    # What the solvers ask for. Rows that live on a cluster do the same work there.

    def run_epoch(
        self, update: Update, state: State, batch_size: int, clock: Iterator[float]
    ) -> Iterator[Array]:
        """Update `state` on each minibatch while the clock runs, and yield losses."""
        noise = Noise(state.seed, state.epoch)
        state.epoch += 1
        batches = self.minibatches(batch_size, noise.generator)
        for batch, progress in zip(batches, clock, strict=False):
            yield update(state, batch, noise, progress)

    def loss_and_gradient(
        self, objective: Objective, weights: Weights, seed: int
    ) -> tuple[Array, Weights]:
        """Return the mean loss and its gradient, under the noise that `seed` fixes."""
        noise = Noise(seed)
        return add_up(
            objective.loss_and_gradient(weights, batch, noise, 1.0)
            for batch in self.chunks(objective.row_size)
        )

    def validation_loss(self, objective: Objective, weights: Weights) -> float:
        """Return the mean validation loss, under the same noise at every call."""
        noise, batches = Noise(0), self.chunks(objective.row_size)
        return float(sum(objective.validation_loss(weights, b, noise) for b in batches))

    def batch(self, positions: Array | slice, n_rows: int) -> Batch:
        """Return some rows, weighted as a part of a mean over `n_rows` rows."""
        if self._resident is None:
            x, y, weight = self._read(positions)
        else:
            x, y, weight = (array[positions] for array in self._resident)
        return Batch(x, y, weight / n_rows)

    def _read(self, positions: Array | slice) -> Batch:
        index = self.index[positions]
        x = _ops.rescale(read_rows(self.X, index), self.offset, self.scale, self.dtype)
        weight = self.weight[index] / (
            self.unit_weight or self.total_weight / len(self)
        )
        arrays = x, self.y[index], weight.astype(self.dtype)
        return Batch(*(move(array, self.device) for array in arrays))

    @cached_property
    def _resident(self) -> Batch | None:
        """All rows on the device, if they fit there twice over."""
        n_bytes = len(self) * self.X.shape[1] * np.dtype(self.dtype).itemsize
        if self.device is None or 2 * n_bytes > room_for_data(self.device):
            return None
        parts = [self._read(chunk) for chunk in chunks(len(self), self.X.shape[1])]
        return Batch(*map(namespace(parts[0].x).concat, zip(*parts, strict=True)))
