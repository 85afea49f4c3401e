"""The plain classifier's recipe and candidates, for whichever kind of data it has."""

from typing import Any

from . import pixels, sparse, table
from .classifier import ClassifierRecipe
from .kind import MAX_TABLE_COLUMNS
from .recipe import Params, Problem, complete, is_full_batch

_FAMILIES = {"table": table, "pixels": pixels, "sparse": sparse}
# A table of 64 or more continuous columns may be pixels that were not recognised.
_MIN_PIXELS = 64


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Return the settings of a fit."""
    return complete(family_recipe(problem, params), problem, params)


def family_recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Return the settings for the kind of data, without a schedule."""
    return _FAMILIES[problem.traits.kind].recipe(problem, params)


def candidates(problem: Problem, params: Params) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, the safest first.

    They differ widely, since an average gains most from models whose errors differ. The
    last one treats the data as another kind, in case the guess was wrong.
    """
    traits = problem.traits
    grid = _FAMILIES[traits.kind].candidates(recipe(problem, params), problem)
    grid = for_solver(grid, params)
    if params["data_kind"] != "auto":
        return grid
    if traits.kind != "table" and traits.n_columns < MAX_TABLE_COLUMNS:
        grid.append({"data_kind": "table"})
    elif traits.kind == "table" and traits.n_continuous >= _MIN_PIXELS:
        grid.append({"data_kind": "pixels"})
    return grid


def for_solver(grid: list[dict[str, Any]], params: Params) -> list[dict[str, Any]]:
    """Return candidates without the settings that the solver has no use for."""
    if not is_full_batch(params):
        return grid
    # A full-batch solver has no fresh noise, and stops by itself.
    unused = {"max_iter", "corruption_level"}
    return [{n: v for n, v in each.items() if n not in unused} for each in grid]
