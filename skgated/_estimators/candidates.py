"""The settings that `GatedSoftmaxClassifierCV` tries when it is given no grid.

They differ in kind more than in degree, since an average gains most from models whose
errors differ. Each list starts with the safest, because a time limit cuts it short.
"""

import math
from typing import Any

import numpy as np

from .._data.targets import UNLABELED
from .._utils.validation import resolve
from .base_classifier import auto_updates
from .defaults import PlainStructure, sparse_defaults, table_defaults

Params = dict[str, Any]

# On a table, a fold model gets this fraction of a single model's updates, since the
# average removes the noise that more would.
_UPDATES = 0.8


def auto_candidates(template: Any, untrained: Any, classes: np.ndarray) -> list[Params]:
    """Return settings, given a copy that has seen the data and a fold's classes."""
    n_rows = int(np.sum(classes != UNLABELED))
    fitted = untrained._fitted_model()
    structure = fitted.state.structure
    K, F = structure.n_hidden, structure.n_factors or structure.n_hidden
    if not isinstance(structure, PlainStructure):
        candidates = _for_convolution(K)
        if len(structure.dilation) > 1:  # The first two get the ridge start.
            candidates = [{}, {"n_regions": 1}, *candidates[:2]]
    elif structure.is_table:
        candidates = _for_table(K, F)
        if template.solver != "adam" or template.sparsity == 0:
            candidates = [_with_alpha_for_sparsity(params) for params in candidates]
        elif n_rows == len(classes):
            auto = table_defaults(fitted.model, n_rows)
            n_batches = math.ceil(
                n_rows / resolve(template.batch_size, auto.batch_size)
            )
            n_epochs = math.ceil(_UPDATES * auto.n_updates / n_batches)
            candidates = [params | {"max_iter": n_epochs} for params in candidates]
    elif structure.is_sparse and template.solver == "adam":
        candidates = _for_sparse_rows(K, F, n_rows)
    else:
        candidates = _for_alike_columns(K, F, n_rows)

    defaults = type(template)().get_params()
    free = {
        name for name, value in defaults.items() if _is_default(template, name, value)
    }
    distinct: list[Params] = []
    for params in candidates:
        params = {name: value for name, value in params.items() if name in free}
        if params not in distinct:
            distinct.append(params)
    return distinct


def _is_default(template: Any, name: str, default: Any) -> bool:
    value = getattr(template, name)
    return isinstance(value, type(default)) and value == default


def _sizes(n_hidden: float, n_factors: float | None) -> Params:
    factors = None if n_factors is None else math.ceil(n_factors)
    return {"n_hidden": math.ceil(n_hidden), "n_factors": factors}


def _for_table(K: int, F: int) -> list[Params]:
    return [
        _sizes(K, F) | {"n_bins": 32, "sparsity": 1.0},
        _sizes(3 * K, 2 * F) | {"n_bins": 16, "sparsity": 0.1, "corruption_level": 0.0},
        _sizes(K, F) | {"n_bins": 16, "sparsity": 0.5, "corruption_level": 0.2},
        _sizes(2 * K, 2 * F) | {"n_bins": None, "sparsity": 0.2, "pretrain_steps": 100},
        _sizes(K, F) | {"n_bins": 16, "sparsity": 0.2, "alpha": 1e-5},
        _sizes(K, F / 2) | {"n_bins": 8, "sparsity": 2.0, "alpha": 1e-4},
    ]


def _with_alpha_for_sparsity(params: Params) -> Params:
    others = {name: value for name, value in params.items() if name != "sparsity"}
    return others | {"alpha": 1e-3 * params["sparsity"]}


def _for_alike_columns(K: int, F: int, n_rows: int) -> list[Params]:
    long_pretraining = {"pretrain_steps": auto_updates(n_rows), "corruption_level": 0.1}
    return [
        _sizes(K, F) | {"alpha": 1e-4},
        _sizes(min(K, F / 2), F / 2) | {"alpha": 1e-4} | long_pretraining,
        _sizes(K, 2 * F) | {"alpha": 3e-5, "corruption_level": 0.55},
        _sizes(K / 2, None) | {"alpha": 1e-3, "corruption_level": 0.75},
        _sizes(K / 2, F) | {"alpha": 1e-3, "corruption_level": 0.25},
    ]


def _for_sparse_rows(K: int, F: int, n_rows: int) -> list[Params]:
    # The second suits noisy text, and the last two suit one-hot codes and products.
    alpha = sparse_defaults(n_rows, streaming=False).alpha
    fast = {"alpha": alpha / 10, "learning_rate_init": 0.006}
    return [
        _sizes(K, F) | {"alpha": alpha},
        _sizes(K, F) | {"alpha": alpha / 5, "corruption_level": 0.6},
        _sizes(K, F) | {"alpha": alpha, "corruption_level": 0.05},
        _sizes(2 * K, 2 * F) | fast | {"corruption_level": 0.2},
    ]


def _for_convolution(K: int) -> list[Params]:
    dropout = {"corruption": "mask", "corruption_level": 0.15}
    return [
        _sizes(K, K) | {"alpha": 1e-4},
        _sizes(3 * K, K) | {"alpha": 1e-4} | dropout,
        _sizes(K, K) | {"alpha": 1e-6, "learning_rate_init": 0.02},
        _sizes(K / 2, K / 2) | {"alpha": 1e-3},
    ]
