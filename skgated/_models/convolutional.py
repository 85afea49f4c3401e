"""The convolutional gated softmax model, which is not in the papers.

Each of P patch positions has K binary hidden units of its own, and all positions share
one tensor W. That is a gated softmax model with P K units whose weights are tied, so
the units still sum out exactly:

    a[c] = class_bias[c] + sum_p sum_k softplus(z[c, p, k])
    z[c, p, k] = hidden_bias[c, k] + region_offsets[c, region(p), k] + W[c, k] patch[p]
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import _ops
from .._arrays import Array, Constant, Weights, namespace
from .augmentation import Augmentation
from .gated_softmax import Factored, GatedSoftmax, Unfactored
from .noise import Noise
from .protocol import Batch


@dataclass(frozen=True)
class Convolutional(GatedSoftmax):
    """Applies `patch_model`, which holds W in either form, at every position.

    `patches` of shape (P, values) lists the columns of each patch, and `regions` of
    shape (P,) numbers each position's region from 0. `n_hidden` is K, while hidden
    values have P K columns.
    """

    patch_model: Factored | Unfactored
    patches: Array
    regions: Array
    augmentation: Augmentation

    @property
    def row_size(self) -> int:
        return len(self.inputs) + len(self.patches) * self.patch_model.row_size

    @property
    def tensor_shape(self) -> tuple[int, int, int]:
        return self.patch_model.tensor_shape

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {**self.patch_model.shapes(), "region_offsets": self._offsets_shape}

    def tensor(self, weights: Weights) -> Array:
        return self.patch_model.tensor(weights)

    def step_size(self, name: str) -> float:
        return self.patch_model.step_size(name)

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Start with so few units on that their sum is of ordinary size."""
        weights = super().initialize(rng)
        weights["hidden_bias"] -= np.log(len(self.patches))
        return weights

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        moved = batch._replace(x=self.augmentation(batch.x, noise))
        return super().loss_and_gradient(weights, moved, noise, progress)

    def hidden_bias(self, weights: Weights) -> Array:
        by_region = weights["hidden_bias"][:, None] + weights["region_offsets"]
        return by_region[:, self._regions.like(by_region)].reshape(self.n_classes, -1)

    def evidence(self, weights: Weights, x: Array, classes: Array) -> Array:
        """Return how much each position favours a row's class, of shape (n, P).

        It is the position's term of the class's score, less that of the other classes,
        which are weighed by how probable they are among themselves.
        """
        xp, n_rows = namespace(x), x.shape[0]
        z = self._up_all(weights, self._project(weights, x))
        bias = self.hidden_bias(weights).reshape(-1, self.n_hidden)
        terms = _ops.softplus_sum(z.reshape(n_rows, -1, self.n_hidden), bias)[0]
        terms = terms.reshape(n_rows, self.n_classes, -1)
        own = self._one_hot(classes, terms.dtype)
        scores = xp.sum(terms, axis=2) + weights["class_bias"]
        scores = xp.where(own > 0, -xp.inf, scores)
        rivals = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
        blend = own - rivals / xp.sum(rivals, axis=1, keepdims=True)
        return (blend[:, None] @ terms)[:, 0]

    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        offsets = np.zeros(self._offsets_shape)
        return {**self.patch_model._initial_tensor(rng), "region_offsets": offsets}

    def _project(self, weights: Weights, x: Array) -> Array:
        patches = namespace(x).take(x, self._patches.like(x), axis=1)
        return patches.reshape(x.shape[0], *self.patches.shape)

    def _up_all(self, weights: Weights, projected: Array) -> Array:
        z = projected[:, None] @ self.tensor(weights).mT
        return z.reshape(projected.shape[0], self.n_classes, -1)

    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        z = _ops.product_by_class(projected, self.tensor(weights).mT, classes)
        return z.reshape(projected.shape[0], -1)

    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        xp, n_rows = namespace(hidden), hidden.shape[0]
        hidden = hidden.reshape(n_rows, -1, self.n_hidden)
        patches = _ops.product_by_class(hidden, self.tensor(weights), classes)
        columns = self._patches.like(hidden).reshape(self.patches.shape)
        shape = n_rows, len(self.inputs)
        x = xp.zeros(shape, dtype=hidden.dtype, device=hidden.device)
        for i in range(columns.shape[1]):  # No two patches have value i in one column.
            x[:, columns[:, i]] += patches[:, :, i]
        return x

    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        d_z = d_z.reshape(-1, len(self.patches), self.n_hidden)
        d_tensor = _ops.outer_by_class(d_z, projected, rows, classes, self.n_classes)
        return self.patch_model.spread_gradient(weights, d_tensor)

    def _bias_gradient(self, d_bias: Array) -> Weights:
        d_bias = d_bias.reshape(self.n_classes, -1, self.n_hidden)
        return {
            "hidden_bias": namespace(d_bias).sum(d_bias, axis=1),
            "region_offsets": self._members.like(d_bias) @ d_bias,
        }

    @property
    def _offsets_shape(self) -> tuple[int, ...]:
        return self.n_classes, int(self.regions.max()) + 1, self.n_hidden

    @cached_property
    def _patches(self) -> Constant:
        return Constant(self.patches.ravel())

    @cached_property
    def _regions(self) -> Constant:
        return Constant(self.regions)

    @cached_property
    def _members(self) -> Constant:
        """Ones where a region has a position. A lone region needs no offsets."""
        n_regions = self._offsets_shape[1]
        return Constant(np.eye(n_regions)[self.regions].T * (n_regions > 1))
