"""The two ways to minimise an objective: by minibatches, and on the full gradient.

Both minimise the weighted mean loss plus alpha times the squares of the penalised
weights, change a `TrainingState` in place, and report each epoch to a `Monitor`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy import optimize

from .._data.dataset import Batch
from .._data.random import RandomStream
from .._models.base import Objective
from .._utils.arrays import (
    Array,
    Weights,
    flatten,
    in_order,
    namespace,
    to_numpy,
    zeros_like,
)
from .._utils.device import move_weights
from .monitor import Clock, Monitor
from .optimizers import AVERAGE, LAZY_SLOTS, Adam, Momentum, TrainingState
from .runner import Runner, batch_gradient

# Runs an epoch and yields its losses, given the clock and the updates between checks.
Epoch: TypeAlias = Callable[[Clock, int], Iterator[Array]]

SCIPY_METHODS = {"lbfgs": "L-BFGS-B", "cg": "CG"}
# The fraction of a schedule over which the rate rises from zero.
_WARM_UP_FRACTION = 0.03
# In partial_fit, the rate warms up, since Adam's new moments would cause huge steps.
_WARM_UP_STEPS = 50
# The most updates between two checks: a longer epoch is checked along the way.
_CHECK_EVERY = 1000
# In the average of the weights, those of update t count as t to this power. So early
# ones fade, and the fit may end at any time (Shamir and Zhang's polynomial decay).
_AVERAGE_POWER = 3
# Later updates are so alike that it is enough to average one in this many.
_AVERAGE_EVERY = 5
# Under this many rows, the gradient of a batch is mostly noise.
_NOISY_ROWS = 32


def divergence(monitor: Monitor) -> ValueError:
    """Return the error for a loss or weights that have stopped being finite."""
    return ValueError(
        f"{monitor.name} diverged in epoch {len(monitor.losses) + 1}: the loss or the "
        "weights are no longer finite. Try a lower learning_rate_init; of the solvers, "
        "'adam' is the steadiest."
    )


def penalty(objective: Objective, weights: Weights, alpha: float) -> float:
    """Return alpha times the sum of squares of the penalised weights."""
    parameters = objective.parameters
    flat = [flatten(w) for name, w in weights.items() if parameters[name].penalized]
    return alpha * sum(float(w @ w) for w in flat)


def all_finite(weights: Weights) -> bool:
    """Tell whether every weight is a finite number."""
    return all(namespace(w).isfinite(w).all() for w in weights.values())


def schedule(progress: float) -> float:
    """Return the fraction of the learning rate: a short rise, then a cosine to zero."""
    return min(1, progress / _WARM_UP_FRACTION) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class MinibatchSolver:
    """Adam or SGD for `n_steps` updates, on a schedule if `scheduled`.

    With `average`, the result is an average of the weights over the updates. That
    removes their noise, so the rate warms up and then stays constant.
    """

    optimizer: Adam | Momentum
    rate: float
    alpha: float
    batch_size: int
    n_steps: int
    scheduled: bool
    average: bool = False

    def n_epochs(self, data: Runner) -> int:
        """Return the most epochs that `solve` will run."""
        return math.ceil(self.n_steps / data.n_batches(self.batch_size))

    def solve(
        self, objective: Objective, state: TrainingState, data: Runner, monitor: Monitor
    ) -> None:
        """Train until the steps are done or the monitor says stop."""
        run_epoch = self._start(objective, state, data, monitor)
        clock = Clock(self.n_steps, monitor)
        n_batches = data.n_batches(self.batch_size)
        check_every = math.ceil(n_batches / math.ceil(n_batches / _CHECK_EVERY))

        def mean(losses: list[Array]) -> float:  # This alone waits for a GPU.
            loss = float(sum(losses)) / len(losses) + penalty(
                objective, state.weights, self.alpha
            )
            if not math.isfinite(loss):
                raise divergence(monitor)
            return loss

        while not clock.finished:
            monitor.begin_epoch()
            losses, checked = [], 0
            for loss in run_epoch(clock, check_every):
                losses.append(loss)
                if len(losses) - checked == check_every:
                    recent, checked = losses[checked:], len(losses)
                    if monitor.check(mean(recent), state.result):
                        break
            if checked < len(losses):
                monitor.check(mean(losses[checked:]), state.result)
            if monitor.end_epoch(mean(losses)):
                break

    def update(
        self,
        objective: Objective,
        state: TrainingState,
        batch: Batch,
        stream: RandomStream,
        progress: float,
    ) -> Array:
        """Take one step, and return the batch's loss before it."""
        progress = progress if self.scheduled else 0.0
        loss, gradient = batch_gradient(
            objective, state.weights, batch, stream, progress
        )
        state.step += 1
        rate = self.rate_at(state.step, progress)
        parameters, gain = objective.parameters, self._gain(len(batch.weight))
        for name, value in gradient.items():
            decay = 2 * self.alpha * gain if parameters[name].penalized else 0.0
            value = value if gain == 1 else value * gain
            value = objective.precondition(name, value, state.weights[name], decay)
            if parameters[name].decay:
                state.weights[name] *= math.exp(-rate * parameters[name].decay)
            step = rate * parameters[name].rate_scale
            self.optimizer.update(state, name, value, decay, step)
        objective.constrain(state.weights)
        if self.average:
            _update_average(state)
        return loss

    def _gain(self, n_rows: int) -> float:
        """Return the factor that gives a stream's tiny batch a larger one's noise.

        Adam remembers large gradients, and would shorten the next thousand steps.
        """
        if self.scheduled or not isinstance(self.optimizer, Adam):
            return 1.0
        return math.sqrt(min(1, n_rows / _NOISY_ROWS))

    def rate_at(self, step: int, progress: float) -> float:
        """Return the learning rate of an update."""
        if not self.scheduled:
            return self.rate * min(1, step / _WARM_UP_STEPS)
        if self.average:
            return self.rate * min(1, progress / _WARM_UP_FRACTION)
        return self.rate * schedule(progress)

    def _start(
        self, objective: Objective, state: TrainingState, data: Runner, monitor: Monitor
    ) -> Epoch:
        self._prepare(objective, state)
        update, size = partial(self.update, objective), self.batch_size
        return lambda clock, check_every: data.run_epoch(update, state, size, clock)

    def _prepare(self, objective: Objective, state: TrainingState) -> None:
        """Lay out the weights, and start the optimiser unless the state holds one."""
        lazy = [name for name, p in objective.parameters.items() if p.lazy]
        for name, weight in state.weights.items():
            state.weights[name] = in_order(weight, "F" if name in lazy else "C")
        slots = [*self.optimizer.slots, *([AVERAGE] if self.average else [])]
        eager = {name: w for name, w in state.weights.items() if name not in lazy}
        has_slots = set(state.slots) == {*slots, *(LAZY_SLOTS if lazy else ())}
        if has_slots and state.slots[slots[0]].keys() >= eager.keys():
            return
        state.step = 0
        state.slots = {
            slot: {name: zeros_like(w) for name, w in eager.items()} for slot in slots
        }
        for slot, name in product(LAZY_SLOTS, lazy):
            n_columns = state.weights[name].shape[-1]
            state.slots.setdefault(slot, {})[name] = np.zeros(n_columns, np.float32)
        if self.average:
            _update_average(state)


