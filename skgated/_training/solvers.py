"""The two ways to minimise an objective: by minibatches, and on the full gradient.

Both minimise the weighted mean loss plus alpha times the squares of all weights but
the biases, change `State` in place, and report every epoch to a `Monitor`.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from .._arrays import Array, Weights, namespace
from .._models.noise import Noise
from .._models.protocol import Objective, is_penalized
from .monitor import Monitor
from .optimizers import Adam, Momentum, State
from .rows import Rows

SCIPY_METHODS = {"lbfgs": "L-BFGS-B", "cg": "CG"}
# The share of a schedule over which the rate rises from zero.
_WARM_UP = 0.03


class DivergenceError(ValueError):
    """The loss or the weights stopped being finite."""

    def __init__(self, monitor: Monitor) -> None:
        super().__init__(
            f"{monitor.name} diverged in epoch {len(monitor.losses) + 1}: the loss or "
            "the weights are no longer finite. Lower learning_rate_init, or use "
            "solver='adam'."
        )


def penalty(weights: Weights, alpha: float) -> float:
    """Return alpha times the sum of squares of all weights but the biases."""
    matrices = [w.reshape(-1) for name, w in weights.items() if is_penalized(name)]
    return alpha * sum(float(w @ w) for w in matrices)


def held_out_loss(objective: Objective, weights: Weights, rows: Rows) -> float:
    """Return the mean validation loss, under the same noise at every call."""
    noise = Noise(0)
    batches = rows.chunks(objective.row_size)
    return sum(objective.validation_loss(weights, batch, noise) for batch in batches)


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
        done, time_before = 0, monitor.time_used()
        while done < self.n_steps and time_before < 1:
            noise = Noise(state.seed, state.epoch)
            state.epoch += 1
            losses = []
            for batch in rows.minibatches(self.batch_size, noise.generator):
                # Whichever of steps and time will run out first drives the schedule.
                timed = (monitor.time_used() - time_before) / (1 - time_before)
                progress = min(1, max((done + 0.5) / self.n_steps, timed))
                loss, gradient = objective.loss_and_gradient(
                    state.weights, batch, noise, progress if self.scheduled else 0
                )
                if not math.isfinite(loss):
                    raise DivergenceError(monitor)
                self._step(objective, state, gradient, progress)
                losses.append(loss)
                done += 1
                if done == self.n_steps or progress == 1:
                    break
            loss = sum(losses) / len(losses) + penalty(state.weights, self.alpha)
            if not math.isfinite(loss):
                raise DivergenceError(monitor)
            if monitor.end_epoch(loss, state.weights):
                break

    def _prepare_moments(self, state: State) -> None:
        """Start the optimiser afresh, unless the state holds moments of its kind."""
        n_moments = self.optimizer.n_moments
        if {len(moments) for moments in state.moments.values()} != {n_moments}:
            state.step = 0
            state.moments = {
                name: [namespace(value).zeros_like(value) for _ in range(n_moments)]
                for name, value in state.weights.items()
            }

    def _step(
        self, objective: Objective, state: State, gradient: Weights, progress: float
    ) -> None:
        state.step += 1
        rate = self.rate * (schedule(progress) if self.scheduled else 1)
        for name, value in gradient.items():
            decay = 2 * self.alpha if is_penalized(name) else 0.0
            step = rate * objective.step_size(name)
            self.optimizer.update(state, name, value, decay, step)
        objective.constrain(state.weights)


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
        noise = Noise(seed)
        total = penalty(weights, self.alpha)
        gradient = {
            name: 2 * self.alpha * is_penalized(name) * value
            for name, value in weights.items()
        }
        for batch in rows.chunks(objective.row_size):
            loss, part = objective.loss_and_gradient(weights, batch, noise, 1.0)
            total += loss
            for name, value in part.items():
                gradient[name] += value
        return total, gradient

    def solve(
        self, objective: Objective, state: State, rows: Rows, monitor: Monitor
    ) -> None:
        """Iterate until `max_iter`, no descent is left, or the monitor says stop."""
        if self.max_iter == 0 or monitor.time_used() >= 1:
            return
        layout = state.weights
        ends = np.cumsum([value.size for value in layout.values()])

        def pack(weights: Weights) -> Array:
            return np.concatenate([w.ravel() for w in weights.values()], dtype=float)

        def unpack(vector: Array) -> Weights:
            parts = zip(layout.items(), np.split(vector, ends[:-1]), strict=True)
            return {name: v.reshape(w.shape).astype(w.dtype) for (name, w), v in parts}

        def function(vector: Array) -> tuple[float, Array]:
            loss, gradient = self.evaluate(objective, unpack(vector), rows, state.seed)
            return loss, pack(gradient)

        def end_iteration(intermediate_result: optimize.OptimizeResult) -> None:
            if not math.isfinite(intermediate_result.fun):
                raise DivergenceError(monitor)
            state.weights = unpack(intermediate_result.x)
            if monitor.end_epoch(float(intermediate_result.fun), state.weights):
                raise StopIteration

        # The monitor alone applies `tol`, so that it means the same for every solver.
        options = {"maxiter": self.max_iter, "gtol": 1e-12}
        if self.method == "L-BFGS-B":
            options |= {"ftol": 0.0, "maxfun": 25 * self.max_iter}
        result = optimize.minimize(
            function,
            pack(layout),
            method=self.method,
            jac=True,
            callback=end_iteration,
            options=options,
        )
        monitor.converged |= result.nit < self.max_iter
