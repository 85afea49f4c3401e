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
from ..jit import OPTIONS


def residuals(
    loss: Any, scores: Array, y: Array, weight: Array, words: Array
) -> tuple[Array, float, float]:
    """Return minus the gradient of each row's loss by its scores, and two totals.

    They are the weighted loss, and that of the best constant prediction. The scores
    may be overwritten. `words` are random 64-bit integers, `words_per_row` a row.
    """
    return loss.residuals(scores, y, weight, words)


@overload(residuals, jit_options=OPTIONS, strict=False)
def _choose_residuals(loss: Any, scores: Any, y: Any, weight: Any, words: Any) -> Any:
    return loss.instance_class.residuals


class LogLoss(NamedTuple):
    """The log loss of a softmax. `classes_per_row` is as in `Classification`, or 0."""

    classes_per_row: float
    min_cutoff: float

    @property
    def words_per_row(self) -> int:
        """How many random words a row needs."""
        return int(self.classes_per_row > 0)

    def residuals(
        self, scores: Array, y: Array, weight: Array, words: Array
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
