"""Helpers for the plots: axes, tick labels, and mosaics of small images."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.optional import import_extra
from .._utils.patch_grid import Shape

_GAP_COLOR = 0.72, 0.82, 0.92  # Light blue, which occurs in no grey image.
MOST_LABELS = 50  # The maximum number of tick labels on an axis.
_LONGEST_NAME = 30
# Text options that keep matplotlib from parsing text between $ signs as mathematics.
PLAIN = {"parse_math": False, "usetex": False}


def get_axes(ax: Any) -> Any:
    """Return `ax`, or for None the axes of a new figure."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots(layout="constrained")[1]


def label_bands(
    axis: Any,
    names: Sequence[Any] | Array,
    *,
    step: float = 1,
    gap: int = 0,
    max_labels: int = MOST_LABELS,
    **style: Any,
) -> None:
    """Label an image's rows or columns of tiles, each `step` pixels including `gap`."""
    shown = range(0, len(names), math.ceil(len(names) / max_labels))
    centres = [step * i + (step - gap - 1) / 2 for i in shown]
    axis.set_ticks(centres, [str(names[i]) for i in shown], **PLAIN, **style)
    axis.set_tick_params(length=0)


def shorten(name: Any) -> str:
    """Cut the middle out of a name that would leave no room for the plot."""
    text, half = str(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def square_shape(size: int) -> Shape | None:
    """Return the shape of the square image, grey or colour, of this size."""
    side, color_side = math.isqrt(size), math.isqrt(size // 3)
    shape = (side, side) if side**2 == size else (color_side, color_side, 3)
    return shape if math.prod(shape) == size else None


def as_images(rows: Array, shape: Shape | None) -> Array:
    """Reshape flat rows to (n, height, width, channels)."""
    size = rows.shape[1]
    if shape is None and (shape := square_shape(size)) is None:
        raise ValueError(
            f"{size} values make no square image. Pass image_shape: (height, width), "
            f"(height, width, 3), or ({size},) for a table."
        )
    shape = tuple(shape)
    positive = all(isinstance(n, Integral) and n > 0 for n in shape)
    if not positive or math.prod(shape) != size or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(
            f"Cannot draw {size} values as an image of shape {shape}. Pass "
            "image_shape: (height, width) or (height, width, 3), with the product "
            f"{size}."
        )
    height, width = shape[:2] if len(shape) > 1 else (1, size)
    return rows.reshape(len(rows), height, width, -1)


def signed(images: Array) -> Array:
    """Scale each image to [0, 1], mapping zero to 0.5."""
    peak = np.abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
    return 0.5 + 0.5 * images / np.where(peak > 0, peak, 1)


def mosaic(tiles: Array, n_columns: int, gap: int = 1) -> Array:
    """Lay tiles out in rows, with NaN between them."""
    n_tiles, height, width, n_channels = tiles.shape
    padding = (0, -n_tiles % n_columns), (0, gap), (0, gap), (0, 0)
    cells = np.pad(tiles.astype(float), padding, constant_values=np.nan)
    cells = cells.reshape(-1, n_columns, height + gap, width + gap, n_channels)
    image = cells.swapaxes(1, 2).reshape(-1, n_columns * (width + gap), n_channels)
    return image[:-gap, :-gap]


def show(image: Array, ax: Any) -> Any:
    """Draw a mosaic of values from 0 to 1."""
    ax = get_axes(ax)
    rgba = np.ones((*image.shape[:2], 4))
    rgba[..., :3] = np.where(np.isnan(image), _GAP_COLOR, image.clip(0, 1))
    ax.imshow(rgba, interpolation="nearest")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def number_text(value: float) -> str:
    """Format a number to four significant digits, but never round its integer part."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def is_dark(color: Sequence[float]) -> bool:
    """Return whether the ITU-R BT.601 luma of a colour is below one half."""
    return bool(np.dot(color[:3], (0.299, 0.587, 0.114)) < 0.5)


def value_text(value: Any) -> str:
    """Write the value of a parameter."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def signed_text(value: float, largest: float) -> str:
    """Format with a sign, and the decimals that `largest` needs for 3 digits."""
    if not 1e-4 < largest < 1e9:
        return f"{value:+.2g}"
    return f"{value:+.{max(0, 2 - math.floor(math.log10(largest)))}f}"
