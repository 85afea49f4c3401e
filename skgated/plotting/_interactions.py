"""The plot of how strongly columns act together."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._utils.sklearn_compat import Interval, validate_params
from ._canvas import PLAIN, get_axes, is_dark, label_bands, shorten, signed_text
from ._columns import find_explained

# Cells get their values written in if there are at most 12 columns.
_MOST_WRITTEN = 12


@validate_params(
    {"max_features": [Interval(Integral, 2, None, closed="left")]},
    prefer_skip_nested_validation=True,
)
def plot_interactions(
    estimator: Any,
    X: Any,
    *,
    target: Any = None,
    max_features: int = 10,
    ax: Any = None,
) -> Any:
    """Draw `feature_interactions` as a heat map, with the strongest pairs first.

    Parameters
    ----------
    estimator : fitted estimator
        A gated model that has `feature_interactions`, alone or at the end of a
        pipeline, search or threshold wrapper. The columns are those that reach it.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The rows. A few hundred are enough.
    target : label or array-like of shape (n_samples,), default=None
        As in `feature_interactions`.
    max_features : int, default=10
        Draw at most this many columns: those in the strongest pairs.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    model, X, names, _ = find_explained(estimator, X, "feature_interactions")
    strengths = model.feature_interactions(X, target)
    shown = np.argsort(-strengths.max(axis=1), kind="stable")[:max_features]
    table = strengths[np.ix_(shown, shown)]
    np.fill_diagonal(table, np.nan)

    ax = get_axes(ax)
    image = ax.imshow(table, cmap="Reds", vmin=0, vmax=strengths.max() or 1)
    unit = "prediction" if is_regressor(model) else "log odds"
    ax.figure.colorbar(image, ax=ax, label=f"interaction in the {unit}")
    if len(shown) <= _MOST_WRITTEN:
        style = {"ha": "center", "va": "center", "size": "x-small"}
        for i, j in np.argwhere(~np.isnan(table)):
            color = "white" if is_dark(image.to_rgba(table[i, j])) else "black"
            ax.text(
                j,
                i,
                signed_text(table[i, j], 3 * strengths.max())[1:],
                color=color,
                **style,
            )
    labels = [shorten(names[j]) for j in shown]
    label_bands(ax.xaxis, labels, rotation=45, ha="right", rotation_mode="anchor")
    label_bands(ax.yaxis, labels)
    if len(shown) < len(strengths):
        ax.set_title(f"the strongest {len(shown)} of {len(strengths)} columns", **PLAIN)
    return ax
