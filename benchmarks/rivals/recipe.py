"""What a rival needs in order to train exactly as an estimator of ours does."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skgated._recipes.recipe import Problem
from skgated._training.runner import LocalRunner
from skgated._training.solvers import schedule

__all__ = ["Recipe", "plan_of", "schedule"]


def plan_of(estimator: Any, n_rows: int) -> Any:
    """Return the plan by which a fitted estimator would train on `n_rows` rows."""
    data = LocalRunner(None, None, np.ones(n_rows), np.arange(n_rows))
    fitted, params = estimator._fitted_model(), estimator.get_params()
    state = fitted.state
    data = data.with_encoder(state.encoder, np.float32, None)
    params |= {n: v for n, v in state.structure.as_params().items() if n in params}
    shape = state.structure.sample_shape
    problem = Problem.of(state.traits, shape, None, data, state.targets, False)
    recipe = estimator._make_recipe(problem, params)
    return estimator._make_plan(recipe, fitted.model, data, False)


@dataclass(frozen=True)
class Recipe:
    """The initial weights, scales, noise, rates and penalty of a fit by Adam.

    The rivals take whole batches only, and autoencoders under squared error.
    """

    start: Any
    weights: dict[str, np.ndarray]
    rates: dict[str, float]
    decays: dict[str, float]
    batch_size: int
    corruption: str | None
    level: float
    stride: int | None
    normalized: list[str]
    damped: list[str]

    @classmethod
    def of(cls, estimator: Any, X: np.ndarray, y: np.ndarray) -> Self:
        """Read the recipe off an untrained copy of `estimator`."""
        start = clone(estimator).set_params(max_iter=0).fit(X, y)
        fitted, plan = start._fitted_model(), plan_of(start, len(X))
        weights, parameters = fitted.weights(np.float32), fitted.model.parameters
        if "class_bias" in weights:
            del weights["visible_bias"]
        stride, corruption = getattr(start, "stride", None), plan.objective.corruption
        filters = [n for n in ("filters", "x_filters", "y_filters") if n in weights]
        return cls(
            start,
            weights,
            rates={n: plan.solver.rate * parameters[n].rate_scale for n in weights},
            decays={
                n: 2 * plan.solver.alpha * parameters[n].penalized for n in weights
            },
            batch_size=start.batch_size,
            corruption=corruption.kind,
            level=corruption.level,
            stride=stride,
            normalized=filters if "mappings" in weights else [],
            damped=filters if stride else [],
        )

    def rescale(self, X: np.ndarray) -> np.ndarray:
        """Return float32 rows as model inputs."""
        encoder = self.start._fitted_model().state.encoder
        return encoder.transform(X, slice(None), np.float32)

    def estimator(self, weights: dict[str, np.ndarray]) -> Any:
        """Return an estimator that holds a rival's weights, to be scored as ours is."""
        holder = copy(self.start)
        vars(holder).update({f"{name}_": value for name, value in weights.items()})
        return holder
