"""Minibatch optimisers: stateless rules over an explicit, plain state."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from .. import _ops
from .._models.base import SparseGradient
from .._utils.arrays import Array, Weights
from .._utils.device import move_weights

# The slot in which a solver may keep an average of the weights.
AVERAGE = "average"
# The slots of a lazy weight, which hold one number for each column.
LAZY_SLOTS = "column_square", "last_step"


@dataclass
class TrainingState:
    """All that training changes, and so all that it needs in order to resume exactly.

    Random streams are derived from `seed` and `epoch`. `slots` holds the optimiser's
    running averages by name, and `step` counts the updates in them. `n_rows` and
    `total_weight` cover all calls, so that sample weights compare across calls.
    `statistics` are host arrays that pre-training leaves for later calls.
    """

    weights: Weights
    seed: int
    epoch: int = 0
    step: int = 0
    n_rows: int = 0
    total_weight: float = 0.0
    slots: dict[str, Weights] = field(default_factory=dict)
    statistics: Weights = field(default_factory=dict)

    @property
    def result(self) -> Weights:
        """The weights that the fit would end with: their average, if one is kept."""
        return self.slots.get(AVERAGE, self.weights)

    def copy_to(self, dtype: Any, device: str | None, *, keep_slots: bool) -> Self:
        """Return a copy with arrays of another type, on a device or on the host."""
        slots = self.slots if keep_slots else {}
        return replace(
            self,
            weights=move_weights(self.weights, dtype, device),
            # Minibatch solvers work in float32, whatever the stored type.
            slots={k: move_weights(v, "float32", device) for k, v in slots.items()},
        )


@dataclass(frozen=True)
class Adam:
    """Adam (Kingma and Ba), with the penalty inside the gradient."""

    momentum: float
    slots: ClassVar[tuple[str, ...]] = "mean", "square"
    beta_2: ClassVar[float] = 0.999
    epsilon: ClassVar[float] = 1e-8

    def update(
        self,
        state: TrainingState,
        name: str,
        gradient: Array,
        decay: float,
        rate: float,
    ) -> None:
        """Update one weight, in place."""
        if isinstance(gradient, SparseGradient):
            return self._update_lazily(state, name, gradient, decay, rate)
        rate *= self.correction(state.step)
        mean, square = state.slots["mean"][name], state.slots["square"][name]
        settings = decay, rate, self.momentum, self.beta_2, self.epsilon
        _ops.adam_step(state.weights[name], gradient, mean, square, *settings)

    def correction(self, step: int) -> float:
        """Return the factor that makes up for averages that started at zero."""
        return math.sqrt(1 - self.beta_2**step) / (1 - self.momentum**step)

    def _update_lazily(
        self,
        state: TrainingState,
        name: str,
        gradient: SparseGradient,
        decay: float,
        rate: float,
    ) -> None:
        """Update the columns that a batch has used, at a cost that ignores the rest."""
        square, last_step = (state.slots[slot][name] for slot in LAZY_SLOTS)
        (columns, values), weight = gradient.by_column(), state.weights[name].T
        elapsed = state.step - last_step[columns]
        last_step[columns] = state.step
        rate *= math.sqrt(1 - self.beta_2**state.step)
        settings = decay, rate, self.beta_2, self.epsilon
        by_column = weight.reshape(len(weight), -1, copy=False)
        _ops.lazy_adam_step(by_column, columns, values, square, elapsed, *settings)


@dataclass(frozen=True)
class Momentum:
    """Stochastic gradient descent with heavy-ball momentum."""

    momentum: float
    slots: ClassVar[tuple[str, ...]] = ("velocity",)

    def update(
        self,
        state: TrainingState,
        name: str,
        gradient: Array,
        decay: float,
        rate: float,
    ) -> None:
        """Update one weight, in place."""
        weight, velocity = state.weights[name], state.slots["velocity"][name]
        _ops.momentum_step(weight, gradient, velocity, decay, rate, self.momentum)


OPTIMIZERS: dict[str, type[Adam | Momentum]] = {"adam": Adam, "sgd": Momentum}
