"""Losses, which know no model.

A reconstruction loss takes a decoder's raw output, and `mean` is the activation
function that turns that output into the expected row.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .. import _ops
from .._data.inputs import InputStats
from .._utils.arrays import Array, log_softmax, namespace, one_hot


def log_loss(log_proba: Array, classes: Array, weight: Array) -> Array:
    """Return the weighted sum of the negative log probabilities of `classes`."""
    xp = namespace(log_proba)
    rows = xp.arange(log_proba.shape[0], device=log_proba.device)
    return -xp.sum(log_proba[rows, classes] * weight)


def kl_divergence(log_proba: Array, targets: Array, weight: Array) -> Array:
    """Return the weighted sum of the KL divergences from target probabilities."""
    xp = namespace(log_proba)
    log_ratio = xp.log(xp.where(targets > 0, targets, 1.0)) - log_proba
    return xp.sum(xp.vecdot(targets, log_ratio) * weight)


def softmax_residual(log_proba: Array, classes: Array) -> Array:
    """Return one-hot labels minus probabilities: d log p(class) / d scores."""
    proba = namespace(log_proba).exp(log_proba)
    return one_hot(classes, proba.shape[1], proba.dtype) - proba


@dataclass(frozen=True)
class ReconstructionLoss(ABC):
    """A reconstruction loss over the model inputs `inputs`."""

    inputs: InputStats
    distribution: ClassVar[str]

    @abstractmethod
    def constant_output(self) -> Array:
        """Return the output of the best predictor that ignores its input."""

    @abstractmethod
    def constant_losses(self) -> np.ndarray:
        """Return that predictor's mean loss on the training rows, for each input."""

    def ignore(
        self, output: Array, target: Array, observed: Array
    ) -> tuple[Array, Array]:
        """Return an output and a target that have no loss outside `observed`."""
        return namespace(output).where(observed, output, target), target

    @abstractmethod
    def mean(self, output: Array) -> Array:
        """Return the reconstruction."""

    @abstractmethod
    def by_row(self, output: Array, target: Array) -> tuple[Array, Array]:
        """Return each row's loss and its gradient. May overwrite `output`."""

    def total(self, output: Array, target: Array, weight: Array) -> tuple[Array, Array]:
        """Return the weighted sum of the rows' losses, and its gradient."""
        losses, gradient = self.by_row(output, target)
        gradient *= weight[:, None]
        return namespace(losses).sum(losses * weight), gradient


class SquaredError(ReconstructionLoss):
    """The sum of squared differences (equation 6), for real values."""

    distribution = "gaussian"

    def constant_output(self) -> Array:
        return np.zeros(len(self.inputs))

    def constant_losses(self) -> np.ndarray:
        return self.inputs.std**2

    def mean(self, output: Array) -> Array:
        return output

    def by_row(self, output: Array, target: Array) -> tuple[Array, Array]:
        output -= target
        return namespace(output).vecdot(output, output), 2 * output

    def total(self, output: Array, target: Array, weight: Array) -> tuple[Array, Array]:
        output -= target  # As in `by_row`, with fewer passes over the rows.
        loss = namespace(output).vecdot(output, output) @ weight
        output *= 2 * weight[:, None]
        return loss, output


class CrossEntropy(ReconstructionLoss):
    """A Bernoulli log loss for each column, for values between two bounds."""

    distribution = "bernoulli"

    def constant_output(self) -> Array:
        return self.inputs.log_odds()

    def constant_losses(self) -> np.ndarray:
        output = self.constant_output()
        return np.logaddexp(0, output) + output * self.inputs.low

    def ignore(
        self, output: Array, target: Array, observed: Array
    ) -> tuple[Array, Array]:
        xp, zero = namespace(output), self.inputs.low_like(output)
        return xp.where(observed, output, -100.0), xp.where(observed, target, zero)

    def mean(self, output: Array) -> Array:
        return _ops.sigmoid(output) + self.inputs.low_like(output)

    def by_row(self, output: Array, target: Array) -> tuple[Array, Array]:
        xp = namespace(output)
        # Later rows may leave the first ones' range, where this loss has no minimum.
        target = xp.clip(target - self.inputs.low_like(output), 0, 1)
        agreement = xp.vecdot(output, target)
        sums, proba = _ops.softplus_sum(output[:, None], xp.zeros_like(output[:1]))
        return sums[:, 0] - agreement, proba[:, 0] - target


class Multinomial(ReconstructionLoss):
    """The log loss of one softmax over the columns, for counts or a one-hot row."""

    distribution = "multinomial"

    def constant_output(self) -> Array:
        counts = np.maximum(-self.inputs.low, 1e-6)
        return np.log(counts / counts.sum())

    def constant_losses(self) -> np.ndarray:
        return self.inputs.low * self.constant_output()

    def mean(self, output: Array) -> Array:
        """Return the counts expected in a row with the training rows' mean total."""
        xp, low = namespace(output), self.inputs.low_like(output)
        return low - xp.sum(low) * xp.exp(log_softmax(output))

    def by_row(self, output: Array, target: Array) -> tuple[Array, Array]:
        xp = namespace(output)
        counts, log_proba = target - self.inputs.low_like(output), log_softmax(output)
        expected = xp.sum(counts, axis=1, keepdims=True) * xp.exp(log_proba)
        return -xp.vecdot(counts, log_proba), expected - counts


LOSSES: dict[str, type[ReconstructionLoss]] = {
    "squared_error": SquaredError,
    "cross_entropy": CrossEntropy,
    "multinomial": Multinomial,
}
