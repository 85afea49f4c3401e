"""What a model knows of its inputs before it has seen a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Constant, namespace


@dataclass(frozen=True)
class InputStats:
    """The range and standard deviation of each model input, after scaling.

    Inputs are centred. A Bernoulli input spans an interval of length one, so
    ``x - low`` is its value in [0, 1], and ``-low`` is the mean of that value. If some
    of the user's columns became several inputs, `columns` numbers the column of each
    input, and `flags` lists the inputs that say that a value is missing.
    """

    low: np.ndarray
    high: np.ndarray
    std: np.ndarray
    columns: np.ndarray | None = None
    flags: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, inputs: np.ndarray | slice) -> "InputStats":
        return InputStats(self.low[inputs], self.high[inputs], self.std[inputs])

    @cached_property
    def row_norm(self) -> float:
        """The typical norm of a row. Filters and their learning rates scale with it."""
        return max(float(np.linalg.norm(self.std)), 1.0)

    @property
    def n_columns(self) -> int:
        """The number of the user's columns that the inputs come from."""
        return len(self) if self.columns is None else int(self.columns.max()) + 1

    def by_input(self, by_column: Array) -> Array:
        """Give every input the value of its column, in each row."""
        if self.columns is None:
            return by_column
        return namespace(by_column).take(
            by_column, self._columns.like(by_column), axis=1
        )

    def observed(self, x: Array) -> Array:
        """Tell which entries hold a value: those that are neither NaN nor a flag."""
        return ~namespace(x).isnan(x) & self._are_values.like(x)

    def low_like(self, array: Array) -> Array:
        """Return `low` with the type and device of `array`."""
        return self._constants[0].like(array)

    def flip(self, x: Array) -> Array:
        """Mirror each value within its input's range."""
        return self._constants[1].like(x) - x

    def clip(self, x: Array) -> Array:
        """Limit each value to its input's range."""
        low = self.low_like(x)
        return namespace(x).clip(x, low, self.flip(low))

    def log_odds(self) -> np.ndarray:
        """Return the biases that give Bernoulli inputs their means."""
        mean = np.clip(-self.low, 1e-3, 1 - 1e-3)
        return np.log(mean / (1 - mean))

    @cached_property
    def _constants(self) -> tuple[Constant, Constant]:
        return Constant(self.low), Constant(self.low + self.high)

    @cached_property
    def _columns(self) -> Constant:
        return Constant(self.columns)

    @cached_property
    def _are_values(self) -> Constant:
        flags = () if self.flags is None else self.flags
        return Constant(~np.isin(np.arange(len(self)), flags))
