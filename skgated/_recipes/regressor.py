"""The regressor's recipes: the classifier's, with the changes that regression needs.

The numbers are tuned on half the tables of ``benchmarks/regression.py``, without their
test rows.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from . import plain
from .classifier import MIN_WIDTH, ClassifierRecipe
from .recipe import Params, Problem, complete, is_full_batch
from .table import candidate_bins

# A fifth of the rows is held out up to 900 rows, a ninth of 4,000, and at most 5,000.
_MAX_HELD_OUT = 5000
_MIN_UPDATES = 1500
# Dropout blurs a precise function, so it is at most 0.15. On a table it rises from 0
# at 12 columns to 0.15 at 72.
_DROPOUT_COLUMNS, _MAX_DROPOUT = (12, 72), 0.15


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Return the settings of a fit."""
    problem = problem._replace(n_classes=2)
    found = plain.family_recipe(problem, params)
    dropout = min(found.corruption_level, _MAX_DROPOUT)
    found = replace(
        found, pretrain_steps=0, classes_per_row=None, corruption_level=dropout
    )
    if found.data_kind == "table":
        found = _for_table(found, problem, params)
    return replace(
        complete(found, problem, {**params, "early_stopping": False}),
        validation_fraction=min(
            0.2, 3 * problem.n_rows**-0.4, _MAX_HELD_OUT / problem.n_rows
        ),
    ).override(params)


def _for_table(
    usual: ClassifierRecipe, problem: Problem, params: Params
) -> ClassifierRecipe:
    """Train longer than a classifier does, since the best epoch is kept."""
    dropout = float(
        np.interp(problem.traits.n_columns, _DROPOUT_COLUMNS, (0, _MAX_DROPOUT))
    )
    dropout = max(dropout, 0.2 * (2 * problem.traits.rare_share - 1))
    # If most targets are zero, say, the model has only the other rows to learn from.
    informative = max(0.01, min(1.0, 2 * (1 - problem.mode_share)))
    return replace(
        usual,
        n_hidden=max(MIN_WIDTH, 8 * (usual.n_hidden // 16)),
        sparsity=round(usual.sparsity * min(4, 0.5 / informative), 2),
        corruption_level=0.0 if is_full_batch(params) else round(dropout, 3),
        learning_rate_init=usual.learning_rate_init
        * (1.25 if params["solver"] == "adam" else 0.1),
        batch_size=max(32, usual.batch_size // 2),
        n_updates=max(min(_MIN_UPDATES, 5 * problem.n_rows), 2 * usual.n_updates),
    )


def candidates(problem: Problem, params: Params) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, from precise functions to noisy ones."""
    auto = recipe(problem, params)
    if auto.data_kind != "table":
        grid = plain.candidates(problem._replace(n_classes=2), params)
        grid = [
            {n: v for n, v in each.items() if n != "pretrain_steps"} for each in grid
        ]
    else:
        grid = plain.for_solver(_table_candidates(auto, problem), params)
    # Fold models hold out no rows, since the search compares short and long fits.
    return [each | {"early_stopping": False} for each in grid]


def _table_candidates(auto: ClassifierRecipe, problem: Problem) -> list[dict[str, Any]]:
    bins, sparsity = partial(candidate_bins, auto, problem), auto.sparsity
    # The average of the fold models removes the noise that more epochs would.
    long, short = (
        {"max_iter": math.ceil(part * auto.max_iter)} for part in (0.7, 0.17)
    )
    narrow = {"n_factors": min(32, auto.n_factors or 32)}
    dropout = {"corruption_level": round(auto.corruption_level + 0.05, 3)}
    return [
        long | bins(1) | {"n_hidden": auto.n_hidden * 3 // 2, "sparsity": sparsity / 5},
        long | bins(4) | narrow | {"sparsity": sparsity / 4},
        long | bins(0.25) | narrow,
        short | bins(0.25) | dropout | {"sparsity": 2 * sparsity},
    ]
