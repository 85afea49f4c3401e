"""The classifier's recipe for tables: bins, sparse inputs and averaged weights.

The numbers are tuned on the training rows of half the tables of
``benchmarks/boosting.py``.
"""

import math
from functools import partial
from typing import Any

from .classifier import (
    MAX_WIDTH,
    MIN_WIDTH,
    ClassifierRecipe,
    auto_rate,
    auto_sizes,
    auto_visible,
    effective_rows,
    scaled_sizes,
)
from .recipe import BINS, Params, Problem, auto_batch_size, auto_bins, is_full_batch

# Beyond 6,000 rows, a table gains from finer bins, less noise and larger batches,
# and hardly from more filters.
_LARGE_ROWS = 6000
_MAX_BINS = 64
# A search keeps up to 15 models. With at most 12 bins in all for each training row,
# they stay small on a short, wide table.
_BINS_PER_ROW = 12
# An interaction of many columns gives only a weak signal at first. Finding it takes
# at least 24 hidden units, and 64 negative classes sampled in each batch.
_MIN_HIDDEN = 24
_MIN_SAMPLED = 64


def recipe(problem: Problem, params: Params) -> ClassifierRecipe:
    """Regularise by learned input scales, which need Adam and a whole schedule."""
    n_rows, n_columns = effective_rows(problem), problem.traits.n_columns
    # The size of a stream's first batch says nothing of its length.
    width = _width(max(problem.n_rows, 1000 * problem.streaming), problem.n_classes)
    excess = 1.0 if problem.streaming else max(1, n_rows / _LARGE_ROWS)
    has_scales = params["solver"] == "adam" and not problem.streaming
    dropout = min(0.04, n_columns / 500) if has_scales else min(0.15, n_columns / 200)
    dropout /= excess
    # A few hundred rows are soon memorised, which makes a model overconfident. A binary
    # or categorical column tells few rows apart, so it counts as 0.1 numeric columns.
    effective_columns = 0.9 * problem.traits.n_continuous + 0.1 * n_columns
    dropout = max(dropout, min(0.3, 40 / n_rows, effective_columns / 30) * has_scales)
    # Rare columns are easy to memorise. Where they make over half of the differences
    # between rows, dropout rises towards 0.2 and sparsity towards 3.
    rarity = max(0.0, 2 * problem.traits.rare_share - 1)
    dropout = max(dropout, 0.2 * rarity)
    # A full-batch solver has no sparsity or dropout, so it needs a larger L2 penalty.
    alpha = min(6 / n_rows, 0.003) if is_full_batch(params) else 1e-4
    # The steps of a stream's tiny batches are noisy, and nothing averages them.
    rate = 0.02 * (min(1, n_rows / 128) ** 0.25 if problem.streaming else 1)
    batch_size = auto_batch_size(n_rows, largest=round(256 * excess**0.2))
    # The backward pass samples 0.35 sqrt(C) negative classes per row, up to 2.
    # Averaging the weights removes that noise, so even under one per row can be enough.
    per_row = max(min(2.0, 0.35 * problem.n_classes**0.5), _MIN_SAMPLED / batch_size)
    # Many classes leave few rows to each, and the model then memorises them.
    sparsity = max(1 + 2 * rarity, min(3.0, problem.n_classes / 10))
    n_hidden = max(_round_width(2 / 3 * width), min(width, _MIN_HIDDEN))
    return ClassifierRecipe(
        data_kind="table",
        **auto_sizes(problem, params, n_hidden, width),
        n_bins=auto_bins(problem.traits, min(_MAX_BINS, round(BINS * excess))),
        visible=auto_visible(problem),
        alpha=0.0 if has_scales else alpha,
        sparsity=round(sparsity, 2) if has_scales else 0.0,
        average=has_scales,
        classes_per_row=per_row if has_scales else None,
        # A full-batch solver would reuse one dropout mask, which only loses data.
        corruption_level=0.0 if is_full_batch(params) else dropout,
        learning_rate_init=auto_rate(params, rate),
        batch_size=batch_size,
        n_updates=max(500, round(18 * n_rows**0.5)),
    )


def candidates(auto: ClassifierRecipe, problem: Problem) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, which vary the bins and the penalties."""
    usual, bins = auto.sparsity, partial(candidate_bins, auto, problem)
    no_dropout = {"corruption_level": 0.0}

    def sizes(hidden: float, factors: float) -> dict[str, Any]:
        scaled = scaled_sizes(auto, hidden, factors)
        return {name: 8 * math.ceil(size / 8) for name, size in scaled.items()}

    grid = [
        sizes(1, 1) | bins(4) | no_dropout | {"sparsity": usual / 2},
        sizes(1.5, 1.5) | bins(1) | no_dropout | {"sparsity": usual / 10},
        sizes(1, 1) | bins(1) | {"sparsity": usual / 2, "corruption_level": 0.2},
        sizes(1.5, 1.5) | no_dropout | {"n_bins": None, "sparsity": usual / 5},
        sizes(1, 0.5) | bins(0.5) | {"sparsity": 2 * usual, "alpha": 1e-4},
    ]
    # The average of the fold models removes the noise that more epochs would.
    return [params | {"max_iter": math.ceil(0.8 * auto.max_iter)} for params in grid]


def candidate_bins(
    auto: ClassifierRecipe, problem: Problem, factor: float
) -> dict[str, Any]:
    """Return a candidate's `n_bins`, as a multiple of a recipe's."""
    most = _BINS_PER_ROW * problem.n_rows // max(1, problem.traits.n_continuous)
    return {"n_bins": auto.n_bins and max(2, min(most, int(factor * auto.n_bins)))}


def _width(n_rows: int, n_classes: int) -> int:
    """Return the number of filters: 32 for 1,000 rows of two classes."""
    counted = min(n_rows, (n_rows * _LARGE_ROWS) ** 0.5)
    return _round_width(32 * (counted / 1000 * n_classes / 2) ** 0.25)


def _round_width(size: float) -> int:
    """Return a multiple of eight, which suits vector instructions."""
    return min(MAX_WIDTH, max(MIN_WIDTH, 8 * round(size / 8)))
