"""The map from the user's columns to a model's inputs, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _ops
from .column_stats import ColumnStats
from .inputs import InputStats


def read_rows(X: Any, index: np.ndarray | slice) -> np.ndarray:
    """Return some rows of a dense or CSR matrix as a dense array."""
    return X[index].toarray() if sparse.issparse(X) else np.asarray(X[index])


@dataclass(frozen=True)
class InputEncoder:
    """Maps rows to ``(X - offset) * scale``. `inputs` describes the result."""

    offset: np.ndarray
    scale: np.ndarray
    inputs: InputStats

    @classmethod
    def from_stats(cls, groups: Sequence[ColumnStats], distribution: str) -> Self:
        """Centre and scale groups of adjacent columns, each by its own statistics."""
        parts = []
        for stats in groups:
            scale = 1 / stats.typical_size(distribution)
            low, high = stats.bounds()
            if distribution == "multinomial":
                low = np.zeros_like(low)
            low, high = (low - stats.mean) * scale, (high - stats.mean) * scale
            parts.append([stats.mean, scale, low, high, stats.std * scale])
        offset, scale, *inputs = map(np.concatenate, zip(*parts, strict=True))
        return cls(offset, scale, InputStats(*inputs))

    def __getitem__(self, columns: np.ndarray | slice) -> Self:
        return type(self)(
            self.offset[columns], self.scale[columns], self.inputs[columns]
        )

    def transform(self, X: Any, index: np.ndarray | slice, dtype: Any) -> np.ndarray:
        """Read some rows of X, and return them as model inputs."""
        return _ops.rescale(read_rows(X, index), self.offset, self.scale, dtype)

    def inverse_transform(self, x: np.ndarray) -> np.ndarray:
        """Return model inputs as the user's columns. May overwrite `x`."""
        x /= self.scale
        x += self.offset
        return x

    def inverse_direction(self, direction: np.ndarray) -> np.ndarray:
        """Return the change in the user's columns for a change in the inputs."""
        return direction / self.scale

    def chain_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient by the inputs into one by the user's columns, in place."""
        gradient *= self.scale
        return gradient
