"""The units in which a model sees its inputs, chosen from the training rows.

Columns of a table each get a unit of their own. Columns that are readings of one
quantity, such as pixels, share one: a pixel that is almost always blank would
otherwise be blown up into loud noise.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._arrays import Array, chunks
from .rows import read_rows


@dataclass(frozen=True)
class Columns:
    """Weighted statistics of each column.

    `activity` is the share of rows that are off the column's resting value: the
    commonest of its minimum, its maximum and zero.
    """

    low: Array
    high: Array
    mean: Array
    std: Array
    activity: Array

    @classmethod
    def measure(cls, X: Array, weight: Array) -> Self:
        """Read the rows of positive weight, in chunks."""
        index = np.flatnonzero(weight)
        parts = [index[chunk] for chunk in chunks(len(index), 8 * X.shape[1])]
        share = weight / weight.sum()

        low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
        for part in parts:
            x = read_rows(X, part)
            low, high = np.minimum(low, x.min(axis=0)), np.maximum(high, x.max(axis=0))

        # Moments are taken on [0, 1], where no square overflows.
        span = np.where(high > low, high - low, 1)
        sums = np.zeros((5, X.shape[1]))
        for part in parts:
            x = read_rows(X, part)
            u = (x - low) / span
            sums += [share[part] @ a for a in (u, u * u, u == 0, u == 1, x == 0)]
        std = np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0))
        activity = np.maximum(1 - sums[2:].max(axis=0), 0)
        return cls(low, high, low + span * sums[0], span * std, activity)

    def __getitem__(self, columns: slice) -> Self:
        return type(self)(**{name: a[columns] for name, a in vars(self).items()})

    @property
    def varies(self) -> Array:
        """Which columns are not constant, beyond the rounding of a float64."""
        return self.high - self.low > 1e-14 * np.maximum(abs(self.low), abs(self.high))

    def common_range(self) -> tuple[float, float] | None:
        """Return the range that the columns share, or None if they are a table's.

        They share one if most columns span much of it, and those that span little are
        nearly always at rest. A one-hot group, which is active in every row, is not.
        """
        varies = self.varies
        if not varies.any():
            return None
        low, high = self.low[varies].min(), self.high[varies].max()
        reach = (self.high - self.low)[varies] / (high - low)
        if np.median(reach) >= 0.5 and self.activity[varies][reach < 0.2].sum() < 0.5:
            return low, high
        return None

    def looks_binary(self) -> bool:
        """Tell whether values share a range and gather at its ends, as ink does."""
        if (common := self.common_range()) is None or common[0] < 0:
            return False
        low, span = common[0], common[1] - common[0]
        mean = (self.mean[self.varies] - low) / span
        variance = (self.std[self.varies] / span) ** 2
        # Binary columns have the variance mean (1 - mean), uniform ones a third of it.
        return bool(variance.sum() > 0.5 * (mean * (1 - mean)).sum())

    def ends(self) -> tuple[Array, Array]:
        """Return the ends of each column's range: the common ones, if there are any."""
        if (common := self.common_range()) is None:
            return self.low, self.high
        low = np.where(self.varies, common[0], self.low)
        return low, low + (common[1] - common[0])

    def unit(self, kind: str) -> Array:
        """Return the size that becomes 1 in each column, for a kind of distribution.

        "bernoulli" columns get unit range, and "multinomial" counts one unit for all.
        "gaussian" ones get unit variance, unless they are mostly at rest: those are
        scaled by the size of their rare values, so a one-hot column stays near 1.
        """
        if kind == "multinomial":
            return np.full_like(self.high, self.high.max() or 1)
        if kind == "bernoulli":
            low, high = self.ends()
            unit = high - low
        else:
            unit = self.std / np.sqrt(np.clip(2 * self.activity, 1e-12, 1))
        if self.common_range() is not None:
            return np.maximum(unit, 0.5 * np.median(unit[self.varies]))
        # A constant column takes its own size, in case it moves later.
        return np.where(self.varies & (unit > 0), unit, np.maximum(abs(self.mean), 1))

    def units(self, kind: str) -> dict[str, Array]:
        """Return the offset and scale into internal units, and `Inputs` in them."""
        scale = 1 / self.unit(kind)
        low, high = self.ends()
        if kind == "multinomial":
            low = np.zeros_like(low)
        return {
            "offset": self.mean,
            "scale": scale,
            "low": (low - self.mean) * scale,
            "high": (high - self.mean) * scale,
            "std": self.std * scale,
        }
