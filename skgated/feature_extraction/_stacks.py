"""Images and signals as stacks of one size each, and the patches in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from skgated._utils.memory import check_memory
from skgated._utils.patch_grid import Grid, Shape


@dataclass(frozen=True)
class Stack:
    """A view of images with their channels last. The first is row `start` of X."""

    images: np.ndarray
    grid: Grid
    start: int

    @classmethod
    def of(cls, X: np.ndarray, grid: Grid, start: int = 0) -> Self:
        """View images, which may be flattened, and check that they are finite."""
        if X.dtype.kind == "f":
            axes = tuple(range(1, X.ndim))
            # min and max reveal any NaN or infinity without a mask as large as X.
            finite = np.isfinite(X.min(axes)) & np.isfinite(X.max(axes))
            if not finite.all():
                raise ValueError(
                    f"Input X contains NaN or infinity, first in image "
                    f"{start + finite.argmin()}. Fill in those values, or drop such "
                    "images. Recordings of unequal length go in a list, unpadded."
                )
        images = X.reshape(len(X), *grid.image_shape)
        if grid.channel_axis == 0:
            images = np.moveaxis(images, 1, -1)
        return cls(images, grid, start)

    def patches(self, images: slice, rows: slice) -> np.ndarray:
        """Return the patches in some grid rows: (n, *grid, n_dilations, *patch)."""
        first, *others = map(np.arange, self.grid.shape)
        positions = [p[..., None] for p in np.ix_(first[rows], *others)]
        return self.images[images, *self.grid.index(positions, self.grid.dilations)]


def as_samples(X: Any) -> list[np.ndarray] | None:
    """Return the arrays in a list, tuple, series or array of objects, or else None."""
    holds_objects = getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1
    if not (holds_objects or isinstance(X, list | tuple)):
        return None
    samples = [np.asarray(sample) for sample in X]
    return samples if samples and all(sample.ndim for sample in samples) else None


def stack_each(samples: Sequence[np.ndarray], grid: Grid, cells: Shape) -> list[Stack]:
    """Give each sample a grid of its own size, with a position for every cell."""
    stacks = []
    axes = zip(grid.size, grid.stride, cells, strict=True)
    smallest = tuple(size + (n - 1) * step for size, step, n in axes)
    for index, sample in enumerate(samples):
        own = replace(grid, image_shape=sample.shape)
        if sample.ndim != len(grid.image_shape) or own.patch_shape != grid.patch_shape:
            raise ValueError(
                f"Sample {index} has shape {sample.shape}, and a typical one "
                f"{grid.image_shape}. They may differ in size, but need the same axes "
                "and channels."
            )
        if any(np.less(own.extent, smallest)):
            raise ValueError(
                f"Sample {index} has size {own.extent}, but patch_size, stride and "
                f"pooling need at least {smallest}. Lower those, or drop the sample. "
                "Signals of shape (length, channels) need channel_axis=-1."
            )
        X = check_array(sample[None], allow_nd=True, ensure_all_finite=False)
        stacks.append(Stack.of(X, own, index))
    return stacks


def working_dtype(stacks: Sequence[Stack]) -> np.dtype:
    """Return float64 if some images are, and otherwise float32."""
    dtypes = {stack.images.dtype for stack in stacks}
    is_double = any(dtype.kind == "f" and dtype.itemsize >= 8 for dtype in dtypes)
    return np.dtype(np.float64 if is_double else np.float32)


def sample_patches(
    stacks: Sequence[Stack], max_patches: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return patches from all positions and dilations, as rows in random order."""
    grids = [replace(s.grid, stride=(1,) * len(s.grid.size)) for s in stacks]
    shapes = [
        (len(stack.images), *grid.shape, len(grid.dilations))
        for stack, grid in zip(stacks, grids, strict=True)
    ]
    starts = np.cumsum([0, *map(prod, shapes)])
    n_patches, dtype = min(starts[-1], max_patches or starts[-1]), working_dtype(stacks)
    check_memory(
        int(n_patches) * prod(grids[0].patch_shape) * dtype.itemsize,
        what=f"A sample of {n_patches:,} patches",
        remedy="Lower max_patches.",
    )
    # Unlike a RandomState, a Generator samples without listing all positions.
    chosen = rng.choice(starts[-1], n_patches, replace=False)
    order = np.argsort(chosen)
    by_stack = np.split(order, np.searchsorted(chosen[order], starts[1:-1]))
    patches = np.empty((n_patches, *grids[0].patch_shape), dtype)
    for i, (grid, rows) in enumerate(zip(grids, by_stack, strict=True)):
        image, *positions, scale = np.unravel_index(chosen[rows] - starts[i], shapes[i])
        index = grid.index(positions, np.take(grid.dilations, scale))
        patches[rows] = stacks[i].images[image[:, *[None] * len(index)], *index]
    return patches.reshape(n_patches, -1)
