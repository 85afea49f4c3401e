"""The record of a fit, and the decision to stop it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .._arrays import Weights, namespace


@dataclass
class Monitor:
    """Told of each epoch, it keeps the curves and the best weights, and says stop.

    With `early_stopping` it watches the loss that `validate` returns, and otherwise
    the training loss. `tol=None` never stops for lack of improvement.
    """

    name: str = "fit"
    validate: Callable[[Weights], float] | None = None
    early_stopping: bool = False
    tol: float | None = None
    n_iter_no_change: int = 1
    max_time: float | None = None
    verbose: bool = False
    started: float = field(default_factory=time.perf_counter)

    losses: list[float] = field(default_factory=list, init=False)
    validation_scores: list[float] = field(default_factory=list, init=False)
    best_weights: Weights | None = field(default=None, init=False)
    converged: bool = field(default=False, init=False)
    _best: float = field(default=math.inf, init=False)
    _stalled: int = field(default=0, init=False)

    def time_used(self) -> float:
        """Return the share of `max_time` that has passed, 0 if there is no limit."""
        if self.max_time is None:
            return 0.0
        return (time.perf_counter() - self.started) / self.max_time

    def end_epoch(self, loss: float, weights: Weights) -> bool:
        """Record an epoch, and tell whether training should stop."""
        self.losses.append(loss)
        report = f"{self.name}: epoch {len(self.losses)}, loss {loss:.5g}"
        watched = loss
        if self.validate is not None:
            held_out = self.validate(weights)
            self.validation_scores.append(-held_out)
            report += f", validation loss {held_out:.5g}"
            if self.early_stopping:
                watched = held_out
        if self.verbose:
            print(f"{report}, {time.perf_counter() - self.started:.1f} s", flush=True)

        if self.tol is not None:
            self._stalled = 0 if watched < self._best - self.tol else self._stalled + 1
            self.converged = self._stalled >= self.n_iter_no_change
        if watched < self._best:
            self._best = watched
            if self.early_stopping:
                self.best_weights = {
                    name: namespace(value).asarray(value, copy=True)
                    for name, value in weights.items()
                }
        return self.converged or self.time_used() >= 1
