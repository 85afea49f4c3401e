"""The geometry of patches: channel axes, dilations, and pooling cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Any, Self

import numpy as np

Shape = tuple[int, ...]

# The distance from a region's centre, in cells, at which its weight falls to zero.
_BLEND_RADIUS = 1.2


def check_sizes(sizes: Any, n_axes: int, *, name: str, minimum: int = 1) -> Shape:
    """Return one integer per axis, given a sequence of them or a single integer."""
    values = [sizes] * n_axes if isinstance(sizes, Integral) else list(sizes)
    is_valid = all(isinstance(n, Integral) and int(n) >= minimum for n in values)
    if not values or not is_valid:
        kind = "positive" if minimum else "non-negative"
        raise ValueError(f"{name} must hold {kind} integers, got {sizes!r}.")
    if len(values) != n_axes:
        raise ValueError(
            f"{name}={sizes!r} has {len(values)} sizes, expected {n_axes}: one for "
            "each axis that patches move along. Channels take none."
        )
    return tuple(int(n) for n in values)


def check_one_shape(images: list | tuple) -> None:
    """Raise a ValueError if the images differ in shape."""
    shapes = [np.shape(image) for image in images]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"Image {index} has shape {shape}, but image 0 has shape {shapes[0]}. "
                "Resize or crop the images to one shape. For recordings of unequal "
                "length, use PatchEncoder with pooling set, such as pooling=1."
            )


def holds_images(sample_shape: Shape, image_shape: Shape) -> bool:
    """Return whether samples have `image_shape`, or are such images flattened.

    Axes of length one, such as a single channel, make no difference.
    """
    given, expected = ([n for n in s if n != 1] for s in (sample_shape, image_shape))
    return given == expected or sample_shape == (prod(image_shape),)


def resolve_channel_axis(
    channel_axis: Any, image_shape: Shape, patch_size: Any
) -> int | None:
    """Return 0, -1 or None: an image's channels are first, last or absent."""
    n_axes = len(image_shape)
    if channel_axis == "auto":
        n_spatial = 2 if isinstance(patch_size, Integral) else len(patch_size)
        return -1 if n_axes > max(n_spatial, 1) else None
    if channel_axis is None:
        return None
    if n_axes == 1:
        raise ValueError(
            f"channel_axis={channel_axis} needs samples of two axes or more, but they "
            f"have shape {image_shape}. Give image_shape, with the channels in it."
        )
    if channel_axis in (0, -n_axes):
        return 0
    if channel_axis in (-1, n_axes - 1):
        return -1
    raise ValueError(
        "channel_axis counts the axes of one image, here of shape "
        f"{image_shape}, and must be its first (0) or last (-1), got {channel_axis}."
    )


