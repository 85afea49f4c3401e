"""Validated rows, served as batches of model inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets

from .._utils.arrays import Array, chunks, namespace
from .._utils.device import data_budget, move
from .._utils.memory import bytes_in_memory
from .blocks.lookup import count_classes, row_folds
from .column_stats import ColumnStats
from .compact import CompactEncoder
from .copies import copy_groups
from .encoder import InputEncoder
from .levels import Counts, Levels
from .sparse_encoder import (
    SparseEncoder,
    is_wide_and_sparse,
    read_sparse_rows,
    values_per_row,
)
from .sparse_stats import measure_sparse
from .table import Table, coded_columns, numbers_of, read_rows, row_digests, stack_rows
from .targets import UNLABELED, Targets, has_label, labels_of

Encoder: TypeAlias = InputEncoder | SparseEncoder | CompactEncoder

# Cache a table's encoded rows in up to 128 MB. Encoding bins and categories again for
# every batch would take as long as the update itself.
_HOST_BUDGET = 2**27
# Labelled rows are repeated until there is one for about every 3 unlabelled ones.
_UNLABELED_PER_LABELED = 3


class Batch(NamedTuple):
    """Model inputs, targets or None, and weights. A loss is a weighted sum of rows."""

    x: Array
    y: Array
    weight: Array

    def take(self, rows: Array | slice) -> "Batch":
        """Return some of the rows, with their weights unchanged."""
        y = None if self.y is None else self.y[rows]
        return Batch(self.x[rows], y, self.weight[rows])


@dataclass(frozen=True)
class Dataset:
    """The rows `index` of X, y and `weight`. X is a matrix or a `Table`.

    X is never copied or converted whole: a batch is read and encoded when it is needed,
    and splitting only splits `index`. All rows are encoded at once only for a device
    with enough memory, or if they are a table that is slow to encode.
    """

    X: Any
    y: Any
    weight: np.ndarray
    index: np.ndarray
    encoder: Encoder | None = None
    dtype: Any = None
    device: str | None = None
    mean_weight: float | None = None  # Weights are divided by it. None: their mean.
    class_weight: np.ndarray | None = None  # By class. It is a factor of `weight`.
    is_sample: bool = False  # A sample is seldom read, so its encoding is not cached.

    def __len__(self) -> int:
        return len(self.index)

    @property
    def input_dtype(self) -> Any:
        """The type of the user's rows."""
        return self.X.dtype

    @cached_property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.weight[self.index].sum())

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, or zeros if the targets are not classes."""
        has_classes = self.y is not None and self.y.dtype.kind in "iu"
        return self.y[self.index] if has_classes else np.zeros(len(self), np.int8)

    def label_totals(self, unlabeled: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels that occur, except `unlabeled`, and their total weights."""
        rows = has_label(self.y, unlabeled)
        if len(y := labels_of(self.y, unlabeled)):
            check_classification_targets(y)
        labels, inverse = np.unique(y, return_inverse=True)
        return labels, np.bincount(inverse, self.weight[rows])

    def target_totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distinct targets that have weight, their weights and counts."""
        y, weight = (a[self.weight > 0] for a in (self.y, self.weight))
        values, inverse, counts = np.unique(y, return_inverse=True, return_counts=True)
        return values, np.bincount(inverse, weight, len(values)), counts

    def class_totals(self, n_classes: int) -> np.ndarray:
        """Return the total weight of each class, once the targets are encoded."""
        index = self.labeled().index
        return np.bincount(self.y[index], self.weight[index], n_classes)

    def labeled(self) -> Self:
        """Leave out any rows without a label."""
        if (keep := self.strata != UNLABELED).all():
            return self
        return replace(self, index=self.index[keep], mean_weight=None)

    def with_labels_repeated(self) -> Self:
        """Repeat the labelled rows, so that every minibatch has some.

        Their weights then add up to one. So do those of the unlabelled rows, or to less
        if there are fewer of them.
        """
        labeled, others = self.labeled().index, self.index[self.strata == UNLABELED]
        if len(labeled) == 0 or len(others) == 0:
            return self
        n_repeats = max(1, round(len(others) / len(labeled) / _UNLABELED_PER_LABELED))
        index = np.concatenate([others, np.tile(labeled, n_repeats)])
        totals = self.weight[labeled].sum(), self.weight[others].sum()
        weight = self.weight / max(totals)
        weight[labeled] = self.weight[labeled] / (n_repeats * totals[0])
        # In a stream, a batch may weigh more or less than the usual one.
        usual = (
            1.0
            if self.mean_weight is None
            else self.mean_weight * len(self) / self.total_weight
        )
        return replace(self, index=index, weight=weight * len(index), mean_weight=usual)

    def with_targets(self, targets: Targets, name: str = "y") -> Self:
        """Encode y, and keep the rows whose weight is then positive."""
        y, weight = targets.encode(self.y, self.weight, name)
        index, by_class = np.flatnonzero(weight), getattr(targets, "class_weight", None)
        return replace(self, y=y, weight=weight, index=index, class_weight=by_class)

    def _repeats(self) -> np.ndarray:
        """Return the sample weights, without the class weights."""
        weight, y = self.weight[self.index], self.strata
        if self.class_weight is None:
            return weight
        return weight / np.where(y == UNLABELED, 1, self.class_weight[y])

    def column_stats(self, fences: np.ndarray | None = None) -> ColumnStats:
        """Return the statistics of the user's columns, within `fences` if given."""
        if is_wide_and_sparse(self.X):
            parts = (self.index[c] for c in chunks(len(self), values_per_row(self.X)))
            return ColumnStats.merge(
                measure_sparse(read_sparse_rows(self.X, i), self.weight[i], fences)
                for i in parts
            )
        return ColumnStats.merge(
            ColumnStats.measure(rows, weight, fences)
            for rows, weight in self._raw_chunks()
        )

    def level_counts(self) -> dict[int, Counts]:
        """Count the distinct values of each column that may have categories."""
        weight = self._repeats()
        return {
            j: Counts.of(vocabulary, codes[self.index], weight, self._digests)
            for j, (vocabulary, codes) in coded_columns(self.X).items()
        }

    def level_totals(
        self, column: int, levels: Levels, n_classes: int, splits_copies: bool
    ) -> np.ndarray:
        """Return a column's `Lookup.totals` on these rows."""
        is_labeled = self.strata != UNLABELED
        index = self.index[is_labeled]
        vocabulary, codes = coded_columns(self.X)[column]
        # Weights that add up to 1 would otherwise leave every level too light to count.
        weight = self._repeats()
        unit = min(1, weight.mean())
        return count_classes(
            (len(levels), n_classes),
            levels.find(vocabulary, codes[index]),
            row_folds(self._digests[is_labeled], index),
            self.y[index],
            weight[is_labeled] / unit,
            splits_copies,
        )

    @cached_property
    def _digests(self) -> np.ndarray:
        return row_digests(self.X, self.index)

    def _raw_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for chunk in chunks(len(self), self.X.shape[1]):
            yield read_rows(self.X, self.index[chunk]), self.weight[self.index[chunk]]

    def with_encoder(self, encoder: Encoder, dtype: Any, device: str | None) -> Self:
        """Set how batches are encoded, and their type and device."""
        return replace(self, encoder=encoder, dtype=dtype, device=device)

    def with_mean_weight(self, mean_weight: float) -> Self:
        """Set the value by which the sample weights are divided."""
        return replace(self, mean_weight=mean_weight)

    def sample(self, n_rows: int, seed: int) -> Self:
        """Keep at most `n_rows` random rows, and serve them on the host."""
        chosen = np.random.default_rng(seed).permutation(self.index)[:n_rows]
        return replace(self, index=chosen, device=None, is_sample=True)

    def split(self, n_rows: int, rng: np.random.Generator) -> tuple[Self, Self]:
        """Hold out a stratified sample of `n_rows`, but never a class's last row.

        Copies of a row stay together, and rows without a label are not held out.
        """
        groups, order = (
            copy_groups(self.X, self.index, self.y),
            rng.permutation(len(self)),
        )
        order = order[groups[order] == order]
        strata = self.strata[order]
        order, strata = order[np.argsort(strata, kind="stable")], np.sort(strata)
        candidates = order[1:][(strata[1:] == strata[:-1]) & (strata[1:] != UNLABELED)]
        if len(candidates) == 0:
            raise ValueError(
                f"early_stopping cannot spare any of n_samples={len(self)} rows for "
                "validation. Give more rows, pass X_val, or set early_stopping=False."
            )
        n_rows = min(-(-n_rows * len(order) // len(self)), len(candidates))
        picks = (np.arange(n_rows) + 0.5) * len(candidates) / n_rows
        held_out = np.zeros(len(self), dtype=bool)
        held_out[candidates[picks.astype(int)]] = True
        held_out = held_out[groups]
        training = replace(self, index=self.index[~held_out])
        return training, replace(self, index=self.index[held_out])

    def compact(self) -> Self:
        """Copy the rows out of their arrays, so that they can be sent alone."""
        X, y, weight = Batch(self.X, self.y, self.weight).take(self.index)
        X = stack_rows([X]) if isinstance(X, Table) else X
        return replace(self, X=X, y=y, weight=weight, index=np.arange(len(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join compact data sets."""
        X = stack_rows([part.X for part in parts])
        y = None if parts[0].y is None else np.concatenate([part.y for part in parts])
        weight = np.concatenate([part.weight for part in parts])
        return replace(
            parts[0],
            X=X,
            y=y,
            weight=weight,
            index=np.arange(len(weight)),
        )

    def as_batch(self) -> Batch:
        """Return all rows as one batch, whose weights sum to one."""
        return self.batch(slice(None), len(self))

    def chunks(self, row_size: int) -> Iterator[Batch]:
        """Yield the rows in order, in batches whose losses add up to the mean loss."""
        if isinstance(self.encoder, SparseEncoder):
            row_size += self.encoder.row_size(self.X)
        for chunk in chunks(len(self), row_size, self.device):
            yield self.batch(chunk, len(self))

    def n_batches(self, batch_size: int) -> int:
        """Count the updates of an epoch."""
        return -(-len(self) // batch_size)

    def minibatches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Shuffle, and yield even batches whose losses each estimate the mean loss."""
        order, n_batches = rng.permutation(len(self)), self.n_batches(batch_size)
        if self._encoded is not None:
            order = move(order, self.device)
        for start, stop in pairwise(batch_bounds(len(self), n_batches).tolist()):
            yield self.batch(order[start:stop], stop - start)

    def batch(self, positions: Array | slice, n_rows: int) -> Batch:
        """Return some rows, weighted as a part of a mean over `n_rows` rows."""
        if self._encoded is None:
            x, y, weight = self._read(positions)
        else:
            x, y, weight = self._encoded.take(positions)
        return Batch(x, y, weight / n_rows)

    def _read(self, positions: Array | slice) -> Batch:
        assert self.encoder is not None
        index = self.index[positions]
        x = move(self.encoder.transform(self.X, index, self.dtype), self.device)
        y = None if self.y is None else move(self.y[index], self.device)
        weight = self.weight[index] / (
            self.mean_weight or self.total_weight / len(self)
        )
        return Batch(x, y, move(weight.astype(self.dtype), self.device))

    @cached_property
    def _encoded(self) -> Batch | None:
        """All rows as inputs, if caching pays and takes at most half the budget."""
        assert self.encoder is not None
        if self.is_sample:
            return None
        if isinstance(self.encoder, CompactEncoder):
            return self._encode_compactly(self.encoder.width)
        if isinstance(self.encoder, SparseEncoder):
            row_size, budget = self.encoder.row_size(self.X), _HOST_BUDGET
        else:
            row_size = len(self.encoder.inputs)
            budget = 0 if self.encoder.layout.is_identity else _HOST_BUDGET
        if self.device is not None:
            budget = data_budget(self.device)
        if not 0 < 2 * len(self) * row_size * np.dtype(self.dtype).itemsize <= budget:
            return None
        parts = [self._read(chunk) for chunk in chunks(len(self), row_size)]
        return Batch(*map(_concatenate, zip(*parts, strict=True)))

    def _encode_compactly(self, width: int) -> Batch | None:
        """Cache compact rows, if they take at most 64 MB or twice the memory of X."""
        budget = max(_HOST_BUDGET // 2, 2 * bytes_in_memory(numbers_of(self.X)))
        if len(self) * width * np.dtype(self.dtype).itemsize > budget:
            return None
        x, weight = (
            np.empty((len(self), width), self.dtype),
            np.empty(len(self), self.dtype),
        )
        for chunk in chunks(len(self), 4 * width):
            x[chunk], _, weight[chunk] = self._read(chunk)
        return Batch(x, self.y[self.index], weight)


def batch_bounds(n_rows: int, n_batches: int) -> np.ndarray:
    """Return the bounds of batches whose sizes differ by at most one."""
    (size, n_larger), numbers = divmod(n_rows, n_batches), np.arange(n_batches + 1)
    return numbers * size + np.minimum(numbers, n_larger)


def _concatenate(arrays: Sequence[Array]) -> Array:
    if sparse.issparse(arrays[0]):
        return sparse.vstack(arrays, format="csr")
    return None if arrays[0] is None else namespace(arrays[0]).concat(arrays)
