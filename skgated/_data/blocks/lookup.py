"""What the training labels say of each level of a column that has many.

It takes the same few inputs however many levels there are. A level's class shares are
shrunk towards those of all rows, so a rare level says little. A training row reads only
the other folds' labels, as in scikit-learn's TargetEncoder, or the model would learn to
trust a copy of its own label. Copies of a row share a fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..levels import MAX_NARROW, UNKNOWN, Levels
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey

N_FOLDS = 5
# Beyond 16 classes, every 16th is counted together.
MAX_GROUPS = 16
# A level's class shares start from those of all rows, with the weight of 10 rows.
_PRIOR_ROWS = 10.0


@dataclass(frozen=True)
class Lookup(Block):
    """The log of a level's weight, and of its share of each class over the usual one.

    `totals` has the weight by level, fold and class. Its last row is for other values.
    """

    column: int
    totals: np.ndarray

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        earlier = {block.column: block for block in old}
        return [
            earlier.get(j) or cls(j, survey.class_totals(j))
            for j, levels in survey.levels.items()
            if survey.n_classes and len(levels) > MAX_NARROW
        ]

    def update(self, before: dict[int, Levels], survey: Survey) -> Self:
        totals = survey.class_totals(self.column)
        moved = survey.levels[self.column].positions_of(before[self.column].keys)
        np.add.at(
            totals, np.append(np.where(moved == UNKNOWN, -1, moved), -1), self.totals
        )
        return replace(self, totals=totals)

    @property
    def sources(self) -> np.ndarray:
        return np.full(1 + self.totals.shape[2], self.column)

    def moments(self, survey: Survey) -> Moments:
        positions = np.append(np.arange(len(self.totals) - 1), UNKNOWN).repeat(N_FOLDS)
        values = self.values(positions, np.arange(len(positions)) % N_FOLDS)
        weight = self.totals.sum(axis=2, dtype=float).ravel() + 1e-30
        mean = np.average(values, axis=0, weights=weight)
        std = np.average((values - mean) ** 2, axis=0, weights=weight) ** 0.5
        scale = 1 / np.maximum(std, 0.25)
        return Moments(mean, std, values.min(axis=0), values.max(axis=0), scale)

    def expand(self, rows: Rows) -> np.ndarray:
        return self.values(rows.positions[self.column], rows.folds)

    def values(self, positions: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
        """Return the inputs for some positions, from all folds but each one's own."""
        by_fold = self.totals[positions] * (positions >= 0)[:, None, None]
        if folds is not None:
            by_fold[np.arange(len(folds)), folds] = 0
        totals = by_fold.sum(axis=1, dtype=float)
        size = totals.sum(axis=1, keepdims=True)
        ratios = (totals / self._shares + _PRIOR_ROWS) / (size + _PRIOR_ROWS)
        return np.hstack([np.log1p(size) / 2, np.log(ratios)])

    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        name, classes = columns[self.column], range(self.totals.shape[2])
        return [f"{name} frequency", *(f"{name} share of class {c}" for c in classes)]

    @cached_property
    def _shares(self) -> np.ndarray:
        totals = self.totals.sum(axis=(0, 1), dtype=float) + 1
        return totals / totals.sum()


def row_folds(digests: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return each row's fold: by its digest, or without one by its `index` in X."""
    return np.where(digests > 0, (digests % N_FOLDS).astype(int), index % N_FOLDS)
