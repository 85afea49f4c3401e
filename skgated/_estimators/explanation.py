"""Explaining a model, or a weighted sum of several, by the user's columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._data.simulation import simulate_rows
from .._models.contributions import input_contributions, path_outputs
from .._models.heads import Head
from .._models.interactions import column_derivatives
from .._utils.arrays import chunks, result_dtype
from .._utils.memory import check_memory
from .._utils.progress import Progress
from .prediction import FittedModel, Members

# The number of simulated rows behind `feature_importances`.
_N_ROWS = 256
# The integration holds about 8 arrays of the size of a forward pass.
_N_ARRAYS = 8


class Blend(NamedTuple):
    """The weighted sum of the members' outputs, times `factor`, plus `shift`."""

    members: Members
    factor: Any = 1.0
    shift: Any = 0.0

    @property
    def head(self) -> Head:
        """The head that all members share."""
        return self.members[0][1].model.head

    def add(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        """Return the weighted sum of an array for each member."""
        return sum(w * part for (w, _), part in zip(self.members, parts, strict=True))

    def outputs(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        """Return the blend of the members' outputs, along their last axis."""
        return self.add(parts) * self.factor + self.shift

    def progress(self) -> Progress:
        """Return the display of a long computation."""
        return Progress(self.members[0][1].name, enabled=self.members[0][1].verbose)

    def by_score(self, values: np.ndarray) -> np.ndarray:
        """Multiply the differences from the first score, along axis 1, by `factor`."""
        factor = np.reshape(self.factor, (-1, *[1] * (values.ndim - 2)))
        return (values - values[:, :1]) * factor


def expected_values(blend: Blend) -> np.ndarray:
    """Return what is explained in the typical row, for each pick."""
    outputs = blend.outputs(
        f.model.outputs(f.weights(float), np.zeros((1, len(f.model.inputs))))
        for _, f in blend.members
    )
    return blend.head.explained(outputs)[0]


def feature_contributions(blend: Blend, X: Any, picks: np.ndarray) -> np.ndarray:
    """Return each column's contribution to what is explained, for one pick a row."""
    dtype = np.dtype(result_dtype(X.dtype))
    n_bytes = X.shape[0] * X.shape[1] * dtype.itemsize
    check_memory(n_bytes, what="The result", remedy="Pass fewer rows at a time.")
    result, models = np.empty(X.shape, dtype), [f for _, f in blend.members]
    row_size = _N_ARRAYS * max(fitted.model.row_size for fitted in models)
    with blend.progress() as progress:
        for rows in chunks(len(result), row_size):
            inputs = [f.state.encoder.transform(X, rows, float) for f in models]
            result[rows] = _contributions(blend, inputs, picks[rows])
            progress.advance(rows.stop / len(result))
    return result


def feature_interactions(blend: Blend, X: Any, picks: np.ndarray | None) -> np.ndarray:
    """Return the root mean square second derivatives, for one pick a row or for all."""
    (n_rows, n_columns), n_scores = X.shape, blend.head.n_scores
    n_bytes = 8 * (3 * n_scores + 2) * n_columns**2
    check_memory(n_bytes, what="A row's interactions", remedy="Select fewer columns.")
    parts = []
    for _, fitted in blend.members:
        weights, encoder = fitted.weights(float), fitted.state.encoder
        inputs = [np.flatnonzero(encoder.layout.sources == j) for j in range(n_columns)]
        parts.append((fitted.model.layer.tensor.expand(weights), weights, inputs))
    n_hidden = max(tensor.shape[1] for tensor, *_ in parts)
    squares = np.zeros((n_columns, n_columns))
    with blend.progress() as progress:
        for rows in chunks(n_rows, n_scores * n_columns * (n_columns + n_hidden)):
            sums: list[Any] = [0.0, 0.0, 0.0]
            for (share, fitted), part in zip(blend.members, parts, strict=True):
                x = fitted.state.encoder.transform(X, rows, float)
                for i, values in enumerate(column_derivatives(*part, x)):
                    sums[i] += share * values
            outputs, *derivatives = map(blend.by_score, sums)
            second = blend.head.second_derivatives(outputs + blend.shift, *derivatives)
            if picks is not None:
                second = second[np.arange(len(second)), picks[rows], None]
            squares += np.mean(second**2, axis=1).sum(axis=0)
            progress.advance(rows.stop / n_rows)
    np.fill_diagonal(squares, 0)
    return np.sqrt((squares + squares.T) / (2 * n_rows))


def feature_importances(fitted: FittedModel) -> np.ndarray:
    """Return each column's root mean square contribution, as a share of their sum.

    A model keeps no training rows, so these are simulated. Any classes take turns.
    """
    rng, squares = np.random.default_rng(0), 0.0
    encoder, blend = fitted.state.encoder, Blend([(1.0, fitted)])
    n_rows = max(_N_ROWS, fitted.model.n_classes)
    for rows in chunks(n_rows, _N_ARRAYS * fitted.model.row_size):
        picks = np.arange(n_rows)[rows] % fitted.model.n_classes
        x = encoder.encode(simulate_rows(encoder, len(picks), rng), float)
        squares += np.sum(_contributions(blend, [x], picks) ** 2, axis=0)
    sizes = np.sqrt(squares)
    return sizes / (sizes.sum() or 1)


def _contributions(
    blend: Blend, inputs: list[np.ndarray], picks: np.ndarray
) -> np.ndarray:
    models = [fitted for _, fitted in blend.members]
    parts = [
        (f.model, f.weights(float), x) for f, x in zip(models, inputs, strict=True)
    ]
    path = blend.outputs(path_outputs(*part) for part in parts)
    slopes = blend.head.secants(path, picks) * blend.factor
    slopes[..., 0] -= slopes.sum(axis=2)  # Only differences of the scores matter.
    return blend.add(
        fitted.state.encoder.layout.sum_by_column(input_contributions(*part, slopes))
        for fitted, part in zip(models, parts, strict=True)
    )
