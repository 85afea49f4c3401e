"""The losses that compiled training can minimise.

A loss is a named tuple of its settings, with the method `residuals`. Numba compiles
the training loop once for each class of loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from ..._utils.arrays import Array
from ..compiled import _thin_residuals
from ..jit import OPTIONS, helper


def residuals(
    loss: Any,
    scores: Array,
    y: Array,
    weight: Array,
    words: Array,
    own: Array,
    d_own: Array,
) -> tuple[Array, float, float]:
    """Return minus the gradient of each row's loss by its scores, and two totals.

    They are the weighted loss, and that of the best constant prediction. The scores
    may be overwritten. `words` are random 64-bit integers, `words_per_row` a row.
    The head's `own` weight gets its gradient in `d_own`.
    """
    return loss.residuals(scores, y, weight, words, own, d_own)


@overload(residuals, jit_options=OPTIONS, strict=False)
def _choose_residuals(
    loss: Any, scores: Any, y: Any, weight: Any, words: Any, own: Any, d_own: Any
) -> Any:
    return loss.instance_class.residuals


class LogLoss(NamedTuple):
    """The log loss of a softmax. `classes_per_row` is as in `Supervised`, or 0."""

    classes_per_row: float
    min_cutoff: float

    @property
    def words_per_row(self) -> int:
        """How many random words a row needs."""
        return int(self.classes_per_row > 0)

    def residuals(
        self,
        scores: Array,
        y: Array,
        weight: Array,
        words: Array,
        own: Array,
        d_own: Array,
    ) -> tuple[Array, float, float]:
        """Return one-hot labels minus probabilities, the log loss and the entropy."""
        n_rows, n_classes = scores.shape
        totals, loss, wrong = np.zeros(n_classes), 0.0, 0.0
        for n in range(n_rows):
            best, total = scores[n, 0], 0.0
            for c in range(n_classes):
                best = max(best, scores[n, c])
            own = scores[n, y[n]] - best
            for c in range(n_classes):
                scores[n, c] = math.exp(scores[n, c] - best)
                total += scores[n, c]
            for c in range(n_classes):
                scores[n, c] /= -total
            scores[n, y[n]] += 1
            loss += weight[n] * (math.log(total) - own)
            totals[y[n]] += weight[n]
            wrong += scores[n, y[n]]
        entropy, total = 0.0, totals.sum()
        for part in totals:
            entropy -= part * math.log((part + 1e-30) / (total + 1e-30))
        if self.classes_per_row == 0:
            return scores, loss, entropy
        draws, sampled = np.empty(n_rows), np.zeros((n_rows, n_classes))
        for n in range(n_rows):  # As NumPy makes a uniform number of a word.
            draws[n] = (words[n] >> np.uint64(11)) * 2.0**-53
        cutoff = max(wrong / (self.classes_per_row * n_rows), self.min_cutoff)
        _thin_residuals(scores, y, draws, cutoff, sampled)
        return sampled, loss, entropy


class MixtureLoss(NamedTuple):
    """The loss of the `Mixture` head, with the constants of its module."""

    low: float
    high: float
    min_scale: float
    gains: Array
    offsets: Array
    max_log_scale: float
    error_weight: float
    min_squared_error: float

    @property
    def words_per_row(self) -> int:
        """How many random words a row needs."""
        return 0

    def residuals(
        self,
        scores: Array,
        y: Array,
        weight: Array,
        words: Array,
        own: Array,
        d_own: Array,
    ) -> tuple[Array, float, float]:
        """Return the residuals and the loss. There is no baseline."""
        # The derivatives of a row's log likelihood and mean by the five parameters.
        slopes, growth = np.zeros((2, 5)), math.exp(own[0])
        squared, total, excess, loss = growth + self.min_squared_error, 0.0, 0.0, 0.0
        for n in range(len(y)):
            for i in range(5):
                score = scores[n, i + 1] - scores[n, 0]
                scores[n, i + 1] = self.offsets[i] + self.gains[i] * score
            likelihood, mean = _mixture_row(self, scores, n, y[n], slopes)
            pull, scores[n, 0] = 2 * self.error_weight * (y[n] - mean) / squared, 0.0
            for i in range(5):
                scores[n, i + 1] = self.gains[i] * (slopes[0, i] + pull * slopes[1, i])
                scores[n, 0] -= scores[n, i + 1]
            total += weight[n]
            excess += weight[n] * ((y[n] - mean) ** 2 / squared - 1)
            loss -= weight[n] * likelihood
        d_own[0] = -self.error_weight * excess * growth / squared
        loss += self.error_weight * (excess + total * math.log(squared))
        return scores, loss, 1.0


@helper
def _softplus_and_sigmoid(z: float) -> tuple[float, float]:
    tail = math.exp(-abs(z))
    return max(z, 0.0) + math.log(1 + tail), (1.0 if z > 0 else tail) / (1 + tail)


@helper
def _component(
    loss: MixtureLoss, y: float, location: float, log_scale: float
) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """Return a log density and a mean, with their slopes by location and log scale."""
    growth = math.exp(min(log_scale, loss.max_log_scale))
    scale, above, below = (
        growth + loss.min_scale,
        1.0 * (y > loss.low),
        1.0 * (y < loss.high),
    )
    z = (y - location) / scale
    excess, beyond = _softplus_and_sigmoid(z)
    density = -above * excess - below * (excess - z) - above * below * math.log(scale)
    slope = (above + below) * beyond - below
    by_density = density, slope / scale, (slope * z - above * below) * growth / scale
    mean, by_location, by_scale = location, 1.0, 0.0
    for bound, side in (loss.low, 1.0), (loss.high, -1.0):
        z = side * (bound - location) / scale
        if z > -30:
            excess, beyond = _softplus_and_sigmoid(z)
            mean += side * scale * excess
            by_location -= beyond
            by_scale += side * (excess - z * beyond)
    return by_density, (mean, by_location, by_scale * growth)


@helper
def _mixture_row(
    loss: MixtureLoss, parameters: Array, n: int, y: float, slopes: Array
) -> tuple[float, float]:
    """Return row n's log likelihood and mean, and set their `slopes`."""
    location, spread, odds = parameters[n, 1], parameters[n, 2], parameters[n, 3]
    gap = math.exp(min(spread + parameters[n, 4], loss.max_log_scale))
    minus_log_share, share = _softplus_and_sigmoid(odds)
    ratio = parameters[n, 5]
    lower = _component(loss, y, location - share * gap, spread - ratio)
    upper = _component(loss, y, location + (1 - share) * gap, spread + ratio)
    excess, posterior = _softplus_and_sigmoid(odds + upper[0][0] - lower[0][0])
    difference = upper[1][0] - lower[1][0]
    for k in range(2):
        a, b, part = lower[k], upper[k], share if k else posterior
        by_mean = (1 - part) * a[1] + part * b[1]
        by_gap = gap * (part * b[1] * (1 - share) - (1 - part) * a[1] * share)
        by_odds = share * (1 - share) * difference if k else posterior - share
        slopes[k, 0] = by_mean
        slopes[k, 1] = by_gap + (1 - part) * a[2] + part * b[2]
        slopes[k, 2] = by_odds - by_mean * gap * share * (1 - share)
        slopes[k, 3] = by_gap
        slopes[k, 4] = part * b[2] - (1 - part) * a[2]
    return lower[0][0] - minus_log_share + excess, lower[1][0] + share * difference
