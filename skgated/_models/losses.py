"""Losses of a reconstruction, each paired with the output function that suits it.

A decoder gives a `drive`; `mean` turns it into the expected row, in internal units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .. import _ops
from .._data.inputs import Inputs
from .._utils.arrays import Array, log_softmax, namespace


@dataclass(frozen=True)
class Loss(ABC):
    """A reconstruction loss over the columns `inputs`."""

    inputs: Inputs
    distribution: ClassVar[str]

    @abstractmethod
    def constant_drive(self) -> Array:
        """Return the drive of the best predictor that ignores its input."""

    @abstractmethod
    def constant_loss(self) -> float:
        """Return that predictor's mean loss on the training rows."""

    @abstractmethod
    def mean(self, drive: Array) -> Array:
        """Return the reconstruction."""

    @abstractmethod
    def by_row(self, drive: Array, target: Array) -> tuple[Array, Array]:
        """Return each row's loss and its gradient. May overwrite `drive`."""

    def total(self, drive: Array, target: Array, weight: Array) -> tuple[Array, Array]:
        """Return the weighted sum of the rows' losses, and its gradient."""
        losses, gradient = self.by_row(drive, target)
        gradient *= weight[:, None]
        return namespace(losses).sum(losses * weight), gradient


class SquaredError(Loss):
    """The sum of squared differences (equation 6), for real values."""

    distribution = "gaussian"

    def constant_drive(self) -> Array:
        return np.zeros(len(self.inputs))

    def constant_loss(self) -> float:
        return float(self.inputs.std @ self.inputs.std)

    def mean(self, drive: Array) -> Array:
        return drive

    def by_row(self, drive: Array, target: Array) -> tuple[Array, Array]:
        drive -= target
        return namespace(drive).vecdot(drive, drive), 2 * drive

    def total(self, drive: Array, target: Array, weight: Array) -> tuple[Array, Array]:
        drive -= target  # As in `by_row`, with fewer passes over the rows.
        loss = namespace(drive).vecdot(drive, drive) @ weight
        drive *= 2 * weight[:, None]
        return loss, drive


class CrossEntropy(Loss):
    """A Bernoulli log loss for each column, for values between two ends."""

    distribution = "bernoulli"

    def constant_drive(self) -> Array:
        return self.inputs.log_odds()

    def constant_loss(self) -> float:
        drive = self.constant_drive()
        return float(np.sum(np.logaddexp(0, drive) + drive * self.inputs.low))

    def mean(self, drive: Array) -> Array:
        return _ops.sigmoid(drive) + self.inputs.floor.like(drive)

    def by_row(self, drive: Array, target: Array) -> tuple[Array, Array]:
        xp = namespace(drive)
        # Later rows may leave the first ones' range, where this loss has no minimum.
        target = xp.clip(target - self.inputs.floor.like(drive), 0, 1)
        agreement = xp.vecdot(drive, target)
        sums, proba = _ops.softplus_sum(drive[:, None], xp.zeros_like(drive[:1]))
        return sums[:, 0] - agreement, proba[:, 0] - target


class Multinomial(Loss):
    """The log loss of one softmax over the columns, for counts or a one-hot row."""

    distribution = "multinomial"

    def constant_drive(self) -> Array:
        counts = np.maximum(-self.inputs.low, 1e-6)
        return np.log(counts / counts.sum())

    def constant_loss(self) -> float:
        return float(self.inputs.low @ self.constant_drive())

    def mean(self, drive: Array) -> Array:
        """Return the counts expected in a row with the training rows' mean total."""
        xp, low = namespace(drive), self.inputs.floor.like(drive)
        return low - xp.sum(low) * xp.exp(log_softmax(drive))

    def by_row(self, drive: Array, target: Array) -> tuple[Array, Array]:
        xp = namespace(drive)
        counts, log_proba = target - self.inputs.floor.like(drive), log_softmax(drive)
        expected = xp.sum(counts, axis=1, keepdims=True) * xp.exp(log_proba)
        return -xp.vecdot(counts, log_proba), expected - counts


LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "cross_entropy": CrossEntropy,
    "multinomial": Multinomial,
}
