"""Explaining a classifier, or a weighted sum of several, by the user's columns."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._data.simulation import simulate_rows
from .._models.contributions import class_coefficients, input_contributions, path_scores
from .._models.interactions import second_derivatives
from .._utils.arrays import chunks, result_dtype
from .._utils.memory import check_memory
from .._utils.progress import Progress
from .prediction import FittedModel, Members

# The number of simulated rows behind `feature_importances`.
_N_ROWS = 256
# The integration holds about 8 arrays of the size of a forward pass.
_N_ARRAYS = 8


def feature_contributions(members: Members, X: Any, classes: np.ndarray) -> np.ndarray:
    """Return the contributions to the log odds of `classes`, one class a row.

    A class's score is the weighted sum of the members' scores.
    """
    first = members[0][1]
    dtype = np.dtype(result_dtype(X.dtype))
    n_bytes = X.shape[0] * X.shape[1] * dtype.itemsize
    check_memory(n_bytes, what="The result", remedy="Pass fewer rows at a time.")
    result = np.empty(X.shape, dtype)
    row_size = _N_ARRAYS * max(fitted.model.row_size for _, fitted in members)
    with Progress(first.name, enabled=first.verbose) as progress:
        for rows in chunks(len(result), row_size):
            inputs = [f.state.encoder.transform(X, rows, float) for _, f in members]
            result[rows] = _contributions(members, inputs, classes[rows])
            progress.advance(rows.stop / len(result))
    return result


def expected_value(members: Members) -> Any:
    """Return each class's log odds in the typical row, or of two, the second's."""
    scores: Any = sum(
        share
        * f.model.log_proba(f.weights(float), np.zeros((1, len(f.model.inputs))))[0]
        for share, f in members
    )
    others = (logsumexp(np.delete(scores, c)) for c in range(len(scores)))
    log_odds = scores - np.fromiter(others, float)
    return float(log_odds[1]) if len(scores) == 2 else log_odds


def feature_interactions(
    members: Members, X: Any, classes: np.ndarray | None
) -> np.ndarray:
    """Return the root mean square `second_derivatives`, for `classes` or for all.

    They are those of a class's score less the mean of the others. With over two
    classes, even a linear model would have interactions in its log odds.
    """
    first, (n_rows, n_columns) = members[0][1], X.shape
    n_classes = first.model.n_classes
    n_bytes = 8 * (2 * n_classes + 2) * n_columns**2
    check_memory(n_bytes, what="A row's interactions", remedy="Select fewer columns.")
    parts = []
    for share, fitted in members:
        weights, encoder = fitted.weights(float), fitted.state.encoder
        tensor = fitted.model.layer.tensor.expand(weights)
        inputs = [np.flatnonzero(encoder.layout.sources == j) for j in range(n_columns)]
        parts.append((share, encoder, tensor, weights["hidden_bias"], inputs))
    n_hidden = max(fitted.model.layer.tensor.n_hidden for _, fitted in members)
    squares = np.zeros((n_columns, n_columns))
    with Progress(first.name, enabled=first.verbose) as progress:
        for rows in chunks(n_rows, n_classes * n_columns * (n_columns + n_hidden)):
            second: Any = 0.0
            for share, encoder, tensor, bias, inputs in parts:
                x = encoder.transform(X, rows, float)
                second += share * second_derivatives(tensor, bias, x, inputs)
            second -= second.mean(axis=1, keepdims=True)
            if classes is not None:
                second = second[np.arange(len(second)), classes[rows], None]
            squares += np.mean(second**2, axis=1).sum(axis=0)
            progress.advance(rows.stop / n_rows)
    np.fill_diagonal(squares, 0)
    return np.sqrt((squares + squares.T) / (2 * n_rows)) * n_classes / (n_classes - 1)


def feature_importances(fitted: FittedModel) -> np.ndarray:
    """Return each column's root mean square contribution, as a share of their sum.

    A model keeps no training rows, so these are simulated. The classes take turns.
    """
    rng, squares = np.random.default_rng(0), 0.0
    encoder = fitted.state.encoder
    n_rows = max(_N_ROWS, fitted.model.n_classes)
    for rows in chunks(n_rows, _N_ARRAYS * fitted.model.row_size):
        classes = np.arange(n_rows)[rows] % fitted.model.n_classes
        x = encoder.encode(simulate_rows(encoder, len(classes), rng), float)
        squares += np.sum(_contributions([(1.0, fitted)], [x], classes) ** 2, axis=0)
    sizes = np.sqrt(squares)
    return sizes / (sizes.sum() or 1)


def _contributions(
    members: Members,
    inputs: list[np.ndarray],
    classes: np.ndarray,
) -> np.ndarray:
    parts = [
        (share, fitted.model, fitted.weights(float), fitted.state.encoder.layout, x)
        for (share, fitted), x in zip(members, inputs, strict=True)
    ]
    scores: Any = sum(
        share * path_scores(model, w, x) for share, model, w, _, x in parts
    )
    coefficients = class_coefficients(scores, classes)
    total: Any = 0.0
    for share, model, weights, layout, x in parts:
        by_input = input_contributions(model, weights, x, coefficients)
        total += share * layout.sum_by_column(by_input)
    return total
