"""The two ways to minimise an objective: by minibatches, and on the full gradient.

Both minimise the weighted mean loss plus alpha times the squares of all weights but
the biases, change `State` in place, and report every epoch to a `Monitor`.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from .._data.dataset import Rows
from .._data.random import Noise
from .._models.base import Batch, Objective, is_penalized
from .._utils.arrays import Array, Weights, namespace, to_numpy, zeros_like
from .._utils.device import move_weights
from .gradients import batch_gradient
from .monitor import Clock, Monitor
from .optimizers import Adam, Momentum, State

SCIPY_METHODS = {"lbfgs": "L-BFGS-B", "cg": "CG"}
# The share of a schedule over which the rate rises from zero.
_WARM_UP = 0.03
# A constant rate rises over these updates: fresh moments would wreck a trained model.
_EASING_STEPS = 50
# The most updates between two checks: a longer epoch is checked along the way.
_CHECK_EVERY = 1000


def divergence(monitor: Monitor) -> ValueError:
    """Return the error for a loss or weights that have stopped being finite."""
    return ValueError(
        f"{monitor.name} diverged in epoch {len(monitor.losses) + 1}: the loss or the "
        "weights are no longer finite. Try a lower learning_rate_init; of the solvers, "
        "'adam' is the steadiest."
    )


def penalty(weights: Weights, alpha: float) -> float:
    """Return alpha times the sum of squares of all weights but the biases."""
    matrices = [w.reshape(-1) for name, w in weights.items() if is_penalized(name)]
    return alpha * sum(float(w @ w) for w in matrices)


def all_finite(weights: Weights) -> bool:
    """Tell whether every weight is a finite number."""
    return all(namespace(w).isfinite(w).all() for w in weights.values())


def schedule(progress: float) -> float:
    """Return the share of the learning rate: a short rise, then a cosine to zero."""
    return min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class MinibatchSolver:
    """Adam or SGD for `n_steps` updates, on a schedule if `scheduled`."""

    optimizer: Adam | Momentum
    rate: float
    alpha: float
    batch_size: int
    n_steps: int
    scheduled: bool

    def solve(
        self, objective: Objective, state: State, rows: Rows, monitor: Monitor
    ) -> None:
        """Train until the steps are done or the monitor says stop."""
        self._prepare_moments(state)
        clock, update = Clock(self.n_steps, monitor), partial(self.update, objective)
        n_batches = rows.n_batches(self.batch_size)
        stretch = math.ceil(n_batches / math.ceil(n_batches / _CHECK_EVERY))

        def mean(losses: list[Array]) -> float:  # Only here is a device waited for.
            loss = float(sum(losses)) / len(losses) + penalty(state.weights, self.alpha)
            if not math.isfinite(loss):
                raise divergence(monitor)
            return loss

        while not clock.finished:
            monitor.listener.begin_epoch()
            losses, checked = [], 0
            for loss in rows.run_epoch(update, state, self.batch_size, clock):
                losses.append(loss)
                if len(losses) - checked == stretch:
                    recent, checked = losses[checked:], len(losses)
                    if monitor.check(mean(recent), state.weights):
                        break
            if checked < len(losses):
                monitor.check(mean(losses[checked:]), state.weights)
            if monitor.end_epoch(mean(losses)):
                break

    def update(
        self,
        objective: Objective,
        state: State,
        batch: Batch,
        noise: Noise,
        progress: float,
    ) -> Array:
        """Take one step, and return the batch's loss before it."""
        progress = progress if self.scheduled else 0.0
        loss, gradient = batch_gradient(
            objective, state.weights, batch, noise, progress
        )
        state.step += 1
        eased = min(1, state.step / _EASING_STEPS)
        rate = self.rate * (schedule(progress) if self.scheduled else eased)
        for name, value in gradient.items():
            decay = 2 * self.alpha if is_penalized(name) else 0.0
            value = objective.precondition(name, value, state.weights[name], decay)
            step = rate * objective.step_size(name)
            self.optimizer.update(state, name, value, decay, step)
        objective.constrain(state.weights)
        return loss

    def _prepare_moments(self, state: State) -> None:
        """Start the optimiser afresh, unless the state holds moments of its kind."""
        if len(state.moments) != self.optimizer.n_moments:
            state.step = 0
            state.moments = [
                {name: zeros_like(w) for name, w in state.weights.items()}
                for _ in range(self.optimizer.n_moments)
            ]


@dataclass(frozen=True)
class FullBatchSolver:
    """SciPy's L-BFGS or conjugate gradients. An epoch is one of their iterations."""

    method: str
    alpha: float
    max_iter: int

    def evaluate(
        self, objective: Objective, weights: Weights, rows: Rows, seed: int
    ) -> tuple[float, Weights]:
        """Return the objective and its exact gradient, accumulated over chunks.

        Every call draws the same corruption: a line search needs a fixed function.
        """
        loss, part = rows.loss_and_gradient(objective, weights, seed)
        gradient = {
            name: 2 * self.alpha * is_penalized(name) * value + part.get(name, 0)
            for name, value in weights.items()
        }
        return float(loss) + penalty(weights, self.alpha), gradient

    def solve(
        self, objective: Objective, state: State, rows: Rows, monitor: Monitor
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
            return move_weights(weights, rows.dtype, rows.device)

        def function(vector: Array) -> tuple[float, Array]:
            monitor.listener.begin_epoch()
            loss, gradient = self.evaluate(objective, unpack(vector), rows, state.seed)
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
