"""The errors from which an outlier score is made, as arrays of shape (n, kinds, d).

They are NaN for an input that does not count.
"""

from enum import IntEnum

import numpy as np

from .._utils.arrays import Array, Constant, Weights, namespace
from .mean_covariance import MeanCovariance
from .relational import Relational

# An input that never varied is taken to have this fraction of the mean variance.
_MIN_VARIANCE = 1e-4
# Missing values are refined until they fit their rows, or the others would seem wrong.
_N_IMPUTATIONS = 30


class RowError(IntEnum):
    """The kinds of error that `row_errors` returns, by their position."""

    # Squared error of the reconstruction: large for a row far from all others.
    RECONSTRUCTION = 0
    # Squared error of a masked input: large if it disagrees with the rest of its row.
    IMPUTATION = 1
    # Squared distance from the mean.
    DISTANCE = 2
    # Cauchy loss in each input's own standard deviations: large if many inputs vary
    # that seldom did in training, as the margins of a grey image do.
    CAUCHY_DISTANCE = 3


def row_errors(model: MeanCovariance, weights: Weights, rows: Array) -> Array:
    """Return each input's error of each `RowError` kind."""
    xp, (x, observed) = namespace(rows), model.impute(weights, rows, _N_IMPUTATIONS)
    outputs = model.predict_y(weights, x, x), model.predict_masked(weights, x)
    squares = [(model.losses[1].mean(output) - x) ** 2 for output in outputs]
    variance = model.inputs.std**2
    variance = variance + _MIN_VARIANCE * (variance.mean() or 1)
    cauchy = xp.log1p(x**2 / Constant(variance).like(x))
    errors = xp.stack([*squares, x**2, cauchy], axis=1)
    return errors if observed is None else xp.where(observed[:, None], errors, np.nan)


def pair_errors(
    model: Relational, weights: Weights, rows: Array, references: Constant
) -> Array:
    """Return the errors of y given x, and given unrelated images. Those of x are 0."""
    xp, others = namespace(rows), model.at_usual_contrast(references.like(rows), 0)
    x, y = map(model.at_usual_contrast, model.split(rows), (0, 1))

    def errors_given(x: Array) -> Array:
        return (model.losses[1].mean(model.predict_y(weights, x, y)) - y) ** 2

    unrelated = sum(errors_given(other[None]) for other in others) / len(others)
    parts = errors_given(x), unrelated
    return xp.stack([xp.concat([xp.zeros_like(x), e], axis=1) for e in parts], axis=1)
