"""The three-way core of both autoencoders (Memisevic, sections 2.2 and 2.3).

Two images meet in `products`. Mapping units read those through `mappings`,
``h = sigmoid(products mappings' + hidden_bias)``, and answer with a `blend`,
``h decoder_mappings``, that carries either image to the other.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _ops
from .._data.inputs import Inputs
from .._utils.arrays import Array, Weights, namespace, project
from .topography import neighborhoods


class Trace(NamedTuple):
    """What the backward pass needs of the forward one."""

    x: Array
    y: Array
    x_responses: Array
    y_responses: Array
    products: Array
    hidden: Array
    blend: Array


@dataclass(frozen=True)
class Gating(ABC):
    """What the two forms share: all but the meeting of the two images."""

    x_inputs: Inputs
    y_inputs: Inputs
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
    def carry(self, weights: Weights, responses: Array, blend: Array, to: int) -> Array:
        """Turn one side's responses into the drive of the other side, `to`."""

    @abstractmethod
    def tensor(self, weights: Weights) -> Array:
        """Return the encoder's three-way weights, of shape (K, d_x, d_y)."""

    @abstractmethod
    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        """Return the products."""

    def _blend_gradient(self, trace: Trace, d_gated: dict[int, Array]) -> Array:
        """Return the gradient of the blend, which one or both drives use."""
        d_blend = self._multiply(trace.x_responses, d_gated[1])
        if 0 in d_gated:
            d_blend += self._multiply(d_gated[0], trace.y_responses)
        return d_blend

    def _filter_gradient(
        self,
        weights: Weights,
        trace: Trace,
        d_drives: dict[int, Array],
        d_gated: dict[int, Array],
        d_z: Array,
    ) -> Weights:
        """Return the gradients of the filters, if there are any."""
        return {}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the matrices."""
        names = ("mappings", self._decoder)
        return dict.fromkeys(names, (self.n_hidden, self.n_products))

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Draw starting weights."""
        shape = self.n_hidden, self.n_products
        mappings = rng.normal(0, 0.5 * self.n_products**-0.5, shape)
        return {
            self._decoder: mappings * 0.1,
            "mappings": mappings,
            "hidden_bias": np.zeros(self.n_hidden),
        }

    def step_size(self, name: str) -> float:
        """Return the multiple of the learning rate that suits the weight `name`."""
        # Products are often all of one sign, so a unit's steps add up over them.
        return min(1.0, 10 / self.n_products**0.5) if name == "mappings" else 1.0

    def reflect(self, weights: Weights) -> None:
        """Store positive mappings as the absolute values by which they act."""
        for name in {"mappings", self._decoder} if self.positive else ():
            weights[name] = abs(weights[name])

    def constrain(self, weights: Weights) -> None:
        """Put the weights back on their constraints after a minibatch step."""
        self.reflect(weights)

    def encode(self, weights: Weights, x: Array, y: Array) -> Array:
        """Return the mapping units (equations 4 and 7)."""
        return self._hidden(weights, self._multiply(*self._responses(weights, x, y)))

    def blend(self, weights: Weights, hidden: Array) -> Array:
        """Return the transformation that the mapping units stand for."""
        return project(hidden, self._matrix(weights, self._decoder).T)

    def forward(self, weights: Weights, x: Array, y: Array) -> Trace:
        """Run the encoder, and the decoder as far as both directions share it."""
        responses = self._responses(weights, x, y)
        products = self._multiply(*responses)
        hidden = self._hidden(weights, products)
        return Trace(x, y, *responses, products, hidden, self.blend(weights, hidden))

    def drive(self, weights: Weights, trace: Trace, side: int) -> Array:
        """Return the drive that reconstructs one side (equations 5 and 8)."""
        other = trace.x_responses if side else trace.y_responses
        return self.carry(weights, other, trace.blend, side)

    def backward(
        self, weights: Weights, trace: Trace, d_drives: dict[int, Array]
    ) -> Weights:
        """Turn the gradients of the drives, by side, into those of the weights."""
        xp, hidden = namespace(trace.hidden), trace.hidden
        # A drive is linear in the blend, as the responses are in the image.
        d_gated = {s: self.respond(weights, d, s) for s, d in d_drives.items()}
        d_blend = self._blend_gradient(trace, d_gated)
        d_z = project(d_blend, self._matrix(weights, self._decoder))
        d_z *= hidden * (1 - hidden)

        gradient = {"hidden_bias": xp.sum(d_z, axis=0)}
        for name, part in [
            ("mappings", d_z.T @ trace.products),
            (self._decoder, hidden.T @ d_blend),
        ]:
            if self.positive:
                part = xp.where(weights[name] < 0, -part, part)
            _accumulate(gradient, name, part)
        return self._filter_gradient(weights, trace, d_drives, d_gated, d_z) | gradient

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
    """Every pixel of x meets every pixel of y (equations 4 and 5)."""

    @property
    def n_products(self) -> int:
        return len(self.x_inputs) * len(self.y_inputs)

    def step_size(self, name: str) -> float:
        return super().step_size("mappings" if name == self._decoder else name)

    def respond(self, weights: Weights, image: Array, side: int) -> Array:
        return image

    def blend(self, weights: Weights, hidden: Array) -> Array:
        return hidden @ self._matrix(weights, self._decoder)  # `carry` reads it by row.

    def carry(self, weights: Weights, responses: Array, blend: Array, to: int) -> Array:
        warps = blend.reshape(-1, len(self.x_inputs), len(self.y_inputs))
        return (responses[:, None] @ (warps if to else warps.mT))[:, 0]

    def tensor(self, weights: Weights) -> Array:
        shape = self.n_hidden, len(self.x_inputs), len(self.y_inputs)
        return self._matrix(weights, "mappings").reshape(shape)

    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        products = x_responses[:, :, None] * y_responses[:, None]
        return products.reshape(-1, self.n_products)


