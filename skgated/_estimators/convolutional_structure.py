"""The convolutional classifier's geometry and sizes, and their "auto" rules."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, Self, cast

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.fences import pooled_fences
from .._data.targets import ClassTargets
from .._models.ridge_start import MAX_ROWS
from .._utils.patch_grid import Grid, Shape, resolve_channel_axis, spatial_shape
from .._utils.validation import resolve
from .._utils.warnings import warn
from .base_classifier import SoftmaxStructure
from .state import DataSummary

# A step costs in proportion to the positions, which "auto" therefore limits.
_MAX_AUTO_POSITIONS = 256
_DILATED_PATCH_SIZE = 9
# The shortest signal in which such a patch fits at a dilation of 2.
_MIN_DILATED_LENGTH = 2 * _DILATED_PATCH_SIZE - 1
_AUTO_HIDDEN = 32
_AUTO_REGIONS = 5
# For the ridge start: the most classes times positions times units, and the range of
# the number of units. Fewer random units than that are worse than learned ones.
_RIDGE_BUDGET = 4_000_000
_RIDGE_HIDDEN = 256, 1024
_RIDGE_REGIONS = 2
# Enough filters to span the patches of one channel, and more for further channels.
_MAX_FILTERS_PER_DILATION = 24


@dataclass(frozen=True, kw_only=True)
class ConvolutionalStructure(SoftmaxStructure):
    """The classifier's structure, with the geometry of its patches and regions.

    `ridge_start` says that the parameters allow that start, and once resolved, that the
    data does too.
    """

    channel_axis: int | None
    patch_size: Shape
    stride: Shape
    padding: Shape
    n_regions: int
    blend_regions: bool = field(default=False, compare=False)
    dilation: Shape = (1,)
    ridge_start: bool = field(default=False, compare=False)

    @property
    def grid(self) -> Grid:
        """Where the patches lie."""
        sizes = self.patch_size, self.stride, self.padding, self.dilation
        return Grid(self.sample_shape, self.channel_axis, *sizes)

    @property
    def _channels(self) -> np.ndarray:
        """The user's columns, as a matrix with a column for each channel."""
        pixel_columns = self.grid.pixel_columns()
        return pixel_columns.reshape(-1, pixel_columns.shape[-1])

    def resolve(self, data: DataSummary) -> Self:
        structure, grid = super().resolve(data), self.grid
        n_classes = len(cast(ClassTargets, data.targets).classes)
        affordable = _RIDGE_BUDGET // (n_classes * prod(grid.shape))
        is_small = data.n_rows <= MAX_ROWS and not data.streaming
        by_ridge = self.ridge_start and is_small and affordable >= _RIDGE_HIDDEN[0]
        if by_ridge:
            n_hidden = min(affordable // 64 * 64, _RIDGE_HIDDEN[1])
            per_dilation = min(prod(grid.patch_shape), _MAX_FILTERS_PER_DILATION)
            n_factors = per_dilation * len(self.dilation)
        else:
            auto = _AUTO_HIDDEN if len(self.dilation) == 1 else 2 * _AUTO_HIDDEN
            n_factors = n_hidden = resolve(self.n_hidden, auto)
        return replace(
            structure,
            n_hidden=n_hidden,
            n_factors=resolve(self.n_factors, n_factors),
            n_regions=resolve(
                self.n_regions, _RIDGE_REGIONS if by_ridge else _AUTO_REGIONS
            ),
            ridge_start=by_ridge,
        )

    def find_fences(self, rows: np.ndarray, stats: ColumnStats) -> np.ndarray:
        if prod(self.grid.shape) == 1:
            return super().find_fences(rows, stats)
        return pooled_fences(rows, stats, self._channels)

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Scale by channel, since filters are shared, unless there is one position."""
        if prod(self.grid.shape) == 1:
            return super().make_encoder(stats)
        pixels = self._channels
        channel_of_column = np.argsort(pixels.ravel()) % pixels.shape[1]
        return super().make_encoder(stats.pool(pixels))[channel_of_column]

    def attributes(self) -> dict[str, Any]:
        by_dilation = (len(self.dilation),) if len(self.dilation) > 1 else ()
        return super().attributes() | {
            "image_shape_": self.sample_shape,
            "channel_axis_": self.channel_axis,
            "patch_shape_": (*by_dilation, *self.grid.patch_shape),
            "dilations_": self.dilation,
            "stride_": self.stride,
            "grid_shape_": self.grid.shape,
        }


class Geometry(NamedTuple):
    """The arrays of a `ConvolutionalLayer`. They are shared, so do not modify them."""

    pixel_columns: np.ndarray
    patches: np.ndarray
    regions: np.ndarray


@lru_cache(maxsize=8)  # Building them takes longer than a prediction of one row.
def make_geometry(grid: Grid, n_regions: int, blend: bool) -> Geometry:
    """Return where a grid's pixels, patches and regions lie."""
    return Geometry(
        grid.pixel_columns(), grid.patches(), grid.regions(n_regions, blend=blend)
    )


def _is_shaped_like_a_signal(shape: Shape) -> bool:
    """Tell whether one axis is too short for an image, and the other far longer."""
    return min(shape) < 8 and max(shape) >= max(4 * min(shape), _MIN_DILATED_LENGTH)


def lay_out(
    shape: Shape,
    channel_axis: Any,
    patch_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
) -> Grid:
    """Return the grid, with what "auto" means for patch size, stride and dilation."""
    if channel_axis == "auto" and len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise ValueError(
            f"Samples of shape {shape} seem to have their channels first. Set "
            "channel_axis=0 if so, and otherwise channel_axis=-1."
        )
    is_undeclared = channel_axis == "auto" and np.ndim(patch_size) == 0
    if is_undeclared and len(shape) == 2 and _is_shaped_like_a_signal(shape):
        warn(
            f"Samples of shape {shape} are read as grey images. If they are signals, "
            f"set channel_axis={-1 if shape[0] > shape[1] else 0}. If they are images, "
            "set channel_axis=None."
        )
    size, is_dilated = patch_size, False
    if patch_size == "auto":
        extent = spatial_shape(shape, resolve_channel_axis(channel_axis, shape, 1))
        size = [min(n, max(3, n // 4), 11) for n in extent]
        is_long_signal = len(extent) == 1 and extent[0] >= _MIN_DILATED_LENGTH
        if is_dilated := is_long_signal and dilation != 1:
            size = [_DILATED_PATCH_SIZE]
    dilation = resolve(dilation, "auto" if is_dilated else 1)
    with_stride = partial(
        Grid.of, shape, channel_axis, size, padding=padding, dilation=dilation
    )
    grid = with_stride(resolve(stride, 1))
    if stride == "auto":
        for step in range(2, max(grid.size) // 2 + 1):
            if prod(grid.shape) > _MAX_AUTO_POSITIONS:
                grid = with_stride([min(step, max(1, n // 2)) for n in grid.size])
    return grid
