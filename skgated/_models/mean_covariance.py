"""The mean-covariance autoencoder (Memisevic, section 3.1).

Covariance units are the mapping units of a row paired with itself. Mean units are the
hidden layer of an ordinary tied autoencoder (equations 1 and 2). Their drives add up.
"""

from dataclasses import dataclass

import numpy as np

from .. import _ops
from .._data.random import Noise
from .._utils.arrays import Array, Weights, namespace
from .autoencoder import Autoencoder
from .base import Batch
from .gating import Trace


@dataclass(frozen=True)
class MeanCovariance(Autoencoder):
    """Reconstructs a row from two independently corrupted copies of it."""

    n_mean: int

    @property
    def row_size(self) -> int:
        return super().row_size + self.n_mean

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the matrices."""
        mean_shape = self.n_mean, len(self.y_loss.inputs)
        return {**self.gating.shapes(), "mean_filters": mean_shape}

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Draw starting weights."""
        size = 0.3 / self.y_loss.inputs.spread
        return {
            **self.gating.initialize(rng),
            "mean_filters": rng.normal(0, size, self.shapes()["mean_filters"]),
            "mean_bias": np.zeros(self.n_mean),
            "visible_bias": self.y_loss.constant_drive(),
        }

    def step_size(self, name: str) -> float:
        if name == "mean_filters":
            return 14 / self.y_loss.inputs.spread
        return super().step_size(name)

    def transform(self, weights: Weights, rows: Array) -> Array:
        units = self.gating.encode(weights, rows, rows), self._means(weights, rows)
        return namespace(rows).concat(units, axis=1)

    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        return self.y_loss.mean(self._forward(weights, rows, rows)[0])

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        """Return one direction of equation 9: with x = y, both have the same mean."""
        xp, inputs = namespace(batch.x), self.y_loss.inputs
        x, y = (self.corruption(batch.x, inputs, noise) for _ in range(2))
        drive, trace, means = self._forward(weights, x, y)
        loss, d_drive = self.y_loss.total(drive, batch.x, batch.weight)
        d_z = (d_drive @ weights["mean_filters"].T) * means * (1 - means)
        return loss, {
            **self.gating.backward(weights, trace, {1: d_drive}),
            "mean_filters": d_z.T @ y + means.T @ d_drive,
            "mean_bias": xp.sum(d_z, axis=0),
            "visible_bias": xp.sum(d_drive, axis=0),
        }

    def _means(self, weights: Weights, rows: Array) -> Array:
        return _ops.sigmoid(rows @ weights["mean_filters"].T + weights["mean_bias"])

    def _forward(
        self, weights: Weights, x: Array, y: Array
    ) -> tuple[Array, Trace, Array]:
        trace = self.gating.forward(weights, x, y)
        means = self._means(weights, y)
        drive = self.gating.drive(weights, trace, 1)
        drive += means @ weights["mean_filters"] + weights["visible_bias"]
        return drive, trace, means

    def _y_drive(self, weights: Weights, x: Array, y: Array) -> Array:
        return self._forward(weights, y, y)[0]
