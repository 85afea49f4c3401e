"""The relational autoencoder (Memisevic, sections 2 and 3), on rows [x | y]."""

from dataclasses import dataclass

import numpy as np

from .._data.inputs import Inputs
from .._data.random import Noise
from .._utils.arrays import Array, Constant, Weights, namespace
from .autoencoder import Autoencoder
from .base import Batch
from .losses import Loss, SquaredError

_BIASES = "x_bias", "y_bias"
_N_MISMATCHES = 5


@dataclass(frozen=True)
class Relational(Autoencoder):
    """Reconstructs y from x and the mapping units, and if `symmetric` x from y too."""

    x_loss: Loss
    symmetric: bool

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the matrices."""
        return self.gating.shapes()

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Draw starting weights."""
        return {
            **self.gating.initialize(rng),
            "x_bias": self.x_loss.constant_drive(),
            "y_bias": self.y_loss.constant_drive(),
        }

    def split(self, rows: Array) -> tuple[Array, Array]:
        """Return x and y."""
        width = len(self.x_loss.inputs)
        return rows[:, :width], rows[:, width:]

    def transform(self, weights: Weights, rows: Array) -> Array:
        return self.gating.encode(weights, *self.split(rows))

    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        trace = self.gating.forward(weights, *self.split(rows))
        halves = [
            loss.mean(self.gating.drive(weights, trace, side) + weights[_BIASES[side]])
            for side, loss in enumerate([self.x_loss, self.y_loss])
        ]
        return namespace(rows).concat(halves, axis=1)

    def apply_mapping(self, weights: Weights, x: Array, hidden: Array) -> Array:
        """Return the y that the mapping units make of x."""
        responses = self.gating.respond(weights, x, 0)
        blend = self.gating.blend(weights, hidden)
        drive = self.gating.carry(weights, responses, blend, 1)
        return self.y_loss.mean(drive + weights["y_bias"])

    def relatedness(self, weights: Weights, rows: Array, references: Constant) -> Array:
        """Return the log of y's mean loss given a reference over its loss given x."""
        xp = namespace(rows)
        x, y = self.split(rows)
        others = references.like(rows)
        if isinstance(self.y_loss, SquaredError):
            x, others = (_level(a, self.x_loss.inputs) for a in (x, others))
            y = _level(y, self.y_loss.inputs)
        usual = sum(self._y_given(weights, other[None], y) for other in others)
        own = self._y_given(weights, x, y)
        return xp.log((usual / len(others) + 1e-6) / (own + 1e-6))

    def preference_for_true_pairs(self, weights: Weights, rows: Array) -> float:
        """Return how often a y is better predicted from its own x than another's."""
        xp = namespace(rows)
        x, y = self.split(rows)
        own, wins = self.imputation_loss(weights, rows), 0.0
        for lag in range(1, _N_MISMATCHES + 1):
            mismatched = xp.concat([xp.roll(x, lag, axis=0), y], axis=1)
            won = own < self.imputation_loss(weights, mismatched)
            wins += float(xp.mean(xp.astype(won, rows.dtype)))
        return wins / _N_MISMATCHES

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        """Return the loss of equation 6, or if `symmetric` of equation 9."""
        xp = namespace(batch.x)
        targets, losses = self.split(batch.x), (self.x_loss, self.y_loss)
        x = self.corruption(targets[0], self.x_loss.inputs, noise)
        y = self.corruption(targets[1], self.y_loss.inputs, noise)
        trace = self.gating.forward(weights, x, y)
        total, d_drives, gradient = 0.0, {}, {}
        for side in (0, 1) if self.symmetric else (1,):
            drive = self.gating.drive(weights, trace, side) + weights[_BIASES[side]]
            loss, d_drives[side] = losses[side].total(
                drive, targets[side], batch.weight
            )
            gradient[_BIASES[side]] = xp.sum(d_drives[side], axis=0)
            total += loss
        return total, gradient | self.gating.backward(weights, trace, d_drives)

    def _y_given(self, weights: Weights, x: Array, y: Array) -> Array:
        return self.y_loss.by_row(self._y_drive(weights, x, y), y)[0]

    def _y_drive(self, weights: Weights, x: Array, y: Array) -> Array:
        trace = self.gating.forward(weights, x, y)
        return self.gating.drive(weights, trace, 1) + weights["y_bias"]


def _level(images: Array, inputs: Inputs) -> Array:
    """Give every image zero mean and the training images' typical length."""
    if len(inputs) < 16:  # In so short a row, mean and length are much of the content.
        return images
    xp = namespace(images)
    images = images - xp.mean(images, axis=1, keepdims=True)
    lengths = xp.linalg.vector_norm(images, axis=1, keepdims=True)
    return images * (inputs.spread / (lengths + 1e-9))
