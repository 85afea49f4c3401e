"""The map from the user's columns to a model's inputs, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _ops
from .column_stats import ColumnStats
from .fences import WIDE_MARGIN
from .inputs import InputStats
from .layout import ColumnLayout

# No input is larger than this, so that products of inputs stay finite in float32.
LARGEST_INPUT = 1e6
# How many ranges beyond the ordinary values an input is clipped, if not at its fence. A
# sentinel that is seen in training stays recognisable, but must not dominate its row.
_SENTINEL_MARGIN = 0.5
# Pixels and word counts are bounded, so a value far beyond those seen tells no more.
_BOUNDED_MARGIN = 1
# A bin spans half a unit, or a column's many bins would outweigh the other inputs.
_BIN_SCALE = 0.5


def read_rows(X: Any, index: np.ndarray | slice) -> np.ndarray:
    """Return some rows of a dense or CSR matrix as a dense array."""
    return X[index].toarray() if sparse.issparse(X) else np.asarray(X[index])


def widest_limits(n_inputs: int) -> np.ndarray:
    """Return limits that clip only what could overflow."""
    return np.tile([[-LARGEST_INPUT], [LARGEST_INPUT]], (1, n_inputs))


@dataclass(frozen=True)
class InputEncoder:
    """Expands columns as `layout` says, and scales them to ``(x - offset) * scale``.

    The result is clipped to the two rows of `limits`, and `inputs` describes it. An
    unknown input becomes `fill`: zero, its mean, or NaN for a model that handles those
    itself. `unscaled` lists the numeric inputs that have not yet varied in training.
    """

    layout: ColumnLayout
    offset: np.ndarray
    scale: np.ndarray
    limits: np.ndarray
    inputs: InputStats
    fill: float = 0.0
    unscaled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def from_stats(
        cls, groups: Sequence[ColumnStats], distribution: str, is_table: bool
    ) -> Self:
        """Centre and scale groups of adjacent columns, each by its own statistics."""
        parts = []
        for stats in groups:
            size = stats.typical_size(distribution, is_table)
            low, high = stats.low, stats.high
            if distribution == "bernoulli":  # A constant column has a range of 1 too.
                high = np.where(stats.varies, high, low + size)
            elif distribution == "multinomial":
                low = np.zeros_like(low)
            scaled = (
                a / size for a in (low - stats.mean, high - stats.mean, stats.std)
            )
            parts.append([stats.mean, 1 / size, *scaled])
        offset, scale, *inputs = map(np.concatenate, zip(*parts, strict=True))
        limits = widest_limits(len(offset))
        layout = ColumnLayout.identity(len(offset))
        return cls(layout, offset, scale, limits, InputStats(*inputs))

    def with_limits(
        self, fences: np.ndarray, has_extreme: np.ndarray, is_table: bool
    ) -> Self:
        """Set the limits, given the fences and on which sides training crossed them."""
        bounds = np.stack([self.inputs.low, self.inputs.high])
        outwards = np.array([[-1], [1]]) * np.maximum(bounds[1] - bounds[0], 1)
        margin = WIDE_MARGIN if is_table else _BOUNDED_MARGIN
        limits = bounds + np.where(has_extreme, _SENTINEL_MARGIN, margin) * outwards
        with np.errstate(over="ignore"):
            lower, upper = (fences - self.offset) * self.scale
        limits = np.clip(np.clip(limits, lower, upper), -LARGEST_INPUT, LARGEST_INPUT)
        unscaled = np.flatnonzero((self.inputs.std == 0) & is_table)
        return replace(self, limits=limits, unscaled=unscaled)

    def with_new_scales(self, stats: ColumnStats) -> Self:
        """Scale the inputs that vary for the first time, given further training rows.

        Their weights have seen only zeros, so nothing that was learned is lost.
        """
        inputs, stats = self.unscaled, stats[self.layout.numeric[self.unscaled]]
        low = np.minimum(stats.low - self.offset[inputs], 0)
        high = np.maximum(stats.high - self.offset[inputs], 0)
        varies = (stats.weight > 0) & (
            high - low > 1e-14 * abs(self.offset[inputs]) + 1e-300
        )
        inputs, low, high = inputs[varies], low[varies], high[varies]
        scale, bounds = self.scale.copy(), np.stack([self.inputs.low, self.inputs.high])
        scale[inputs] = 1 / (high - low)
        bounds[:, inputs] = scale[inputs] * [low, high]
        described = replace(self.inputs, low=bounds[0], high=bounds[1])
        return replace(
            self, scale=scale, inputs=described, unscaled=self.unscaled[~varies]
        )

    def with_layout(
        self, layout: ColumnLayout, means: np.ndarray, std: np.ndarray
    ) -> Self:
        """Add a layout's inputs from 0 to 1 to these numeric ones, only centred."""
        if layout.is_identity:
            return self
        old, first_flag = self.inputs, len(self.offset) + len(layout.binned)
        scale = np.where(np.arange(len(means)) < len(layout.binned), _BIN_SCALE, 1.0)
        inputs = InputStats(
            np.append(old.low, -means * scale),
            np.append(old.high, (1 - means) * scale),
            np.append(old.std, std * scale),
            columns=np.unique(layout.sources, return_inverse=True)[1],
            flags=first_flag + np.arange(len(layout.flagged)),
        )
        return replace(
            self,
            layout=layout,
            offset=np.append(self.offset, means),
            scale=np.append(self.scale, scale),
            limits=np.hstack([self.limits, widest_limits(len(means))]),
            inputs=inputs,
        )

    def __getitem__(self, columns: np.ndarray | slice) -> Self:
        """Return the encoder of some columns. Each column must be one input."""
        offset, limits = self.offset[columns], self.limits[:, columns].copy()
        layout, inputs = ColumnLayout.identity(len(offset)), self.inputs[columns]
        return type(self)(layout, offset, self.scale[columns], limits, inputs)

    def transform(self, X: Any, index: np.ndarray | slice, dtype: Any) -> np.ndarray:
        """Read some rows of X, and return them as model inputs."""
        x = self.scale_only(read_rows(X, index), dtype)
        _ops.limit(x, self.limits, self.fill)
        return x

    def scale_only(self, rows: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """Return model inputs that are not yet clipped or filled in."""
        return _ops.rescale(self.layout.expand(rows), self.offset, self.scale, dtype)

    @property
    def has_sentinel(self) -> np.ndarray:
        """Which inputs had extreme values in training, and so have a narrow limit."""
        low, high = self.inputs.low, self.inputs.high
        margin = np.minimum(low - self.limits[0], self.limits[1] - high)
        return np.isclose(margin, _SENTINEL_MARGIN * np.maximum(high - low, 1))

    def is_within_limits(self, x: np.ndarray) -> np.ndarray:
        """Tell which results of `scale_only` are neither NaN nor to be clipped."""
        return (self.limits[0] <= x) & (x <= self.limits[1])

    def inverse_transform(self, x: np.ndarray) -> np.ndarray:
        """Return model inputs as the numeric columns. May overwrite `x`."""
        return self.layout.numbers(self._unscale(x))

    def decode_table(self, x: np.ndarray) -> list[np.ndarray]:
        """Return model inputs as a list of columns, categories included."""
        x = self._unscale(x)
        categories = self.layout.categories(x)
        return [categories.get(j, c) for j, c in enumerate(self.layout.numbers(x).T)]

    def inverse_direction(self, direction: np.ndarray) -> np.ndarray:
        """Return the change in the numeric columns for a change in the inputs."""
        return self.layout.numbers(direction / self.scale)

    def chain_gradient(self, gradient: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Turn a gradient by the inputs of `rows` into one by their columns.

        It is zero for a category, and for a value that is missing or clipped.
        """
        with np.errstate(over="ignore"):
            gradient *= np.where(
                self.is_within_limits(self.scale_only(rows)), self.scale, 0
            )
            gradient = self.layout.chain_gradient(_keep_finite(gradient), rows)
        return _keep_finite(gradient)

    def _unscale(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            x /= self.scale
            x += self.offset
        return _keep_finite(x)


def _keep_finite(x: np.ndarray) -> np.ndarray:
    return np.clip(x, np.finfo(x.dtype).min, np.finfo(x.dtype).max, out=x)
