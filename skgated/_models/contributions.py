"""Integrated gradients of a gated softmax model's log odds, which add up exactly.

The method is that of "Axiomatic Attribution for Deep Networks", by Sundararajan, Taly
and Yan. The path runs straight from the mean row, where all inputs are zero, to x, so a
unit's pre-activation is ``bias + t W x``. Its sigmoid then has a closed-form integral,
a difference of softplus values.

The log odds of class y are ``a[y] - logsumexp(a[c] for c != y)``. With over two classes
the other classes' shares change along the path, which is therefore cut into segments.
All of this runs on the host, in float64.
"""

import numpy as np
from scipy.special import expit, exprel, log_softmax

from .._utils.arrays import Weights
from .gated_softmax import GatedSoftmax

# The sum is exact with any number. With these, its parts are within about a per cent.
_N_SEGMENTS = 16
# Over a shorter step, a difference quotient has more error than the midpoint's slope.
_MIN_STEP = 1e-4


def path_points(n_classes: int) -> np.ndarray:
    """Return the ends of the path's segments, from 0 to 1."""
    # Classes overtake each other most often near the mean row, where they are close.
    return np.linspace(0, 1, 2 if n_classes == 2 else _N_SEGMENTS + 1) ** 2


def path_scores(model: GatedSoftmax, weights: Weights, x: np.ndarray) -> np.ndarray:
    """Return log probabilities at the path's points, of shape (n, S + 1, C)."""
    points = path_points(model.n_classes).tolist()
    return np.stack([model.log_proba(weights, t * x) for t in points], axis=1)


def class_coefficients(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the derivative of the log odds by each score, in each segment: (n, S, C).

    It is 1 for the row's class, and minus their shares for the others. A share is the
    logarithmic mean of its values at the segment's ends, which makes the sum exact.
    """
    is_own = np.arange(scores.shape[2]) == classes[:, None, None]
    shares = log_softmax(np.where(is_own, -np.inf, scores), axis=2)
    start, end = (np.where(is_own, 0, s) for s in (shares[:, :-1], shares[:, 1:]))
    means = ~is_own * np.exp(np.maximum(start, end)) * exprel(-abs(end - start))
    return is_own - means / means.sum(axis=2, keepdims=True)


def input_contributions(
    model: GatedSoftmax, weights: Weights, x: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Return each input's part of the change in the log odds, of shape (n, d)."""
    layer, points = model.layer, path_points(model.n_classes)
    slope = layer.to_all_classes(weights, layer.project(weights, x))  # (n, C, H)
    start = np.broadcast_to(layer.hidden_bias(weights), slope.shape)
    before, integral = np.logaddexp(0, start), np.zeros_like(slope)
    for segment, length in enumerate(np.diff(points)):
        step = length * slope
        after = np.logaddexp(0, start + step)
        mean_sigmoid = expit(start + step / 2)
        np.divide(after - before, step, out=mean_sigmoid, where=abs(step) > _MIN_STEP)
        integral += length * coefficients[:, segment, :, None] * mean_sigmoid
        start, before = start + step, after
    return x * sum(
        layer.to_visible(weights, integral[:, c], np.full(len(x), c))
        for c in range(model.n_classes)
    )
