"""The validation of X, y and sample weights, driven by an estimator's tags."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array, check_X_y, get_tags
from sklearn.utils.validation import check_non_negative, validate_data

from .._data.layout import ColumnLayout
from .._data.table import (
    Labels,
    column_names,
    is_missing,
    needs_reading_by_column,
    read_table,
)
from .._data.validated import ValidatedX
from .._training.runner import LocalRunner
from .._utils.patch_grid import Shape, check_one_shape, holds_images
from .._utils.validation import check_sample_weight, sample_shape, to_python

# Batches are read from these types as they are. Others, such as object, become float64.
INPUT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


class Validated(NamedTuple):
    """X as flat rows of numbers, y, and the labels of X's categorical columns."""

    X: Any
    y: Any
    labels: Labels


# scikit-learn looks for infinities in a sum, which extreme finite values make NaN.
@np.errstate(invalid="ignore")
def validate_X(
    estimator: Any,
    X: Any,
    y: Any = "no_validation",
    *,
    reset: bool,
    categorical: list[int] | None,
) -> Validated:
    """Validate X, and y if it is given. A stack of images becomes flat rows.

    `categorical` lists the columns that a fitted model reads as categories. With None,
    the estimator's `categorical_features` decides.
    """
    has_y = not (isinstance(y, str) and y == "no_validation")
    if isinstance(X, ValidatedX):
        X.describe_to(estimator)
        return Validated(X.matrix, y if has_y else None, X.labels)
    tags = get_tags(estimator).input_tags
    if has_y:
        _check_no_missing_label(y)
    if isinstance(X, list | tuple):
        if tags.three_d_array:
            check_one_shape(X)
        array = np.asarray(X)
        X = np.array(X, object) if array.dtype.kind == "U" else array
    if tags.three_d_array and len(shape := sample_shape(X)) > 1:
        X = np.reshape(X, (-1, math.prod(shape)))
    options = {
        "accept_sparse": "csr",
        "dtype": INPUT_DTYPES,
        "ensure_all_finite": "allow-nan" if tags.allow_nan else True,
    }
    by_column = needs_reading_by_column(X)
    checked = validate_data(
        estimator, X, y, reset=reset, skip_check_array=by_column, **options
    )
    rows, y = checked if has_y else (checked, None)

    detect = False
    if categorical is None:
        requested = getattr(estimator, "categorical_features", None)
        detect, categorical = isinstance(requested, str), []
        if not detect and requested is not None:
            categorical = _positions(
                requested, column_names(X), estimator.n_features_in_
            )
    if not by_column:
        return Validated(rows, y, {column: {} for column in categorical})
    rows, labels = read_table(X, set(categorical), detect)
    if has_y:
        rows, y = check_X_y(rows, y, estimator=estimator, **options)
        return Validated(rows, y, labels)
    rows = check_array(rows, estimator=estimator, input_name="X", **options)
    return Validated(rows, None, labels)


def validate_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    reset: bool,
    categorical: list[int] | None,
) -> LocalRunner:
    """Return rows to train or validate on. An estimator without targets ignores y."""
    tags = get_tags(estimator)
    y = y if tags.target_tags.required else "no_validation"
    X, y, labels = validate_X(estimator, X, y, reset=reset, categorical=categorical)
    if tags.input_tags.positive_only:
        whom = f"{type(estimator).__name__} (loss={estimator.loss!r})"
        if labels:
            raise ValueError(
                f"{whom} models counts, but the columns {list(labels)} are "
                "categorical. Drop them, or choose another loss."
            )
        check_non_negative(X, whom)
    weight = check_sample_weight(sample_weight, X.shape[0], allow_all_zero=True)
    return LocalRunner(X, y, weight, np.arange(len(weight)), labels)


def validate_once(
    template: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[ValidatedX, LocalRunner]:
    """Validate training rows for all the clones of an estimator."""
    reader = clone(template)
    data = validate_rows(reader, X, y, sample_weight, reset=True, categorical=None)
    names = getattr(reader, "feature_names_in_", None)
    return ValidatedX(data.X, data.labels, sample_shape(X), names), data


def _check_no_missing_label(y: Any) -> None:
    labels = np.ravel(np.asarray([] if y is None else y))
    if labels.dtype.kind != "O":  # scikit-learn names a numeric NaN.
        return
    if missing := [i for i, label in enumerate(labels) if is_missing(label)]:
        raise ValueError(
            f"y has a missing label, {labels[missing[0]]!r}, in {len(missing)} rows, "
            f"the first of which is row {missing[0]}. Drop those rows. Or, to learn "
            "from them too, label them -1 and set unlabeled=-1."
        )


def _positions(listed: Any, names: list[Any] | None, n_columns: int) -> list[int]:
    """Return the columns that `categorical_features` gives by name, index or mask."""
    listed = [to_python(column) for column in listed]
    is_mask = any(isinstance(column, bool) for column in listed)
    if is_mask and len(listed) == n_columns:
        return np.flatnonzero(listed).tolist()
    known: dict[Any, int] = {j: j % n_columns for j in range(-n_columns, n_columns)}
    for j, name in enumerate(names or []):
        if isinstance(name, str):
            known[name] = j
        elif name in listed and name != j:
            raise ValueError(
                f"categorical_features takes {name} as a position, but X also has a "
                "column of that name elsewhere. Pass a boolean mask, or give the "
                "columns string names."
            )
    unknown = [column for column in listed if column not in known]
    if unknown or is_mask:
        raise ValueError(
            f"categorical_features lists {unknown or listed}, which X does not have. "
            f"Give names of a data frame's columns, indices under {n_columns}, or a "
            f"boolean for each of the {n_columns} columns."
        )
    return sorted({known[column] for column in listed})


def check_same_categorical(estimator: Any, layout: ColumnLayout) -> None:
    """Refuse to continue training if `categorical_features` now names other columns."""
    requested = getattr(estimator, "categorical_features", "from_dtype")
    if isinstance(requested, str):
        return
    names = list(getattr(estimator, "feature_names_in_", []))
    listed = set(
        _positions([] if requested is None else requested, names, layout.n_columns)
    )
    if not set(layout.coded.tolist()) <= listed <= set(layout.non_numeric):
        raise ValueError(
            f"Training cannot continue with categorical_features={requested!r}, "
            "because the model was fitted with other categorical columns. Set it back, "
            "or call fit with warm_start=False to start again."
        )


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
            "Every row has zero weight, once any class_weight is applied, or is marked "
            "as unlabeled. Give some rows a label and a positive weight."
        )
