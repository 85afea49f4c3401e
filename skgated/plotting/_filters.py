"""Pictures of what a model has learned: filters and analogies."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._utils.arrays import Array
from .._utils.patch_grid import Grid, Shape
from .._utils.pipelines import names_after
from .._utils.sklearn_compat import Interval, validate_params
from ._canvas import (
    MOST_LABELS,
    as_images,
    label_bands,
    mosaic,
    show,
    signed,
    square_shape,
)
from ._curves import show_curves
from ._pixel_space import PixelSpace
from ._table import responses_by_value, show_table

# A classifier's table of under 9 columns is never drawn as a square image.
_SMALLEST_IMAGE = 9
_check_params = validate_params(
    {
        "image_shape": ["array-like", None],
        "max_filters": [Interval(Integral, 1, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)


@_check_params
def plot_filters(
    estimator: Any,
    *,
    image_shape: Shape | None = None,
    kind: Any = None,
    max_filters: int = 100,
    ax: Any = None,
) -> Any:
    """Draw a model's filters as a grid of images, with zero as middle grey.

    Each filter is stretched to full contrast. For a signal, each is a curve, with a
    line for each channel. Dilations stand side by side. For a table, each filter is a
    row of a heat map, from blue (negative) to red, in standardised units. A category
    has a cell of its own, and a binned column shows the response to a low, a middle
    and a high value. Of over 50 cells, only those with the largest weights are drawn.

    A filter goes back through the `inverse_transform` of each step in front of the
    model, so that whitening does not stress its fine detail. A step with no inverse is
    passed over if it keeps each column in place, and refused otherwise. The filters of
    a convolutional classifier stay patches of its own input, and are random after its
    ridge start. Channels that are not three colours lie one above the other.

    Parameters
    ----------
    estimator : fitted estimator
        A gated model, alone or inside a pipeline or patch encoder. Of an average of
        fold models, the first is drawn.
    image_shape : tuple of int, default=None
        (height, width), or (height, width, 3) for colour, or (n_features,) for a table.
        By default it is the patch of a patch encoder or convolutional model, a table if
        there are up to 50 named columns, or else a square. A model with bins or
        categories is drawn as a table, and so is a classifier of a table that has under
        nine columns, or whose columns make no square.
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
    filters, names = space.filters(kind)[:max_filters], space.feature_names(kind)
    shape = space.patch_shape if image_shape is None else image_shape
    by_value = shape is None and space.is_drawn_by_value
    if by_value:
        shape = filters.shape[1:]
    elif shape is None and names is not None and len(names) <= MOST_LABELS:
        shape = (len(names),)
    elif shape is None and space.classifies_table:
        shape = (space.n_inputs,)
        if space.n_inputs >= _SMALLEST_IMAGE:
            shape = square_shape(space.n_inputs) or shape
    as_curves = space.is_signal and image_shape is None and not by_value
    is_table = shape is not None and len(shape) == 1 and not as_curves
    dilations = space.grid.dilations if space.grid else (1,)

    n_columns, classes = math.ceil((len(filters) / len(dilations)) ** 0.5), []
    if space.has_class_filters and kind is None:
        # Every class gets the same number of whole rows.
        tensor = space.model.tensor_[:max_filters]
        share = min(tensor.shape[1], max_filters // len(tensor))
        square_rows = round((share * len(dilations) / len(tensor)) ** 0.5)
        n_rows = share if is_table else min(share, max(1, square_rows))
        n_columns = share // n_rows
        filters = np.vstack(tensor[:, : n_rows * n_columns])
        classes = space.model.classes_[: len(tensor)].tolist()

    if as_curves:
        curves = space.standardized_patterns(filters, kind)
        curves = curves.reshape(len(filters), len(dilations), space.patch_shape[0], -1)
        ax, gap = show_curves(curves, dilations, n_columns, ax), 0
        height = math.ceil(len(filters) / n_columns)
    elif is_table:
        ax, gap = _show_as_table(space, filters, kind, shape, by_value, ax), 0
        height = len(filters)
    else:
        patterns = space.patterns(filters, kind)
        if space.grid is not None and image_shape is None:
            images = _as_patches(filters, patterns, space.grid)
        else:
            images = as_images(patterns, shape)
        sheet = mosaic(signed(images), n_columns)
        ax, gap, height = show(sheet, ax), 1, len(sheet)
    if classes:
        step = (height + gap) / len(classes)
        for i in range(1, len(classes)):
            ax.axhline(i * step - (gap + 1) / 2, color="black", linewidth=1)
        label_bands(ax.yaxis, classes, step=step, gap=gap)
        ax.set_ylabel("class")
    return ax


@_check_params
def plot_filter_pairs(
    estimator: Any,
    *,
    image_shape: Shape | None = None,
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
        Draw at most this many pairs. If there are more, they are picked at even steps
        through the model's order, since neighbours often look alike.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    space = PixelSpace(estimator)
    space.require_pairs("plot_filter_pairs")
    shape = space.patch_shape if image_shape is None else image_shape
    n_filters = len(space.filters("x"))
    n_shown = min(n_filters, max_filters)
    chosen = np.arange(n_shown) * n_filters // n_shown
    x, y = (
        signed(as_images(space.patterns(space.filters(k)[chosen], k), shape))
        for k in "xy"
    )
    pairs = np.stack([mosaic(np.stack(pair), 2) for pair in zip(x, y, strict=True)])
    gap = max(2, min(x.shape[1:3]) // 4)
    return show(mosaic(pairs, math.ceil((len(pairs) / 2) ** 0.5), gap), ax)


@_check_params
def plot_analogies(
    estimator: Any,
    pairs: Any,
    x: Any,
    *,
    image_shape: Shape | None = None,
    ax: Any = None,
) -> Any:
    """Draw analogies, one a line: an example pair, a new image, and what it becomes.

    Each grey image is stretched to full contrast. Colour images share one scale, and a
    result is given the brightness and contrast of its new image.

    Parameters
    ----------
    estimator : fitted estimator
        A relational autoencoder whose x and y have one shape, alone or in a pipeline.
    pairs : {array-like, sparse matrix} of shape (n_analogies or 1, 2 * n_pixels)
        An example pair for each image, or one for all, with the columns in the order
        that the pipeline was fitted on.
    x : {array-like, sparse matrix} of shape (n_analogies, n_pixels)
        The new images, as flat rows or a stack.
    image_shape : tuple of int, default=None
        The shape of one image. By default it is that of the stack `x`, the patch
        shape of a bag of warps, or a square.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    space = PixelSpace(estimator)
    space.require_pairs("plot_analogies")
    pairs, x = _dense(pairs, "pairs"), _dense(x, "x")
    if image_shape is None:
        image_shape = x.shape[1:] if x.ndim > 2 else space.patch_shape
    pairs, x = pairs.reshape(len(pairs), -1), x.reshape(len(x), -1)
    size = space.n_inputs // 2
    if x.shape[1] != size or pairs.shape not in [(1, 2 * size), (len(x), 2 * size)]:
        raise ValueError(
            f"x must hold images of {size} values, and pairs a row of {2 * size} for "
            f"each image or one for all, but their shapes are {x.shape} and "
            f"{pairs.shape}. Pass the x halves alone as x, not whole pairs."
        )
    pairs = np.broadcast_to(pairs, (len(x), 2 * size))
    rows = np.hstack([pairs, x, space.analogy(pairs, x)]).reshape(-1, size)
    tiles = as_images(rows, image_shape)
    if tiles.shape[3] == 1:
        low, high = (f(tiles, axis=(1, 2), keepdims=True) for f in (np.min, np.max))
    else:  # Stretching each would turn pale colours into loud ones.
        for new, result in zip(tiles[2::4], tiles[3::4], strict=True):
            gain = new.std() / (result.std() or 1)
            result[:] = new.mean() + gain * (result - result.mean())
        low = np.min([0, pairs.min(), x.min()])
        high = np.max([pairs.max(), x.max()])
    tiles = (tiles - low) / np.where(high > low, high - low, 1)
    ax = show(mosaic(tiles, 4), ax)
    label_bands(ax.xaxis, ["x", "y", "new x", "new y"], step=tiles.shape[2] + 1, gap=1)
    ax.tick_params(labeltop=True, labelbottom=False)
    return ax


def _show_as_table(
    space: PixelSpace, filters: Array, kind: Any, shape: Any, by_value: bool, ax: Any
) -> Any:
    """Draw a row of cells for each filter, by the columns or by their values."""
    if by_value:
        if (columns := names_after(space.steps)) is None:
            columns = space.model._column_names()
        encoder = space.fitted.state.encoder
        return show_table(
            *responses_by_value(filters, encoder, columns, space.unscale), ax
        )
    sheet = as_images(space.standardized_patterns(filters, kind), shape)[:, 0, :, 0]
    return show_table(sheet, space.feature_names(kind), 1, ax)


def _as_patches(filters: Array, patterns: Array, grid: Grid) -> Array:
    """Shape a convolutional model's filters as (n, height, width, 1 or 3)."""
    if (n_dilations := len(grid.dilations)) > 1:
        parts = (np.hsplit(rows, n_dilations) for rows in (filters, patterns))
        single = replace(grid, dilations=(1,))
        images = [_as_patches(f, p, single) for f, p in zip(*parts, strict=True)]
        return np.concatenate(images, axis=2)
    n_axes, n_channels = len(grid.size), math.prod(grid.patch_shape[len(grid.size) :])
    if n_axes > 2:
        stacked = math.prod(grid.size[:-1]), grid.size[-1] * n_channels
        raise ValueError(
            f"Cannot draw patches of {n_axes} axes. Pass an image_shape that stacks "
            f"their slices: {stacked}."
        )
    if n_channels == 1 or (n_axes, n_channels) == (2, 3):
        return as_images(patterns, grid.size if n_channels == 1 else grid.patch_shape)
    # Channels that are not colours go one above the other. Their units may differ,
    # so they stay standardised.
    by_channel = filters.reshape(len(filters), -1, n_channels).mT
    return by_channel.reshape(len(filters), -1, grid.size[-1], 1)


def _dense(rows: Any, name: str) -> Array:
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return check_array(rows, dtype=np.float64, allow_nd=True, input_name=name)
