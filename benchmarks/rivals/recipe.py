"""What a rival needs in order to train exactly as an estimator of ours does."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skgated._training.solvers import schedule

__all__ = ["Recipe", "schedule"]


@dataclass(frozen=True)
class Recipe:
    """The start, units, noise, rates and penalty of a fit by Adam.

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
        model, weights = start._objective(), start._weights(np.float32)
        if "class_bias" in weights:
            del weights["visible_bias"]
        rate, stride = (
            start._resolved("learning_rate_init", 0),
            getattr(start, "stride", None),
        )
        filters = [n for n in ("filters", "x_filters", "y_filters") if n in weights]
        return cls(
            start,
            weights,
            rates={name: rate * model.step_size(name) for name in weights},
            decays={name: 2 * start.alpha * ("bias" not in name) for name in weights},
            batch_size=start.batch_size,
            corruption=model.corruption.kind,
            level=model.corruption.level,
            stride=stride,
            normalized=filters if "mappings" in weights else [],
            damped=filters if stride else [],
        )

    def rescale(self, X: np.ndarray) -> np.ndarray:
        """Return float32 rows in internal units."""
        x = X - self.start.input_offset_.astype(np.float32)
        x *= self.start.input_scale_.astype(np.float32)
        return x

    def estimator(self, weights: dict[str, np.ndarray]) -> Any:
        """Return an estimator that holds a rival's weights, to be scored as ours is."""
        holder = copy(self.start)
        vars(holder).update({f"{name}_": value for name, value in weights.items()})
        return holder
