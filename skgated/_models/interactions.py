"""The exact second derivatives of a gated model's scores, by the user's columns.

Let t[j] scale all the inputs of column j, so that t = 1 is the row and t = 0 the mean
row. A unit's pre-activation is then ``bias + sum_j t[j] u[j]``, and the derivative of
its softplus by t[i] and t[j] is ``sigmoid'(z) u[i] u[j]``. If two columns' effects add
up, the sum of these over the units is zero, however curved each effect is.
"""

import numpy as np
from scipy.special import expit

from .._utils.arrays import Weights


def column_derivatives(
    tensor: np.ndarray, weights: Weights, inputs: list[np.ndarray], x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scores, (n, C), and at t = 1 their first and second derivatives.

    `tensor` has the shape (C, K, d), and `inputs` lists the inputs of each column.
    """
    flat, bias = tensor.reshape(-1, tensor.shape[2]), weights["hidden_bias"]
    u = np.stack([x[:, own] @ flat[:, own].T for own in inputs], axis=2)
    u = u.reshape(len(x), *bias.shape, len(inputs))
    z = u.sum(axis=3) + bias
    scores = np.logaddexp(0, z).sum(axis=2) + weights["class_bias"]
    first = (expit(z)[:, :, None] @ u)[:, :, 0]
    u *= np.sqrt(expit(z) * expit(-z))[..., None]
    return scores, first, u.mT @ u
