"""Cross-fitted target encoding, the *lookup*, for columns with over 64 levels.

It takes the same few inputs however many levels there are. A level's class shares are
shrunk towards those of all rows, so a rare level says little. A training row reads only
the other folds' labels, as in scikit-learn's TargetEncoder, or the model would learn to
trust a copy of its own label. Copies of a row, as from oversampling, share a fold. A
level whose rows are all equal then has no rows in other folds. So if equal rows are
clearly separate observations, they are assigned to the folds round-robin instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..copies import targets_disagree
from ..levels import MAX_NARROW, UNKNOWN, Levels
from ..numeric_targets import ANCHORS
from ..table import NO_CODE, row_digests
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey

N_FOLDS = 5
# Beyond 16 classes, count groups of classes instead. Each class is in two groups, given
# by the two digits of its index in base 16, or in base sqrt(C) if that is larger.
_MAX_CLASSES = 16
_SAMPLE_ROWS = 5000
# A level's class shares start from those of all rows, with the weight of 10 rows.
_PRIOR_ROWS = 10.0


@dataclass(frozen=True)
class Lookup(Block):
    """A level's log frequency, and the log ratios of its class shares to the prior.

    `totals` has the weight by level, fold and class. Its last row is for other values.
    With `splits_copies`, the folds are by position and not by digest.
    """

    column: int
    totals: np.ndarray
    splits_copies: bool

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        if not survey.n_classes:
            return []
        many = [j for j, levels in survey.levels.items() if len(levels) > MAX_NARROW]
        blocks = {block.column: block for block in old}
        if new := [j for j in many if j not in blocks]:
            sample = survey.data.labeled().sample(_SAMPLE_ROWS, seed=0).compact()
            digests = row_digests(sample.X, sample.index)
            coded = sample.X.coded_columns()
            for j in new:
                splits_copies = sample.X.shape[1] == 1 or _copies_are_observations(
                    coded[j][1], digests, sample.y
                )
                blocks[j] = cls(j, survey.class_totals(j, splits_copies), splits_copies)
        return [blocks[j] for j in many]

    def update(self, before: dict[int, Levels], survey: Survey) -> Self:
        totals = survey.class_totals(self.column, self.splits_copies)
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
        folds = None if rows.folds is None else rows.folds[:, int(self.splits_copies)]
        return self.values(rows.positions[self.column], folds)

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
        return [f"{name} frequency", *(f"{name} class share {c}" for c in classes)]

    @cached_property
    def _shares(self) -> np.ndarray:
        totals = self.totals.sum(axis=(0, 1), dtype=float) + 1
        return totals / totals.sum()


def row_folds(digests: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return two folds for each row: by its digest, and by its `index` in X."""
    return np.column_stack([(digests % N_FOLDS).astype(int), index % N_FOLDS])


def count_classes(
    shape: tuple[int, int],
    positions: np.ndarray,
    folds: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    splits_copies: bool,
) -> np.ndarray:
    """Return `Lookup.totals`, given the numbers of levels and classes in `shape`."""
    n_levels, n_groups = shape
    groups = [y]
    shares: list[Any] = [1.0]
    if y.dtype.kind == "f":  # A number is shared between the two anchors around it.
        place = np.interp(y, ANCHORS, np.arange(n_groups))
        lower = np.minimum(place.astype(int), n_groups - 2)
        groups, shares = [lower, lower + 1], [lower + 1 - place, place - lower]
    elif n_groups > _MAX_CLASSES:
        base = max(_MAX_CLASSES, math.ceil(n_groups**0.5))
        groups, n_groups = [y % base, base + y // base], base + -(-n_groups // base)
        shares = [0.5, 0.5]
    parts = [(folds[:, 0], weight)]
    if splits_copies:  # A weight of 7 is 7 rows, which go to the next folds in turn.
        each, rest = np.divmod(weight, N_FOLDS)
        parts = [
            ((folds[:, 1] + k) % N_FOLDS, each + np.clip(rest - k, 0, 1))
            for k in range(N_FOLDS)
        ]
    totals = np.zeros((n_levels + 1, N_FOLDS, n_groups))
    for (fold, part), (group, share) in product(
        parts, zip(groups, shares, strict=True)
    ):
        np.add.at(totals, (np.maximum(positions, -1), fold, group), part * share)
    return totals.astype(np.float32)


def _copies_are_observations(
    codes: np.ndarray, digests: np.ndarray, y: np.ndarray
) -> bool:
    """Tell whether equal rows are most of a level's rows, and disagree on the class."""
    order = np.argsort(codes, kind="stable")
    codes, digests, y = codes[order], digests[order], y[order]
    is_pair = (codes[1:] == codes[:-1]) & (codes[1:] != NO_CODE)
    is_copy = is_pair & (digests[1:] == digests[:-1])
    if 2 * is_copy.sum() <= is_pair.sum():
        return False
    return targets_disagree(y, np.arange(len(y)) - 1, np.append(False, is_copy))
