"""Which model inputs a table's columns become: numbers, bins, flags, categories."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _ops
from .bins import bin_code, bin_gradient
from .column_stats import ColumnStats
from .table import TEXT_KEY_OFFSET

# The most categories of one column that get an input, as in histogram boosting.
MAX_CATEGORIES = 255
# A category needs 5 rows for an input of its own, or its weights would only memorise
# them. In a small table of n rows it needs sqrt(n) / 6.
_MIN_ROWS = 5


class CategoryCounts(NamedTuple):
    """For each key of a categorical column, its rows, their weight and its text."""

    keys: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray
    labels: dict[float, str]

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Add up parts, in which keys may repeat or be NaN."""
        *arrays, labels = zip(*parts, strict=True)
        keys, n_rows, weight = map(np.concatenate, arrays)
        present = ~np.isnan(keys)
        keys, inverse = np.unique(keys[present] + 0.0, return_inverse=True)
        totals = (np.bincount(inverse, a[present], len(keys)) for a in (n_rows, weight))
        n_rows, weight = totals
        return cls(
            keys, n_rows, weight, {k: v for part in labels for k, v in part.items()}
        )

    def frequent(self, streaming: bool) -> np.ndarray:
        """Return the positions of the categories that get an input of their own.

        A stream will bring more rows, so it keeps rare and merely declared categories,
        unless nearly every row has its own, as in an identifier.
        """
        total, n_seen = self.n_rows.sum(), np.count_nonzero(self.n_rows)
        min_rows = np.clip(math.ceil(total**0.5 / 6), 1, _MIN_ROWS)
        is_declared = n_seen < len(self.keys) <= MAX_CATEGORIES
        if streaming and (is_declared or n_seen <= 0.9 * total):
            min_rows = 0
        kept = np.flatnonzero(self.n_rows >= min_rows)
        kept = kept[np.argsort(-self.n_rows[kept], kind="stable")[:MAX_CATEGORIES]]
        keys = self.keys[kept].tolist()
        texts = [
            self.labels.get(key, "") if key < -TEXT_KEY_OFFSET else "" for key in keys
        ]
        return kept[np.lexsort([keys, np.array(texts, str)])]


