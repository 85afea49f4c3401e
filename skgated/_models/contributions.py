"""Integrated gradients of a gated model's log odds or mean, which add up exactly.

The method is that of "Axiomatic Attribution for Deep Networks", by Sundararajan, Taly
and Yan. The path runs straight from the mean row, where all inputs are zero, to x, so a
unit's pre-activation is ``bias + t W x``. Its sigmoid then has a closed-form integral,
a difference of softplus values.

Where the head is not linear in the scores, the path is cut into segments. All of this
runs on the host, in float64.
"""

import numpy as np
from scipy.special import expit

from .._utils.arrays import Weights
from .gated_softmax import GatedSoftmax

# Over a shorter step, a difference quotient has more error than the midpoint's slope.
_MIN_STEP = 1e-4


def path_points(model: GatedSoftmax) -> np.ndarray:
    """Return the ends of the path's segments, from 0 to 1."""
    # Classes overtake each other most often near the mean row, where they are close.
    return np.linspace(0, 1, model.head.n_segments + 1) ** 2


def path_outputs(model: GatedSoftmax, weights: Weights, x: np.ndarray) -> np.ndarray:
    """Return the outputs at the path's points, of shape (n, S + 1, C)."""
    points = path_points(model).tolist()
    return np.stack([model.outputs(weights, t * x) for t in points], axis=1)


def input_contributions(
    model: GatedSoftmax, weights: Weights, x: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Return each input's contribution, (n, d), given the head's `secants`."""
    layer, points = model.layer, path_points(model)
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
