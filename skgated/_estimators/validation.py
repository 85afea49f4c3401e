"""The validation of X, y and sample weights, driven by an estimator's tags."""

import math
from collections.abc import Sized
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_non_negative, validate_data

from .._training.runner import LocalRunner
from .._utils.patch_grid import Shape, check_one_shape, holds_images
from .._utils.validation import check_sample_weight, sample_shape

# Batches are read from these types as they are. Others, such as object, become float64.
INPUT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


def validate_X(estimator: Any, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
    """Return X as flat rows of numbers, and y too if it is given."""
    if get_tags(estimator).input_tags.three_d_array:
        if isinstance(X, list | tuple):
            check_one_shape(X)
        if len(shape := sample_shape(X)) > 1:
            X = np.reshape(X, (-1, math.prod(shape)))
    return validate_data(
        estimator, X, y, reset=reset, accept_sparse="csr", dtype=INPUT_DTYPES
    )


def validate_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, reset: bool
) -> LocalRunner:
    """Return rows to train or validate on. An estimator without targets ignores y."""
    tags = get_tags(estimator)
    if tags.target_tags.required:
        X, y = validate_X(estimator, X, y, reset=reset)
    else:
        X, y = validate_X(estimator, X, reset=reset), None
    if tags.input_tags.positive_only:
        check_non_negative(X, f"{type(estimator).__name__} (loss={estimator.loss!r})")
    weight = check_sample_weight(sample_weight, X.shape[0], allow_all_zero=True)
    return LocalRunner(X, y, weight, np.arange(len(weight)))


def check_sample_shape(given: Shape, expected: Shape) -> None:
    """Refuse a stack whose samples have the right size, but another shape."""
    if not holds_images(given, expected):
        raise ValueError(
            f"X holds samples of shape {given}, but the model reads images of shape "
            f"{expected}. Pass a stack of those or their flat rows, or correct "
            "image_shape."
        )


def check_some_weight(data: Sized) -> None:
    """Refuse a data set from which every row was dropped for its zero weight."""
    if len(data) == 0:
        raise ValueError(
            "Every row has zero weight, once any class_weight is applied. Give a "
            "positive weight to some rows."
        )
