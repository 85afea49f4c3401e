"""Statistics of the user's columns, and the scale that they suggest for each.

Every column gets a scale of its own, so the inputs do not depend on its unit or origin.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from .. import _ops
from .._utils.arrays import Array

DISTRIBUTIONS = "gaussian", "bernoulli", "multinomial"
# Larger values are extreme in any column, since their differences could overflow.
LARGEST = 1e300
# The inverse of a smaller size could overflow.
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class ColumnStats:
    """Weighted statistics of each column.

    Missing and extreme values are left out. `at_low`, `at_high` and `at_zero` are the
    fractions of the others that have these values, and `weight` is their total weight.
    """

    low: Array
    high: Array
    mean: Array
    std: Array
    at_low: Array
    at_high: Array
    at_zero: Array
    weight: Array
    missing_weight: Array

    @classmethod
    def measure(cls, x: Array, weight: Array, fences: Array = None) -> Self:
        """Describe a few dense rows. Values outside the `fences` are extreme."""
        lower, upper = -LARGEST, LARGEST
        if fences is not None:
            lower, upper = np.clip(fences, -LARGEST, LARGEST)
        low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
        total, missing = np.full_like(low, weight.sum()), np.zeros_like(low)
        # Moments are taken on [0, 1], where no square overflows.
        if np.all((lower <= low) & (high <= upper)):
            sums = _ops.column_sums(x, low, high, weight / weight.sum())
        else:
            x = x.astype(float)
            kept = (lower <= x) & (x <= upper)
            total, missing = weight @ kept, weight @ np.isnan(x)
            low = np.where(total > 0, x.min(axis=0, where=kept, initial=np.inf), 0)
            high = np.where(total > 0, x.max(axis=0, where=kept, initial=-np.inf), 0)
            u = (np.where(kept, x, low) - low) / np.where(high > low, high - low, 1)
            terms = u, u * u, x == low, x == high, x == 0
            sums = [
                weight @ (term * kept) / np.where(total > 0, total, 1) for term in terms
            ]
        return cls.from_sums(low, high, sums, total, missing)

    @classmethod
    def from_sums(
        cls, low: Array, high: Array, sums: Array, total: Array, missing: Array
    ) -> Self:
        """Build the statistics from the weighted means that `column_sums` gives."""
        mean = low + (high - low) * sums[0]
        std = (high - low) * np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0))
        return cls(low, high, mean, std, sums[2], sums[3], sums[4], total, missing)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Describe all the rows that the parts describe."""
        return reduce(cls._join, parts)

    def pool(self, index: Array) -> Self:
        """Return joint statistics of the columns in each column of `index`."""
        parts, rest = self[index], []
        while (n_parts := len(parts.low)) > 1:
            rest += [parts[-1]] * (n_parts % 2)
            parts = parts[0 : n_parts - 1 : 2]._join(parts[1::2])
        return self.merge([parts[0], *rest])

    def _join(self, other: Self) -> Self:
        weight = self.weight + other.weight
        p, q = (part.weight / np.where(weight > 0, weight, 1) for part in (self, other))
        # Ignore a part's range in a column where it has no values.
        low = np.minimum(
            np.where(p, self.low, other.low), np.where(q, other.low, self.low)
        )
        high = np.maximum(
            np.where(p, self.high, other.high), np.where(q, other.high, self.high)
        )
        gap = other.mean - self.mean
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
            missing_weight=self.missing_weight + other.missing_weight,
        )

    def rescaled(self, origin: Array, unit: Array) -> Self:
        """Describe the columns after the map ``(x - origin) / unit``."""
        low, high, mean = (
            (a - origin) / unit for a in (self.low, self.high, self.mean)
        )
        return replace(self, low=low, high=high, mean=mean, std=self.std / unit)

    def __getitem__(self, columns: Array | slice | int) -> Self:
        return type(self)(**{name: a[columns] for name, a in vars(self).items()})

    @property
    def missing(self) -> Array:
        """The fraction of rows that lack a value."""
        total = self.weight + self.missing_weight
        return self.missing_weight / np.where(total > 0, total, 1)

    @property
    def activity(self) -> Array:
        """The fraction of rows that differ from the commonest of min, max and 0."""
        return np.maximum(1 - np.max([self.at_low, self.at_high, self.at_zero], 0), 0)

    @property
    def varies(self) -> Array:
        """Which columns are not constant, beyond the rounding of a float64."""
        return self.high - self.low > 1e-14 * np.maximum(abs(self.low), abs(self.high))

    @property
    def is_two_valued(self) -> Array:
        """Which columns hold their lowest and their highest value, and no other."""
        return self.varies & (self.at_low + self.at_high > 1 - 1e-9)

    def typical_size(self, distribution: str, is_table: bool = False) -> Array:
        """Return the size in each column that scaling should turn into 1.

        That is one size for all "multinomial" counts, and the range for "bernoulli".
        For "gaussian" it is the standard deviation, unless a column mostly holds one
        value: then it is the size of the rare ones. A table's binary column is always
        scaled to a range of 1, like a one-hot input.
        """
        if distribution == "multinomial":
            return np.full_like(self.high, max(self.high.max(initial=0) or 1, _TINY))
        size = self.high - self.low
        if distribution == "gaussian":
            spread = self.std / np.sqrt(np.clip(2 * self.activity, 1e-12, 1))
            size = np.where(self.is_two_valued & is_table, size, spread)
        # A constant column may vary later, so it gets its own size or the median one.
        known = self.varies & (size > 0)
        usual = (
            np.median(size[known])
            if known.any()
            else abs(self.mean).max(initial=0) or 1
        )
        size = np.where(known, size, np.maximum(abs(self.mean), usual))
        return np.maximum(size, _TINY)
