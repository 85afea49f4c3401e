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
from .._arrays import Array, Constant, Weights, log_softmax, namespace
from .augmentation import Augmentation
from .gated_softmax import Factored, GatedSoftmax, Unfactored
from .noise import Noise
from .protocol import Batch

_FILTERS = {"filters", "tensor"}
# Classes generalise best if they share filters, and differ in where they expect them.
_PACE = {
    "filters": 2.0,
    "tensor": 2.0,
    "class_factors": 0.3,
    "hidden_bias": 5.0,
    "region_offsets": 5.0,
}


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

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Start as a bank of sharp detectors, the same for every class.

        So few units are on that their sum over the positions is of ordinary size.
        """
        weights = super().initialize(rng)
        if self._shares_weights:
            weights["hidden_bias"] -= np.log(len(self.patches))
            for name in _FILTERS & weights.keys():
                weights[name] -= 0.7 * weights[name].mean(axis=-1, keepdims=True)
                weights[name] *= 2.5
            if "class_factors" in weights:
                weights["class_factors"][:] = 1
        return weights

    def step_size(self, name: str) -> float:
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
        blend = own - xp.exp(log_softmax(xp.where(own > 0, -xp.inf, scores)))
        return (blend[:, None] @ terms)[:, 0]

    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        offsets = np.zeros(self._offsets_shape)
        return {**self.patch_model._initial_tensor(rng), "region_offsets": offsets}

    def _project(self, weights: Weights, x: Array) -> tuple[Array, Array]:
        """Return the patches, a line each, and what the patch model makes of them."""
        patches = namespace(x).take(x, self._patches.like(x), axis=1)
        patches = patches.reshape(-1, self.patches.shape[1])
        return patches, self.patch_model._project(weights, patches)

    def _up_all(self, weights: Weights, projected: Array) -> Array:
        z = self.patch_model._up_all(weights, projected[1])
        z = z.reshape(-1, len(self.patches), self.n_classes, self.n_hidden)
        z = namespace(z).permute_dims(z, (0, 2, 1, 3))
        return z.reshape(z.shape[0], self.n_classes, -1)

    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        z = self.patch_model._up(weights, projected[1], self._by_patch(classes))
        return z.reshape(classes.shape[0], -1)

    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        n_rows, hidden = hidden.shape[0], hidden.reshape(-1, self.n_hidden)
        patches = self.patch_model._down(weights, hidden, self._by_patch(classes))
        columns = self._patches.like(hidden)
        return _ops.add_columns(patches.reshape(n_rows, -1), columns, len(self.inputs))

    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        positions = namespace(rows).arange(len(self.patches), device=rows.device)
        return self.patch_model._backward(
            weights,
            projected[0],
            projected[1],
            (rows[:, None] * len(self.patches) + positions).reshape(-1),
            self._by_patch(classes),
            d_z.reshape(-1, self.n_hidden),
        )

    def _by_patch(self, classes: Array) -> Array:
        shape = classes.shape[0], len(self.patches)
        return namespace(classes).broadcast_to(classes[:, None], shape).reshape(-1)

    def _bias_gradient(self, d_bias: Array) -> Weights:
        d_bias = d_bias.reshape(self.n_classes, -1, self.n_hidden)
        return {
            "hidden_bias": namespace(d_bias).sum(d_bias, axis=1),
            "region_offsets": self._members.like(d_bias) @ d_bias,
        }

    @property
    def _shares_weights(self) -> bool:
        """With a single position, the model is the plain one and trains as that."""
        return len(self.patches) > 1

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
