"""Plots of training curves and of hyperparameter search results."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._estimators.base_search import BaseGatedSearch
from .._utils.pipelines import THRESHOLDS, Threshold
from ._candidates import draw_candidates
from ._canvas import PLAIN, get_axes, is_dark, label_bands, value_text
from ._pixel_space import PixelSpace


def plot_training_curve(estimator: Any, *, ax: Any = None) -> Any:
    """Draw the training objective by epoch, and the validation loss if there is one.

    The objective includes the penalty and is taken on corrupted rows, so it may lie
    above the validation loss.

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
    model, ax = PixelSpace(estimator).model, get_axes(ax)
    epochs = np.arange(1, model.n_iter_ + 1)
    marker = "." if len(epochs) <= 30 else None  # A single epoch needs a marker.
    ax.plot(epochs, model.loss_curve_, marker=marker, label="training objective")
    if scores := model.validation_scores_:
        ax.plot(epochs, np.negative(scores), marker=marker, label="validation loss")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend()
    return ax


def plot_search(
    search: Any,
    *,
    x: str | None = None,
    y: str | None = None,
    metric: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw the test scores of a search.

    For `GatedSoftmaxClassifierCV` or `GatedRegressorCV`, each candidate gets a line,
    with its settings, the splits that it ran on, and its weight in the average.

    Any other search, or a call with `x` or `y`, gives a heat map over two parameters.
    A cell shows the best score over all other parameters, and the best is outlined.
    A cell reads "failed" if none of its candidates got a score, and is blank if it has
    no candidates. For a halving search, it shows the last round that it reached.

    Parameters
    ----------
    search : fitted search
        A :class:`~sklearn.model_selection.GridSearchCV`, a
        :class:`~skgated.GatedSoftmaxClassifierCV`, or the like, alone or at the end of
        a pipeline or threshold wrapper.
    x : str, default=None
        The parameter of the columns. None is "n_factors". A nested name, such as
        "step__n_factors", may be shortened to a suffix that no other searched one has.
    y : str, default=None
        The parameter of the rows, likewise. None is "n_hidden". One of the two need not
        have been searched.
    metric : str, default=None
        Which scorer to show, if there are several. By default, the one `refit` names.
    ax : matplotlib axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib axes
        The axes drawn on.
    """
    while isinstance(search, (Pipeline, FrozenEstimator, *THRESHOLDS)):
        if isinstance(search, THRESHOLDS):
            search = Threshold.of(search).estimator
        else:
            search = search[-1] if isinstance(search, Pipeline) else search.estimator
    if not hasattr(search, "cv_results_"):
        raise ValueError(
            f"This {type(search).__name__} has no cv_results_. Pass a search such as "
            "GridSearchCV, after calling its fit."
        )
    key = _score_key(search, metric)
    if isinstance(search, BaseGatedSearch) and x is None and y is None:
        return draw_candidates(search, _score_label(search, key), ax)
    x, y = x or "n_factors", y or "n_hidden"
    (columns, x_labels), (rows, y_labels) = (
        _axis_positions(search, name) for name in _full_names(search, x, y)
    )

    scores = np.asarray(_results(search)[key], dtype=float)
    rounds = _results(search).get("iter", np.zeros(len(scores)))
    table = np.full((len(y_labels), len(x_labels)), np.nan)
    best = None
    for i in np.lexsort((scores, rounds)):  # Later rounds, then better scores, win.
        if np.isfinite(scores[i]):
            table[rows[i], columns[i]], best = scores[i], (columns[i], rows[i])

    ax = get_axes(ax)
    image = ax.imshow(table, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax).set_label(_score_label(search, key), **PLAIN)
    if max(table.shape) <= 10:
        for row, column in set(zip(rows, columns, strict=True)):
            score = table[row, column]
            text = "failed" if np.isnan(score) else f"{score:#.3g}".rstrip(".")
            dark = not np.isnan(score) and is_dark(image.to_rgba(score))
            color = "white" if dark else "black"
            ax.text(column, row, text, color=color, ha="center", va="center")
    if best is not None:
        outline = np.add(best, 0.5 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))
        ax.fill(*outline.T, fill=False, color="red", lw=2, clip_on=False, zorder=3)
    for axis, name, labels in (ax.xaxis, x, x_labels), (ax.yaxis, y, y_labels):
        label_bands(axis, labels, max_labels=12)
        axis.set_label_text(name, **PLAIN)
    return ax


def _results(search: Any) -> dict[str, Any]:
    """Since scikit-learn 1.10, a halving search stores earlier rounds separately."""
    return getattr(search, "all_cv_results_", search.cv_results_)


def _searched(search: Any) -> Any:
    is_own = isinstance(search, BaseGatedSearch)
    return search._template() if is_own else search.estimator


def _score_key(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    known = [k.removeprefix(prefix) for k in _results(search) if k.startswith(prefix)]
    if metric is None:
        metric = known[0] if len(known) == 1 else search.refit
    if metric not in known:
        raise ValueError(f"The search has the scores {known}. Set metric to one.")
    return f"{prefix}{metric}"


def _score_label(search: Any, key: str) -> str:
    scoring = getattr(search, "scoring", None)
    if scoring is None and isinstance(search, BaseGatedSearch):
        scoring = "r2" if is_regressor(search) else "neg_log_loss"
    name = scoring if isinstance(scoring, str) else key.removeprefix("mean_test_")
    return f"mean test {name}"


def _full_names(search: Any, *suffixes: str) -> list[str]:
    """Return the full parameter name for each suffix, preferring searched ones."""
    searched = sorted(set().union(*_results(search)["params"]))
    names = []
    for suffix in suffixes:
        for known in searched, _searched(search).get_params():
            matches = [name for name in known if f"__{name}".endswith(f"__{suffix}")]
            if matches:
                break
        if not matches:
            raise ValueError(
                f"The search has no parameter {suffix!r}. Choose from {searched}."
            )
        if len(matches) > 1 and suffix not in matches:
            raise ValueError(
                f"{suffix!r} could be any of {matches}. Give x and y in full."
            )
        names.append(suffix if suffix in matches else matches[0])
    if len(set(names)) < len(names) or set(names).isdisjoint(searched):
        raise ValueError(
            f"x and y must be two parameters of which at least one was searched, not "
            f"{names}. Choose from {searched}."
        )
    return names


def _axis_positions(search: Any, name: str) -> tuple[list[int], list[str]]:
    """Return each candidate's position on a parameter's axis, and the axis's labels."""
    values = []
    for params in _results(search)["params"]:
        if name not in params:  # The candidate may have replaced a whole step.
            candidate = clone(_searched(search)).set_params(**clone(params, safe=False))
            params = candidate.get_params()
        values.append(params.get(name, "n/a"))
    # Numbers come first and None last, since the unfactored model is the largest.
    keys = [
        (0, float(v), "") if isinstance(v, Real) else (1 + (v is None), 0, str(v))
        for v in values
    ]
    labels = dict(zip(keys, map(value_text, values), strict=True))
    order = sorted(labels)
    return [order.index(key) for key in keys], [labels[key] for key in order]
