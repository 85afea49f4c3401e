"""What the two gated autoencoders share around their three-way core."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from .._data.random import Corruption
from .._utils.arrays import Array, Weights, namespace
from .base import Objective
from .gating import Gating
from .losses import Loss

_N_FOLDS = 4


@dataclass(frozen=True)
class Autoencoder(Objective):
    """A denoising autoencoder whose last `len(y_loss.inputs)` columns are scored."""

    gating: Gating
    y_loss: Loss
    corruption: Corruption
    clipped: bool = field(default=False, kw_only=True)

    @abstractmethod
    def transform(self, weights: Weights, rows: Array) -> Array:
        """Return the hidden units of clean rows."""

    @abstractmethod
    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        """Return the reconstruction of clean rows."""

    @abstractmethod
    def _y_drive(self, weights: Weights, x: Array, y: Array) -> Array:
        """Return the drive for the scored columns y, given the other columns x."""

    @property
    def row_size(self) -> int:
        gating = self.gating
        n_features = len(gating.x_inputs) + len(gating.y_inputs)
        return n_features + gating.n_hidden + 3 * gating.n_products

    def step_size(self, name: str) -> float:
        return self.gating.step_size(name)

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        """Bound the gradient if `clipped`: it grows as a high power of a row's size."""
        if not self.clipped:
            return gradient
        xp = namespace(gradient)
        excess = xp.linalg.vector_norm(gradient) / self.y_loss.inputs.spread
        return gradient / xp.clip(excess, min=1)

    def settle(self, weights: Weights) -> None:
        self.gating.reflect(weights)

    def constrain(self, weights: Weights) -> None:
        self.gating.constrain(weights)

    def imputation_loss(self, weights: Weights, rows: Array) -> Array:
        """Return each row's loss when every scored column is predicted unseen.

        The columns fall into four fixed folds, which are masked in turn. Copying the
        input earns nothing, and no setting changes the task.
        """
        xp, width = namespace(rows), len(self.y_loss.inputs)
        x, y = rows[:, :-width], rows[:, -width:]
        # The legacy generator's stream is frozen, and so are the folds.
        folds = np.random.RandomState(0).permutation(width) % _N_FOLDS
        folds, drive = xp.asarray(folds, device=y.device), xp.zeros_like(y)
        for fold in range(min(_N_FOLDS, width)):
            masked = xp.where(folds == fold, 0.0, y / (1 - 1 / _N_FOLDS))
            drive = xp.where(folds == fold, self._y_drive(weights, x, masked), drive)
        return self.y_loss.by_row(drive, y)[0]
