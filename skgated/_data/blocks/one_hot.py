"""An input for each of a column's commonest categories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..levels import MAX_NARROW, MIN_ROWS, MISSING, UNKNOWN, Levels
from ..spelling import to_number, to_value
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey

# In a target-encoded column, only the 8 commonest levels also get a one-hot input. A
# model without labels has no target encoding, so it one-hot encodes up to 255.
_MAX_BESIDE_LOOKUP = 8
_MAX_WITHOUT_LABELS = 255


@dataclass(frozen=True)
class OneHot(Block):
    """An input for each level in `keys`, and if `has_other` one for all other values.

    Without that, another value is unknown, as a missing one is.
    """

    column: int
    keys: np.ndarray
    has_other: bool

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        earlier, blocks = {block.column: block for block in old}, []
        for column, levels in survey.levels.items():
            before = earlier.get(column, cls(column, levels.keys[:0], False))
            limit = MAX_NARROW if len(levels) <= MAX_NARROW else _MAX_BESIDE_LOOKUP
            limit = limit if survey.n_classes else _MAX_WITHOUT_LABELS
            keys = np.append(before.keys, _choose(levels, before.keys, limit))
            has_rest = (cls(column, keys, False).slots(levels)[:UNKNOWN] < 0).any()
            has_other = before.has_other or levels.rest > 0 or has_rest
            if len(keys) or has_other:
                blocks.append(cls(column, keys, bool(has_other)))
        return blocks

    @property
    def sources(self) -> np.ndarray:
        return np.full(len(self.keys) + self.has_other, self.column)

    def slots(self, levels: Levels) -> np.ndarray:
        """Return the input that is on for each position, or -1 if they are unknown.

        A level without an input takes that of another spelling of it, if there is one.
        """
        other = len(self.keys) if self.has_other else -1
        if np.array_equal(np.sort(self.keys), levels.keys):  # Each level has its own.
            return np.append(np.argsort(self.keys), [other, -1])
        positions = levels.positions_of(self.keys)
        own = np.flatnonzero(positions != UNKNOWN)
        alike = levels.take(positions[own]).find_loosely(levels.loose_keys)
        slots = np.append(own, [other, -1])[np.append(alike, [UNKNOWN, MISSING])]
        slots[positions[own]] = own
        return slots

    def moments(self, survey: Survey) -> Moments:
        levels = survey.levels[self.column]
        slots, weight = self.slots(levels)[:-1], np.append(levels.weight, levels.rest)
        totals = np.bincount(slots + 1, weight, len(self.sources) + 1)[1:]
        return Moments.of_indicators(totals / (totals.sum() or 1))

    def expand(self, rows: Rows) -> np.ndarray:
        slots = self.slots(rows.levels[self.column])[rows.positions[self.column], None]
        return np.where(slots < 0, np.nan, slots == np.arange(len(self.sources)))

    @property
    def runs(self) -> np.ndarray:
        """The start and stop of the column's inputs."""
        return np.array([[0, len(self.keys) + self.has_other]])

    def compact(self, rows: Rows) -> np.ndarray:
        """Return the input that is on, counted from one, or NaN if they are unknown."""
        slots = self.slots(rows.levels[self.column])
        return np.where(slots < 0, np.nan, slots + 1)[rows.positions[self.column], None]

    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        name, texts = columns[self.column], self._texts(levels[self.column])
        own = [f"{name}={t}" if t else f"{name} level {i}" for i, t in enumerate(texts)]
        return own + [f"{name} other"] * self.has_other

    def decode(self, code: np.ndarray, levels: Levels) -> np.ndarray:
        """Return the category with the largest input, in the type that it came in."""
        texts, read = self._texts(levels), to_value if levels.are_numbers else str
        if len(texts) == 0:
            return np.full(len(code), None)
        values = [read(text) if text else None for text in texts]
        table = np.array(values, None if levels.are_numbers else object)
        return table[code[:, : len(texts)].argmax(axis=1)]

    def _texts(self, levels: Levels) -> list[str]:
        positions = levels.positions_of(self.keys).tolist()
        return ["" if i == UNKNOWN else levels.texts[i] for i in positions]


def _choose(levels: Levels, taken: np.ndarray, limit: int) -> np.ndarray:
    """Return the keys of further levels that deserve an input, numbers first.

    A level needs 5 rows, or sqrt(n) / 6 in a table of n ≤ 576 rows. A sample weight
    counts as that many rows.
    """
    sizes = np.maximum(levels.n_rows, levels.weight)
    least = min(math.ceil((sizes.sum() + levels.rest) ** 0.5 / 6), MIN_ROWS)
    eligible = np.flatnonzero((sizes >= least) & ~np.isin(levels.keys, taken))
    eligible = eligible[np.argsort(-sizes[eligible], kind="stable")]
    chosen = eligible[: max(0, limit - len(taken))]
    texts = [levels.texts[i] for i in chosen.tolist()]
    order = np.lexsort([np.array(texts, str), np.array(list(map(to_number, texts)))])
    return levels.keys[chosen[order]]
