"""Explaining a classifier, or a weighted sum of several, by the user's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.simulation import simulate_rows
from .._models.contributions import class_coefficients, input_contributions, path_scores
from .._utils.arrays import chunks, result_dtype
from .._utils.memory import check_memory
from .._utils.progress import Progress
from .prediction import FittedModel

# The number of simulated rows behind `feature_importances`.
_N_ROWS = 256
# The integration holds about 8 arrays of the size of a forward pass.
_N_ARRAYS = 8


def feature_contributions(
    members: Sequence[tuple[float, FittedModel]], X: Any, classes: np.ndarray
) -> np.ndarray:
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
    members: Sequence[tuple[float, FittedModel]],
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