@dataclass(frozen=True)
class Grid:
    """The patch positions in an image. `size` and `stride` exclude the channel axis.

    `padding` repeats the image's edge that many times, at both ends of each axis. At a
    dilation d, a patch reads every d-th value around the same centre, and the edge is
    repeated as far as it reaches. So all `dilations` have the same positions.
    """

    image_shape: Shape
    channel_axis: int | None
    size: Shape
    stride: Shape
    padding: Shape
    dilations: Shape = (1,)

    @classmethod
    def of(
        cls,
        image_shape: Any,
        channel_axis: Any,
        patch_size: Any,
        stride: Any,
        padding: Any = 0,
        dilation: Any = 1,
    ) -> Self:
        """Validate parameters and build a grid. A stride of None is half a patch."""
        shape = check_sizes(image_shape, len(image_shape), name="image_shape")
        axis = resolve_channel_axis(channel_axis, shape, patch_size)
        extent = spatial_shape(shape, axis)
        size = check_sizes(patch_size, len(extent), name="patch_size")
        margins = check_sizes(padding, len(extent), name="padding", minimum=0)
        if any(margin >= n for margin, n in zip(margins, size, strict=True)):
            raise ValueError(
                f"With padding={padding!r}, some patches of size {size} would lie "
                "outside the image. Keep it under the patch's size on each axis."
            )
        if any(np.greater(size, np.add(extent, np.multiply(2, margins)))):
            padded = f" and padding={padding!r}" if any(margins) else ""
            channels = "no channels" if axis is None else f"{shape[axis]} channel(s)"
            raise ValueError(
                f"A patch of size {size} does not fit in samples of shape {shape} "
                f"({prod(shape)} feature(s)), read as size {extent} with {channels}"
                f"{padded}. Lower patch_size, or correct the reading: flat rows need "
                "image_shape, channels first need channel_axis=0, and signals of shape "
                "(length, channels) need channel_axis=-1."
            )
        stride = half(size) if stride is None else stride
        steps = check_sizes(stride, len(extent), name="stride")
        dilations = _check_dilation(dilation, size, extent)
        return cls(shape, axis, size, steps, margins, dilations)

    @property
    def patch_shape(self) -> Shape:
        """The shape of a patch, with any channels last."""
        if self.channel_axis is None:
            return self.size
        return (*self.size, self.image_shape[self.channel_axis])

    @property
    def extent(self) -> Shape:
        """The shape of an image without its channels."""
        return spatial_shape(self.image_shape, self.channel_axis)

    @property
    def shape(self) -> Shape:
        """The number of positions along each axis."""
        axes = zip(self.extent, self.padding, self.size, self.stride, strict=True)
        return tuple((n + 2 * pad - size) // step + 1 for n, pad, size, step in axes)

    def pixel_columns(self) -> np.ndarray:
        """Return each pixel's column index in X, as an image with channels last."""
        columns = np.arange(prod(self.image_shape)).reshape(self.image_shape)
        if self.channel_axis is None:
            return columns[..., None]
        return np.moveaxis(columns, self.channel_axis, -1)

    def index(self, positions: Sequence[np.ndarray], dilation: Any) -> tuple[Any, ...]:
        """Return the index arrays that select patches from an image's spatial axes.

        `positions` has an array for each axis of the grid. They broadcast together, and
        with `dilation`, to the shape that the axes of a patch are appended to.
        """
        index, patch_axes = [], (..., *[None] * len(self.size))
        dilation = np.asarray(dilation)[patch_axes]
        for axis, steps in enumerate(np.indices(self.size, sparse=True)):
            start = positions[axis][patch_axes] * self.stride[axis] - self.padding[axis]
            start = start - (self.size[axis] - 1) * (dilation - 1) // 2
            index.append(np.clip(start + steps * dilation, 0, self.extent[axis] - 1))
        return tuple(index)

    def patches(self) -> np.ndarray:
        """Return the column indices in X at each position: its patches, by dilation."""
        positions = [p[..., None] for p in np.indices(self.shape, sparse=True)]
        patches = self.pixel_columns()[self.index(positions, self.dilations)]
        return patches.reshape(prod(self.shape), -1)

    def regions(self, n_cells: int, *, blend: bool = True) -> np.ndarray:
        """Return each cell's weight at each position, with up to `n_cells` per axis.

        The weight falls linearly with the distance from the cell's centre, and a
        position's weights sum to 1. Without `blend`, the nearest cell has weight 1.
        """
        weights = np.ones((1, 1))
        for n in self.shape:
            cells = np.arange(min(n_cells, n))
            centres = (2 * np.arange(n)[:, None] + 1) * len(cells) / (2 * n)
            tent = (_BLEND_RADIUS - abs(centres - cells - 0.5)).clip(min=0)
            along = tent if blend else np.floor(centres) == cells
            weights = np.kron(weights, along / along.sum(axis=1, keepdims=True))
        return weights


def spatial_shape(image_shape: Shape, channel_axis: int | None) -> Shape:
    """Return the shape of an image without its channels."""
    return {None: image_shape, 0: image_shape[1:], -1: image_shape[:-1]}[channel_axis]


def _check_dilation(dilation: Any, size: Shape, extent: Shape) -> Shape:
    """Return the dilations. "auto" is each power of two at which a patch still fits."""
    if isinstance(dilation, str):
        fits = [(n - 1) // (s - 1) for n, s in zip(extent, size, strict=True) if s > 1]
        return tuple(2**i for i in range(max(1, min(fits, default=1).bit_length())))
    return check_sizes(dilation, np.size(dilation), name="dilation")


def half(patch_size: Shape) -> Shape:
    """Return the stride at which neighbouring patches overlap by half."""
    return tuple(max(1, size // 2) for size in patch_size)


def pool(
    features: np.ndarray, grid: Shape, cells: Shape, first_row: int, statistic: str
) -> np.ndarray:
    """Return the contribution of some rows of the grid to each cell's mean or maximum.

    `features` has shape (n_images, n_rows, *grid[1:], n_features) and starts at row
    `first_row`. The result has shape (n_images, *cells, n_features).
    """
    for axis, (n_positions, n_cells) in enumerate(zip(grid, cells, strict=True), 1):
        size, n_larger = divmod(n_positions, n_cells)
        sizes = size + (np.arange(n_cells) < n_larger)  # As in np.array_split.
        ends = sizes.cumsum()[:-1] - (first_row if axis == 1 else 0)
        parts = np.split(features, ends.clip(min=0), axis)
        if statistic == "max":
            pooled = [p.max(axis, initial=-np.inf) for p in parts]
        else:
            pooled = [p.sum(axis) / int(n) for p, n in zip(parts, sizes, strict=True)]
        features = np.stack(pooled, axis)
    return features
