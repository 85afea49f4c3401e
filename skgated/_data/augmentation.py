"""Random shifts, rotations and flips of training images."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from .._utils.arrays import Array, Constant, namespace
from .random import RandomStream


@dataclass(frozen=True)
class Augmentation:
    """Applies its own random transformation to each row of a batch, as an image.

    `pixel_columns` has the image's shape with the channels last, and holds each value's
    column. Shifts are whole pixels, up to `max_shift` on each axis. Rotations, up to
    `max_rotation` degrees, turn the last two axes and interpolate. Each of `flip_axes`
    is mirrored half of the time. The image's edge is repeated to fill what moves in.
    """

    pixel_columns: Array
    max_shift: int = 0
    max_rotation: float = 0.0
    flip_axes: tuple[int, ...] = ()

    def __call__(self, x: Array, stream: RandomStream) -> Array:
        """Return moved copies of the rows, or `x` itself if nothing is to move."""
        if not (self.max_shift or self.max_rotation or self.flip_axes):
            return x
        xp, extent = namespace(x), self.pixel_columns.shape[:-1]
        pixels = x[:, self._columns.like(x)]  # (n, pixels, channels)
        rows = xp.arange(x.shape[0], device=x.device)[:, None]
        sources = self._sources(x, stream)
        floors = [xp.floor(source) for source in sources]

        moved = xp.zeros_like(pixels)
        for corner in product(
            (0, 1) if self.max_rotation else (0,), repeat=len(extent)
        ):
            index, weight = 0, 1.0
            for source, floor, step, size in zip(
                sources, floors, corner, extent, strict=True
            ):
                position = xp.astype(xp.clip(floor + step, 0, size - 1), xp.int64)
                index = index * size + position
                weight = weight * (1 - abs(source - floor - step))
            moved += xp.expand_dims(weight, axis=-1) * pixels[rows, index]
        out = xp.empty_like(x)
        out[:, self._columns.like(x)] = moved
        return out

    def _sources(self, x: Array, stream: RandomStream) -> list[Array]:
        """Return, for each axis, where each pixel of each row is read from."""
        xp, per_row = namespace(x), x[:, :1]
        axes = list(self._coordinates.like(x))
        for axis in self.flip_axes:
            axes[axis] = axes[axis] * xp.sign(stream.uniform(per_row))
        if self.max_rotation:
            angle = math.radians(self.max_rotation) * stream.uniform(per_row)
            cos, sin, (u, v) = xp.cos(angle), xp.sin(angle), axes[-2:]
            axes[-2:] = cos * u - sin * v, sin * u + cos * v
        reach = self.max_shift + 0.5
        return [
            axis + (size - 1) / 2 + xp.round(reach * stream.uniform(per_row))
            for axis, size in zip(axes, self.pixel_columns.shape, strict=False)
        ]

    @cached_property
    def _columns(self) -> Constant:
        return Constant(self.pixel_columns.reshape(-1, self.pixel_columns.shape[-1]))

    @cached_property
    def _coordinates(self) -> Constant:
        """Each pixel's position on each axis, measured from the image's centre."""
        extent = self.pixel_columns.shape[:-1]
        positions = np.indices(extent).reshape(len(extent), -1)
        return Constant(positions - positions.mean(axis=1, keepdims=True))