@dataclass(frozen=True)
class FactoredGating(Gating):
    """Each filter on x meets one filter on y (equations 7 and 8).

    `filter_names` names the filters of the two sides, which may be the same matrix.
    """

    n_factors: int
    filter_names: tuple[str, str]
    topography: int | None
    normalize: bool

    @property
    def n_products(self) -> int:
        return self.n_factors

    def shapes(self) -> dict[str, tuple[int, ...]]:
        filters = {name: (self.n_factors, len(i)) for name, i in self._sides.items()}
        return {**filters, **super().shapes()}

    def initialize(self, rng: np.random.Generator) -> Weights:
        weights = super().initialize(rng)
        for name, inputs in self._sides.items():
            shape = self.n_factors, len(inputs)
            weights[name] = rng.normal(0, 0.5 / inputs.spread, shape)
        if self.topography and self.n_hidden:
            links = neighborhoods(self.n_hidden, self.n_factors, self.topography)
            weights[self._decoder] = links / links.sum(axis=0) * 0.5
            weights["mappings"] = links / links.sum(axis=1, keepdims=True)
        return weights

    def step_size(self, name: str) -> float:
        if inputs := self._sides.get(name):
            return 7 / inputs.spread
        return super().step_size(name)

    def constrain(self, weights: Weights) -> None:
        """Give all filters of a side their mean length, so that they grow together."""
        super().constrain(weights)
        for name in self._sides if self.normalize else ():
            _ops.equalize_lengths(weights[name])

    def respond(self, weights: Weights, image: Array, side: int) -> Array:
        return project(image, weights[self.filter_names[side]])

    def carry(self, weights: Weights, responses: Array, blend: Array, to: int) -> Array:
        return (responses * blend) @ weights[self.filter_names[to]]

    def tensor(self, weights: Weights) -> Array:
        x_filters, y_filters = (weights[name] for name in self.filter_names)
        return (self._matrix(weights, "mappings")[:, None] * x_filters.T) @ y_filters

    @cached_property
    def _sides(self) -> dict[str, Inputs]:
        return dict(zip(self.filter_names, (self.x_inputs, self.y_inputs), strict=True))

    def _multiply(self, x_responses: Array, y_responses: Array) -> Array:
        return x_responses * y_responses

    def _blend_gradient(self, trace: Trace, d_gated: dict[int, Array]) -> Array:
        """Take one pass over memory where x, which is side 0, is rebuilt too."""
        if 0 not in d_gated:
            return super()._blend_gradient(trace, d_gated)
        return _ops.multiply_add(
            trace.x_responses, d_gated[1], d_gated[0], trace.y_responses
        )

    def _filter_gradient(
        self,
        weights: Weights,
        trace: Trace,
        d_drives: dict[int, Array],
        d_gated: dict[int, Array],
        d_z: Array,
    ) -> Weights:
        images, responses = (trace.x, trace.y), (trace.x_responses, trace.y_responses)
        d_products = project(d_z, self._matrix(weights, "mappings").T)
        gradient: Weights = {}
        for side, name in enumerate(self.filter_names):
            other = 1 - side
            if other in d_gated:
                d_responses = _ops.multiply_add(
                    d_products, responses[other], d_gated[other], trace.blend
                )
            else:
                d_responses = d_products * responses[other]
            _accumulate(gradient, name, d_responses.T @ images[side])
            if side in d_drives:
                gradient[name] += (responses[other] * trace.blend).T @ d_drives[side]
        return gradient
