"""What the two gated autoencoders share around their three-way core."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace
from .base import Model
from .gating import Gating
from .losses import ReconstructionLoss

# Scoring masks a quarter of the inputs at a time, which costs four forward passes.
_N_FOLDS = 4


@dataclass(frozen=True)
class Autoencoder(Model, ABC):
    """A network over two images, x (side 0) and y (side 1), with a loss for each."""

    inputs: InputStats
    gating: Gating
    losses: tuple[ReconstructionLoss, ReconstructionLoss]

    @property
    def row_size(self) -> int:
        gating = self.gating
        n_inputs = len(gating.x_inputs) + len(gating.y_inputs)
        return n_inputs + gating.n_hidden + 3 * gating.n_products

    @abstractmethod
    def initialize(
        self, rng: np.random.Generator, topography: int | None = None
    ) -> Weights:
        """Draw initial weights. A `topography` of 1 is a ring, and 2 a torus."""

    @abstractmethod
    def split(self, rows: Array) -> tuple[Array, Array]:
        """Return x and y."""

    @abstractmethod
    def forward(self, weights: Weights, x: Array, y: Array) -> Any:
        """Run the encoder, and return what `decode` and `backward` need."""

    @abstractmethod
    def decode(self, weights: Weights, trace: Any, side: int) -> Array:
        """Return the output for one side, before its activation function."""

    @abstractmethod
    def backward(
        self, weights: Weights, trace: Any, d_outputs: dict[int, Array]
    ) -> Weights:
        """Turn the gradients of the outputs, by side, into those of the weights."""

    @abstractmethod
    def transform(self, weights: Weights, rows: Array) -> Array:
        """Return the hidden units of clean rows."""

    @abstractmethod
    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        """Return the reconstruction of clean rows."""

    def fill_missing(self, rows: Array) -> tuple[Array, Array | None]:
        """Return rows with zeros for NaN, and the entries that count; None if all."""
        return rows, None

    def predict_y(self, weights: Weights, x: Array, y: Array) -> Array:
        """Return the output for y."""
        return self.decode(weights, self.forward(weights, x, y), 1)

    def predict_masked(self, weights: Weights, rows: Array) -> Array:
        """Return the output for each input of y while it is masked. Rows have no NaN.

        The user's columns fall into fixed folds, which are masked in turn. Copying the
        input earns nothing, and no training setting changes the task.
        """
        xp, (x, y), loss = namespace(rows), self.split(rows), self.losses[1]
        # The legacy generator's stream is frozen, and so are the folds.
        order = np.random.RandomState(0).permutation(loss.inputs.n_columns)
        folds = loss.inputs.by_input(order[None] % _N_FOLDS)
        folds, output = xp.asarray(folds, device=y.device), xp.zeros_like(y)
        for fold in range(min(_N_FOLDS, len(order))):
            masked = xp.where(folds == fold, 0.0, y / (1 - 1 / _N_FOLDS))
            predicted = self.predict_y(weights, masked if x is y else x, masked)
            output = xp.where(folds == fold, predicted, output)
        return output

    def imputation_loss(self, weights: Weights, rows: Array) -> Array:
        """Return each row's loss of `predict_masked`."""
        rows, observed = self.fill_missing(rows)
        xp, y, loss = namespace(rows), self.split(rows)[1], self.losses[1]
        output = self.predict_masked(weights, rows)
        if observed is None:
            return loss.by_row(output, y)[0]
        # Scale up to a whole row. One without any value has the constant's loss.
        usual = xp.asarray(loss.constant_losses(), dtype=y.dtype, device=y.device)
        whole, part = xp.sum(usual), xp.astype(observed, y.dtype) @ usual
        losses = loss.by_row(*loss.ignore(output, y, observed))[0]
        return xp.where(part > 0, losses * whole / xp.where(part > 0, part, 1.0), whole)