def average_share(step: int) -> float:
    """Return the share of the average that the weights after an update get."""
    stride = 1 if step <= _WARM_UP_STEPS else _AVERAGE_EVERY
    if step % stride:
        return 0.0
    return stride * (_AVERAGE_POWER + 1) / (max(step, 1) + _AVERAGE_POWER)


def _update_average(state: TrainingState) -> None:
    if share := average_share(state.step):
        for name, average in state.slots[AVERAGE].items():
            average += share * (state.weights[name] - average)


@dataclass(frozen=True)
class FullBatchSolver:
    """SciPy's L-BFGS or conjugate gradients. An epoch is one of their iterations."""

    method: str
    alpha: float
    max_iter: int

    def n_epochs(self, data: Runner) -> int:
        """Return the most epochs that `solve` will run."""
        return self.max_iter

    def evaluate(
        self, objective: Objective, weights: Weights, data: Runner, seed: int
    ) -> tuple[float, Weights]:
        """Return the objective and its exact gradient, accumulated over chunks.

        Every call draws the same corruption: a line search needs a fixed function.
        """
        loss, part = data.loss_and_gradient(objective, weights, seed)
        gradient = {
            name: 2 * self.alpha * objective.parameters[name].penalized * value
            + part.get(name, 0)
            for name, value in weights.items()
        }
        return float(loss) + penalty(objective, weights, self.alpha), gradient

    def solve(
        self, objective: Objective, state: TrainingState, data: Runner, monitor: Monitor
    ) -> None:
        """Iterate until `max_iter`, no descent is left, or the monitor says stop."""
        if self.max_iter == 0 or monitor.time_used() >= 1:
            return
        shapes = {name: tuple(value.shape) for name, value in state.weights.items()}
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])

        def pack(weights: Weights) -> Array:
            parts = [to_numpy(value).ravel() for value in weights.values()]
            return np.concatenate(parts, dtype=float)

        def unpack(vector: Array) -> Weights:
            parts = zip(shapes.items(), np.split(vector, ends[:-1]), strict=True)
            weights = {name: part.reshape(shape) for (name, shape), part in parts}
            return move_weights(weights, data.dtype, data.device)

        def function(vector: Array) -> tuple[float, Array]:
            monitor.begin_epoch()
            loss, gradient = self.evaluate(objective, unpack(vector), data, state.seed)
            return loss, pack(gradient)

        def end_iteration(intermediate_result: optimize.OptimizeResult) -> None:
            if not math.isfinite(loss := float(intermediate_result.fun)):
                raise divergence(monitor)
            state.weights = unpack(intermediate_result.x)
            done = (len(monitor.losses) + 1) / self.max_iter
            monitor.progress.advance(max(done, monitor.time_used()))
            monitor.check(loss, state.weights)
            if monitor.end_epoch(loss):
                raise StopIteration

        # The monitor alone applies `tol`, so that it means the same for every solver.
        options = {"maxiter": self.max_iter, "gtol": 1e-12}
        if self.method == "L-BFGS-B":
            options |= {"ftol": 0.0, "maxfun": 25 * self.max_iter}
        result = optimize.minimize(
            function,
            pack(state.weights),
            method=self.method,
            jac=True,
            callback=end_iteration,
            options=options,
        )
        if result.nit == 0 and not math.isfinite(result.fun):
            raise divergence(monitor)
        monitor.converged |= result.nit < self.max_iter  # No descent is left.
