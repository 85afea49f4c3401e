"""What the recipes of all classifiers share."""

import math
from dataclasses import dataclass
from typing import Any

from .._utils.validation import resolve
from .recipe import Params, Problem, Recipe

# The range of the automatic number of filters, and of hidden units.
MIN_WIDTH, MAX_WIDTH = 16, 200
# Reduce K so that C K F, the multiplications per row, stays under a million. That
# costs less accuracy than reducing F would.
_MAX_PRODUCTS = 1_000_000
ADAM_RATE = 0.006
_SGD_RATE = 0.05


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(Recipe):
    """A recipe, with the settings that only classifiers have.

    `classes_per_row` is not an estimator parameter. It is the mean number of negative
    classes that the backward pass samples per row. None samples only in large models.
    """

    visible: str
    pretrain_steps: int = 0
    sparsity: float = 0.0
    average: bool = False
    classes_per_row: float | None = None


def auto_visible(problem: Problem) -> str:
    """Return the distribution of the inputs."""
    return "bernoulli" if problem.traits.is_binary else "gaussian"


def auto_rate(params: Params, under_adam: float = ADAM_RATE) -> float:
    """Return the peak learning rate for the user's solver."""
    return _SGD_RATE if params["solver"] == "sgd" else under_adam


def auto_sizes(
    problem: Problem, params: Params, n_hidden: int, n_factors: int
) -> dict[str, Any]:
    """Return K and F, given the usual ones. F follows a K that the user gives."""
    affordable = max(MIN_WIDTH, _MAX_PRODUCTS // (problem.n_classes * n_factors))
    return {
        "n_hidden": min(n_hidden, affordable),
        "n_factors": resolve(params["n_hidden"], n_factors),
    }


def auto_updates(n_rows: int) -> int:
    """Return the number of updates for pixels, and for learned patch filters."""
    return max(600, round(25 * n_rows**0.5))


def effective_rows(problem: Problem) -> int:
    """Return the number of rows that sets the updates and the batch size.

    Few labels need fewer updates, so this is twice the geometric mean of the numbers of
    labelled rows and of all rows, and at most all rows.
    """
    n_rows = problem.n_rows
    return max(1, min(n_rows, round(2 * (n_rows * problem.n_labeled) ** 0.5)))


def scaled_sizes(
    recipe: Recipe, hidden: float, factors: float | None
) -> dict[str, Any]:
    """Return a candidate's K and F, as multiples of a recipe's. None is unfactored."""
    n_factors = recipe.n_factors or recipe.n_hidden
    return {
        "n_hidden": math.ceil(hidden * recipe.n_hidden),
        "n_factors": None if factors is None else math.ceil(factors * n_factors),
    }
