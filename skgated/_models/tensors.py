"""The three-way weights W[c, k, i] of a gated softmax model, in full or factored.

With a bias, either is the model's hidden layer: ``z[c, k] = bias[c, k] + W[c, k] x``.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from .. import _ops
from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace
from .base import Model, Parameter, bias

# Initial filter responses have this standard deviation, and biases that mean. Both must
# reach the bend of the softplus: with small ones, the model stays linear.
_INITIAL_RESPONSE = 1.5
_INITIAL_BIAS = -1
# Adam moves every weight by about the learning rate, so a weight's rate is scaled to
# its size: 1 / row_norm for filters, 1 / sqrt(F) for hidden factors. These are tuned.
_FILTER_RATE = 7
_TENSOR_RATE = 2
_HIDDEN_FACTOR_RATE = 2


class Entries(NamedTuple):
    """Index arrays of row-class entries. Their hidden values come one row an entry."""

    rows: Array
    classes: Array


class HiddenLayer(Model, Protocol):
    """The linear map from inputs to the H pre-activations of each class."""

    @property
    def tensor(self) -> "WeightTensor":
        """The three-way weights."""

    def project(self, weights: Weights, x: Array) -> Any:
        """Do the work on the rows that all classes share."""

    def to_all_classes(self, weights: Weights, projected: Any) -> Array:
        """Return z without its bias for every class, of shape (n, C, H)."""

    def to_hidden(self, weights: Weights, projected: Any, classes: Array) -> Array:
        """Return z without its bias for one class a row, of shape (n, H)."""

    def to_visible(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        """Apply the transposed map for one class a row, giving the shape (n, d)."""

    def change_inputs(self, weights: Weights, change: InputChange) -> Weights:
        """Return the filters and biases that give the same z from new inputs."""

    def hidden_bias(self, weights: Weights) -> Array:
        """Return the bias of z, of shape (C, H)."""

    def backward(
        self, weights: Weights, x: Array, projected: Any, entries: Entries, d_z: Array
    ) -> Weights:
        """Turn the gradients of some entries' z into those of the layer's weights."""


@dataclass(frozen=True)
class WeightTensor(HiddenLayer):
    """What the two forms of W share. `class_rate` scales the class factors' steps."""

    inputs: InputStats
    n_classes: int
    n_hidden: int
    class_rate: float = field(default=1.0, kw_only=True)
    filter_name: ClassVar[str]  # The array whose last axis runs over the inputs.

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of W."""
        return self.n_classes, self.n_hidden, len(self.inputs)

    @property
    def tensor(self) -> "WeightTensor":
        """W itself: a plain hidden layer holds nothing else."""
        return self

    @abstractmethod
    def expand(self, weights: Weights) -> Array:
        """Return W as one array, of shape (C, K, d)."""

    @abstractmethod
    def class_matrices(self, weights: Weights) -> Array:
        """Return, for each class, the matrix that turns a projected row into W x."""

    @abstractmethod
    def backward_from_matrices(
        self, weights: Weights, d_matrices: Array, d_filters: Callable[[], Array]
    ) -> Weights:
        """Finish a backward pass, given the gradients of those and of any filters."""

    @abstractmethod
    def forward_from_responses(self, weights: Weights, responses: Array) -> Array:
        """Return W x for every class, given x times the transposed filter array."""

    @abstractmethod
    def backward_to_responses(
        self, weights: Weights, responses: Array, entries: Entries, d_z: Array
    ) -> tuple[Array, Weights]:
        """Return the gradient of those responses, and of the other arrays of W."""

    @abstractmethod
    def _initial_arrays(self, rng: np.random.Generator, std: float) -> Weights: ...

    @abstractmethod
    def _array_gradients(
        self, weights: Weights, x: Array, projected: Array, entries: Entries, d_z: Array
    ) -> Weights: ...

    def initialize(
        self, rng: np.random.Generator, response: float = _INITIAL_RESPONSE
    ) -> Weights:
        """Give all classes nearly the same hidden units, and so equal scores."""
        shared = rng.normal(_INITIAL_BIAS, 1, self.n_hidden)
        hidden_bias = np.tile(shared, (self.n_classes, 1))
        arrays = self._initial_arrays(rng, response / self.inputs.row_norm)
        return {**arrays, "hidden_bias": hidden_bias}

    def change_inputs(self, weights: Weights, change: InputChange) -> Weights:
        shift = self.to_all_classes(weights, self.project(weights, change.shift[None]))
        return {
            self.filter_name: change.filters(weights[self.filter_name]),
            "hidden_bias": weights["hidden_bias"] + shift[0],
        }

    def hidden_bias(self, weights: Weights) -> Array:
        return weights["hidden_bias"]

    def backward(
        self, weights: Weights, x: Array, projected: Array, entries: Entries, d_z: Array
    ) -> Weights:
        gradient = self._array_gradients(weights, x, projected, entries, d_z)
        return gradient | {"hidden_bias": self.bias_gradient(entries, d_z)}

    def bias_gradient(self, entries: Entries, d_z: Array) -> Array:
        """Sum the entries' gradients by class."""
        return _ops.add_rows(d_z, entries.classes, self.n_classes)