@dataclass(frozen=True)
class ColumnLayout:
    """The inputs are the `numeric` columns, then bins, flags, and one-hot codes.

    Bin i is of column ``binned[i]``, and lies between the two ``edges[:, i]``. A flag
    is 1 where one of the columns `flagged` is missing. One-hot input i is 1 where
    column ``coded[i]`` has ``keys[i]``, whose text is ``texts[i]``. A key of NaN is the
    fallback, for rare and unseen categories. A column without values has no input.
    """

    n_columns: int
    numeric: np.ndarray
    flagged: np.ndarray
    coded: np.ndarray
    keys: np.ndarray
    texts: np.ndarray
    binned: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    edges: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        """Make each column one input."""
        none = np.empty(0, np.int64)
        return cls(
            n_columns, np.arange(n_columns), none, none, np.empty(0), np.empty(0, str)
        )

    @classmethod
    def choose(
        cls, stats: ColumnStats, counts: dict[int, CategoryCounts], streaming: bool
    ) -> tuple[Self, np.ndarray]:
        """Return a layout for the training rows, and the means of its 0/1 inputs."""
        coded, keys, texts, means = [], [], [], []
        for column, count in sorted(counts.items()):
            kept, total = count.frequent(streaming), count.weight.sum() or 1.0
            own = list(zip(count.keys[kept].tolist(), count.weight[kept], strict=True))
            if streaming or count.n_rows[kept].sum() < count.n_rows.sum():
                own.append((math.nan, np.delete(count.weight, kept).sum()))
            for key, weight in own:
                coded.append(column)
                keys.append(key)
                texts.append(count.labels.get(key, ""))
                means.append(weight / total)
        is_coded = np.isin(np.arange(len(stats.mean)), list(counts))
        has_values = stats.missing < 1
        numeric = np.flatnonzero(has_values & ~is_coded)
        flagged = np.flatnonzero(
            has_values & (stats.missing > 0) | is_coded & streaming
        )
        if len(numeric) + len(coded) == 0:
            raise ValueError("Every value of X is missing. Give rows that have some.")
        arrays = np.array(coded, np.int64), np.array(keys, float), np.array(texts, str)
        layout = cls(len(stats.mean), numeric, flagged, *arrays)
        return layout, np.concatenate([stats.missing[flagged], means])

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each input comes from."""
        return np.concatenate([self.numeric, self.binned, self.flagged, self.coded])

    @property
    def is_identity(self) -> bool:
        """Whether each column is one input."""
        return len(self.sources) == len(self.numeric) == self.n_columns

    @property
    def non_numeric(self) -> list[int]:
        """The columns that may hold text: categorical ones, and those left out."""
        if len(self.numeric) == self.n_columns:
            return []
        return np.setdiff1d(np.arange(self.n_columns), self.numeric).tolist()

    @cached_property
    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each column's one-hot code starts, and each one-hot input's block."""
        return np.unique(self.coded, return_index=True, return_inverse=True)[1:]

    def expand(self, rows: np.ndarray) -> np.ndarray:
        """Return the inputs before scaling. They are NaN where they are unknown."""
        if self.is_identity:
            return rows
        parts = [
            rows[:, self.numeric],
            bin_code(rows[:, self.binned], self.edges),
            np.isnan(rows[:, self.flagged]),
        ]
        if len(self.coded):
            (starts, block), values = self.blocks, rows[:, self.coded]
            code = values == self.keys
            is_known = np.logical_or.reduceat(code, starts, axis=1)[:, block]
            code |= np.isnan(self.keys) & ~is_known & ~np.isnan(values)
            has_code = np.logical_or.reduceat(code, starts, axis=1)[:, block]
            parts.append(np.where(has_code, code, np.nan))
        return np.concatenate(parts, axis=1, dtype=float)

    def numbers(self, x: np.ndarray) -> np.ndarray:
        """Put the numeric inputs in their columns, and zeros in all other columns."""
        if self.is_identity:
            return x
        columns = np.zeros((len(x), self.n_columns), x.dtype)
        columns[:, self.numeric] = x[:, : len(self.numeric)]
        return columns

    def chain_gradient(self, gradient: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Turn a gradient by the result of `expand` into one by the numeric columns."""
        columns = self.numbers(gradient)
        by_bin = gradient[:, len(self.numeric) :][:, : len(self.binned)]
        by_bin = bin_gradient(by_bin, rows[:, self.binned], self.edges)
        np.add.at(columns.T, self.binned, by_bin.T)
        return columns

    def sum_by_column(self, values: np.ndarray) -> np.ndarray:
        """Add up values by input to values by column."""
        return _ops.add_columns(values, self.sources, self.n_columns)

    def categories(self, x: np.ndarray) -> dict[int, np.ndarray]:
        """Return for each categorical column the categories with the largest inputs."""
        code, columns = x[:, x.shape[1] - len(self.coded) :], {}
        for column in np.unique(self.coded).tolist():
            own = np.flatnonzero((self.coded == column) & ~np.isnan(self.keys))
            if len(own) == 0:
                columns[column] = np.full(len(x), None)
            else:
                columns[column] = self._values(own)[code[:, own].argmax(axis=1)]
        return columns

    def names(self, columns: Sequence[Any]) -> np.ndarray:
        """Return a name for each input, given those of the columns."""
        names = [f"{columns[j]}" for j in self.numeric]
        for j, low, high in zip(self.binned, *self.edges, strict=True):
            names.append(f"{columns[j]} from {low:.10g} to {high:.10g}")
        names += [f"{columns[j]} missing" for j in self.flagged]
        for j, key, text in zip(self.coded, self.keys, self.texts, strict=True):
            label = " other" if np.isnan(key) else f"={text or f'{key:.15g}'}"
            names.append(f"{columns[j]}{label}")
        return np.array(names, object)

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        """Return some categories as the user gave them: as text or as numbers."""
        keys, texts = self.keys[inputs], self.texts[inputs].tolist()
        numbers = keys.astype(np.int64) if np.all(keys % 1 == 0) else keys
        if not any(texts):
            return numbers
        return np.array(
            [t or n for t, n in zip(texts, numbers.tolist(), strict=True)], object
        )
