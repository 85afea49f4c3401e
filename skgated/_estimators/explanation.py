"""Explaining a model, or a weighted sum of the scores of several, by column.

The *explained output* is a class's log odds, or a regressor's mean. `picks` holds the
index of the class to explain in each row, which is 0 for a regressor.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._data.simulation import simulate_rows
from .._models.contributions import input_contributions, path_outputs
from .._models.interactions import column_derivatives
from .._utils.arrays import chunks, result_dtype
from .._utils.memory import check_memory
from .._utils.progress import Progress
from .prediction import FittedModel, Members

# The number of simulated rows behind `feature_importances`.
_N_ROWS = 256
# The integration holds about 8 arrays of the size of a forward pass.
_N_ARRAYS = 8


def _progress(members: Members) -> Progress:
    return Progress(members[0][1].name, enabled=members[0][1].verbose)


def _add(members: Members, parts: Iterable[np.ndarray]) -> Any:
    """Return the weighted sum of an array for each member."""
    return sum(share * part for (share, _), part in zip(members, parts, strict=True))


def expected_values(members: Members) -> np.ndarray:
    """Return each class's explained output for the row of mean inputs."""
    models = [fitted for _, fitted in members]
    typical = (
        f.model.outputs(f.weights(float), np.zeros((1, len(f.model.inputs))))
        for f in models
    )
    return models[0].model.head.explained(_add(members, typical))[0]


def feature_contributions(members: Members, X: Any, picks: np.ndarray) -> np.ndarray:
    """Return each column's contribution to each row's explained output."""
    dtype = np.dtype(result_dtype(X.dtype))
    n_bytes = X.shape[0] * X.shape[1] * dtype.itemsize
    check_memory(n_bytes, what="The result", remedy="Pass fewer rows at a time.")
    result, models = np.empty(X.shape, dtype), [f for _, f in members]
    row_size = _N_ARRAYS * max(fitted.model.row_size for fitted in models)
    with _progress(members) as progress:
        for rows in chunks(len(result), row_size):
            inputs = [f.state.encoder.transform(X, rows, float) for f in models]
            result[rows] = _contributions(members, inputs, picks[rows])
            progress.advance(rows.stop / len(result))
    return result


def feature_interactions(
    groups: Sequence[tuple[float, Members]], X: Any, picks: np.ndarray | None
) -> np.ndarray:
    """Return the root mean square second derivatives, over all classes if no `picks`.

    Within a group, the models' scores are summed, as an average of classifiers needs.
    Across groups, the explained outputs are summed, as an average of regressors needs.
    """
    (n_rows, n_columns), first = X.shape, groups[0][1]
    n_scores = first[0][1].model.n_classes
    n_bytes = 8 * (3 * n_scores + 2) * n_columns**2
    check_memory(n_bytes, what="A row's interactions", remedy="Select fewer columns.")
    terms = [(share, _second_derivatives(members)) for share, members in groups]
    n_hidden = max(f.state.structure.n_hidden for _, group in groups for _, f in group)
    squares = np.zeros((n_columns, n_columns))
    with _progress(first) as progress:
        for rows in chunks(n_rows, n_scores * n_columns * (n_columns + n_hidden)):
            second: Any = sum(share * term(X, rows) for share, term in terms)
            if picks is not None:
                second = second[np.arange(len(second)), picks[rows], None]
            squares += np.mean(second**2, axis=1).sum(axis=0)
            progress.advance(rows.stop / n_rows)
    np.fill_diagonal(squares, 0)
    return np.sqrt((squares + squares.T) / (2 * n_rows))


def _second_derivatives(members: Members) -> Callable[[Any, slice], np.ndarray]:
    """Return a function from rows of X to the explained output's second derivatives."""
    parts = []
    for _, fitted in members:
        weights, layout = fitted.weights(float), fitted.state.encoder.layout
        inputs = [np.flatnonzero(layout.sources == j) for j in range(layout.n_columns)]
        parts.append((fitted.model.layer.tensor.expand(weights), weights, inputs))

    def compute(X: Any, rows: slice) -> np.ndarray:
        sums: list[Any] = [0.0, 0.0, 0.0]
        for (share, fitted), part in zip(members, parts, strict=True):
            x = fitted.state.encoder.transform(X, rows, float)
            for i, values in enumerate(column_derivatives(*part, x)):
                sums[i] += share * values
        return members[0][1].model.head.second_derivatives(*sums)

    return compute


def feature_importances(fitted: FittedModel) -> np.ndarray:
    """Return each column's root mean square contribution, as a share of their sum.

    A model keeps no training rows, so rows are simulated. They cycle through the
    classes to explain.
    """
    rng, squares = np.random.default_rng(0), 0.0
    encoder = fitted.state.encoder
    n_rows = max(_N_ROWS, fitted.model.n_classes)
    for rows in chunks(n_rows, _N_ARRAYS * fitted.model.row_size):
        picks = np.arange(n_rows)[rows] % fitted.model.n_classes
        x = encoder.encode(simulate_rows(encoder, len(picks), rng), float)
        squares += np.sum(_contributions([(1.0, fitted)], [x], picks) ** 2, axis=0)
    sizes = np.sqrt(squares)
    return sizes / (sizes.sum() or 1)


def _contributions(
    members: Members, inputs: list[np.ndarray], picks: np.ndarray
) -> np.ndarray:
    models = [fitted for _, fitted in members]
    parts = [
        (f.model, f.weights(float), x) for f, x in zip(models, inputs, strict=True)
    ]
    path = _add(members, (path_outputs(*part) for part in parts))
    slopes = models[0].model.head.secants(path, picks)
    by_column = (
        fitted.state.encoder.layout.sum_by_column(input_contributions(*part, slopes))
        for fitted, part in zip(models, parts, strict=True)
    )
    return _add(members, by_column)
