"""K features of a gated softmax model, from which its class scores follow linearly.

A class's score is a sum over its K softplus units. Only differences between classes
matter, and C - 1 contrasts express those. Each feature is one contrast, summed over a
group of the units, so a contrast's features add up to its value. With two classes, a
feature is one unit's share of the log odds. With K < C - 1, K contrasts are kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _ops
from .._utils.arrays import Array, Constant, Weights, namespace
from .gated_softmax import GatedSoftmax

# At this size, scikit-learn's default logistic regression converges well within its
# 100 iterations, and its penalty still leaves it about as sure as the model.
_SCALE = 0.5


@dataclass(frozen=True)
class ClassFeatures:
    """The linear map from the C by K softplus units to the K features."""

    n_classes: int
    n_hidden: int

    @cached_property
    def contrasts(self) -> Constant:
        """Orthogonal contrasts as rows. They are cosines, so each reads all classes."""
        C = self.n_classes
        frequencies = np.arange(1, min(C, self.n_hidden + 1))[:, None]
        cosines = np.cos(np.pi * frequencies * (np.arange(C) + 0.5) / C)
        return Constant(-_SCALE * (2 / C) ** 0.5 * cosines)

    @cached_property
    def destinations(self) -> Constant:
        """The feature that each contrast of each unit goes to, as a flat array."""
        n_contrasts, units = len(self.contrasts.values), np.arange(self.n_hidden)
        own = (units[first::n_contrasts] for first in range(n_contrasts))
        return Constant(np.concatenate([np.resize(f, self.n_hidden) for f in own]))

    def __call__(self, model: GatedSoftmax, weights: Weights, projected: Any) -> Array:
        """Return the features of projected rows, before they are centred."""
        z = model.layer.to_all_classes(weights, projected) + weights["hidden_bias"]
        return self._of_units(z)

    def at_typical_row(self, weights: Weights) -> Array:
        """Return the features where every input has its mean, which is zero."""
        return self._of_units(weights["hidden_bias"][None])

    def _of_units(self, z: Array) -> Array:
        xp = namespace(z)
        softplus = xp.clip(z, min=0) + xp.log1p(xp.exp(-xp.abs(z)))
        terms = xp.reshape(self.contrasts.like(z) @ softplus, (z.shape[0], -1))
        return _ops.add_columns(terms, self.destinations.like(z), self.n_hidden)
