"""Pictures of fitted models. Needs matplotlib, which the "plot" extra installs.

Each function draws on one matplotlib axes. A model may stand alone, or inside a
:class:`~sklearn.pipeline.Pipeline`, a patch encoder or a search. Steps in front of it,
such as whitening, are undone, so that pictures are in pixel space.
"""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import check_array

from ._arrays import Array
from ._extras import import_extra
from ._pixel_space import PixelSpace
from ._sklearn import Interval, validate_params

__all__ = [
    "plot_analogies",
    "plot_filter_pairs",
    "plot_filters",
    "plot_search",
    "plot_training_curve",
]

_Shape = tuple[int, ...]
_GAP_COLOR = 0.72, 0.82, 0.92  # No grey image holds it.
_MOST_LABELS = 50  # on an axis
# Otherwise matplotlib reads what stands between two $ signs as mathematics.
_PLAIN = {"parse_math": False, "usetex": False}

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
    image_shape: _Shape | None = None,
    kind: Any = None,
    max_filters: int = 100,
    ax: Any = None,
) -> Any:
    """Draw a model's filters as a grid of images, with zero as middle grey.

    Each filter is stretched to full contrast. For a table or a signal, each is a line
    of a heat map instead, from blue (negative) to red, in standardised units.

    Parameters
    ----------
    estimator : fitted estimator
        A gated model, alone or inside a pipeline or patch encoder.
    image_shape : tuple of int, default=None
        (height, width), or (height, width, 3) for colour, or (n_features,) for a table.
        By default it is the patch encoder's, a table if there are up to 50 named
        columns, or else a square.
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
    if shape is None and names is not None and len(names) <= _MOST_LABELS:
        shape = (len(names),)
    is_table = shape is not None and len(shape) == 1

    n_columns, classes = math.ceil(len(filters) ** 0.5), []
    if hasattr(space.model, "tensor_") and kind is None:
        # Every class gets the same number of whole lines.
        tensor = space.model.tensor_[:max_filters]
        share = min(tensor.shape[1], max_filters // len(tensor))
        n_lines = share if is_table else max(1, round((share / len(tensor)) ** 0.5))
        n_columns = share // n_lines
        filters = np.vstack(tensor[:, : n_lines * n_columns])
        classes = space.model.classes_[: len(tensor)].tolist()

    images = _as_images(space.patterns(filters, kind), shape)
    if is_table:
        # Columns of a table have unlike units, so each is measured by its own spread.
        spread = np.linalg.norm(space.patterns(np.eye(filters.shape[1]), kind), axis=0)
        sheet = _signed(images[:, 0, :, 0] / np.where(spread > 0, spread, 1))
        ax, gap = _show_table(sheet, names, ax), 0
    else:
        sheet = _mosaic(_signed(images), n_columns)
        ax, gap = _show(sheet, ax), 1
    if classes:
        step = (len(sheet) + gap) / len(classes)
        for i in range(1, len(classes)):
            ax.axhline(i * step - (gap + 1) / 2, color="black", linewidth=1)
        _label(ax.yaxis, classes, step=step, gap=gap)
        ax.set_ylabel("class")
    return ax


@_check_params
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
    shape = space.patch_shape if image_shape is None else image_shape
    x, y = (
        _signed(_as_images(space.patterns(space.filters(k)[:max_filters], k), shape))
        for k in "xy"
    )
    pairs = np.stack([_mosaic(np.stack(pair), 2) for pair in zip(x, y, strict=True)])
    gap = max(2, min(x.shape[1:3]) // 4)
    return _show(_mosaic(pairs, math.ceil((len(pairs) / 2) ** 0.5), gap), ax)


@_check_params
def plot_analogies(
    estimator: Any,
    pairs: Any,
    x: Any,
    *,
    image_shape: _Shape | None = None,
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
    tiles = _as_images(rows, image_shape)
    if tiles.shape[3] == 1:
        low, high = (f(tiles, axis=(1, 2), keepdims=True) for f in (np.min, np.max))
    else:  # Stretching each would turn pale colours into loud ones.
        for new, result in zip(tiles[2::4], tiles[3::4], strict=True):
            gain = new.std() / (result.std() or 1)
            result[:] = new.mean() + gain * (result - result.mean())
        low, high = min(0, pairs.min(), x.min()), max(pairs.max(), x.max())
    tiles = (tiles - low) / np.where(high > low, high - low, 1)
    ax = _show(_mosaic(tiles, 4), ax)
    _label(ax.xaxis, ["x", "y", "new x", "new y"], step=tiles.shape[2] + 1, gap=1)
    ax.tick_params(labeltop=True, labelbottom=False)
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
    model, ax = PixelSpace(estimator).model, _axes(ax)
    epochs = np.arange(1, model.n_iter_ + 1)
    marker = "." if len(epochs) <= 30 else None  # One epoch alone makes no line.
    ax.plot(epochs, model.loss_curve_, marker=marker, label="training objective")
    if scores := model.validation_scores_:
        losses = np.negative(scores)
        ax.plot(epochs[-len(losses) :], losses, marker=marker, label="validation loss")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend()
    return ax


def plot_search(
    search: Any,
    *,
    x: str = "n_factors",
    y: str = "n_hidden",
    metric: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw the mean test scores of a search as a heat map over two parameters.

    A cell shows the best score over all other parameters, and the best cell is framed.
    It says "failed" if none of its candidates got a score, and is blank if there were
    none. Of a halving search, a cell shows the last round that it took part in.

    Parameters
    ----------
    search : fitted search
        A :class:`~sklearn.model_selection.GridSearchCV`, or the like.
    x : str, default="n_factors"
        The parameter of the columns. A nested name, such as "step__n_factors", may be
        cut down to any ending that only one searched parameter has.
    y : str, default="n_hidden"
        The parameter of the rows, likewise. One of the two need not have been searched.
    metric : str, default=None
        Which scorer to show, if there are several. By default, the one `refit` names.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    if not hasattr(search, "cv_results_"):
        raise ValueError(
            f"This {type(search).__name__} has no cv_results_. Pass a search such as "
            "GridSearchCV, after calling its fit."
        )
    key = _score_key(search, metric)
    (columns, x_labels), (rows, y_labels) = (
        _levels(search, name) for name in _full_names(search, x, y)
    )

    scores = np.asarray(search.cv_results_[key], dtype=float)
    rounds = search.cv_results_.get("iter", np.zeros(len(scores)))
    table = np.full((len(y_labels), len(x_labels)), np.nan)
    best = None
    for i in np.lexsort((scores, rounds)):  # The better overwrites the worse.
        if np.isfinite(scores[i]):
            table[rows[i], columns[i]], best = scores[i], (columns[i], rows[i])

    ax = _axes(ax)
    image = ax.imshow(table, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax).set_label(key.replace("_", " ", 2), **_PLAIN)
    if max(table.shape) <= 10:
        for row, column in set(zip(rows, columns, strict=True)):
            score = table[row, column]
            text = "failed" if np.isnan(score) else f"{score:#.3g}".rstrip(".")
            dark = not np.isnan(score) and _is_dark(image.to_rgba(score))
            color = "white" if dark else "black"
            ax.text(column, row, text, color=color, ha="center", va="center")
    if best is not None:
        frame = np.add(best, 0.5 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))
        ax.fill(*frame.T, fill=False, color="red", lw=2, clip_on=False, zorder=3)
    for axis, name, labels in (ax.xaxis, x, x_labels), (ax.yaxis, y, y_labels):
        _label(axis, labels, most=12)
        axis.set_label_text(name, **_PLAIN)
    return ax


def _score_key(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    known = [k.removeprefix(prefix) for k in search.cv_results_ if k.startswith(prefix)]
    if metric is None:
        metric = known[0] if len(known) == 1 else search.refit
    if metric not in known:
        raise ValueError(f"The search has the scores {known}. Set metric to one.")
    return f"{prefix}{metric}"


def _full_names(search: Any, *endings: str) -> list[str]:
    """Find the parameter for each ending: among the searched ones, then the others."""
    searched = sorted(set().union(*search.cv_results_["params"]))
    names = []
    for ending in endings:
        for pool in searched, search.estimator.get_params():
            matches = [name for name in pool if f"__{name}".endswith(f"__{ending}")]
            if matches:
                break
        if not matches:
            raise ValueError(
                f"The search has no parameter {ending!r}. Choose from {searched}."
            )
        if len(matches) > 1 and ending not in matches:
            raise ValueError(
                f"{ending!r} could be any of {matches}. Give x and y in full."
            )
        names.append(ending if ending in matches else matches[0])
    if len(set(names)) < len(names) or set(names).isdisjoint(searched):
        raise ValueError(
            f"x and y must be two parameters of which at least one was searched, not "
            f"{names}. Choose from {searched}."
        )
    return names


def _levels(search: Any, name: str) -> tuple[list[int], list[str]]:
    """Return each candidate's position on a parameter's axis, and the axis's labels."""
    values = []
    for params in search.cv_results_["params"]:
        if name not in params:  # The candidate may have replaced a whole step.
            candidate = clone(search.estimator).set_params(**clone(params, safe=False))
            params = candidate.get_params()
        values.append(params.get(name, "n/a"))
    # Numbers come first and None last, since the unfactored model is the largest.
    keys = [
        (0, float(v), "") if isinstance(v, Real) else (1 + (v is None), 0, str(v))
        for v in values
    ]
    labels = {
        key: f"{value:.4g}" if isinstance(value, float) else str(value)
        for key, value in zip(keys, values, strict=True)
    }
    order = sorted(labels)
    return [order.index(key) for key in keys], [labels[key] for key in order]


