"""Statistics of the user's columns, and the scale that they suggest for each.

Each column of a table gets its own scale. Columns that measure one quantity, such as
pixels, share one: a pixel that is almost always blank would otherwise become loud
noise.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from .. import _ops
from .._utils.arrays import Array

# Pixels or a table? Fractions of the columns' joint range that one column spans: most
# pixels span over half of it, and only those of a blank margin span under a fifth.
_WIDE_SPAN = 0.5
_NARROW_SPAN = 0.2
# In images with a margin, nearly all columns reach the blank value. A margin pixel is
# rarely anything else, and a one-hot group, whose activities add up to 1, is no margin.
_MIN_REACHING_BLANK = 0.9
_MAX_MARGIN_ACTIVITY = 0.02
_MAX_TOTAL_MARGIN_ACTIVITY = 0.5
# Fewer columns than this are not an image with a margin.
_MIN_PIXELS = 32
# Larger values are extreme in any column, since their differences could overflow.
LARGEST = 1e300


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
        # A part that has no values in a column has no say in its range.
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

    def common_range(self) -> tuple[float, float] | None:
        """Return the range that the columns share, or None if they are a table's.

        They share one if most span much of it, and the rest are like a blank margin.
        """
        if not self.varies.any():
            return None
        varying = self[self.varies]
        low, high = varying.low.min(), varying.high.max()
        span = (varying.high - varying.low) / (high - low)
        narrow = varying.activity[span < _NARROW_SPAN]
        blank = max(np.mean(varying.low == low), np.mean(varying.high == high))
        margin = len(narrow) == 0 or (
            len(span) >= _MIN_PIXELS
            and blank > _MIN_REACHING_BLANK
            and narrow.max() < _MAX_MARGIN_ACTIVITY
            and narrow.sum() < _MAX_TOTAL_MARGIN_ACTIVITY
        )
        return (low, high) if np.median(span) >= _WIDE_SPAN and margin else None

    def looks_binary(self) -> bool:
        """Tell whether values share a range and gather at its ends, as ink does."""
        if len(self.low) == 0:  # A table of categories has only 0/1 inputs.
            return True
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

    def bounds(self) -> tuple[Array, Array]:
        """Return the bounds of each column's range: the common ones, if any."""
        if (common := self.common_range()) is None:
            return self.low, self.high
        low = np.where(self.varies, common[0], self.low)
        high = low + (common[1] - common[0])
        own = self._keep_own_scale(*common)
        return np.where(own, self.low, low), np.where(own, self.high, high)

    def _keep_own_scale(self, low: float, high: float) -> Array:
        """Find narrow columns that are in use too often for a margin's faint pixels."""
        span = (self.high - self.low) / (high - low)
        return self.varies & (span < _NARROW_SPAN) & (span < 2 * self.activity)

    def typical_size(self, distribution: str) -> Array:
        """Return the size in each column that scaling should turn into 1.

        That is the range for "bernoulli", and one size for all "multinomial" counts.
        For "gaussian" it is the standard deviation, unless a column mostly holds one
        value: then it is the size of the rare ones, so a one-hot column stays near 1.
        """
        if distribution == "multinomial":
            return np.full_like(self.high, self.high.max() or 1)
        if distribution == "bernoulli":
            low, high = self.bounds()
            size = high - low
        else:
            size = self.std / np.sqrt(np.clip(2 * self.activity, 1e-12, 1))
        if (common := self.common_range()) is not None:
            shared = np.maximum(size, 0.5 * np.median(size[self.varies]))
            return np.where(self._keep_own_scale(*common) & (size > 0), size, shared)
        # A constant column may vary later, so it gets its own size or the median one.
        known = self.varies & (size > 0)
        usual = (
            np.median(size[known])
            if known.any()
            else abs(self.mean).max(initial=0) or 1
        )
        return np.where(known, size, np.maximum(abs(self.mean), usual))
