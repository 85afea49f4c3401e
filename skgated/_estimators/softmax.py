"""From a classifier's parameters to a gated softmax model, and its pre-training."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from .._data.column_stats import Columns
from .._data.dataset import Rows
from .._data.inputs import Inputs
from .._data.random import Corruption
from .._models.gated_softmax import Factored, Pretraining, Unfactored
from .._training.monitor import Monitor
from .._training.optimizers import Adam, State
from .._training.solvers import SCIPY_METHODS, MinibatchSolver
from .._utils.device import move, move_weights
from .._utils.sklearn_compat import Interval, StrOptions
from .base import AUTO, GatedEstimator

# Minibatch gradients may leave out a row's class if its residual is smaller than this.
SKIP_BELOW = 1e-4
_ADAM_RATE = 0.006


class SoftmaxEstimator(GatedEstimator):
    """How both classifiers train, once `classes_` is known."""

    _parameter_constraints: dict[str, Any] = {
        **GatedEstimator._parameter_constraints,
        "pretrain_steps": [Interval(Integral, 0, None, closed="left"), AUTO],
        "generative_weight": [Interval(Real, 0, None, closed="left")],
        "visible": [StrOptions({"auto", "bernoulli", "gaussian"})],
    }

    def _choose_visible(self, columns: Columns) -> None:
        self.visible_ = self.visible
        if self.visible == "auto":
            self.visible_ = "bernoulli" if columns.looks_binary() else "gaussian"

    def _requested_structure(self) -> dict[str, Any]:
        n_factors = self.n_hidden if self.n_factors == "auto" else self.n_factors
        visible = self.visible_ if self.visible == "auto" else self.visible
        return {"n_hidden": self.n_hidden, "n_factors": n_factors, "visible": visible}

    def _check_trainable(self) -> None:
        super()._check_trainable()
        if self.generative_weight > 0 and self.solver in SCIPY_METHODS:
            raise ValueError(
                "generative_weight > 0 adds a sampled gradient, which the line search "
                f"of solver={self.solver!r} cannot use. Set generative_weight=0, or "
                "use solver='adam' or 'sgd'."
            )

    def _settings(self, inputs: Inputs) -> dict[str, Any]:
        """Return what every gated softmax model is built from."""
        return {
            "inputs": inputs,
            "n_classes": len(self.classes_),
            "n_hidden": self._structure["n_hidden"],
            "bernoulli": self.visible_ == "bernoulli",
            "corruption": Corruption(),
            "generative_weight": 0.0,
            "skip_below": 0.0,
        }

    def _objective(self) -> Any:
        return replace(
            super()._objective(),
            generative_weight=self.generative_weight,
            skip_below=0.0 if self.solver in SCIPY_METHODS else SKIP_BELOW,
        )

    def _auto(self, name: str, n_rows: int) -> float:
        if name == "max_iter":
            return max(600, round(25 * n_rows**0.5))
        return 0.05 if self.solver == "sgd" else _ADAM_RATE

    def _softmax(self, inputs: Inputs) -> Factored | Unfactored:
        if (n_factors := self._structure["n_factors"]) is None:
            return Unfactored(**self._settings(inputs))
        return Factored(**self._settings(inputs), n_factors=n_factors)

    def _pretrain(self, state: State, rows: Rows, monitor: Monitor) -> None:
        n_steps = self._resolved("pretrain_steps", len(rows))
        if n_steps == 0:
            return
        solver = MinibatchSolver(
            Adam(momentum=0.9),
            rate=_ADAM_RATE,
            alpha=self.alpha,
            batch_size=self._batch_size(rows),
            n_steps=math.ceil(n_steps / rows.n_workers),  # Shared out, as epochs are.
            scheduled=True,
        )
        name, model = f"{monitor.name} pre-training", self._model()
        own_monitor = Monitor(name, max_time=self.max_time and self.max_time / 4)
        with self._progress(name) as own_monitor.progress:
            solver.solve(Pretraining(model), state, rows, own_monitor)
        state.moments = []
        sample = rows.sample(2000, state.seed).chunks(model.row_size)
        offsets = model.class_offsets(move_weights(state.weights, rows.dtype), sample)
        state.weights["class_bias"] += move(offsets, self._device)
