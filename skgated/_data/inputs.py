"""What a model knows of its inputs before it has seen a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Constant


@dataclass(frozen=True)
class InputStats:
    """The range and standard deviation of each model input, after scaling.

    Inputs are centred. A Bernoulli input spans an interval of length one, so
    ``x - low`` is its value in [0, 1], and ``-low`` is the mean of that value.
    """

    low: np.ndarray
    high: np.ndarray
    std: np.ndarray

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, inputs: np.ndarray | slice) -> "InputStats":
        return InputStats(self.low[inputs], self.high[inputs], self.std[inputs])

    @cached_property
    def row_norm(self) -> float:
        """The typical norm of a row. Filters and their learning rates scale with it."""
        return max(float(np.linalg.norm(self.std)), 1.0)

    def low_like(self, array: Array) -> Array:
        """Return `low` with the type and device of `array`."""
        return self._constants[0].like(array)

    def flip(self, x: Array) -> Array:
        """Mirror each value within its input's range."""
        return self._constants[1].like(x) - x

    def log_odds(self) -> np.ndarray:
        """Return the biases that give Bernoulli inputs their means."""
        mean = np.clip(-self.low, 1e-3, 1 - 1e-3)
        return np.log(mean / (1 - mean))

    @cached_property
    def _constants(self) -> tuple[Constant, Constant]:
        return Constant(self.low), Constant(self.low + self.high)
