"""A fit as a function of its parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.encoder import InputEncoder
from .._data.sparse_encoder import SparseEncoder
from .._models.base import Objective
from .._utils.arrays import Weights, chunk_budget
from .._utils.memory import check_memory
from .monitor import Monitor
from .optimizers import TrainingState
from .runner import Runner
from .solvers import FullBatchSolver, MinibatchSolver

# Bytes for each weight: itself, its gradient and two averages, with copies. L-BFGS
# keeps 20 more vectors, and a lazy weight has only its stored copy.
_WEIGHT_BYTES = 32
_LBFGS_BYTES = 256
_LAZY_BYTES = 13
# Bytes for each input of a batch, as read and as encoded, and for each number of a
# chunk's forward pass, with its gradient and temporaries.
_INPUT_BYTES = 12
_WORKING_BYTES = 16


@dataclass(frozen=True)
class TrainingPlan:
    """How to train a model, with every "auto" resolved.

    `initialize`, `pretrain` and `make_buffers` serve a new model. `pretrain` improves
    the initial weights in place, and fitted ones too if `pretrains_every_fit`.
    `make_buffers` returns arrays that are stored but never trained. With an `encoder`,
    the objective reads its batches instead of dense ones.
    """

    objective: Objective
    solver: MinibatchSolver | FullBatchSolver
    initialize: Callable[[np.random.Generator], Weights]
    pretrain: Callable[[TrainingState, Runner, Monitor], None] | None = None
    make_buffers: Callable[[Runner], Weights] = lambda data: {}
    pretrains_every_fit: bool = False
    encoder: SparseEncoder | None = None


def check_training_memory(plan: TrainingPlan, data: Runner) -> None:
    """Refuse a plan whose weights and batches would not fit in memory."""
    solver, model = plan.solver, plan.objective.model
    is_lbfgs = isinstance(solver, FullBatchSolver) and solver.method == "L-BFGS-B"
    each = _LBFGS_BYTES if is_lbfgs else _WEIGHT_BYTES
    sizes = [(math.prod(p.shape), p.lazy) for p in model.parameters.values()]
    n_weights = sum(size for size, _ in sizes)
    n_bytes = sum(size * (_LAZY_BYTES if lazy else each) for size, lazy in sizes)
    remedy = "Lower n_hidden, or use a factored model with a smaller n_factors."
    check_memory(n_bytes, what=f"Training {n_weights:,} weights", remedy=remedy)

    # A batch's inputs are read at once, and the rest of its work is done in chunks.
    n_rows, n_inputs = 1, 0
    if isinstance(solver, MinibatchSolver):
        n_rows = min(solver.batch_size, len(data))
    if isinstance(data.encoder, InputEncoder):
        n_inputs = len(data.encoder.inputs)
    chunk_rows = min(n_rows, max(1, chunk_budget(n_weights) // model.row_size))
    n_bytes += n_rows * n_inputs * _INPUT_BYTES
    n_bytes += chunk_rows * model.row_size * _WORKING_BYTES
    what = f"Training {n_weights:,} weights on batches of {n_rows:,} rows"
    check_memory(n_bytes, what=what, remedy="Lower batch_size or n_hidden.")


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
