"""The convolutional gated softmax model, which is not in the papers.

Each of P patch positions has K binary hidden units of its own, and all positions share
one tensor W. That is a gated softmax model with P K units whose weights are tied, so
the units still sum out exactly:

    a[c] = class_bias[c] + sum_p sum_k softplus(z[c, p, k])
    z[c, p, k] = (1 + gains[c, p, k]) u[c, p, k] + offsets[c, p, k]
    u[c, p, k] = hidden_bias[c, k] + W[c, k] patch[p]

A position's gains and offsets are interpolated between the regions around it. To first
order, an offset weighs whether a unit is on, and a gain weighs how strongly.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _ops
from .._data.input_change import InputChange
from .._utils.arrays import (
    Array,
    Constant,
    Weights,
    log_softmax,
    namespace,
    one_hot,
    row_major,
)
from .base import Parameter
from .tensors import Entries, WeightTensor

_BY_REGION = "region_offsets", "region_gains"
# Multiples of the plain model's learning rates. The model generalises best if classes
# share filters, and differ in where they expect them. A class's factors and biases move
# its score at all positions at once, and add noise to the filters' gradient, so they
# get low rates.
_RATES = {"filters": 2.0, "tensor": 2.0, "class_factors": 0.003, "hidden_bias": 0.03}
# Gains and offsets get 4 / sqrt(K), as the steps of all K units add up in a score.
_REGION_RATE = 4
# Initial filters lose most of their mean, since a patch's brightness would dominate
# their responses, and are enlarged to make up for that. Both numbers are tuned.
_INITIAL_CENTRING = 0.7
_INITIAL_GAIN = 1.25


class _Projected(NamedTuple):
    """The results of the forward pass that the backward pass needs."""

    patches: Array  # (n P, values)
    responses: Array  # (n P, F)
    matrices: Array  # (C, K, F)
    products: Array  # W x, (n, C, P K)
    gains: Array  # (C, P K)


@dataclass(frozen=True)
class ConvolutionalLayer:
    """A `HiddenLayer` that applies `tensor` at every position.

    `pixel_columns` holds the index of each input, in the shape of an image. `patches`
    of shape (P, values) lists the inputs of each patch, and `regions` of shape (P, R)
    gives each region's weight at a position. There are P K hidden units. `rate_scale`
    multiplies the learning rates of all its weights.
    """

    tensor: WeightTensor
    pixel_columns: np.ndarray
    patches: np.ndarray
    regions: np.ndarray
    rate_scale: float = 1.0

    @property
    def shares_weights(self) -> bool:
        """False for a single position, where the model trains as the plain one."""
        return len(self.patches) > 1

    @property
    def parameters(self) -> dict[str, Parameter]:
        rates = _RATES if self.shares_weights else {}
        shape = self.tensor.n_classes, self.regions.shape[1], self.tensor.n_hidden
        by_region = Parameter(
            shape, rate_scale=_REGION_RATE / self.tensor.n_hidden**0.5
        )
        parameters = dict.fromkeys(_BY_REGION, by_region) | self.tensor.parameters
        return {
            name: replace(
                p, rate_scale=self.rate_scale * rates.get(name, 1.0) * p.rate_scale
            )
            for name, p in parameters.items()
        }

    @property
    def row_size(self) -> int:
        return self.pixel_columns.size + len(self.patches) * self.tensor.row_size

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Start as a bank of detectors, the same for every class."""
        weights = self.tensor.initialize(rng)
        hidden_bias = weights.pop("hidden_bias")
        if self.shares_weights:
            # Lower the biases until a unit's sum over a region is of the order of 1.
            n_positions, n_regions = self.regions.shape
            hidden_bias -= 1 + np.log(n_positions / n_regions)
            filters = weights[self.tensor.filter_name]
            filters -= _INITIAL_CENTRING * filters.mean(axis=-1, keepdims=True)
            filters *= _INITIAL_GAIN
            if "class_factors" in weights:
                weights["class_factors"][:] = 1
        zeros = {name: np.zeros(self.parameters[name].shape) for name in _BY_REGION}
        return {**weights, **zeros, "hidden_bias": hidden_bias}

    def change_inputs(self, weights: Weights, change: InputChange) -> Weights:
        return self.tensor.change_inputs(weights, change.mean_over(self.patches))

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
        z = self.to_all_classes(weights, self.project(weights, x))
        bias = self.hidden_bias(weights).reshape(-1, self.tensor.n_hidden)
        terms = _ops.softplus_sum(z.reshape(n_rows, -1, self.tensor.n_hidden), bias)[0]
        terms = terms.reshape(n_rows, self.tensor.n_classes, -1)
        own = one_hot(classes, self.tensor.n_classes, terms.dtype)
        scores = xp.sum(terms, axis=2) + weights["class_bias"]
        contrast = own - xp.exp(log_softmax(xp.where(own > 0, -xp.inf, scores)))
        return (contrast[:, None] @ terms)[:, 0]

    def project(self, weights: Weights, x: Array) -> _Projected:
        patches = namespace(x).take(x, self._patches.like(x), axis=1)
        patches = patches.reshape(-1, self.patches.shape[1])
        responses = self.tensor.project(weights, patches)
        matrices = self.tensor.class_matrices(weights)
        operand = matrices.mT
        if operand.shape[1] <= len(self.patches):
            # BLAS's kernels for small matrices want both operands stored row by row,
            # and this copy is no larger than one row's products.
            operand = row_major(operand)
        # A product for each row and class leaves nothing to transpose afterwards.
        products = self._by_row(responses)[:, None] @ operand
        products = products.reshape(x.shape[0], self.tensor.n_classes, -1)
        return _Projected(patches, responses, matrices, products, self.gains(weights))

    def to_all_classes(self, weights: Weights, projected: _Projected) -> Array:
        if self.shares_weights:
            return projected.products * projected.gains
        return projected.products

    def to_hidden(
        self, weights: Weights, projected: _Projected, classes: Array
    ) -> Array:
        rows = namespace(classes).arange(classes.shape[0], device=classes.device)
        return projected.products[rows, classes] * projected.gains[classes]

    def to_visible(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        hidden = hidden * self.gains(weights)[classes]
        n_rows, hidden = hidden.shape[0], hidden.reshape(-1, self.tensor.n_hidden)
        patches = self.tensor.to_visible(weights, hidden, self._by_patch(classes))
        columns = self._patches.like(hidden)
        return _ops.add_columns(
            patches.reshape(n_rows, -1), columns, self.pixel_columns.size
        )

    def backward(
        self,
        weights: Weights,
        x: Array,
        projected: _Projected,
        entries: Entries,
        d_z: Array,
    ) -> Weights:
        if not self.shares_weights:
            gradient = {"hidden_bias": self.tensor.bias_gradient(entries, d_z)}
            return gradient | self._tensor_gradient(weights, projected, entries, d_z)
        d_z, *by_position = _ops.split_gain_gradient(
            d_z, projected.products, projected.gains, *entries
        )
        d_gains, d_bias = map(self._by_region, by_position)
        d_hidden_bias = namespace(x).sum(d_bias * (1 + weights["region_gains"]), axis=1)
        return self._tensor_gradient(weights, projected, entries, d_z) | {
            "hidden_bias": d_hidden_bias,
            "region_gains": d_gains + d_bias * weights["hidden_bias"][:, None],
            "region_offsets": d_bias,
        }

    def _tensor_gradient(
        self, weights: Weights, projected: _Projected, entries: Entries, d_z: Array
    ) -> Weights:
        patches, responses, matrices, products, _ = projected
        n_rows, n_classes, _ = products.shape
        d_z = d_z.reshape(-1, len(self.patches), self.tensor.n_hidden)
        d_matrices = _ops.outer_by_class(
            d_z, self._by_row(responses), *entries, n_classes
        )

        def d_filters() -> Array:
            sums = _ops.add_products_by_row(d_z, matrices, *entries, n_rows)
            return sums.reshape(responses.shape).T @ patches

        return self.tensor.backward_from_matrices(weights, d_matrices, d_filters)

    def _by_row(self, values: Array) -> Array:
        return values.reshape(-1, len(self.patches), values.shape[1])

    def _by_patch(self, classes: Array) -> Array:
        shape = classes.shape[0], len(self.patches)
        return namespace(classes).broadcast_to(classes[:, None], shape).reshape(-1)

    def _by_position(self, values: Array) -> Array:
        """Interpolate values of shape (C, R, K) to the positions, (C, P K)."""
        return (self._regions.like(values) @ values).reshape(self.tensor.n_classes, -1)

    def _by_region(self, gradient: Array) -> Array:
        """Pass a gradient back through `_by_position`."""
        gradient = gradient.reshape(self.tensor.n_classes, -1, self.tensor.n_hidden)
        return self._regions.like(gradient).T @ gradient

    @cached_property
    def _patches(self) -> Constant:
        return Constant(self.patches.ravel())

    @cached_property
    def _regions(self) -> Constant:
        return Constant(self.regions)
