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
from .losses import Multinomial

# The standard deviation of the mean units' initial input, which keeps them linear.
_INITIAL_RESPONSE = 0.3
# A tuned multiple of the learning rate, over the row norm as for all filters.
_MEAN_FILTER_RATE = 14
# Most of the gain from refining missing values comes in the first few rounds.
_N_IMPUTATIONS = 4


@dataclass(frozen=True)
class MeanCovariance(Autoencoder):
    """Reconstructs a row from two copies of it. A trace also holds the mean units."""

    n_mean: int

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        inputs = self.gating.y_inputs
        rate_scale = _MEAN_FILTER_RATE / inputs.row_norm
        return self.gating.parameters | {
            "mean_filters": Parameter(
                (self.n_mean, len(inputs)), rate_scale=rate_scale
            ),
            "mean_bias": bias(self.n_mean),
            "visible_bias": bias(len(inputs)),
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
        self, weights: Weights, trace: tuple[Trace, Array], d_outputs: dict[int, Array]
    ) -> Weights:
        (gating_trace, means), (d_output,) = trace, d_outputs.values()
        xp = namespace(means)
        d_z = (d_output @ weights["mean_filters"].T) * means * (1 - means)
        return self.gating.backward(weights, gating_trace, d_outputs) | {
            "mean_filters": d_z.T @ gating_trace.y + means.T @ d_output,
            "mean_bias": xp.sum(d_z, axis=0),
            "visible_bias": xp.sum(d_output, axis=0),
        }

    def transform(self, weights: Weights, rows: Array) -> Array:
        rows, _ = self.fill_missing(rows)
        units = self.gating.encode(weights, rows, rows), self._mean_units(weights, rows)
        return namespace(rows).concat(units, axis=1)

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
