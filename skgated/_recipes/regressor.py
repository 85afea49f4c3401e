"""The regressor's recipes: the classifier's, with the changes that regression needs.

The numbers are tuned on half the tables of ``benchmarks/regression.py``, without their
test rows.
"""

from dataclasses import replace
from typing import Any

from . import plain
from .classifier import ClassifierRecipe
from .recipe import Params, Problem, complete

_MIN_HELD_OUT = 10
_MAX_HELD_OUT = 5000


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Return the settings of a fit."""
    problem = problem._replace(n_classes=2)
    found = replace(
        plain.family_recipe(problem, params), pretrain_steps=0, classes_per_row=None
    )
    found = complete(found, problem, params)
    n_rows = problem.n_rows
    fraction = min(0.2, 3 * n_rows**-0.4, _MAX_HELD_OUT / n_rows)
    return replace(found, validation_fraction=fraction).override(params)


def candidates(problem: Problem, params: Params) -> list[dict[str, Any]]:
    return [{}]
