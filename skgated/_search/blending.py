"""Weights for a sum of several models' outputs, from held-out predictions.

For classifiers their total is an inverse temperature, so one fit both combines and
calibrates. Otherwise they add up to one.
"""

import numpy as np
from scipy import optimize

from .._models.heads import Head

# The precision of a normal prior on each weight, around the plain average. It keeps
# the weights finite if every row is predicted correctly.
_PRIOR_PRECISION = 4.0


def blend_weights(
    head: Head, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return non-negative weights for outputs of shape (n_models, n, C)."""
    uniform = np.full(len(outputs), 1 / len(outputs))
    weight, precision = weight / weight.sum(), _PRIOR_PRECISION / len(weight)

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = head.blend_loss(outputs, shares, y, weight)
        distance = shares - uniform
        return (
            loss + precision / 2 * distance @ distance,
            gradient + precision * distance,
        )

    bounds = optimize.Bounds(0, np.inf)
    shares = optimize.minimize(objective, uniform, jac=True, bounds=bounds).x
    return shares if head.has_temperature else shares / shares.sum()
