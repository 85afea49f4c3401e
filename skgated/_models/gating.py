"""The three-way core of both autoencoders (Memisevic, sections 2.2 and 2.3).

The encoder multiplies the responses to two images, and the mapping units read these
products: ``h = sigmoid(products mappings' + hidden_bias)``. The decoder computes
``gates = h decoder_mappings``, and gates one image's responses to predict the other.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _ops
from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace, project
from .base import Parameter, bias
from .initialization import neighborhoods

# The standard deviation of initial filter responses and of the mapping units' input.
_INITIAL_RESPONSE = 0.5
# A tuned multiple of the learning rate, over the row norm to match a filter's size.
_FILTER_RATE = 7
# Products are often all of one sign, so the steps of a unit's mappings add up. Beyond
# this many products, their rate falls with the square root of the number.
_FULL_RATE_PRODUCTS = 100


class Trace(NamedTuple):
    """What the backward pass needs of the forward one."""

    x: Array
    y: Array
    x_responses: Array
    y_responses: Array
    products: Array
    hidden: Array
    gates: Array


@dataclass(frozen=True)
class Gating(ABC):
    """What the two forms share: everything but how the images are multiplied."""

    x_inputs: InputStats
    y_inputs: InputStats
    n_hidden: int
    tied: bool
    positive: bool

    @property
    @abstractmethod
    def n_products(self) -> int:
        """How many products a pair has."""

    @abstractmethod
    def respond(self, weights: Weights, image: Array, side: int) -> Array:
        """Return the responses to x (side 0) or y (side 1)."""

    @abstractmethod
    def apply_gates(
        self, weights: Weights, responses: Array, gates: Array, to: int
    ) -> Array:
        """Turn one side's responses into the output for the other side, `to`."""

    @abstractmethod
    def tensor(self, weights: Weights) -> Array:
        """Return the encoder's three-way weights, of shape (K, d_x, d_y)."""

    @abstractmethod
    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        """Return the products."""

    def _gate_gradient(self, trace: Trace, d_gated: dict[int, Array]) -> Array:
        """Return the gradient of the gates, which one or both outputs use."""
        d_gates = self._multiply(trace.x_responses, d_gated[1])
        if 0 in d_gated:
            d_gates += self._multiply(d_gated[0], trace.y_responses)
        return d_gates

    def _filter_gradient(
        self,
        weights: Weights,
        trace: Trace,
        d_outputs: dict[int, Array],
        d_gated: dict[int, Array],
        d_z: Array,
    ) -> Weights:
        """Return the gradients of the filters, if there are any."""
        return {}

    @property
    def filter_inputs(self) -> dict[str, InputStats]:
        """The name of each array of filters, with the inputs that it reads."""
        return {}

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The declaration of every weight, by name."""
        shape = self.n_hidden, self.n_products
        rate_scale = min(1.0, _FULL_RATE_PRODUCTS**0.5 / self.n_products**0.5)
        mappings = Parameter(shape, rate_scale=rate_scale)
        parameters = {  # With tied mappings, the second entry replaces the first.
            self._decoder: Parameter(shape) if self.filter_inputs else mappings,
            "mappings": mappings,
            "hidden_bias": bias(self.n_hidden),
        }
        for name, inputs in self.filter_inputs.items():
            shape = self.n_products, len(inputs)
            parameters[name] = Parameter(
                shape, rate_scale=_FILTER_RATE / inputs.row_norm
            )
        return parameters

    def initialize(
        self, rng: np.random.Generator, topography: int | None = None
    ) -> Weights:
        """Draw initial weights. Only a factored model can have a `topography`."""
        shape = self.n_hidden, self.n_products
        mappings = rng.normal(0, _INITIAL_RESPONSE * self.n_products**-0.5, shape)
        weights = {  # With tied mappings, the second entry replaces the first.
            self._decoder: mappings * 0.1,
            "mappings": mappings,
            "hidden_bias": np.zeros(self.n_hidden),
        }
        for name, inputs in self.filter_inputs.items():
            std = _INITIAL_RESPONSE / inputs.row_norm
            weights[name] = rng.normal(0, std, (self.n_products, len(inputs)))
        if topography and self.n_hidden and self.filter_inputs:
            links = neighborhoods(self.n_hidden, self.n_products, topography)
            weights[self._decoder] = links / links.sum(axis=0) * 0.5
            weights["mappings"] = links / links.sum(axis=1, keepdims=True)
        return weights

    def change_inputs(
        self, weights: Weights, x: InputChange, y: InputChange
    ) -> Weights:
        """Return the filters or mappings for new inputs. A shift is not made up for."""
        if self.filter_inputs:
            changes = zip(self.filter_inputs, (x, y), strict=False)
            return {name: change.filters(weights[name]) for name, change in changes}
        shape, changed = (self.n_hidden, len(x.shift), len(y.shift)), {}
        for name in {"mappings", self._decoder}:
            tensor = x.filters(y.filters(weights[name].reshape(shape)).mT).mT
            changed[name] = tensor.reshape(self.n_hidden, len(x.origin) * len(y.origin))
        return changed

    def canonicalize(self, weights: Weights) -> None:
        """Store positive mappings as the absolute values by which they act."""
        for name in {"mappings", self._decoder} if self.positive else ():
            weights[name] = abs(weights[name])

    def encode(self, weights: Weights, x: Array, y: Array) -> Array:
        """Return the mapping units (equations 4 and 7)."""
        return self.pool(weights, *self._responses(weights, x, y))

    def pool(self, weights: Weights, x_responses: Array, y_responses: Array) -> Array:
        """Return the mapping units, given the responses."""
        return self._hidden(weights, self._multiply(x_responses, y_responses))

    def gates(self, weights: Weights, hidden: Array) -> Array:
        """Return the transformation that the mapping units stand for."""
        return project(hidden, self._matrix(weights, self._decoder).T)

    def forward(self, weights: Weights, x: Array, y: Array) -> Trace:
        """Run the encoder, and the decoder as far as both directions share it."""
        responses = self._responses(weights, x, y)
        products = self._multiply(*responses)
        hidden = self._hidden(weights, products)
        return Trace(x, y, *responses, products, hidden, self.gates(weights, hidden))

    def decode(self, weights: Weights, trace: Trace, side: int) -> Array:
        """Return the output that reconstructs one side (equations 5 and 8)."""
        other = trace.x_responses if side else trace.y_responses
        return self.apply_gates(weights, other, trace.gates, side)

    def backward(
        self,
        weights: Weights,
        trace: Trace,
        d_outputs: dict[int, Array],
        d_hidden: Array | None = None,
    ) -> Weights:
        """Turn the gradients of the outputs, by side, into those of the weights.

        `d_hidden` is the gradient of any other term that reads the mapping units.
        """
        xp, hidden = namespace(trace.hidden), trace.hidden
        # An output is linear in the gates, as the responses are in the image.
        d_gated = {s: self.respond(weights, d, s) for s, d in d_outputs.items()}
        d_gates = self._gate_gradient(trace, d_gated)
        d_z = project(d_gates, self._matrix(weights, self._decoder))
        if d_hidden is not None:
            d_z += d_hidden
        d_z *= hidden * (1 - hidden)

        gradient = {"hidden_bias": xp.sum(d_z, axis=0)}
        for name, part in [
            ("mappings", d_z.T @ trace.products),
            (self._decoder, hidden.T @ d_gates),
        ]:
            if self.positive:
                part = xp.where(weights[name] < 0, -part, part)
            _accumulate(gradient, name, part)
        return self._filter_gradient(weights, trace, d_outputs, d_gated, d_z) | gradient

    @property
    def _decoder(self) -> str:
        return "mappings" if self.tied else "decoder_mappings"

    def _responses(self, weights: Weights, x: Array, y: Array) -> tuple[Array, Array]:
        x_responses = self.respond(weights, x, 0)
        # Only a covariance model, with one set of filters, pairs an array with itself.
        return x_responses, x_responses if y is x else self.respond(weights, y, 1)

    def _matrix(self, weights: Weights, name: str) -> Array:
        # Positivity by a change of variables. The paper suggests exp; with the absolute
        # value, the penalty still pulls the mappings towards zero.
        return abs(weights[name]) if self.positive else weights[name]

    def _hidden(self, weights: Weights, products: Array) -> Array:
        z = project(products, self._matrix(weights, "mappings"))
        z += weights["hidden_bias"]
        return _ops.sigmoid(z.T).T


def _accumulate(gradient: Weights, name: str, part: Array) -> None:
    if name in gradient:
        gradient[name] += part
    else:
        gradient[name] = part


@dataclass(frozen=True)
class UnfactoredGating(Gating):
    """Every pixel of x multiplies every pixel of y (equations 4 and 5)."""

    @property
    def n_products(self) -> int:
        return len(self.x_inputs) * len(self.y_inputs)

    def respond(self, weights: Weights, image: Array, side: int) -> Array:
        return image

    def gates(self, weights: Weights, hidden: Array) -> Array:
        return hidden @ self._matrix(weights, self._decoder)  # Read by row.

    def apply_gates(
        self, weights: Weights, responses: Array, gates: Array, to: int
    ) -> Array:
        warps = gates.reshape(-1, len(self.x_inputs), len(self.y_inputs))
        return (responses[:, None] @ (warps if to else warps.mT))[:, 0]

    def tensor(self, weights: Weights) -> Array:
        shape = self.n_hidden, len(self.x_inputs), len(self.y_inputs)
        mappings = self._matrix(weights, "mappings")
        return namespace(mappings).asarray(mappings, copy=True).reshape(shape)

    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        products = x_responses[:, :, None] * y_responses[:, None]
        return products.reshape(-1, self.n_products)


@dataclass(frozen=True)
class FactoredGating(Gating):
    """Each filter on x multiplies one filter on y (equations 7 and 8).

    `filter_names` names the filters of the two sides, which may be the same matrix.
    """

    n_factors: int
    filter_names: tuple[str, str]

    @property
    def n_products(self) -> int:
        return self.n_factors

    def respond(self, weights: Weights, image: Array, side: int) -> Array:
        return project(image, weights[self.filter_names[side]])

    def apply_gates(
        self, weights: Weights, responses: Array, gates: Array, to: int
    ) -> Array:
        return (responses * gates) @ weights[self.filter_names[to]]

    def tensor(self, weights: Weights) -> Array:
        x_filters, y_filters = (weights[name] for name in self.filter_names)
        return (self._matrix(weights, "mappings")[:, None] * x_filters.T) @ y_filters

    @property
    def filter_inputs(self) -> dict[str, InputStats]:
        return dict(zip(self.filter_names, (self.x_inputs, self.y_inputs), strict=True))

    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        return x_responses * y_responses

    def _gate_gradient(self, trace: Trace, d_gated: dict[int, Array]) -> Array:
        """Take one pass over memory where x, which is side 0, is reconstructed too."""
        if 0 not in d_gated:
            return super()._gate_gradient(trace, d_gated)
        return _ops.multiply_add(
            trace.x_responses, d_gated[1], d_gated[0], trace.y_responses
        )

    def _filter_gradient(
        self,
        weights: Weights,
        trace: Trace,
        d_outputs: dict[int, Array],
        d_gated: dict[int, Array],
        d_z: Array,
    ) -> Weights:
        images, responses = (trace.x, trace.y), (trace.x_responses, trace.y_responses)
        d_products = project(d_z, self._matrix(weights, "mappings").T)
        gradient: Weights = {}
        is_one_copy = trace.y is trace.x
        for side in (0,) if is_one_copy else (0, 1):
            name, other = self.filter_names[side], 1 - side
            factor = 2 * responses[other] if is_one_copy else responses[other]
            if other in d_gated:
                d_responses = _ops.multiply_add(
                    d_products, factor, d_gated[other], trace.gates
                )
            else:
                d_responses = d_products * factor
            _accumulate(gradient, name, d_responses.T @ images[side])
        for side, d_output in d_outputs.items():
            gated = responses[1 - side] * trace.gates
            gradient[self.filter_names[side]] += gated.T @ d_output
        return gradient
