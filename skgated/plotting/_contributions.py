"""Plots of what each column contributes to a prediction or an outlier score."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.base import is_classifier, is_regressor

from .._utils.pipelines import Threshold
from .._utils.sklearn_compat import Interval, validate_params
from ._canvas import PLAIN, get_axes, label_bands, number_text, shorten, signed_text
from ._columns import column_values, find_explained

_FOR, _AGAINST, _NO_VALUE = "#b2182b", "#2166ac", "0.6"
_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 1}


@validate_params(
    {"max_features": [Interval(Integral, 1, None, closed="left")]},
    prefer_skip_nested_validation=True,
)
def plot_contributions(
    estimator: Any,
    X: Any,
    *,
    target: Any = None,
    max_features: int = 12,
    ax: Any = None,
) -> Any:
    """Draw `feature_contributions`: a waterfall for one row, or dots for many.

    One row's bars lead from `expected_value_` to its prediction.

    Columns are sorted by the mean size of their contributions. A dot's colour is the
    rank of its value in the column, and grey for a category or a missing value. The
    categories with the lowest and the highest mean contribution are named at the sides.

    Parameters
    ----------
    estimator : fitted estimator
        A gated classifier, regressor or outlier detector, alone or at the end of a
        pipeline, search or threshold wrapper. The columns are those that reach it.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The rows. For one row, pass ``X[i : i + 1]``, or a pandas Series.
    target : label or array-like of shape (n_samples,), default=None
        The class whose log odds are explained. By default it is ``classes_[1]``, or
        with over two classes the predicted one. Other models ignore it.
    max_features : int, default=12
        Draw at most this many columns. The others are added up on one further line.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    model, X, names, threshold = find_explained(estimator, X, "feature_contributions")
    if target is None and is_classifier(model):
        target = model.classes_[1] if len(model.classes_) == 2 else model.predict(X)
    contributions = model.feature_contributions(X, target)

    order = np.argsort(-abs(contributions).mean(axis=0), kind="stable")
    shown, rest = order[:max_features], order[max_features:]
    numbers, categories, is_category = column_values(X, model, shown)
    lines, labels = contributions[:, shown], [shorten(names[j]) for j in shown]
    if len(lines) == 1:
        texts = map(_text, numbers[0].tolist(), categories)
        labels = [f"{a} = {b}" for a, b in zip(labels, texts, strict=True)]
    colors = np.where(is_category, np.nan, numbers)
    if len(rest):
        lines = np.c_[lines, contributions[:, rest].sum(axis=1)]
        colors = np.c_[colors, np.full(len(lines), np.nan)]
        labels.append(f"{len(rest)} more column{'s' * (len(rest) > 1)}")

    ax = get_axes(ax)
    if len(lines) == 1:
        _draw_row(ax, lines[0], model, target, threshold)
    else:
        _draw_dots(ax, lines, colors)
        for line in np.flatnonzero(is_category).tolist():
            _name_categories(
                ax, line, lines[:, line], numbers[:, line], categories[line]
            )
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_ylim(len(labels) - 0.4, -0.6)
    label_bands(ax.yaxis, labels, max_labels=len(labels))
    classes = np.unique(target).tolist()
    subject = f"class {classes[0]}" if len(classes) == 1 else "each row's class"
    score = f"log odds of {subject}"
    if not is_classifier(model):
        score = "prediction" if is_regressor(model) else "outlier score"
    ax.set_xlabel(score if len(lines) == 1 else f"contribution to the {score}", **PLAIN)
    return ax


def _draw_waterfall(ax: Any, values: np.ndarray, start: float) -> float:
    """Draw bars that each begin where the one below ends, and return the last end."""
    ends = start + np.cumsum(values[::-1])[::-1]
    colors = np.where(values > 0, _FOR, _AGAINST)
    bars = ax.barh(range(len(values)), values, left=ends - values, color=colors)
    texts = [signed_text(value, float(abs(values).max())) for value in values]
    ax.bar_label(bars, texts, padding=3, fontsize="small", bbox=_BOX)
    lines = np.arange(1, len(values))
    ax.vlines(ends[1:], lines - 1.4, lines + 0.4, color=_NO_VALUE, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.3)  # Room for those labels.
    return float(ends[0])


