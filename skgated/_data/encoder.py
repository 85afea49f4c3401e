"""The map from the user's columns to a model's inputs, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .. import _ops
from .blocks import Flags, Moments, Rows
from .column_stats import ColumnStats
from .inputs import InputStats
from .layout import ColumnLayout

# No input is larger than this, so that products of inputs stay finite in float32.
LARGEST_INPUT = 1e6
# On a side that had extreme values in training, clip half a range beyond the ordinary
# values. A sentinel then stays recognisable, but cannot dominate its row.
_SENTINEL_MARGIN = 0.5
# Blocks expand rows in float64, so they get about 2 MB of inputs at a time.
_EXPANDED_VALUES = 2**18


def widest_limits(n_inputs: int) -> np.ndarray:
    """Return limits that clip only what could overflow."""
    return np.tile([[-LARGEST_INPUT], [LARGEST_INPUT]], (1, n_inputs))


@dataclass(frozen=True)
class InputEncoder:
    """Expands columns as `layout` says, and scales them to ``(x - offset) * scale``.

    The result is clipped to the two rows of `limits`, and `inputs` describes it. An
    unknown input becomes `fill`: zero, its mean, or NaN for a model that handles those
    itself. With `is_training`, the rows are training rows, so their target encoding
    leaves out their own fold.
    """

    layout: ColumnLayout
    offset: np.ndarray
    scale: np.ndarray
    limits: np.ndarray
    inputs: InputStats
    fill: float = 0.0
    is_training: bool = False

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
        self, fences: np.ndarray, has_extreme: np.ndarray, margin: float
    ) -> Self:
        """Set the limits, given the fences and on which sides training crossed them.

        Inputs are clipped `margin` ranges beyond their training values.
        """
        bounds = np.stack([self.inputs.low, self.inputs.high])
        outwards = np.array([[-1], [1]]) * np.maximum(bounds[1] - bounds[0], 1)
        limits = bounds + np.where(has_extreme, _SENTINEL_MARGIN, margin) * outwards
        with np.errstate(over="ignore"):
            lower, upper = (fences - self.offset) * self.scale
        limits = np.clip(np.clip(limits, lower, upper), -LARGEST_INPUT, LARGEST_INPUT)
        return replace(self, limits=limits)

    def with_layout(self, layout: ColumnLayout, others: Sequence[Moments]) -> Self:
        """Add the inputs of a layout's other blocks to these numeric ones."""
        if not others and layout.is_identity:
            return replace(self, layout=layout)
        parts = [np.broadcast_arrays(*moments) for moments in others]
        mean, std, low, high, scale = np.hstack([np.empty((5, 0)), *parts])
        old = self.inputs
        flags = [np.arange(s.start, s.stop) for _, s in layout.each(Flags)]
        inputs = InputStats(
            np.append(old.low, (low - mean) * scale),
            np.append(old.high, (high - mean) * scale),
            np.append(old.std, std * scale),
            columns=np.unique(layout.sources, return_inverse=True)[1],
            flags=np.concatenate([np.empty(0, np.int64), *flags]),
        )
        return replace(
            self,
            layout=layout,
            offset=np.append(self.offset, mean),
            scale=np.append(self.scale, scale),
            limits=np.hstack([self.limits, widest_limits(len(mean))]),
            inputs=inputs,
        )

    def with_units(self, offset: np.ndarray, scale: np.ndarray) -> Self:
        """Return the encoder with these offsets and scales, and the same raw limits."""
        ratio, shift = scale / self.scale, (self.offset - offset) * scale
        low, high = (a * ratio + shift for a in (self.inputs.low, self.inputs.high))
        inputs = replace(self.inputs, low=low, high=high, std=self.inputs.std * ratio)
        limits = np.clip(self.limits * ratio + shift, -LARGEST_INPUT, LARGEST_INPUT)
        return replace(self, offset=offset, scale=scale, limits=limits, inputs=inputs)

    @property
    def constant_columns(self) -> np.ndarray:
        """The numeric columns that have not varied in training."""
        numeric = self.layout.numeric
        return numeric[self.inputs.std[: len(numeric)] == 0]

    def missing_fractions(self) -> np.ndarray:
        """Return the fraction of the training rows that had no number, by column."""
        missing = np.ones(self.layout.n_columns)
        missing[self.layout.numeric] = 0
        for flags, inputs in self.layout.each(Flags):
            missing[flags.columns] = np.maximum(
                missing[flags.columns], self.offset[inputs]
            )
        return missing

    def __getitem__(self, columns: np.ndarray | slice) -> Self:
        """Return the encoder of some columns. Each column must be one input."""
        offset, limits = self.offset[columns], self.limits[:, columns].copy()
        layout, inputs = ColumnLayout.identity(len(offset)), self.inputs[columns]
        return type(self)(layout, offset, self.scale[columns], limits, inputs)

    def transform(self, X: Any, index: np.ndarray | slice, dtype: Any) -> np.ndarray:
        """Read some rows of X, and return them as model inputs."""
        return self.encode(self.layout.read(X, index, self.is_training), dtype)

    def encode(self, rows: Rows, dtype: Any) -> np.ndarray:
        """Return rows that the layout has read as model inputs."""
        if self.layout.is_identity:
            x = self.scale_only(rows, dtype)
        else:
            x = np.empty((len(rows.numbers), len(self.offset)), dtype)
            step = max(1, _EXPANDED_VALUES // len(self.offset))
            for part in (slice(i, i + step) for i in range(0, len(x), step)):
                x[part] = self.scale_only(rows.take(part), dtype)
        _ops.limit(x, self.limits, self.fill)
        return x

    def scale_only(self, rows: Rows, dtype: Any = np.float64) -> np.ndarray:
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

    def chain_gradient(self, gradient: np.ndarray, rows: Rows) -> np.ndarray:
        """Convert a gradient with respect to the inputs to one for the columns.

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
