"""Rows that hold a pair of images, ``[x | y]``."""

import math
from typing import Any

from .validation import sample_shape


def pair_slices(n_features: int) -> list[slice]:
    """Return the columns of x and of y, and then the odd column if there is one."""
    half = n_features // 2
    parts = [slice(0, half), slice(half, 2 * half), slice(2 * half, n_features)]
    return parts if n_features % 2 else parts[:2]


def split_pairs(X: Any) -> list[Any]:
    """Split the last axis of X as `pair_slices` says."""
    return [X[..., part] for part in pair_slices(X.shape[-1])]


def named_width(estimator: Any) -> int | None:
    """Return the width of x, if the fitted columns have `make_pairs`' prefixes."""
    prefixes = [name[:2] for name in getattr(estimator, "feature_names_in_", ())]
    width, rest = prefixes.count("x_"), prefixes.count("y_")
    return (
        width if width and rest and prefixes == ["x_"] * width + ["y_"] * rest else None
    )


def check_pairs_are_joined(estimator: Any, X: Any, y: Any) -> None:
    """Refuse a `y`, which an estimator of pairs would ignore, of images like X's.

    Labels and a few regression targets, which a pipeline passes on, are not images.
    """
    shape = sample_shape(y)
    if len(shape) > 1 or math.prod(shape) > max(1, math.prod(sample_shape(X)) / 2):
        raise ValueError(
            f"{type(estimator).__name__} ignores y, and takes the two halves of each "
            "row of X as a pair, but y looks like the second members of your pairs. "
            "Pass skgated.preprocessing.make_pairs(x, y) as X. If X already holds "
            "pairs, leave y out."
        )