def _is_dark(color: Sequence[float]) -> bool:
    return bool(np.dot(color[:3], (0.299, 0.587, 0.114)) < 0.5)


def _dense(rows: Any, name: str) -> Array:
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return check_array(rows, dtype=np.float64, allow_nd=True, input_name=name)


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots(layout="constrained")[1]


def _label(
    axis: Any,
    names: Sequence[Any] | Array,
    *,
    step: float = 1,
    gap: int = 0,
    most: int = _MOST_LABELS,
    **style: Any,
) -> None:
    """Name the bands of an image, which repeat every `step` pixels and end in a gap."""
    shown = range(0, len(names), math.ceil(len(names) / most))
    centres = [step * i + (step - gap - 1) / 2 for i in shown]
    axis.set_ticks(centres, [str(names[i]) for i in shown], **_PLAIN, **style)
    axis.set_tick_params(length=0)


def _as_images(rows: Array, shape: _Shape | None) -> Array:
    """Reshape flat rows to (n, height, width, channels)."""
    size = rows.shape[1]
    if shape is None:
        side, color_side = math.isqrt(size), math.isqrt(size // 3)
        shape = (side, side) if side**2 == size else (color_side, color_side, 3)
        if math.prod(shape) != size:
            raise ValueError(
                f"{size} values make no square image. Pass image_shape: (height, "
                f"width), (height, width, 3), or ({size},) for a table."
            )
    shape = tuple(shape)
    sizes = all(isinstance(n, Integral) and n > 0 for n in shape)
    if not sizes or math.prod(shape) != size or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(
            f"Cannot draw {size} values as an image of shape {shape}. Pass "
            "image_shape: (height, width) or (height, width, 3), with the product "
            f"{size}."
        )
    height, width = shape[:2] if len(shape) > 1 else (1, size)
    return rows.reshape(len(rows), height, width, -1)


def _signed(images: Array) -> Array:
    """Stretch each image into [0, 1], with zero in the middle."""
    peak = np.abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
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
    rgba[..., :3] = np.where(np.isnan(sheet), _GAP_COLOR, sheet.clip(0, 1))
    ax.imshow(rgba, interpolation="nearest")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def _show_table(rows: Array, names: Array | None, ax: Any) -> Any:
    ax = _axes(ax)
    scale = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    ax.imshow(rows, aspect="auto", interpolation="nearest", **scale)
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.set_ylabel("filter")
    if names is None:
        ax.set_xlabel("feature")
    else:
        _label(ax.xaxis, names, rotation=90, fontsize="small")
    return ax
