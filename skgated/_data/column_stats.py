"""The units in which a model sees its inputs, chosen from the training rows.

Columns of a table each get a unit of their own. Columns that are readings of one
quantity, such as pixels, share one: a pixel that is almost always blank would
otherwise be blown up into loud noise.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from .. import _ops
from .._utils.arrays import Array


@dataclass(frozen=True)
class Columns:
    """Weighted statistics of each column.

    `at_low`, `at_high` and `at_zero` are the shares of the rows that have these values,
    and `weight` is the total weight of the rows.
    """

    low: Array
    high: Array
    mean: Array
    std: Array
    at_low: Array
    at_high: Array
    at_zero: Array
    weight: Array

    @classmethod
    def measure(cls, x: Array, weight: Array) -> Self:
        """Describe a few dense rows."""
        low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
        # Moments are taken on [0, 1], where no square overflows.
        sums = _ops.column_sums(x, low, high, weight / weight.sum())
        mean = low + (high - low) * sums[0]
        std = (high - low) * np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0))
        total = np.full_like(low, weight.sum())
        return cls(low, high, mean, std, sums[2], sums[3], sums[4], total)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Describe all the rows that the parts describe."""
        return reduce(cls._join, parts)

    def pool(self, index: Array) -> Self:
        """Describe, for each column of `index`, all the columns that it lists."""
        parts, rest = self[index], []
        while (n_parts := len(parts.low)) > 1:
            rest += [parts[-1]] * (n_parts % 2)
            parts = parts[0 : n_parts - 1 : 2]._join(parts[1::2])
        return self.merge([parts[0], *rest])

    def _join(self, other: Self) -> Self:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        weight = self.weight + other.weight
        p, q, gap = self.weight / weight, other.weight / weight, other.mean - self.mean
        within = np.hypot(p**0.5 * self.std, q**0.5 * other.std)
        parts = (p, self), (q, other)
        return replace(
            self,
            low=low,
            high=high,
            mean=self.mean + q * gap,
            std=np.hypot(within, (p * q) ** 0.5 * gap),
            at_low=sum(s * part.at_low * (part.low == low) for s, part in parts),
            at_high=sum(s * part.at_high * (part.high == high) for s, part in parts),
            at_zero=sum(s * part.at_zero for s, part in parts),
            weight=weight,
        )

    def __getitem__(self, columns: Array | slice | int) -> Self:
        return type(self)(**{name: a[columns] for name, a in vars(self).items()})

    @property
    def activity(self) -> Array:
        """The share of rows that are off the commonest of the two ends and zero."""
        return np.maximum(1 - np.max([self.at_low, self.at_high, self.at_zero], 0), 0)

    @property
    def varies(self) -> Array:
        """Which columns are not constant, beyond the rounding of a float64."""
        return self.high - self.low > 1e-14 * np.maximum(abs(self.low), abs(self.high))

    def common_range(self) -> tuple[float, float] | None:
        """Return the range that the columns share, or None if they are a table's.

        They share one if most columns span much of it, and any that span little are
        like the pixels of a margin: nearly always blank, where blank is an end of the
        range that most columns reach. A table's flags and one-hot groups are not.
        """
        if not self.varies.any():
            return None
        moving = self[self.varies]
        low, high = moving.low.min(), moving.high.max()
        reach = (moving.high - moving.low) / (high - low)
        narrow = moving.activity[reach < 0.2]
        blank = max(np.mean(moving.low == low), np.mean(moving.high == high)) > 0.9
        margin = len(narrow) == 0 or (
            blank and narrow.max() < 0.02 and narrow.sum() < 0.5
        )
        return (low, high) if np.median(reach) >= 0.5 and margin else None

    def looks_binary(self) -> bool:
        """Tell whether values share a range and gather at its ends, as ink does."""
        if (common := self.common_range()) is None or common[0] < 0:
            return False
        low, span = common[0], common[1] - common[0]
        mean = (self.mean[self.varies] - low) / span
        variance = (self.std[self.varies] / span) ** 2
        # An outlier stretches the range until all other values seem to lie at one end.
        if np.minimum(mean, 1 - mean).sum() < 0.1 * self.activity[self.varies].sum():
            return False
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
        # A constant column may move later, so it gets the safest unit at hand.
        known = self.varies & (unit > 0)
        usual = np.median(unit[known]) if known.any() else abs(self.mean).max() or 1
        return np.where(known, unit, np.maximum(abs(self.mean), usual))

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
