"""The piecewise-linear code of a numeric column.

It is that of "On Embeddings for Numerical Features in Tabular Deep Learning", by
Gorishniy, Rubachev and Babenko: an input for each bin, which rises from 0 at the bin's
lower edge to 1 at its upper one. A filter can then respond to a column along any curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import gen_batches

from ... import _ops
from ..column_stats import ColumnStats
from ..levels import Levels
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey

# Scale each bin's input by 0.5, or a column's many bins would outweigh other inputs.
_SCALE = 0.5
_CHUNK_VALUES = 2**18


@dataclass(frozen=True)
class Bins(Block):
    """Bin i is of column ``columns[i]``, and lies between the two ``edges[:, i]``."""

    columns: np.ndarray
    edges: np.ndarray

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        if n_bins is None:
            return []
        columns, edges = [], []
        for j, values in zip(
            survey.numeric_columns, survey.ordinary_rows().T, strict=True
        ):
            present = ~np.isnan(values)
            points = _quantiles(values[present], survey.weight[present], n_bins)
            for block in old:
                points = _snap(points, np.unique(block.edges[:, block.columns == j]))
            if len(points) > 2:  # A single bin would only repeat the column.
                columns.append(np.full(len(points) - 1, j))
                edges.append(np.stack([points[:-1], points[1:]]))
        return [cls(np.concatenate(columns), np.hstack(edges))] if columns else []

    @property
    def sources(self) -> np.ndarray:
        return self.columns

    def moments(self, survey: Survey) -> Moments:
        size = max(1, _CHUNK_VALUES // len(self.columns))
        stats = ColumnStats.merge(
            ColumnStats.measure(self._code(survey.rows[rows]), survey.weight[rows])
            for rows in gen_batches(len(survey.rows), size)
        )
        return Moments(stats.mean, stats.std, scale=_SCALE)

    def expand(self, rows: Rows) -> np.ndarray:
        return self._code(rows.numbers)

    @cached_property
    def runs(self) -> np.ndarray:
        """The start and stop of each column's inputs."""
        bounds = np.flatnonzero(np.diff(self.columns, prepend=-1, append=-1))
        return np.column_stack([bounds[:-1], bounds[1:]])

    def compact(self, rows: Rows) -> np.ndarray:
        """Return the sum of each column's inputs, from which they all follow."""
        values = rows.numbers[:, self.columns[self.runs[:, 0]]]
        return _ops.bin_positions(values, self.edges, self.runs)

    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        bins = zip(self.columns, *self.edges, strict=True)
        return [f"{columns[j]} from {low:.10g} to {high:.10g}" for j, low, high in bins]

    @np.errstate(over="ignore")
    def slopes(self, numbers: np.ndarray) -> np.ndarray:
        """At an edge, the slope is that to its right."""
        values, (low, high) = numbers[:, self.columns], self.edges
        return np.where((low <= values) & (values < high), 1 / (high - low), 0)

    def quantiles(
        self, column: int, means: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """Estimate a column's training quantiles, given the means of all the bins."""
        own = self.columns == column
        edges = self.edges[:, own]
        points = edges[0, 0], *(edges[0] / 2 + edges[1] / 2), edges[1, -1]
        below = np.maximum.accumulate([0, *(1 - means[own]), 1])
        return np.interp(levels, below, points)

    @np.errstate(over="ignore")
    def _code(self, numbers: np.ndarray) -> np.ndarray:
        """Return how far each value is through its bin, from 0 to 1. NaN stays NaN."""
        low, high = self.edges
        code = numbers[:, self.columns] - low
        code /= high - low
        return np.clip(code, 0, 1, out=code)


@np.errstate(over="ignore")
def _snap(points: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Replace each new edge by an old one that is under half a bin away from it."""
    if len(points) < 2 or len(old) == 0:
        return points
    ranks = np.interp(old, points, np.arange(len(points)))
    distances = abs(ranks - np.arange(len(points))[:, None])
    is_near = distances.min(axis=1) < 0.5
    return np.unique(np.where(is_near, old[distances.argmin(axis=1)], points))


def _quantiles(values: np.ndarray, weight: np.ndarray, n_bins: int) -> np.ndarray:
    """Return distinct edges, between which the rows have about equal weight.

    No value counts for more than one bin, or a frequent zero would take them all.
    """
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) <= n_bins + 1:
        return distinct
    totals = np.minimum(np.bincount(inverse, weight), weight.sum() / n_bins)
    # Rounding breaks ties alike, in whatever order the weights were added.
    levels = np.round(np.cumsum(totals) / totals.sum() * n_bins, 9)
    inner = distinct[np.searchsorted(levels, np.arange(1, n_bins))]
    return np.unique([distinct[0], *inner, distinct[-1]])
