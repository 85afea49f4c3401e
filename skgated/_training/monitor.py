"""The record of a fit, and the decision to stop it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .._utils.arrays import Weights, namespace
from .._utils.progress import Progress
from .callbacks import Callbacks


@dataclass
class Monitor:
    """Records the losses and the best weights, and decides when to stop.

    With `early_stopping` it watches the loss that `validate` returns, and otherwise
    the training loss. `tol=None` never stops for lack of improvement.
    """

    name: str = "fit"
    validate: Callable[[Weights], float] | None = None
    early_stopping: bool = False
    tol: float | None = None
    n_iter_no_change: int = 1
    max_time: float | None = None
    progress: Progress = field(default_factory=lambda: Progress("", enabled=False))
    callbacks: Callbacks | None = None
    started: float = field(default_factory=lambda: time.perf_counter())

    losses: list[float] = field(default_factory=list, init=False)
    validation_scores: list[float] = field(default_factory=list, init=False)
    best_weights: Weights | None = field(default=None, init=False)
    converged: bool = field(default=False, init=False)
    _validation_loss: float = field(default=math.nan, init=False)
    _best: float = field(default=math.inf, init=False)
    _checks_without_gain: int = field(default=0, init=False)

    def time_used(self) -> float:
        """Return the fraction of `max_time` that has passed, 0 if there is no limit."""
        if self.max_time is None:
            return 0.0
        return (time.perf_counter() - self.started) / self.max_time

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the time of some work from counting towards `max_time`."""
        before = time.perf_counter()
        yield
        self.started += time.perf_counter() - before

    def check(self, loss: float, weights: Weights) -> bool:
        """Record the loss since the last check, and tell whether to stop."""
        message = f"epoch {len(self.losses) + 1}, loss {loss:.5g}"
        if self.validate is not None:
            self._validation_loss = self.validate(weights)
            message += f", validation loss {self._validation_loss:.5g}"
        self.progress.report(message)

        watched = self._validation_loss if self.early_stopping else loss
        if self.tol is not None:
            self._checks_without_gain = (
                0 if watched < self._best - self.tol else self._checks_without_gain + 1
            )
            self.converged = self._checks_without_gain >= self.n_iter_no_change
        self._remember(watched, weights)
        return self.converged or self.time_used() >= 1

    def start_from(self, weights: Weights) -> None:
        """Make early stopping keep these weights unless it finds better ones."""
        if self.early_stopping and self.validate is not None:
            self._remember(self.validate(weights), weights)

    def _remember(self, loss: float, weights: Weights) -> None:
        if loss < self._best:
            self._best = loss
            if self.early_stopping:
                self.best_weights = {
                    name: namespace(value).asarray(value, copy=True)
                    for name, value in weights.items()
                }

    def begin_epoch(self) -> None:
        """Tell any callbacks that an epoch is under way. Repeated calls do nothing."""
        if self.callbacks is not None:
            self.callbacks.begin_epoch()

    def end_epoch(self, loss: float) -> bool:
        """Record an epoch after its last check, and tell whether to stop."""
        self.losses.append(loss)
        if self.validate is not None:
            self.validation_scores.append(-self._validation_loss)
        if self.callbacks is not None:
            self.converged |= self.callbacks.end_epoch()
        return self.converged or self.time_used() >= 1

    def end_fit(self) -> None:
        """Tell any callbacks that the fit has ended."""
        if self.callbacks is not None:
            self.callbacks.end_fit()


@dataclass
class Clock:
    """Yields the progress of a fit, from 0 to 1, once for each update.

    It follows the steps or the monitor's time, whichever will run out first.
    """

    n_steps: int
    monitor: Monitor
    done: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._time_before = self.monitor.time_used()
        self.finished = self.n_steps == 0 or self._time_before >= 1

    def __iter__(self) -> "Clock":
        return self

    def __next__(self) -> float:
        if self.finished:
            raise StopIteration
        timed = (self.monitor.time_used() - self._time_before) / (1 - self._time_before)
        progress = min(1, max((self.done + 0.5) / self.n_steps, timed))
        self.done += 1
        self.finished = self.done == self.n_steps or progress == 1
        self.monitor.progress.advance(progress)
        return progress
