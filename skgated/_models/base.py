"""What the training loop hands to a model, and what it asks of one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from .._data.random import Noise
from .._utils.arrays import Array, Weights


class Batch(NamedTuple):
    """Rows in internal units. A loss is the sum of `weight` times the rows' losses."""

    x: Array
    y: Array
    weight: Array

    def part(self, rows: slice) -> "Batch":
        """Return some of the rows, with their weights unchanged."""
        return Batch(self.x[rows], self.y[rows], self.weight[rows])


class Objective(ABC):
    """A loss to be minimised. It holds settings, and never weights."""

    @property
    @abstractmethod
    def row_size(self) -> int:
        """About how many numbers of working memory one row takes."""

    @abstractmethod
    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        """Return the training loss, unpenalised, and its gradient.

        The loss is left as an array, since reading it would wait for the device.
        `progress` runs from 0 to 1 during a fit. Weights that are missing from the
        gradient stay as they are. Threads call this at once on pieces of a batch, so it
        must write into neither the weights nor the objective.
        """

    def validation_loss(self, weights: Weights, batch: Batch, noise: Noise) -> Array:
        """Return the loss by which held-out rows judge the weights."""
        return self.loss_and_gradient(weights, batch, noise, 1.0)[0]

    def step_size(self, name: str) -> float:
        """Return the multiple of the learning rate that suits the weight `name`."""
        return 1.0

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        """Reshape a minibatch's gradient, so that steps along it go better.

        The optimiser adds ``decay * weight`` to what is returned.
        """
        return gradient

    def constrain(self, weights: Weights) -> None:  # noqa: B027
        """Put the weights back on their constraints, in place, after a step."""

    def settle(self, weights: Weights) -> None:  # noqa: B027
        """Put weights into the form that is stored, in place, changing no output."""


def is_penalized(name: str) -> bool:
    """Tell whether alpha applies to the weight `name`: it does to all but biases."""
    return not name.endswith("bias")