def _mark(ax: Any, x: float, line: float, text: str, **style: Any) -> None:
    """Draw a vertical line, with a text on it."""
    ax.axvline(x, **{"color": "black", "linewidth": 0.8, "zorder": 0} | style)
    ax.text(x, line, text, ha="center", va="center", size="small", bbox=_BOX, **PLAIN)


def _draw_row(
    ax: Any, values: np.ndarray, model: Any, target: Any, threshold: Threshold | None
) -> None:
    """Draw the waterfall from the expected value to one row's prediction."""
    start, write = (
        getattr(model, "expected_value_", 0.0),
        _probability_text if is_classifier(model) else number_text,
    )
    if is_classifier(model):
        position = model.classes_.tolist().index(np.ravel(target).tolist()[0])
        start = (np.ravel(start) if np.ndim(start) else [-start, start])[position]
    end = _draw_waterfall(ax, values, start)
    _mark(ax, start, len(values), f"typical row: {write(start)}", linestyle=":")
    _mark(ax, end, -1, f"this row: {write(end)}")
    top = -1.6
    if threshold is not None:
        cut = threshold.value if threshold.on_scores else logit(threshold.value)
        cut = cut if position == threshold.positive else -cut
        if np.isfinite(cut):
            _mark(ax, cut, -2, f"threshold: {write(cut)}", linestyle="--")
            top -= 1
    ax.set_ylim(len(values) + 0.6, top)
    ax.locator_params(axis="x", nbins=5)


def _probability_text(value: float) -> str:
    """Write log odds as a probability, with enough digits to tell it from 0 or 1."""
    n_digits = int(min(6, 2 - np.log10(expit(-abs(value)) + 1e-9)))
    return f"p = {expit(value):.{n_digits}f}"


def _draw_dots(ax: Any, lines: np.ndarray, numbers: np.ndarray) -> None:
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, lines.shape)
    heights = np.arange(lines.shape[1]) + jitter
    known = ~np.isnan(numbers)
    ranks = rankdata(numbers, axis=0, nan_policy="omit") - 0.5
    ranks /= np.maximum(known.sum(axis=0), 1)
    style = {"s": 10, "linewidths": 0, "alpha": 0.8}
    ax.scatter(lines[~known], heights[~known], color=_NO_VALUE, **style)
    dots = ax.scatter(
        lines[known], heights[known], c=ranks[known], vmin=0, vmax=1, **style
    )
    if known.any():
        bar = ax.figure.colorbar(dots, ax=ax, label="value of a numeric column")
        bar.set_ticks([0, 1], labels=["low", "high"])


def _name_categories(
    ax: Any, line: int, values: np.ndarray, codes: np.ndarray, names: dict[float, str]
) -> None:
    """Write the lowest category at a line's left end, and the highest at its right."""
    distinct, groups = np.unique(codes, return_inverse=True)
    means = np.bincount(groups, values) / np.bincount(groups)
    if means.min() == means.max():
        return
    lowest = _text(distinct[means.argmin()], names)
    highest = _text(distinct[means.argmax()], names)
    style = {"transform": ax.get_yaxis_transform(), "va": "center", "size": "small"}
    ax.text(0.01, line, lowest, ha="left", **style, **PLAIN)
    ax.text(0.99, line, highest, ha="right", **style, **PLAIN)
    ax.margins(x=0.25)  # Room for the names.


def _text(value: float, names: dict[float, str]) -> str:
    if np.isnan(value):
        return "missing"
    return shorten(names.get(value) or number_text(value))
