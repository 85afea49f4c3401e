"""The convolutional classifier's geometry, and the scales of its channels."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.fences import pooled_fences
from .._data.survey import Survey
from .._utils.patch_grid import Grid, Shape
from .base_classifier import ClassifierStructure


@dataclass(frozen=True, kw_only=True)
class ConvolutionalStructure(ClassifierStructure):
    """The classifier's structure, with the geometry of its patches and regions."""

    channel_axis: int | None
    patch_size: Shape
    stride: Shape
    padding: Shape
    n_regions: int
    blend_regions: bool = True
    dilation: Shape = (1,)
    init: str

    @property
    def grid(self) -> Grid:
        """The grid of patch positions."""
        sizes = self.patch_size, self.stride, self.padding, self.dilation
        return Grid(self.sample_shape, self.channel_axis, *sizes)

    @property
    def _channels(self) -> np.ndarray:
        """The column indices of X, in the shape (n_pixels, n_channels)."""
        pixel_columns = self.grid.pixel_columns()
        return pixel_columns.reshape(-1, pixel_columns.shape[-1])

    def shared_fences(self, survey: Survey) -> np.ndarray | None:
        if prod(self.grid.shape) == 1:
            return None
        return pooled_fences(survey.rows, survey.raw_stats, self._channels)

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Scale by channel, since filters are shared, unless there is one position."""
        if prod(self.grid.shape) == 1:
            return super().make_encoder(stats)
        pixels = self._channels
        channel_of_column = np.argsort(pixels.ravel()) % pixels.shape[1]
        pooled = stats.pool(pixels)
        spans, joint = stats.high - stats.low, (pooled.high - pooled.low)
        shares = (spans / np.maximum(joint, 1e-300)[channel_of_column])[stats.varies]
        if self.visible == "gaussian" or not len(shares) or np.median(shares) >= 0.5:
            return super().make_encoder(pooled)[channel_of_column]
        # In black and white images, most pixels span their channel's whole range. Here
        # the median pixel spans under half of it, so a scaler has probably rescaled
        # each pixel separately. Undo that by mapping each pixel to its own range first.
        low, size = stats.low, stats.typical_size("bernoulli")
        pooled = stats.rescaled(low, size).pool(pixels)
        encoder = super().make_encoder(pooled)[channel_of_column]
        scale = 1 / np.maximum(size / encoder.scale, np.finfo(float).tiny)
        return replace(encoder, offset=low + size * encoder.offset, scale=scale)

    def as_params(self) -> dict[str, Any]:
        params = super().as_params()
        del params["blend_regions"]  # No parameter sets it.
        return params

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
    """Return a grid's column indices for pixels and patches, and region weights."""
    return Geometry(
        grid.pixel_columns(), grid.patches(), grid.regions(n_regions, blend=blend)
    )
