"""Heads: from the network's scores to a loss, its gradient, and what is explained.

Only differences between a row's scores matter. `normalize` fixes their level, and
gives the outputs. The network, the search and the explanations know nothing else of
the target.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import exprel, logsumexp

from .._data.targets import UNLABELED
from .._utils.arrays import Array, Weights, log_softmax
from .base import Parameter
from .losses import log_loss, softmax_residual

# The sum of contributions is exact with any number of segments. With these, its parts
# are within about a per cent.
N_SEGMENTS = 16
# A head's own weight, such as a log variance, starts far from its optimum.
HEAD_WEIGHT = Parameter((1,), penalized=False, rate_scale=3.0)


class Head(Protocol):
    """What a kind of target makes of `n_scores` scores a row.

    With `has_temperature`, the weights of a blend need not add up to one.
    `picks` say which of a row's outputs to explain, where there is a choice.
    """

    has_temperature: ClassVar[bool]
    own_weights: ClassVar[tuple[str, ...]] = ()  # Each is one number, and starts at 0.

    @property
    def n_scores(self) -> int:
        """The number of scores."""

    @property
    def n_segments(self) -> int:
        """Into how many parts `secants` needs a path cut."""

    def normalize(self, scores: Array) -> Array:
        """Return the outputs."""

    def has_target(self, y: Array) -> Array:
        """Tell which rows have a target."""

    def loss(
        self, weights: Weights, outputs: Array, y: Array, weight: Array
    ) -> tuple[Array, Array, Weights]:
        """Return the weighted loss, the residuals, and the gradient of its own weights.

        A row's residuals times its weight are minus the loss's gradient by its scores.
        """

    def validation_loss(self, outputs: Array, y: Array, weight: Array) -> Array:
        """Return the loss of held-out rows."""

    def score(self, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
        """Return the score by which a search ranks its candidates by default."""

    def blend_loss(
        self, outputs: np.ndarray, shares: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the loss of a blend of outputs, (models, n, C), and its gradient."""

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """Return what contributions add up to, with a column for each pick."""

    def secants(self, path: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """Turn outputs along a path, (n, S + 1, C), into slopes, (n, S, C).

        In each segment, they turn the change of the scores into that of `explained`.
        """

    def second_derivatives(
        self, outputs: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """Turn the scores' derivatives by d columns into an array (n, picks, d, d).

        `first` has the shape (n, C, d), and `second` (n, C, d, d).
        """


@dataclass(frozen=True)
class Softmax(Head):
    """A score for each class. The outputs are log probabilities."""

    n_classes: int
    has_temperature = True

    @property
    def n_scores(self) -> int:
        return self.n_classes

    @property
    def n_segments(self) -> int:
        """With over two classes, the other classes' shares change along a path."""
        return 1 if self.n_classes == 2 else N_SEGMENTS

    def normalize(self, scores: Array) -> Array:
        return log_softmax(scores)

    def has_target(self, y: Array) -> Array:
        return y != UNLABELED

    def loss(
        self, weights: Weights, outputs: Array, y: Array, weight: Array
    ) -> tuple[Array, Array, Weights]:
        return log_loss(outputs, y, weight), softmax_residual(outputs, y), {}

    def score(self, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
        return -float(log_loss(outputs, y, weight / weight.sum()))

    def validation_loss(self, outputs: Array, y: Array, weight: Array) -> Array:
        return log_loss(outputs, y, weight)

    def blend_loss(
        self, outputs: np.ndarray, shares: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Take the log loss of the weighted sum of the log probabilities."""
        blended = log_softmax(np.tensordot(shares, outputs, 1))
        slopes = -softmax_residual(blended, y) * weight[:, None]
        return log_loss(blended, y, weight), np.tensordot(outputs, slopes)

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """Return each class's log odds."""
        others = (np.delete(outputs, c, axis=1) for c in range(self.n_classes))
        return outputs - np.transpose([logsumexp(each, axis=1) for each in others])

    def secants(self, path: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """Return 1 for the picked class, and minus their shares for the others.

        A share is the logarithmic mean of its values at the segment's ends, which makes
        the sum exact.
        """
        is_own = np.arange(self.n_classes) == picks[:, None, None]
        shares = np.where(is_own, -np.inf, path)
        shares -= logsumexp(shares, axis=2, keepdims=True)
        start, end = (np.where(is_own, 0, s) for s in (shares[:, :-1], shares[:, 1:]))
        means = ~is_own * np.exp(np.maximum(start, end)) * exprel(-abs(end - start))
        return is_own - means / means.sum(axis=2, keepdims=True)

    def second_derivatives(
        self, outputs: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """Take those of a class's score less the mean of the others.

        With over two classes, even a linear model has interactions in its log odds.
        """
        centred = second - second.mean(axis=1, keepdims=True)
        return centred * self.n_classes / (self.n_classes - 1)
