"""A data set, served as batches in the model's internal units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _ops
from .._arrays import Array, chunks
from .._models.protocol import Batch


def read_rows(X: Array, index: Array | slice) -> Array:
    """Return some rows of a dense or CSR matrix, dense."""
    return X[index].toarray() if sparse.issparse(X) else np.asarray(X[index])


@dataclass(frozen=True)
class Rows:
    """The rows `index` of X, y and `weight`.

    X is never copied or converted whole: a batch is read, made dense and rescaled to
    ``(x - offset) * scale`` when it is needed. Splitting only splits `index`.
    """

    X: Array
    y: Array
    weight: Array
    index: Array
    offset: Array
    scale: Array
    dtype: Any

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, positions: Array) -> Self:
        """Keep some of the rows."""
        return replace(self, index=self.index[positions])

    def sample(self, n_rows: int, seed: int) -> Self:
        """Keep at most `n_rows` rows, chosen at random."""
        return self.subset(np.random.default_rng(seed).permutation(len(self))[:n_rows])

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
        picks = np.linspace(0, len(spare), min(n_rows, len(spare)), endpoint=False)
        held_out = np.zeros(len(self), dtype=bool)
        held_out[spare[picks.astype(int)]] = True
        return self.subset(~held_out), self.subset(held_out)

    def whole(self) -> Batch:
        """Return all rows as one batch, whose weights sum to one."""
        return self._batch(self.index, len(self))

    def n_batches(self, batch_size: int) -> int:
        """Count the minibatches of an epoch."""
        return -(-len(self) // batch_size)

    def minibatches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Shuffle, and yield even batches whose losses each estimate the mean loss."""
        order = rng.permutation(self.index)
        for index in np.array_split(order, self.n_batches(batch_size)):
            yield self._batch(index, len(index))

    def chunks(self, row_size: int) -> Iterator[Batch]:
        """Yield the rows in order, in batches whose losses add up to the mean loss."""
        for chunk in chunks(len(self), row_size):
            yield self._batch(self.index[chunk], len(self))

    @cached_property
    def _mean_weight(self) -> float:
        return float(self.weight[self.index].mean())

    def _batch(self, index: Array, n_rows: int) -> Batch:
        x = _ops.rescale(read_rows(self.X, index), self.offset, self.scale, self.dtype)
        weight = self.weight[index] / (self._mean_weight * n_rows)
        return Batch(x, self.y[index], weight.astype(self.dtype))
