"""The classifier's recipe for pixels: many units, input dropout and pre-training."""

from functools import partial
from typing import Any

from .classifier import (
    MAX_WIDTH,
    ClassifierRecipe,
    auto_rate,
    auto_sizes,
    auto_updates,
    auto_visible,
    effective_rows,
    scaled_sizes,
)
from .recipe import Params, Problem, auto_batch_size, is_full_batch


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Regularise by input dropout, which is higher for larger images."""
    n_rows, n_columns = effective_rows(problem), problem.traits.n_columns
    n_factors = min(MAX_WIDTH, max(MAX_WIDTH // 2, 2 * n_columns))
    n_hidden = n_factors if problem.n_classes == 2 else MAX_WIDTH // 2
    limit = 0.4 if problem.traits.is_binary else max(0.15, n_columns / 2000)
    dropout = min(limit, 0.4, n_columns / 200)
    # Only labelled rows pre-train, and a few of them would be memorised.
    pretrain_steps = auto_updates(n_rows) // 4 * problem.n_labeled // problem.n_rows
    return ClassifierRecipe(
        data_kind="pixels",
        **auto_sizes(problem, params, n_hidden, n_factors),
        visible=auto_visible(problem),
        alpha=1e-4,
        # A full-batch solver would reuse one dropout mask, which only loses data.
        corruption_level=0.0 if is_full_batch(params) else dropout,
        pretrain_steps=0 if problem.streaming else pretrain_steps,
        learning_rate_init=auto_rate(params),
        batch_size=auto_batch_size(n_rows),
        n_updates=auto_updates(n_rows),
    )


def candidates(auto: ClassifierRecipe, problem: Problem) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, which vary dropout and pre-training."""
    sizes, half = partial(scaled_sizes, auto), scaled_sizes(auto, 1, 0.5)["n_factors"]
    narrow = {"n_hidden": min(auto.n_hidden, half), "n_factors": half}
    return [
        sizes(1, 1),
        narrow | {"pretrain_steps": auto.n_updates, "corruption_level": 0.1},
        sizes(1, 2) | {"alpha": 3e-5, "corruption_level": 0.55},
        sizes(0.5, None) | {"alpha": 1e-3, "corruption_level": 0.75},
        sizes(0.5, 1) | {"alpha": 1e-3, "corruption_level": 0.25},
    ]
