"""Where in an image or a signal the convolutional classifier finds a class."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from .._estimators.convolutional import ConvolutionalGatedSoftmaxClassifier
from .._estimators.cross_validated import GatedSoftmaxClassifierCV
from .._utils.arrays import Array
from .._utils.patch_grid import Grid
from .._utils.pipelines import explained_steps
from ._canvas import PLAIN, get_axes

_RED, _BLUE = "#b2182b", "#2166ac"  # near the ends of the colour map


def plot_evidence(
    estimator: Any, image: Any, *, target: Any = None, ax: Any = None
) -> Any:
    """Draw the evidence in an image for a class (red) and against it (blue).

    Each position's evidence lies at the centre of its patch, over the image in grey.
    For a signal it is a curve, with the signal in grey. Several channels lie above it,
    each in a labelled lane that is tinted by the evidence. The pattern behind a value
    may lie up to half a patch times the largest dilation away, which can be most of a
    signal.

    Parameters
    ----------
    estimator : fitted estimator
        A :class:`~skgated.ConvolutionalGatedSoftmaxClassifier`, or a pipeline or search
        that ends in one. Behind steps that may move pixels, the image is drawn as the
        classifier gets it. Of an average of fold models, the first is drawn.
    image : array-like
        One image or signal, shaped like those in `fit` or as a flat row.
    target : label, default=None
        The class, by default the predicted one.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    *steps, model = explained_steps(estimator)[0] or [estimator]
    if isinstance(model, GatedSoftmaxClassifierCV):
        check_is_fitted(model)
        model = model.estimators_[0]
    if not isinstance(model, ConvolutionalGatedSoftmaxClassifier):
        raise TypeError(
            "plot_evidence needs a ConvolutionalGatedSoftmaxClassifier, or a pipeline "
            f"or refitted search that ends in one, not a {type(model).__name__}."
        )
    grid = model._fitted_model().state.structure.grid
    if len(grid.size) > 2:
        raise ValueError(
            f"Cannot draw evidence along {len(grid.size)} axes. Call the classifier's "
            "evidence method, and draw a slice of it."
        )
    if np.ndim(target):
        raise ValueError(f"target must be one label, not {target!r}.")

    given = seen = _as_batch(image, [*steps, model][0], grid if not steps else None)
    with warnings.catch_warnings():  # An array's columns are taken in the fitted order.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        for step in steps:
            seen = step.transform(seen.copy())
        target = model.predict(seen)[0] if target is None else target
        evidence = model.evidence(seen, target)[0]
    in_place = all(isinstance(step, OneToOneFeatureMixin) for step in steps)
    shown = given if in_place else seen
    shown = shown.toarray() if sparse.issparse(shown) else shown
    pixels = np.asarray(shown, dtype=float).ravel()[grid.pixel_columns()]

    ax = get_axes(ax)
    draw = _draw_curve if len(grid.size) == 1 else _draw_map
    draw(ax, pixels, evidence, grid, f"evidence for {target}")
    return ax


def _as_batch(image: Any, first: Any, grid: Grid | None) -> Any:
    """Return one sample as a batch that the first step takes."""
    if hasattr(image, "columns") and len(image) == 1:
        return image
    is_pandas_row = hasattr(image, "iloc") and image.ndim == 1
    if is_pandas_row and hasattr(first, "feature_names_in_"):
        return image.to_frame().T
    image = image.toarray() if sparse.issparse(image) else np.asarray(image)
    if grid is None:
        takes_rows = getattr(first, "n_features_in_", None) == image.size
        return image.reshape(1, -1) if takes_rows else image[np.newaxis]
    if image.size != math.prod(grid.image_shape):
        raise ValueError(
            f"image must be one sample of shape {grid.image_shape}, or its flat row, "
            f"but it has the shape {image.shape}."
        )
    return image.reshape(1, -1) if image.squeeze().ndim < 2 else image[np.newaxis]


def _centres(grid: Grid, axis: int) -> Array:
    first = (grid.size[axis] - 1) / 2 - grid.padding[axis]
    return first + np.arange(grid.shape[axis]) * grid.stride[axis]


def _draw_map(ax: Any, pixels: Array, evidence: Array, grid: Grid, name: str) -> None:
    # The image's own colours would be taken for evidence, and black would hide it.
    grey = pixels.mean(axis=2)
    grey = 0.3 + 0.7 * (grey - grey.min()) / (np.ptp(grey) or 1)
    ax.imshow(grey, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    # On an axis with one position, its cell is as wide as the patch, not the stride.
    steps = np.where(np.equal(grid.shape, 1), grid.size, grid.stride)
    (top, bottom), (left, right) = (
        _centres(grid, axis)[[0, -1]] + np.array([-0.5, 0.5]) * step
        for axis, step in enumerate(steps)
    )
    peak = np.abs(evidence).max() or 1.0
    layer = ax.imshow(
        evidence,
        cmap="bwr",
        vmin=-peak,
        vmax=peak,
        alpha=0.7 * np.sqrt(np.abs(evidence) / peak),
        extent=(left, right, bottom, top),
        interpolation="nearest",
    )
    ax.set(xticks=[], yticks=[], **limits)
    ax.figure.colorbar(layer, ax=ax).set_label(name, **PLAIN)


def _draw_curve(ax: Any, signal: Array, evidence: Array, grid: Grid, name: str) -> None:
    centres, peak = _centres(grid, 0), np.abs(evidence).max() or 1.0
    spread = np.ptp(signal, axis=0)
    middle = signal.min(axis=0) + spread / 2
    signal = (signal - middle) / np.where(spread, spread, 1)
    if signal.shape[1] == 1:
        ax.plot(2 * peak * signal, c="0.7", lw=1)
    else:
        _draw_lanes(ax, signal, evidence / peak, grid, peak)
    for side, color in (evidence > 0, _RED), (evidence < 0, _BLUE):
        style = {"color": color, "alpha": 0.6, "lw": 0, "zorder": 2}
        ax.fill_between(centres, evidence, where=side, interpolate=True, **style)
    marker = "." if len(centres) <= 30 else None  # One position alone makes no line.
    ax.plot(centres, evidence, color="black", linewidth=1, marker=marker)
    ax.set_xlabel("position")
    ax.set_ylabel(name, **PLAIN)


def _draw_lanes(ax: Any, signal: Array, tint: Array, grid: Grid, peak: float) -> None:
    """Stack channels that span -0.5 to 0.5 above a curve that reaches `peak`."""
    n_channels, bottom, top = signal.shape[1], 1.2 * peak, 6 * peak
    lane = (top - bottom) / n_channels
    middles = top - lane * (np.arange(n_channels) + 0.5)
    ax.set_ylim(-peak, peak)
    ax.set_yticks([tick for tick in ax.get_yticks() if abs(tick) <= peak][::2])
    ax.set_ylim(-bottom, top)
    edges = _centres(grid, 0)[0] + grid.stride[0] * (np.arange(len(tint) + 1) - 0.5)
    ax.pcolormesh(edges, [bottom, top], [tint], cmap="bwr", vmin=-2, vmax=2)
    ax.plot(middles + 0.85 * lane * signal, c="0.2", lw=0.8)
    names = [f"channel {channel}" for channel in range(n_channels)]
    ax.secondary_yaxis("right").set_yticks(middles, names, fontsize="x-small")
