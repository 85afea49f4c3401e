"""The convolutional gated softmax model, which is not in the papers.

Each of P patch positions has K binary hidden units of its own, and all positions share
one tensor W. That is a gated softmax model with P K units whose weights are tied, so
the units still sum out exactly:

    a[c] = class_bias[c] + sum_p sum_k softplus(z[c, p, k])
    z[c, p, k] = (1 + gains[c, p, k]) u[c, p, k] + offsets[c, p, k]
    u[c, p, k] = hidden_bias[c, k] + W[c, k] patch[p]

A position's gains and offsets are blends of those of the regions around it. To first
order, an offset weighs whether a unit is on, and a gain weighs how strongly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _ops
from .._data.augmentation import Augmentation
from .._data.random import Noise
from .._utils.arrays import Array, Constant, Weights, log_softmax, namespace, row_major
from .base import Batch
from .gated_softmax import Factored, GatedSoftmax, Unfactored

_FILTERS = {"filters", "tensor"}
_BY_REGION = "region_offsets", "region_gains"
# Classes generalise best if they share filters, and differ in where they expect them.
# A class's factors and biases move its score at all positions at once, and their noise
# reaches the filters' gradient, so they go very slowly.
_PACE = {
    "filters": 2.0,
    "tensor": 2.0,
    "class_factors": 0.003,
    "hidden_bias": 0.03,
}


class _Projected(NamedTuple):
    """What the backward pass needs of the forward one."""

    patches: Array  # A line each, as are their filter responses.
    responses: Array
    matrices: Array
    products: Array  # W x, of shape (n, C, P K).
    gains: Array


@dataclass(frozen=True)
class Convolutional(GatedSoftmax):
    """Applies `patch_model`, which holds W in either form, at every position.

    `patches` of shape (P, values) lists the columns of each patch, and `regions` of
    shape (P, R) gives each region's share in a position. `n_hidden` is K, while hidden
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
        by_region = dict.fromkeys(_BY_REGION, self._region_shape)
        return self.patch_model.shapes() | by_region

    def tensor(self, weights: Weights) -> Array:
        return self.patch_model.tensor(weights)

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Start as a bank of detectors, the same for every class.

        So few units are on that their sum over a region is of ordinary size.
        """
        weights = super().initialize(rng)
        if self._shares_weights:
            n_positions, n_regions = self.regions.shape
            weights["hidden_bias"] -= 1 + np.log(n_positions / n_regions)
            for name in _FILTERS & weights.keys():
                weights[name] -= 0.7 * weights[name].mean(axis=-1, keepdims=True)
                weights[name] *= 1.25
            if "class_factors" in weights:
                weights["class_factors"][:] = 1
        return weights

    def step_size(self, name: str) -> float:
        if name in _BY_REGION:  # The steps of all units add up in a class's score.
            return 4 / self.n_hidden**0.5
        pace = _PACE.get(name, 1.0) if self._shares_weights else 1.0
        return pace * self.patch_model.step_size(name)

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        """Damp a filter's mean: a patch's brightness drowns out its pattern."""
        if name not in _FILTERS or not self._shares_weights:
            return gradient
        whole = gradient + decay * weight
        return gradient - 0.9 * namespace(whole).mean(whole, axis=-1, keepdims=True)

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        moved = batch._replace(x=self.augmentation(batch.x, noise))
        return super().loss_and_gradient(weights, moved, noise, progress)

    def hidden_bias(self, weights: Weights) -> Array:
        scaled = weights["hidden_bias"][:, None] * (1 + weights["region_gains"])
        return self._by_position(scaled + weights["region_offsets"])

    def gains(self, weights: Weights) -> Array:
        """Return what W x is multiplied by in every hidden unit, of shape (C, P K)."""
        return self._by_position(1 + weights["region_gains"])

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
        blend = own - xp.exp(log_softmax(xp.where(own > 0, -xp.inf, scores)))
        return (blend[:, None] @ terms)[:, 0]

    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        by_region = {name: np.zeros(self._region_shape) for name in _BY_REGION}
        return self.patch_model._initial_tensor(rng) | by_region

    def _project(self, weights: Weights, x: Array) -> _Projected:
        patches = namespace(x).take(x, self._patches.like(x), axis=1)
        patches = patches.reshape(-1, self.patches.shape[1])
        responses = self.patch_model._project(weights, patches)
        matrices = self.patch_model.class_matrices(weights)
        operand = matrices.mT
        if operand.shape[1] <= len(self.patches):
            # BLAS's kernels for small matrices want both operands stored row by row,
            # and this copy is no larger than one row's products.
            operand = row_major(operand)
        # A product for each row and class leaves nothing to transpose afterwards.
        products = self._by_row(responses)[:, None] @ operand
        products = products.reshape(x.shape[0], self.n_classes, -1)
        return _Projected(patches, responses, matrices, products, self.gains(weights))

    def _up_all(self, weights: Weights, projected: Array) -> Array:
        if self._shares_weights:
            return projected.products * projected.gains
        return projected.products

    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        rows = namespace(classes).arange(classes.shape[0], device=classes.device)
        return projected.products[rows, classes] * projected.gains[classes]

    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        hidden = hidden * self.gains(weights)[classes]
        n_rows, hidden = hidden.shape[0], hidden.reshape(-1, self.n_hidden)
        patches = self.patch_model._down(weights, hidden, self._by_patch(classes))
        columns = self._patches.like(hidden)
        return _ops.add_columns(patches.reshape(n_rows, -1), columns, len(self.inputs))

    def _pair_shares(
        self, d_score: Array, labels: Array, rows: Array, classes: Array
    ) -> Array:
        """Charge what is left out of a row to its label, so that its shares sum to 0.

        The classes' units are nearly alike, so a row's pairs nearly cancel. Unbalanced,
        a tiny remainder of one sign would rival the true gradient.
        """
        xp = namespace(d_score)
        kept = xp.zeros_like(d_score)
        kept[rows, classes] = d_score[rows, classes]
        kept -= self._one_hot(labels, kept.dtype) * xp.sum(kept, axis=1, keepdims=True)
        return kept[rows, classes]

    def _pair_gradient(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        if not self._shares_weights:
            return super()._pair_gradient(weights, x, projected, rows, classes, d_z)
        d_z, *by_position = _ops.split_gain_gradient(
            d_z, projected.products, projected.gains, rows, classes
        )
        d_gains, d_bias = map(self._by_region, by_position)
        d_hidden_bias = namespace(x).sum(d_bias * (1 + weights["region_gains"]), axis=1)
        return {
            **self._backward(weights, x, projected, rows, classes, d_z),
            "hidden_bias": d_hidden_bias,
            "region_gains": d_gains + d_bias * weights["hidden_bias"][:, None],
            "region_offsets": d_bias,
        }

    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        patches, responses, matrices, *_ = projected
        d_z = d_z.reshape(-1, len(self.patches), self.n_hidden)
        d_matrices = _ops.outer_by_class(
            d_z, self._by_row(responses), rows, classes, self.n_classes
        )

        def d_responses() -> Array:
            sums = _ops.add_products_by_row(d_z, matrices, rows, classes, x.shape[0])
            return sums.reshape(responses.shape)

        return self.patch_model.backward_from_matrices(
            weights, patches, d_matrices, d_responses
        )

    def _by_row(self, lines: Array) -> Array:
        return lines.reshape(-1, len(self.patches), lines.shape[1])

    def _by_patch(self, classes: Array) -> Array:
        shape = classes.shape[0], len(self.patches)
        return namespace(classes).broadcast_to(classes[:, None], shape).reshape(-1)

    def _by_position(self, values: Array) -> Array:
        """Blend values of shape (C, R, K) into those of the positions, (C, P K)."""
        return (self._regions.like(values) @ values).reshape(self.n_classes, -1)

    def _by_region(self, gradient: Array) -> Array:
        """Pass a gradient back through `_by_position`."""
        gradient = gradient.reshape(self.n_classes, -1, self.n_hidden)
        return self._regions.like(gradient).T @ gradient

    @property
    def _shares_weights(self) -> bool:
        """With a single position, the model is the plain one and trains as that."""
        return len(self.patches) > 1

    @property
    def _region_shape(self) -> tuple[int, ...]:
        return self.n_classes, self.regions.shape[1], self.n_hidden

    @cached_property
    def _patches(self) -> Constant:
        return Constant(self.patches.ravel())

    @cached_property
    def _regions(self) -> Constant:
        return Constant(self.regions)
