"""The gated softmax model (Memisevic, Zach, Hinton and Pollefeys, section 2).

A class scores ``a[c] = class_bias[c] + sum_k softplus(z[c, k])``, where a hidden layer
computes the pre-activations z from x. The head reads these scores: in a classifier,
p(c | x) = softmax(a). A regressor's "classes" are the parameters of a distribution.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _ops
from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace
from .base import Model, Parameter, bias
from .heads import HEAD_WEIGHT, Head
from .losses import softmax_residual
from .tensors import HiddenLayer


@dataclass(frozen=True)
class GatedSoftmax(Model):
    """The network. Given a class, it is a restricted Boltzmann machine over x."""

    layer: HiddenLayer
    inputs: InputStats
    bernoulli: bool
    head: Head

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return self.layer.parameters | {
            "class_bias": bias(self.n_classes),
            "visible_bias": bias(len(self.inputs)),
            **dict.fromkeys(self.head.own_weights, HEAD_WEIGHT),
        }

    @property
    def row_size(self) -> int:
        return self.layer.row_size

    @property
    def n_classes(self) -> int:
        """C."""
        return self.layer.tensor.n_classes

    def initialize(self, rng: np.random.Generator) -> Weights:
        zeros = np.zeros(len(self.inputs))
        return self.layer.initialize(rng) | {
            "class_bias": np.zeros(self.n_classes),
            "visible_bias": self.inputs.log_odds() if self.bernoulli else zeros,
            **{name: np.zeros(1) for name in self.head.own_weights},
        }

    @property
    def reads_inputs(self) -> tuple[str, ...]:
        return self.layer.tensor.filter_name, "visible_bias"

    def change_inputs(
        self, weights: Weights, change: InputChange, inputs: InputStats
    ) -> Weights:
        usual = inputs.log_odds() if self.bernoulli else 0.0
        bias = change.by_input(weights["visible_bias"], usual)
        return (
            weights | self.layer.change_inputs(weights, change) | {"visible_bias": bias}
        )

    def forward(self, weights: Weights, projected: Any) -> tuple[Array, Array]:
        """Return the outputs, (n, C), and p(h = 1 | x, c) of each class, (n, C, H)."""
        z = self.layer.to_all_classes(weights, projected)  # (n, C, H)
        scores, hidden = _ops.softplus_sum(z, self.layer.hidden_bias(weights))
        return self.head.normalize(scores + weights["class_bias"]), hidden

    def outputs(self, weights: Weights, x: Array) -> Array:
        """Return the head's outputs in float64. A classifier's are log p(c | x)."""
        return self.forward(weights, self.layer.project(weights, x))[0]

    def hidden_proba(self, weights: Weights, x: Array, classes: Array) -> Array:
        """Return p(h = 1 | x, c) for one class a row, of shape (n, H)."""
        return self.activate(weights, self.layer.project(weights, x), classes)

    def activate(self, weights: Weights, projected: Any, classes: Array) -> Array:
        """Return `hidden_proba` for rows that are already projected."""
        z = self.layer.to_hidden(weights, projected, classes)
        return _ops.sigmoid(z + self.layer.hidden_bias(weights)[classes])

    def input_gradient(self, weights: Weights, x: Array, classes: Array) -> Array:
        """Return d log p(c | x) / dx for one class a row, of shape (n, d)."""
        xp = namespace(x)
        log_proba, hidden = self.forward(weights, self.layer.project(weights, x))
        hidden *= xp.astype(softmax_residual(log_proba, classes), x.dtype)[:, :, None]
        return sum(
            self.layer.to_visible(weights, hidden[:, c], xp.full_like(classes, c))
            for c in range(self.n_classes)
        )
