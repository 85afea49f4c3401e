"""A solver that runs whole epochs on a table in compiled code.

Where `MinibatchSolver` takes a batch in one chunk, both draw the same random numbers,
and differ only by rounding.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, cast

import numpy as np

from .. import _ops
from .._data.compact import CompactEncoder
from .._data.dataset import Batch, batch_bounds
from .._data.encoder import InputEncoder
from .._data.random import RandomStream
from .._models import mixture
from .._models.base import Objective, Parameter
from .._models.objectives import MIN_CUTOFF, Supervised
from .._models.sparsity import FADE_IN, SCALES, LearnedScales, floor_at
from .._models.tensors import FactoredTensor
from .._utils.arrays import CHUNK_SIZE, Array, aligned_copy
from .fit import TrainingPlan
from .monitor import Clock, Monitor
from .optimizers import AVERAGE, Adam, TrainingState
from .runner import LocalRunner, Runner
from .solvers import Epoch, MinibatchSolver, average_share

# A call of the kernel does about this many products, which takes some hundredths of a
# second. Ctrl-C, max_time and progress are handled between calls.
_PRODUCTS_PER_CALL = 2**28


def compiled_if_possible(plan: TrainingPlan, data: Runner) -> TrainingPlan:
    """Return the plan with a `CompiledSolver`, if that has all that the plan needs."""
    solver, objective = plan.solver, _supervised(plan.objective)
    hidden_size = objective.model.row_size - len(objective.model.inputs)
    if (
        isinstance(solver, MinibatchSolver)
        and isinstance(solver.optimizer, Adam)
        and isinstance(objective.model.layer, FactoredTensor)
        and objective.corruption.kind in ("mask", None)
        and objective.consistency is None
        and objective.generative_weight == 0
        and isinstance(data, LocalRunner)
        and data.device is None
        # The array code cuts a larger batch into chunks, and runs them on threads.
        and min(solver.batch_size, len(data)) * hidden_size <= CHUNK_SIZE
        and _ops.is_compiled()
    ):
        return replace(plan, solver=CompiledSolver(**vars(solver)))
    return plan


def _supervised(objective: Objective) -> Supervised:
    inner = objective.inner if isinstance(objective, LearnedScales) else objective
    return cast(Supervised, inner)


def _compiled_loss(objective: Supervised) -> Any:
    from .._ops.tables.losses import LogLoss, MixtureLoss

    if not isinstance(head := objective.model.head, mixture.Mixture):
        return LogLoss(float(objective.classes_per_row or 0), MIN_CUTOFF)
    return MixtureLoss(
        head.low,
        head.high,
        head.min_scale,
        mixture.GAINS,
        mixture.OFFSETS,
        mixture.MAX_LOG_SCALE,
        mixture.ERROR_WEIGHT,
        mixture.MIN_SQUARED_ERROR,
    )


@dataclass(frozen=True)
class CompiledSolver(MinibatchSolver):
    """Adam on a schedule, for a factored network with input dropout."""

    def _start(
        self, objective: Objective, state: TrainingState, data: Runner, monitor: Monitor
    ) -> Epoch:
        super()._start(objective, state, data, monitor)
        encoder = CompactEncoder(cast(InputEncoder, data.encoder))
        rows = cast(LocalRunner, data).with_encoder(encoder, np.float32, None)
        trainer = _Trainer(self, objective, state, rows)
        with monitor.paused():  # This compiles, once for each installation.
            trainer.update(np.arange(0), np.zeros(1, np.intp), RandomStream(0), [])
        return trainer.run_epoch


class _Trainer:
    """The kernel's arguments. The weights of `state` become views of its vectors."""

    def __init__(
        self,
        solver: CompiledSolver,
        objective: Objective,
        state: TrainingState,
        data: LocalRunner,
    ) -> None:
        from .._ops.tables.updates import run_updates

        self.solver, self.state, self.data = solver, state, data
        self.adam, inner = cast(Adam, solver.optimizer), _supervised(objective)
        self.codes = cast(CompactEncoder, data.encoder).codes(np.float32)
        self.loss = _compiled_loss(inner)
        self.has_dropout = not inner.corruption.is_idle
        self.kernel = run_updates
        self.settings = self._settings(objective)
        self.arrays = self._join_arrays(objective)
        (C, K), F = state.weights["hidden_bias"].shape, len(state.weights["filters"])
        n_rows, width = min(solver.batch_size, len(data)), len(self.codes.columns)
        n_products = F * (n_rows * (C * K + 8 * width) + 32 * self.codes.n_rows)
        # The rows of a call are read at once, so they must also fit in a chunk.
        self.steps_per_call = max(
            1, min(_PRODUCTS_PER_CALL // n_products, CHUNK_SIZE // (n_rows * width))
        )

    def run_epoch(self, clock: Clock, check_every: int) -> Iterator[Array]:
        """Yield the losses of an epoch. At each check, the weights are up to date."""
        stream = RandomStream(self.state.seed, self.state.epoch)
        self.state.epoch += 1
        order = stream.generator.permutation(len(self.data))
        bounds = batch_bounds(len(order), self.data.n_batches(self.solver.batch_size))
        done, n_batches = 0, len(bounds) - 1
        while done < n_batches and not clock.finished:
            n_steps = min(n_batches - done, check_every - done % check_every)
            progress = list(islice(clock, min(n_steps, self.steps_per_call)))
            own = bounds[done : done + len(progress) + 1]
            done += len(progress)
            rows = order[own[0] : own[-1]]
            yield from self.update(rows, own - own[0], stream, progress).tolist()

    def update(
        self, rows: Array, bounds: Array, stream: RandomStream, progress: list[float]
    ) -> Array:
        """Take a step on each batch of `rows`, and return the losses."""
        from .._ops.tables.updates import Steps

        solver, sizes = self.solver, np.diff(bounds)
        x, y, weight = self.data.batch(rows, 1)
        y = y.astype(float if y.dtype.kind == "f" else np.intp)
        weight /= sizes.repeat(sizes).astype(weight.dtype)
        n_words = np.zeros(2 * len(sizes) + 1, np.intp)
        n_words[1::2] = (sizes * self.codes.n_columns // 4 + 1) * self.has_dropout
        n_words[2::2] = sizes * self.loss.words_per_row
        words = stream.generator.bit_generator.random_raw(n_words.sum())
        numbers = range(self.state.step + 1, self.state.step + 1 + len(sizes))
        steps = Steps(
            bounds,
            words,
            n_words.cumsum(),
            np.array(list(map(solver.rate_at, numbers, progress))),
            np.array(list(map(self.adam.correction, numbers))),
            np.array(list(map(floor_at, progress))),
            np.array(list(map(average_share, numbers))) * solver.average,
        )
        batches, losses = Batch(x, y, weight), np.empty(len(sizes))
        self.state.step += len(sizes)
        self.kernel(
            self.loss, self.settings, self.codes, *self.arrays, batches, steps, losses
        )
        return losses

    def _settings(self, objective: Objective) -> Any:
        from .._ops.tables.updates import Settings

        inner, adam = _supervised(objective), self.adam
        scales = objective if isinstance(objective, LearnedScales) else None
        return Settings(
            threshold=inner.corruption.threshold * self.has_dropout,
            gain=np.float32(1 / (1 - inner.corruption.level * self.has_dropout)),
            skip_below=inner.skip_below,
            strength=float(scales.strength if scales else 0),
            least_fraction=float(scales.least_fraction if scales else 1),
            fade_start=FADE_IN[0],
            fade_end=FADE_IN[1],
            beta_1=np.float32(adam.momentum),
            beta_2=np.float32(adam.beta_2),
            epsilon=np.float32(adam.epsilon),
        )

    def _join_arrays(self, objective: Objective) -> tuple[Any, Any, Any]:
        """Return the weights and their gradient as networks, and all as vectors."""
        from .._ops.tables.network import Network
        from .._ops.tables.updates import Vectors

        state = self.state
        # Without sparsity, the scales stay at 1. A classifier has no log error.
        shapes = {SCALES: self.codes.offset.shape, mixture.LOG_ERROR: (1,)}
        fixed = {
            n: Parameter(s, penalized=False, rate_scale=0.0) for n, s in shapes.items()
        }
        parameters = [(fixed | objective.parameters)[name] for name in Network._fields]
        bounds = np.cumsum([0, *(math.prod(p.shape) for p in parameters)])

        def join(arrays: dict[str, Array]) -> tuple[Array, Any]:
            vector, views = aligned_copy(np.zeros(bounds[-1]), np.float32), []
            parts = np.split(vector, bounds[1:-1])
            for name, p, part in zip(Network._fields, parameters, parts, strict=True):
                view = part.reshape(p.shape, order="F" if name == "filters" else "C")
                views.append(view.T if name == "filters" else view)
                if name in arrays:
                    view[...], arrays[name] = arrays[name], view
            return vector, Network(*views)

        (weights, net), (gradient, d_net) = join(state.weights), join({})
        if SCALES not in state.weights:
            net.input_scales.fill(1)
        alpha = self.solver.alpha
        vectors = Vectors(
            weights,
            gradient,
            mean=join(state.slots["mean"])[0],
            square=join(state.slots["square"])[0],
            average=join(state.slots.get(AVERAGE, {}))[0],
            bounds=bounds,
            rate_scales=np.array([p.rate_scale for p in parameters], float),
            decays=np.array([p.decay for p in parameters], float),
            penalties=np.array([2 * alpha * p.penalized for p in parameters], float),
        )
        return net, d_net, vectors
