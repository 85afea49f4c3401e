"""Minibatch optimisers: stateless rules over an explicit, plain state."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

from .. import _ops
from .._utils.arrays import Array, Weights


@dataclass
class State:
    """All that training changes. Stored as a dict, it lets training resume exactly.

    Random streams are derived from `seed` and `epoch`. `moments` holds the optimiser's
    running averages, and `step` counts the updates that went into them. `n_rows`
    and `total_weight` add up all that was given, so that one call's sample weights
    count against another's.
    """

    weights: Weights
    seed: int
    epoch: int = 0
    step: int = 0
    n_rows: int = 0
    total_weight: float = 0.0
    moments: list[Weights] = field(default_factory=list)


@dataclass(frozen=True)
class Adam:
    """Adam (Kingma and Ba), with the penalty inside the gradient."""

    momentum: float
    n_moments: ClassVar[int] = 2
    beta_2: ClassVar[float] = 0.999
    epsilon: ClassVar[float] = 1e-8

    def update(
        self, state: State, name: str, gradient: Array, decay: float, rate: float
    ) -> None:
        """Move one weight, in place."""
        rate *= math.sqrt(1 - self.beta_2**state.step) / (1 - self.momentum**state.step)
        mean, square = (moment[name] for moment in state.moments)
        settings = decay, rate, self.momentum, self.beta_2, self.epsilon
        _ops.adam_step(state.weights[name], gradient, mean, square, *settings)


@dataclass(frozen=True)
class Momentum:
    """Stochastic gradient descent with heavy-ball momentum."""

    momentum: float
    n_moments: ClassVar[int] = 1

    def update(
        self, state: State, name: str, gradient: Array, decay: float, rate: float
    ) -> None:
        """Move one weight, in place."""
        weight, velocity = state.weights[name], state.moments[0][name]
        _ops.momentum_step(weight, gradient, velocity, decay, rate, self.momentum)


OPTIMIZERS: dict[str, type[Adam | Momentum]] = {"adam": Adam, "sgd": Momentum}
