"""A fit as a function of its parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._models.base import Objective
from .._utils.arrays import Weights
from .monitor import Monitor
from .optimizers import TrainingState
from .runner import Runner
from .solvers import FullBatchSolver, MinibatchSolver


@dataclass(frozen=True)
class TrainingPlan:
    """How to train a model, with every "auto" resolved.

    `initialize`, `pretrain` and `make_buffers` serve a new model. `pretrain` improves
    the initial weights in place, and fitted ones too if `pretrains_every_fit`.
    `make_buffers` returns arrays that are stored but never trained.
    """

    objective: Objective
    solver: MinibatchSolver | FullBatchSolver
    initialize: Callable[[np.random.Generator], Weights]
    pretrain: Callable[[TrainingState, Runner, Monitor], None] | None = None
    make_buffers: Callable[[Runner], Weights] = lambda data: {}
    pretrains_every_fit: bool = False

    def with_n_updates(self, n_updates: int, data: Runner) -> Self:
        """Return a minibatch plan that makes one pass in about so many updates."""
        assert isinstance(self.solver, MinibatchSolver)
        size = min(self.solver.batch_size, math.ceil(len(data) / n_updates))
        solver = replace(self.solver, batch_size=size, n_steps=data.n_batches(size))
        return replace(self, solver=solver)


def train(
    plan: TrainingPlan, state: TrainingState, data: Runner, monitor: Monitor
) -> None:
    """Pre-train if the plan says so, and then run its solver. This changes `state`."""
    with np.errstate(over="ignore", invalid="ignore"):  # The solvers check for these.
        if plan.pretrain is not None:
            plan.pretrain(state, data, monitor)
        plan.objective.prepare(state.weights)
        with monitor.progress:
            plan.solver.solve(plan.objective, state, data, monitor)
