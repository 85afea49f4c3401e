"""Weights for a sum of several models' log probabilities, from held-out predictions.

Their total is an inverse temperature, so one fit both combines and calibrates.
"""

import numpy as np
from scipy import optimize

from .._models.losses import log_loss, softmax_residual
from .._utils.arrays import log_softmax

# The precision of a normal prior on each weight, around the plain average. It keeps
# the weights finite if every row is predicted correctly.
_PRIOR_PRECISION = 4.0


def blend_weights(
    log_proba: np.ndarray, classes: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return non-negative weights for predictions of shape (n_models, n, C)."""
    uniform = np.full(len(log_proba), 1 / len(log_proba))
    weight, precision = weight / weight.sum(), _PRIOR_PRECISION / len(weight)

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        blended, distance = blend(log_proba, shares), shares - uniform
        d_scores = -softmax_residual(blended, classes) * weight[:, None]
        return (
            log_loss(blended, classes, weight) + precision / 2 * distance @ distance,
            np.tensordot(log_proba, d_scores) + precision * distance,
        )

    bounds = optimize.Bounds(0, np.inf)
    return optimize.minimize(objective, uniform, jac=True, bounds=bounds).x


def blend(log_proba: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the log probabilities of the weighted sum over the first axis."""
    return log_softmax(np.tensordot(shares, log_proba, axes=1))
