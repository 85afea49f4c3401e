"""The gated softmax model on sparse rows, which touches only their columns' weights.

Centring would fill in the zeros, so `SparseEncoder` leaves out a constant row, called
the background. During training, W times the background is added to the hidden biases,
so the model is the same as on dense rows.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import sparse

from .._data.input_change import InputChange
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights
from .base import Parameter, SparseGradient
from .gated_softmax import GatedSoftmax
from .objectives import Supervised
from .tensors import Entries, WeightTensor

# The standard deviation of initial filter responses. At 0, interactions of columns are
# not found. At the dense model's value, the noise in rare columns is never unlearned.
_INITIAL_RESPONSE = 0.3


@dataclass(frozen=True)
class SparseLayer:
    """A `HiddenLayer` for CSR rows. Its filters are stored column by column."""

    tensor: WeightTensor

    @property
    def parameters(self) -> dict[str, Parameter]:
        parameters, name = self.tensor.parameters, self.tensor.filter_name
        return parameters | {name: replace(parameters[name], lazy=True)}

    @property
    def row_size(self) -> int:
        return self.tensor.row_size - len(self.tensor.inputs)

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Scale a column's filters by its spread, so an unused one has no effect."""
        name, inputs = self.tensor.filter_name, self.tensor.inputs
        used = np.flatnonzero(std := inputs.std)
        narrow = replace(self.tensor, inputs=inputs[used])
        weights = narrow.initialize(rng, _INITIAL_RESPONSE)
        filters = np.zeros(self.parameters[name].shape, np.float32, order="F")
        gains = std[used] * inputs.row_norm / (np.linalg.norm(std**2) + 1e-12)
        filters[..., used] = weights[name] * gains
        return weights | {name: filters}

    def project(self, weights: Weights, x: sparse.csr_array) -> Array:
        filters = weights[self.tensor.filter_name].T
        responses = x @ filters.reshape(len(filters), -1)
        return responses.reshape(-1, *filters.shape[1:])

    def to_all_classes(self, weights: Weights, projected: Array) -> Array:
        return self.tensor.forward_from_responses(weights, projected)

    def to_hidden(self, weights: Weights, projected: Array, classes: Array) -> Array:
        return self.to_all_classes(weights, projected)[np.arange(len(classes)), classes]

    def to_visible(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        return self.tensor.to_visible(weights, hidden, classes)

    def change_inputs(self, weights: Weights, change: InputChange) -> Weights:
        return self.tensor.change_inputs(weights, change)

    def hidden_bias(self, weights: Weights) -> Array:
        return weights["hidden_bias"]

    def backward(
        self, weights: Weights, x: Array, projected: Array, entries: Entries, d_z: Array
    ) -> Weights:
        tensor = self.tensor
        d_responses, gradient = tensor.backward_to_responses(
            weights, projected, entries, d_z
        )
        return gradient | {
            tensor.filter_name: SparseGradient(x, d_responses.reshape(x.shape[0], -1)),
            "hidden_bias": tensor.bias_gradient(entries, d_z),
        }


def for_sparse_rows(model: GatedSoftmax) -> GatedSoftmax:
    """Return the model that reads sparse rows."""
    return replace(model, layer=SparseLayer(model.layer.tensor))


def fold_in(model: GatedSoftmax, weights: Weights, row: sparse.csr_array) -> None:
    """Change the weights, so that they act as if `row` were added to every input."""
    layer, bias = cast(SparseLayer, model.layer), weights["hidden_bias"]
    name = layer.tensor.filter_name
    weights[name] = np.asfortranarray(weights[name])
    projected = layer.project(weights, row.astype(bias.dtype))
    weights["hidden_bias"] = bias + layer.to_all_classes(weights, projected)[0]


@dataclass(frozen=True, kw_only=True)
class SparseSupervised(Supervised):
    """The log loss of sparse rows. During training, the biases hold the background."""

    background: sparse.csr_array

    def prepare(self, weights: Weights) -> None:
        fold_in(self.model, weights, self.background)

    def canonicalize(self, weights: Weights) -> None:
        fold_in(self.model, weights, -self.background)

    def _corrupt(self, x: sparse.csr_array, stream: RandomStream) -> sparse.csr_array:
        """Mask the stored entries alone. The others are nearly at their mean."""
        if self.corruption.kind is None or self.corruption.level == 0:
            return x
        values = self.corruption.mask(x.data, stream.integers(x.data))
        masked = sparse.csr_array((values, x.indices, x.indptr), x.shape, copy=True)
        masked.eliminate_zeros()
        return masked
