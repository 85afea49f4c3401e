"""The plot of a regressor's predictions, their intervals, and how well those cover."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from .._estimators.validation import read_numeric_y
from ._canvas import get_axes
from ._columns import find_explained

# At most 300 rows are drawn, evenly spaced in the order of their predictions.
_MOST_ROWS = 300
_COVERAGES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_LONG_TAIL = 30
_MODEL, _MISSED = "#2166ac", "#b2182b"


def plot_intervals(
    estimator: Any, X: Any, y: Any, *, coverage: float = 0.9, ax: Any = None
) -> Any:
    """Draw predictions with their intervals, and the true targets among them.

    Rows are sorted by their prediction, and at most 300 are drawn. An extreme target
    is drawn at the edge. An inset shows the observed against the nominal coverage, for
    all rows. It follows the diagonal if the intervals are calibrated. It lies above the
    diagonal if they end at a value that many targets have, such as zero.

    Parameters
    ----------
    estimator : fitted estimator
        A gated regressor, alone or at the end of a pipeline or search.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        Rows that it has not trained on.
    y : array-like of shape (n_samples,)
        Their targets.
    coverage : float, default=0.9
        The probability of the intervals that are drawn.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    model, X, _, _ = find_explained(estimator, X, "predict_interval")
    mean, y = model.predict(X), read_numeric_y(y)
    check_consistent_length(mean, y)
    low, high = model.predict_interval(X, coverage).T
    is_inside = (low <= y) & (y <= high)
    places = np.unique(np.linspace(0, len(y) - 1, _MOST_ROWS).round().astype(int))
    rows = np.argsort(mean, kind="stable")[places]

    ax, typical = get_axes(ax), np.median(abs(y))
    # A long tail gets an axis that is logarithmic beyond the typical target.
    if low.min() >= 0 and high.max() > _LONG_TAIL * typical > 0:
        ax.set_yscale("asinh", linear_width=typical)
    room = high.max() - low.min()
    drawn = np.clip(y, low.min() - room, high.max() + room) if room else y
    label = f"{100 * coverage:g} % interval"
    ax.vlines(places, low[rows], high[rows], color=_MODEL, alpha=0.3, label=label)
    ax.plot(places, mean[rows], color=_MODEL, label="prediction")
    for name, color, mask in (
        ("inside", "black", is_inside),
        ("outside", _MISSED, ~is_inside),
    ):
        label, shown = f"target {name}: {100 * mask.mean():.1f} %", mask[rows]
        ax.scatter(places[shown], drawn[rows][shown], 6, color, label=label, zorder=3)
    ax.set(xlabel="rows, in the order of their predictions", ylabel="target")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")
    # Leave the upper left corner free for the inset.
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(ax.get_ylim())
    highest = np.quantile(np.maximum(high, drawn)[rows[: 1 + 2 * len(rows) // 5]], 0.97)
    needed = bottom + (scale.transform([highest])[0] - bottom) / 0.55
    ax.set_ylim(top=scale.inverted().transform([max(top, needed)])[0])
    _draw_coverage(ax.inset_axes((0.1, 0.67, 0.24, 0.3)), model, X, y)
    return ax


def _draw_coverage(ax: Any, model: Any, X: Any, y: np.ndarray) -> None:
    levels = np.append(1 - _COVERAGES, 1 + _COVERAGES) / 2
    low, high = np.split(model.predict_quantiles(X, levels), 2, axis=1)
    held = np.mean((low <= y[:, None]) & (y[:, None] <= high), axis=0)
    ax.plot([0, 100], [0, 100], color="0.6", linewidth=0.8)
    ax.plot(100 * _COVERAGES, 100 * held, color=_MODEL, marker=".")
    ax.set(xticks=[0, 50, 100], yticks=[0, 50, 100])
    ax.set_xlabel("stated coverage, %", size="x-small", labelpad=1)
    ax.set_ylabel("observed, %", size="x-small", labelpad=0)
    ax.tick_params(labelsize="x-small", pad=1)