@dataclass(frozen=True)
class FullTensor(WeightTensor):
    """W is stored whole (equation 6)."""

    filter_name = "tensor"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            "tensor": Parameter(
                self.shape, rate_scale=_TENSOR_RATE / self.inputs.row_norm
            ),
            "hidden_bias": bias(self.n_classes, self.n_hidden),
        }

    @property
    def row_size(self) -> int:
        return len(self.inputs) + self.n_classes * self.n_hidden

    def expand(self, weights: Weights) -> Array:
        return namespace(weights["tensor"]).asarray(weights["tensor"], copy=True)

    def project(self, weights: Weights, x: Array) -> Array:
        return x

    def to_all_classes(self, weights: Weights, projected: Array) -> Array:
        z = projected @ weights["tensor"].reshape(-1, len(self.inputs)).T
        return z.reshape(-1, self.n_classes, self.n_hidden)

    def to_hidden(self, weights: Weights, projected: Array, classes: Array) -> Array:
        return _ops.product_by_class(projected, weights["tensor"].mT, classes)

    def to_visible(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        return _ops.product_by_class(hidden, weights["tensor"], classes)

    def class_matrices(self, weights: Weights) -> Array:
        return weights["tensor"]

    def backward_from_matrices(
        self, weights: Weights, d_matrices: Array, d_filters: Callable[[], Array]
    ) -> Weights:
        return {"tensor": d_matrices}

    def forward_from_responses(self, weights: Weights, responses: Array) -> Array:
        return responses.mT

    def backward_to_responses(
        self, weights: Weights, responses: Array, entries: Entries, d_z: Array
    ) -> tuple[Array, Weights]:
        d_responses = namespace(responses).zeros_like(responses)
        d_responses[entries.rows, :, entries.classes] = d_z
        return d_responses, {}

    def _initial_arrays(self, rng: np.random.Generator, std: float) -> Weights:
        shared = rng.normal(0, std, (self.n_hidden, len(self.inputs)))
        return {"tensor": np.tile(shared, (self.n_classes, 1, 1))}

    def _array_gradients(
        self, weights: Weights, x: Array, projected: Array, entries: Entries, d_z: Array
    ) -> Weights:
        return {"tensor": _ops.outer_by_class(d_z, x, *entries, self.n_classes)}


@dataclass(frozen=True)
class FactoredTensor(WeightTensor):
    """W[c, k, i] = sum_f class_factors[c, f] hidden_factors[k, f] filters[f, i].

    This is equation 7. W is never built: filter responses are multiplied by a class's
    factors, and then by the hidden factors in one matrix product.
    """

    n_factors: int
    filter_name = "filters"

    @property
    def parameters(self) -> dict[str, Parameter]:
        (C, K, d), F = self.shape, self.n_factors
        return {
            "filters": Parameter(
                (F, d), rate_scale=_FILTER_RATE / self.inputs.row_norm
            ),
            "class_factors": Parameter((C, F), rate_scale=self.class_rate),
            "hidden_factors": Parameter(
                (K, F), rate_scale=_HIDDEN_FACTOR_RATE / F**0.5
            ),
            "hidden_bias": bias(C, K),
        }

    @property
    def row_size(self) -> int:
        return len(self.inputs) + self.n_classes * (self.n_hidden + self.n_factors)

    def expand(self, weights: Weights) -> Array:
        return self.class_matrices(weights) @ weights["filters"]

    def project(self, weights: Weights, x: Array) -> Array:
        return x @ weights["filters"].T

    def to_all_classes(self, weights: Weights, projected: Array) -> Array:
        left, right = projected, weights["hidden_factors"]
        if left.shape[0] > self.n_hidden:  # The class factors go into the smaller one.
            right = self.class_matrices(weights)
        else:
            left = left[:, None] * weights["class_factors"]
        z = left.reshape(-1, self.n_factors) @ right.reshape(-1, self.n_factors).T
        return z.reshape(-1, self.n_classes, self.n_hidden)

    def to_hidden(self, weights: Weights, projected: Array, classes: Array) -> Array:
        gated = projected * weights["class_factors"][classes]
        return gated @ weights["hidden_factors"].T

    def to_visible(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        gated = (hidden @ weights["hidden_factors"]) * weights["class_factors"][classes]
        return gated @ weights["filters"]

    def class_matrices(self, weights: Weights) -> Array:
        return weights["class_factors"][:, None] * weights["hidden_factors"]

    def backward_from_matrices(
        self, weights: Weights, d_matrices: Array, d_filters: Callable[[], Array]
    ) -> Weights:
        xp, class_factors = namespace(d_matrices), weights["class_factors"][:, None]
        return {
            "filters": d_filters(),
            "class_factors": xp.sum(d_matrices * weights["hidden_factors"], axis=1),
            "hidden_factors": xp.sum(d_matrices * class_factors, axis=0),
        }

    def forward_from_responses(self, weights: Weights, responses: Array) -> Array:
        return self.to_all_classes(weights, responses)

    def backward_to_responses(
        self, weights: Weights, responses: Array, entries: Entries, d_z: Array
    ) -> tuple[Array, Weights]:
        xp, class_factors = namespace(responses), weights["class_factors"]
        d_responses, d_class_factors = _ops.split_product_gradient(
            d_z @ weights["hidden_factors"], responses, class_factors, *entries
        )
        gated = xp.take(responses, entries.rows, axis=0)
        gated *= xp.take(class_factors, entries.classes, axis=0)
        gradient = {"class_factors": d_class_factors, "hidden_factors": d_z.T @ gated}
        return d_responses, gradient

    def _initial_arrays(self, rng: np.random.Generator, std: float) -> Weights:
        # Each factor feeds one unit, so that K = F starts near the identity. Units
        # beyond F read random mixtures of the factors. Every unit has norm one.
        n_hidden, n_factors = self.n_hidden, self.n_factors
        hidden = rng.normal(0, n_factors**-0.5, (n_hidden, n_factors))
        hidden[:n_factors] *= 0.1
        hidden[np.arange(n_factors) % n_hidden, np.arange(n_factors)] = 1
        return {
            "filters": rng.normal(0, std, (n_factors, len(self.inputs))),
            "class_factors": rng.normal(1, 0.1, (self.n_classes, n_factors)),
            "hidden_factors": hidden / np.linalg.norm(hidden, axis=1, keepdims=True),
        }

    def _array_gradients(
        self, weights: Weights, x: Array, projected: Array, entries: Entries, d_z: Array
    ) -> Weights:
        d_projected, gradient = self.backward_to_responses(
            weights, projected, entries, d_z
        )
        d_filters = _ops.sum_outer_products(d_projected, x, entries.rows)
        return {"filters": d_filters} | gradient


def make_tensor(
    inputs: InputStats, n_classes: int, n_hidden: int, n_factors: int | None
) -> WeightTensor:
    """Return a factored W, or the full one if `n_factors` is None."""
    if n_factors is None:
        return FullTensor(inputs, n_classes, n_hidden)
    return FactoredTensor(inputs, n_classes, n_hidden, n_factors)
