"""The relational autoencoder (Memisevic, sections 2 and 3), on rows [x | y]."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace
from .autoencoder import Autoencoder
from .base import Parameter, bias
from .gating import Trace
from .losses import SquaredError

_BIASES = "x_bias", "y_bias"
# Normalise the contrast from 16 inputs on. A shorter row's mean and norm say too much.
_MIN_INPUTS_TO_NORMALIZE = 16


@dataclass(frozen=True)
class Relational(Autoencoder):
    """Reconstructs either image from the other and the mapping units."""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        sides = zip(_BIASES, self.losses, strict=True)
        return self.gating.parameters | {n: bias(len(loss.inputs)) for n, loss in sides}

    def initialize(
        self, rng: np.random.Generator, topography: int | None = None
    ) -> Weights:
        sides = zip(_BIASES, self.losses, strict=True)
        biases = {name: loss.constant_output() for name, loss in sides}
        return self.gating.initialize(rng, topography) | biases

    @property
    def reads_inputs(self) -> tuple[str, ...]:
        return ()  # Each weight reads only one half.

    def change_inputs(
        self, weights: Weights, change: InputChange, inputs: InputStats
    ) -> Weights:
        x, y = map(change.mean_over, self.split(np.arange(len(inputs))[None]))
        return weights | self.gating.change_inputs(weights, x, y)

    def split(self, rows: Array) -> tuple[Array, Array]:
        width = len(self.gating.x_inputs)
        return rows[:, :width], rows[:, width:]

    def forward(self, weights: Weights, x: Array, y: Array) -> Trace:
        return self.gating.forward(weights, x, y)

    def decode(self, weights: Weights, trace: Trace, side: int) -> Array:
        return self.gating.decode(weights, trace, side) + weights[_BIASES[side]]

    def backward(
        self, weights: Weights, trace: Trace, d_outputs: dict[int, Array]
    ) -> Weights:
        xp = namespace(trace.x)
        gradient = {_BIASES[side]: xp.sum(d, axis=0) for side, d in d_outputs.items()}
        return gradient | self.gating.backward(weights, trace, d_outputs)

    def transform(self, weights: Weights, rows: Array) -> Array:
        return self.gating.encode(weights, *self.split(rows))

    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        trace = self.forward(weights, *self.split(rows))
        halves = [self.losses[s].mean(self.decode(weights, trace, s)) for s in (0, 1)]
        return namespace(rows).concat(halves, axis=1)

    def apply_mapping(self, weights: Weights, x: Array, hidden: Array) -> Array:
        """Return the y that the mapping units make of x."""
        responses = self.gating.respond(weights, x, 0)
        return self.losses[1].mean(self._output(weights, responses, hidden))

    def output_from_responses(self, weights: Weights, x: Array, y: Array) -> Array:
        """Return the output for y, given the filters' responses to x and to y."""
        return self._output(weights, x, self.gating.pool(weights, x, y))

    def at_usual_contrast(self, images: Array, side: int) -> Array:
        """Give real-valued images zero mean and the training images' typical norm."""
        inputs, xp = self.losses[side].inputs, namespace(images)
        is_real = isinstance(self.losses[side], SquaredError)
        if not is_real or len(inputs) < _MIN_INPUTS_TO_NORMALIZE:
            return images
        images = images - xp.mean(images, axis=1, keepdims=True)
        norms = xp.linalg.vector_norm(images, axis=1, keepdims=True)
        return images * (inputs.row_norm / (norms + 1e-9))

    def _output(self, weights: Weights, x_responses: Array, hidden: Array) -> Array:
        gates = self.gating.gates(weights, hidden)
        return (
            self.gating.apply_gates(weights, x_responses, gates, 1) + weights["y_bias"]
        )
