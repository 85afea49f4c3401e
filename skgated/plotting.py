"""Pictures of fitted models. Needs matplotlib, which the "plot" extra installs.

Each function takes a fitted skgated estimator, or a :class:`~sklearn.pipeline.Pipeline`
or patch encoder that holds one, and draws on one matplotlib axes. Steps in front of the
estimator, such as whitening, are undone, so that pictures are in pixel space.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array
from ._extras import import_extra
from ._pixel_space import PixelSpace, find_model
from ._sklearn import Interval, validate_params

__all__ = ["plot_analogies", "plot_filter_pairs", "plot_filters", "plot_training_curve"]

_Shape = tuple[int, ...]
_check_count = validate_params(
    {"max_filters": [Interval(Integral, 1, None, closed="left")]},
    prefer_skip_nested_validation=True,
)


@_check_count
def plot_filters(
    estimator: Any,
    *,
    image_shape: _Shape | None = None,
    kind: str | None = None,
    max_filters: int = 100,
    ax: Any = None,
) -> Any:
    """Draw a model's filters as a grid of images, with zero as middle grey.

    Parameters
    ----------
    estimator : fitted estimator
        A gated model, alone or inside a pipeline or patch encoder.
    image_shape : tuple of int, default=None
        (height, width), or (height, width, 3) for colour. By default it is the patch
        encoder's, or a square.
    kind : str or label, default=None
        Which filters, by default the first kind listed: "covariance" or "mean" for a
        mean-covariance autoencoder, "x" or "y" for a relational one. An unfactored
        classifier takes a class, and by default shows some filters of each.
    max_filters : int, default=100
        Draw at most this many, in the model's order.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    space = PixelSpace(estimator)
    filters = space.filters(kind, max_filters)
    tiles = _signed(_as_images(filters, image_shape or space.patch_shape))
    return _show(_mosaic(tiles, math.ceil(len(tiles) ** 0.5)), ax)


@_check_count
def plot_filter_pairs(
    estimator: Any,
    *,
    image_shape: _Shape | None = None,
    max_filters: int = 50,
    ax: Any = None,
) -> Any:
    """Draw each x filter of a relational autoencoder left of its y filter.

    Parameters
    ----------
    estimator : fitted estimator
        A factored relational autoencoder whose x and y have one shape, alone or inside
        a pipeline or bag of warps.
    image_shape : tuple of int, default=None
        The shape of one image, as for :func:`plot_filters`.
    max_filters : int, default=50
        Draw at most this many pairs, in the model's order.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    space = PixelSpace(estimator)
    space.require_pairs("plot_filter_pairs")
    shape = image_shape or space.patch_shape
    x, y = (_signed(_as_images(space.filters(k, max_filters), shape)) for k in "xy")
    pairs = np.stack([_mosaic(np.stack(pair), 2) for pair in zip(x, y, strict=True)])
    return _show(_mosaic(pairs, math.ceil((len(pairs) / 2) ** 0.5), gap=3), ax)


def plot_analogies(
    estimator: Any,
    pairs: Any,
    x: Any,
    *,
    image_shape: _Shape | None = None,
    ax: Any = None,
) -> Any:
    """Draw analogies, one a line: an example pair, a new image, and what it becomes.

    Parameters
    ----------
    estimator : fitted estimator
        A relational autoencoder whose x and y have one shape, alone or in a pipeline.
    pairs : array-like of shape (n_analogies, 2 * n_pixels)
        Example pairs, as the pipeline takes them.
    x : array-like of shape (n_analogies, n_pixels)
        A new image for each pair, as flat rows or a stack.
    image_shape : tuple of int, default=None
        The shape of one image, as for :func:`plot_filters`.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    space = PixelSpace(estimator)
    space.require_pairs("plot_analogies")
    pairs, x = np.asarray(pairs), np.asarray(x).reshape(len(x), -1)
    if pairs.shape != (len(x), 2 * x.shape[1]):
        raise ValueError(
            f"x of shape {x.shape} needs one example pair an image, of shape "
            f"{(len(x), 2 * x.shape[1])}, but pairs has the shape {pairs.shape}."
        )
    rows = np.hstack([pairs, x, space.analogy(pairs, x)]).reshape(4 * len(x), -1)
    tiles = _as_images(rows, image_shape or space.patch_shape)
    low, high = (f(rows, axis=1)[:, None, None, None] for f in (np.min, np.max))
    ax = _show(_mosaic((tiles - low) / np.where(high > low, high - low, 1), 4), ax)
    width = tiles.shape[2]
    ax.set_xticks(
        np.arange(4) * (width + 1) + (width - 1) / 2, ["x", "y", "new x", "new y"]
    )
    ax.tick_params(top=False, bottom=False, labeltop=True, labelbottom=False)
    return ax


def plot_training_curve(estimator: Any, *, ax: Any = None) -> Any:
    """Draw the training objective by epoch, and the validation loss if there is one.

    Parameters
    ----------
    estimator : fitted estimator
        A gated model, alone or inside a pipeline or patch encoder.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    model = find_model(estimator)[0]
    check_is_fitted(model)
    ax = _axes(ax)
    epochs = np.arange(1, model.n_iter_ + 1)
    ax.plot(epochs, model.loss_curve_, label="training objective")
    if scores := model.validation_scores_:
        ax.plot(epochs[-len(scores) :], np.negative(scores), label="validation loss")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots()[1]


def _as_images(rows: Array, shape: _Shape | None) -> Array:
    """Reshape flat rows to (n, height, width, channels)."""
    size = rows.shape[1]
    if shape is None:
        side, color_side = math.isqrt(size), math.isqrt(size // 3)
        shape = (side, side) if side**2 == size else (color_side, color_side, 3)
        if math.prod(shape) != size:
            raise ValueError(f"{size} values make no square image. Pass image_shape.")
    if math.prod(shape) != size or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(
            f"image_shape={shape} must be (height, width) or (height, width, 3), and "
            f"hold the {size} values of an image."
        )
    height, width = shape[:2] if len(shape) > 1 else (1, size)
    return rows.reshape(len(rows), height, width, -1)


def _signed(images: Array) -> Array:
    """Stretch each image into [0, 1], with zero in the middle."""
    peak = np.abs(images).max(axis=(1, 2, 3), keepdims=True)
    return 0.5 + 0.5 * images / np.where(peak > 0, peak, 1)


def _mosaic(tiles: Array, n_columns: int, gap: int = 1) -> Array:
    """Lay tiles out in rows, with NaN between them."""
    n_tiles, height, width, n_channels = tiles.shape
    padding = (0, -n_tiles % n_columns), (0, gap), (0, gap), (0, 0)
    cells = np.pad(tiles.astype(float), padding, constant_values=np.nan)
    cells = cells.reshape(-1, n_columns, height + gap, width + gap, n_channels)
    sheet = cells.swapaxes(1, 2).reshape(-1, n_columns * (width + gap), n_channels)
    return sheet[:-gap, :-gap]


def _show(sheet: Array, ax: Any) -> Any:
    ax = _axes(ax)
    rgba = np.ones((*sheet.shape[:2], 4))
    rgba[..., :3] = np.where(np.isnan(sheet), (0.72, 0.82, 0.92), sheet.clip(0, 1))
    ax.imshow(rgba, interpolation="nearest")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax
