"""The classifier's recipe for sparse rows, whose rare columns need a strong penalty."""

from functools import partial
from typing import Any

from .classifier import (
    MAX_WIDTH,
    ClassifierRecipe,
    auto_rate,
    auto_sizes,
    auto_visible,
    effective_rows,
    scaled_sizes,
)
from .recipe import Params, Problem, auto_batch_size, is_full_batch


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Leave out pre-training, which would reconstruct every column of every row."""
    n_rows = effective_rows(problem)
    width = max(32, min(problem.n_classes, MAX_WIDTH))
    return ClassifierRecipe(
        data_kind="sparse",
        **auto_sizes(problem, params, width, width),
        visible=auto_visible(problem),
        # A stream's length is unknown, and its rows may never be seen twice.
        alpha=1e-4 if problem.streaming else min(12 / n_rows, 0.003),
        # A full-batch solver would reuse one dropout mask, which only loses data.
        corruption_level=0.0 if is_full_batch(params) else 0.4,
        # `complete` divides a stream's rate by 3, so both end at 0.001.
        learning_rate_init=auto_rate(params, 0.003 if problem.streaming else 0.001),
        batch_size=auto_batch_size(n_rows),
        n_updates=max(400, round(10 * n_rows**0.5)),
    )


def candidates(auto: ClassifierRecipe, problem: Problem) -> list[dict[str, Any]]:
    """Return the settings to cross-validate.

    The second suits noisy text, and the last two suit one-hot codes and products.
    """
    sizes = partial(scaled_sizes, auto)
    fast = {"alpha": auto.alpha / 10, "learning_rate_init": 0.006}
    return [
        sizes(1, 1),
        sizes(1, 1) | {"alpha": auto.alpha / 5, "corruption_level": 0.6},
        sizes(1, 1) | {"corruption_level": 0.05},
        sizes(2, 2) | fast | {"corruption_level": 0.2},
    ]
