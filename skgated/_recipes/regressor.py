"""The regressor's recipes: the classifier's, with the changes that regression needs.

The numbers are tuned on half the tables of ``benchmarks/regression.py``, without their
test rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from . import plain
from .classifier import MIN_WIDTH, ClassifierRecipe
from .recipe import Params, Problem, complete, is_full_batch

# A fifth of the rows is held out up to 900 rows, a ninth of 4,000, and at most 5,000.
_MAX_HELD_OUT = 5000
_MIN_UPDATES = 1500
# Dropout blurs a precise function of a few columns. It starts at 12 columns, and
# reaches 0.15 at 72.
_DROPOUT_COLUMNS, _MAX_DROPOUT = (12, 72), 0.15


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Return the settings of a fit."""
    problem = problem._replace(n_classes=2)
    found = plain.family_recipe(problem, params)
    found = replace(found, pretrain_steps=0, classes_per_row=None)
    if found.data_kind == "table":
        found = _for_table(found, problem, params)
    return replace(
        complete(found, problem, params | {"early_stopping": False}),
        validation_fraction=min(
            0.2, 3 * problem.n_rows**-0.4, _MAX_HELD_OUT / problem.n_rows
        ),
    ).override(params)


def _for_table(
    usual: ClassifierRecipe, problem: Problem, params: Params
) -> ClassifierRecipe:
    """Train harder than a classifier does, since the best epoch is kept."""
    dropout = float(
        np.interp(problem.traits.n_columns, _DROPOUT_COLUMNS, (0, _MAX_DROPOUT))
    )
    dropout = max(dropout, 0.2 * (2 * problem.traits.rare_share - 1))
    return replace(
        usual,
        n_hidden=max(MIN_WIDTH, 8 * (usual.n_hidden // 16)),
        sparsity=usual.sparsity / 2,
        corruption_level=0.0 if is_full_batch(params) else round(dropout, 3),
        learning_rate_init=usual.learning_rate_init
        * (1.25 if params["solver"] == "adam" else 0.1),
        batch_size=max(32, usual.batch_size // 2),
        n_updates=max(_MIN_UPDATES, 2 * usual.n_updates),
    )


def candidates(problem: Problem, params: Params) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, from precise functions to noisy ones."""
    auto = recipe(problem, params)
    return [{"early_stopping": False} | c for c in GRID(auto, problem)]


GRID = lambda a, p: [{}]
