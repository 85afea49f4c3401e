"""Plots of what each column contributes to a prediction or an outlier score."""

from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._data.column_types import ColumnType
from .._data.frames import column_names
from .._data.table import NO_CODE, coded_columns, numbers_of, read_rows
from .._estimators.validation import validate_X
from .._utils.pipelines import names_after, pipeline_steps
from .._utils.sklearn_compat import Interval, validate_params
from ._canvas import PLAIN, get_axes, label_bands, number_text, shorten

_FOR, _AGAINST, _NO_VALUE = "#b2182b", "#2166ac", "0.6"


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
    """Draw `feature_contributions`: bars for one row, or a dot for each of many.

    Columns are sorted by the mean size of their contributions. A dot's colour is the
    rank of its value in the column, and grey for a category or a missing value. The
    categories with the lowest and the highest mean contribution are named at the sides.

    Parameters
    ----------
    estimator : fitted estimator
        A gated classifier or outlier detector, alone or at the end of a pipeline or
        search. In a pipeline, the columns are those that reach it.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The rows. For one row, pass ``X[i : i + 1]``, or a pandas Series.
    target : label or array-like of shape (n_samples,), default=None
        The class whose log odds are explained. By default it is the predicted one, or
        for many rows and two classes, ``classes_[1]``. A detector ignores it.
    max_features : int, default=12
        Draw at most this many columns. The others are added up on one further line.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    model, X, names = _last_step(estimator, X)
    if target is None and is_classifier(model):
        predicted = model.predict(X)
        is_one_question = len(predicted) > 1 and len(model.classes_) == 2
        target = model.classes_[1] if is_one_question else predicted
    contributions = model.feature_contributions(X, target)

    order = np.argsort(-abs(contributions).mean(axis=0), kind="stable")
    shown, rest = order[:max_features], order[max_features:]
    numbers, categories, is_category = _values(X, model, shown)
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
        _draw_bars(ax, lines[0])
    else:
        _draw_dots(ax, lines, colors)
        for line in np.flatnonzero(is_category).tolist():
            _name_categories(
                ax, line, lines[:, line], numbers[:, line], categories[line]
            )
    ax.axvline(0, color="black", linewidth=0.8)
    label_bands(ax.yaxis, labels, max_labels=len(labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    classes = np.unique(target).tolist()
    subject = f"class {classes[0]}" if len(classes) == 1 else "each row's class"
    score = f"log odds of {subject}" if is_classifier(model) else "outlier score"
    ax.set_xlabel(f"contribution to the {score}", **PLAIN)
    return ax


def _draw_bars(ax: Any, values: np.ndarray) -> None:
    bars = ax.barh(
        range(len(values)), values, color=np.where(values > 0, _FOR, _AGAINST)
    )
    ax.bar_label(bars, fmt="%+.2f", padding=3, fontsize="small")
    ax.use_sticky_edges = False
    ax.margins(x=0.3)  # Room for those labels.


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


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any, Any]:
    """Return the model, the rows as they reach it, and their columns' names."""
    *steps, model = pipeline_steps(estimator) or [estimator]
    if not hasattr(model, "feature_contributions"):
        raise TypeError(
            "plot_contributions needs a gated classifier or outlier detector, not a "
            f"{type(model).__name__}. Pass one, or a fitted pipeline or search that "
            "ends in one."
        )
    check_is_fitted(model)
    if is_pandas_series(X):
        X = X.to_frame().T.infer_objects()
    for step in steps:
        X = step.transform(X)
    if (names := names_after(steps)) is None:
        names = column_names(X) or [f"x{j}" for j in range(model.n_features_in_)]
    return model, X, names


def _values(
    X: Any, model: Any, columns: np.ndarray
) -> tuple[np.ndarray, list[dict[float, str]], np.ndarray]:
    """Return some columns as numbers, their categories' names, and which have any."""
    member = getattr(model, "estimators_", [getattr(model, "estimator_", model)])[0]
    types = member._fitted_model().state.encoder.layout.types
    rows = validate_X(model, X, reset=False, types=types).X
    numbers = read_rows(numbers_of(rows)[:, columns], slice(None)).astype(float)
    is_category = (types[columns] & ColumnType.NUMBERS) == 0
    categories: list[dict[float, str]] = [{} for _ in columns]
    for i, j in enumerate(columns.tolist()):
        if is_category[i] and j in (coded := coded_columns(rows)):
            vocabulary, codes = coded[j]
            numbers[:, i] = np.where(codes == NO_CODE, np.nan, codes)
            categories[i] = dict(enumerate(vocabulary.texts))
    return numbers, categories, is_category


def _text(value: float, names: dict[float, str]) -> str:
    if np.isnan(value):
        return "missing"
    return shorten(names.get(value) or number_text(value))
