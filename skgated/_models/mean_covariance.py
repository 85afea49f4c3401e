"""The mean-covariance autoencoder (Memisevic, section 3.1).

Covariance units are the mapping units of a row paired with itself. Mean units are the
hidden layer of an ordinary tied autoencoder (equations 1 and 2). Their outputs add up.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import _ops
from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._utils.arrays import Array, Weights, namespace
from .autoencoder import Autoencoder
from .base import Parameter, bias
from .gating import Trace
from .heads import HEAD_WEIGHT, Head
from .losses import Multinomial

# The standard deviation of the mean units' initial input, which keeps them linear.
_INITIAL_RESPONSE = 0.3
# A tuned multiple of the learning rate, over the row norm as for all filters.
_MEAN_FILTER_RATE = 14
# Most of the gain from refining missing values comes in the first few rounds.
_N_IMPUTATIONS = 4


@dataclass(frozen=True)
class MeanCovariance(Autoencoder):
    """Reconstructs a row from two copies of it. A trace also holds the mean units.

    With a `head`, a linear layer on the units gives scores for the labels.
    """

    n_mean: int
    head: Head | None = None

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        inputs = self.gating.y_inputs
        rate_scale = _MEAN_FILTER_RATE / inputs.row_norm
        parameters = self.gating.parameters | {
            "mean_filters": Parameter(
                (self.n_mean, len(inputs)), rate_scale=rate_scale
            ),
            "mean_bias": bias(self.n_mean),
            "visible_bias": bias(len(inputs)),
        }
        return parameters | self.head_parameters

    @property
    def head_parameters(self) -> dict[str, Parameter]:
        """The weights that predict the labels, which all start at zero."""
        if self.head is None:
            return {}
        n_scores, n_units = self.head.n_scores, self.gating.n_hidden + self.n_mean
        return {
            "head_weights": Parameter((n_scores, n_units)),
            "head_bias": bias(n_scores),
            **dict.fromkeys(self.head.own_weights, HEAD_WEIGHT),
        }

    @property
    def row_size(self) -> int:
        return super().row_size + self.n_mean

    def initialize(
        self, rng: np.random.Generator, topography: int | None = None
    ) -> Weights:
        std = _INITIAL_RESPONSE / self.gating.y_inputs.row_norm
        return self.gating.initialize(rng, topography) | {
            "mean_filters": rng.normal(0, std, self.parameters["mean_filters"].shape),
            "mean_bias": np.zeros(self.n_mean),
            "visible_bias": self.losses[1].constant_output(),
        }

    @property
    def reads_inputs(self) -> tuple[str, ...]:
        return *self.gating.filter_inputs, "mean_filters", "visible_bias"

    def change_inputs(
        self, weights: Weights, change: InputChange, inputs: InputStats
    ) -> Weights:
        usual, filters = (
            replace(self.losses[1], inputs=inputs).constant_output(),
            weights["mean_filters"],
        )
        return (
            weights
            | self.gating.change_inputs(weights, change, change)
            | {
                "mean_filters": change.filters(filters),
                "mean_bias": weights["mean_bias"] + filters @ change.shift,
                "visible_bias": change.by_input(weights["visible_bias"], usual),
            }
        )

    def split(self, rows: Array) -> tuple[Array, Array]:
        return rows, rows

    def fill_missing(self, rows: Array) -> tuple[Array, Array | None]:
        xp = namespace(rows)
        is_missing = xp.isnan(rows)
        # Only on the host is it free to ask whether anything is missing.
        is_complete = xp is np and self.inputs.flags is None and not is_missing.any()
        if is_complete or isinstance(self.losses[1], Multinomial):
            return rows, None
        return xp.where(is_missing, 0.0, rows), self.inputs.observed(rows)

    def forward(self, weights: Weights, x: Array, y: Array) -> tuple[Trace, Array]:
        return self.gating.forward(weights, x, y), self._mean_units(weights, y)

    def decode(self, weights: Weights, trace: tuple[Trace, Array], side: int) -> Array:
        output = self.gating.decode(weights, trace[0], side)
        output += trace[1] @ weights["mean_filters"] + weights["visible_bias"]
        return output

    def backward(
        self,
        weights: Weights,
        trace: tuple[Trace, Array],
        d_outputs: dict[int, Array],
        d_units: Array | None = None,
    ) -> Weights:
        """`d_units` is the gradient of any other term that reads the units."""
        (gating_trace, means), (d_output,) = trace, d_outputs.values()
        xp, n_hidden, d_hidden = namespace(means), self.gating.n_hidden, None
        d_z = d_output @ weights["mean_filters"].T
        if d_units is not None:
            d_hidden = d_units[:, :n_hidden]
            d_z += d_units[:, n_hidden:]
        d_z *= means * (1 - means)
        return self.gating.backward(weights, gating_trace, d_outputs, d_hidden) | {
            "mean_filters": d_z.T @ gating_trace.y + means.T @ d_output,
            "mean_bias": xp.sum(d_z, axis=0),
            "visible_bias": xp.sum(d_output, axis=0),
        }

    def transform(self, weights: Weights, rows: Array) -> Array:
        rows, _ = self.fill_missing(rows)
        units = self.gating.encode(weights, rows, rows), self._mean_units(weights, rows)
        return namespace(rows).concat(units, axis=1)

    def units_from_responses(self, weights: Weights, responses: Array) -> Array:
        """Return `transform`, given the responses of both kinds of filter, joined."""
        n_factors = self.gating.n_products
        factors = responses[:, :n_factors]
        means = _ops.sigmoid(responses[:, n_factors:] + weights["mean_bias"])
        return np.hstack([self.gating.pool(weights, factors, factors), means])

    def reconstruct(self, weights: Weights, rows: Array) -> Array:
        x, _ = self.impute(weights, rows)
        return self.losses[1].mean(self.predict_y(weights, x, x))

    def impute(
        self, weights: Weights, rows: Array, n_rounds: int = _N_IMPUTATIONS
    ) -> tuple[Array, Array | None]:
        """Like `fill_missing`, but feed estimates of the missing values back in turn.

        The flags are held at their means: training never had a target where one was on.
        """
        xp, (x, observed) = namespace(rows), self.fill_missing(rows)
        if observed is not None:
            x = xp.where(observed, x, 0.0)
            for _ in range(n_rounds):
                estimate = self.losses[1].mean(self.predict_y(weights, x, x))
                x = xp.where(xp.isnan(rows), self.inputs.clip(estimate), x)
        return x, observed

    def _mean_units(self, weights: Weights, rows: Array) -> Array:
        return _ops.sigmoid(rows @ weights["mean_filters"].T + weights["mean_bias"])
