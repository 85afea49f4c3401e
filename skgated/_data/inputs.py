"""What a model knows of its inputs before it has seen a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Constant


@dataclass(frozen=True)
class Inputs:
    """Each column's range and standard deviation, in internal units.

    Columns are centred. A Bernoulli column spans a unit interval, so ``x - low`` is
    its value in [0, 1] and ``-low`` the mean of that.
    """

    low: Array
    high: Array
    std: Array

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, columns: Array | slice) -> "Inputs":
        return Inputs(self.low[columns], self.high[columns], self.std[columns])

    @cached_property
    def spread(self) -> float:
        """The typical length of a row, which sizes the filters and their steps."""
        return max(float(np.linalg.norm(self.std)), 1.0)

    @cached_property
    def floor(self) -> Constant:
        """`low`, for any device."""
        return Constant(self.low)

    @cached_property
    def mirror(self) -> Constant:
        """What a value and its mirror image in the range add up to."""
        return Constant(self.low + self.high)

    def log_odds(self) -> Array:
        """Return the biases that give Bernoulli columns their means."""
        mean = np.clip(-self.low, 1e-3, 1 - 1e-3)
        return np.log(mean / (1 - mean))
