"""The validation of X, y and sample weights, driven by an estimator's tags."""

import math
from collections.abc import Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import check_array, check_X_y, column_or_1d, get_tags
from sklearn.utils.validation import check_non_negative, validate_data

from .._data.column_types import ColumnType
from .._data.frames import (
    as_frame,
    column_names,
    is_missing,
    needs_reading_by_column,
    read_frame,
    read_matrix,
)
from .._data.layout import ColumnLayout
from .._data.survey import column_type
from .._data.table import Table, coded_columns, numbers_of
from .._data.validated import ValidatedX
from .._training.runner import LocalRunner
from .._utils.patch_grid import Shape, check_one_shape, holds_images
from .._utils.validation import check_sample_weight, sample_shape, to_python

# Batches are read from these types as they are. Others, such as object, become float64.
INPUT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


class Validated(NamedTuple):
    """X as flat rows of numbers or as a `Table`, and y."""

    X: Any
    y: Any


# scikit-learn looks for infinities in a sum, which extreme finite values make NaN.
@np.errstate(invalid="ignore", over="ignore")
def validate_X(
    estimator: Any,
    X: Any,
    y: Any = "no_validation",
    *,
    reset: bool,
    types: np.ndarray | None,
    training: bool = False,
) -> Validated:
    """Validate X, and y if it is given. A stack of images becomes flat rows.

    `types` are a fitted model's. In `training`, the estimator's `categorical_features`
    settles those of the columns that have none yet.
    """
    has_y = not (isinstance(y, str) and y == "no_validation")
    if isinstance(X, ValidatedX):
        X.describe_to(estimator)
        return Validated(X.matrix, y if has_y else None)
    if not (has_y or reset or training) and _is_plainly_valid(estimator, X, types):
        return Validated(X, None)
    tags = get_tags(estimator).input_tags
    if has_y and y is not None and is_regressor(estimator):
        y = read_numeric_y(y)
    elif has_y:
        check_no_missing_label(y, is_classifier(estimator))
    X = as_frame(X)
    if isinstance(X, list | tuple):
        if tags.three_d_array:
            check_one_shape(X)
        array = np.asarray(X)
        X = np.array(X, object) if array.dtype.kind in "SU" else array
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

    if types is None or (training and not types.all()):
        requested = _requested_types(estimator, X)
        types = requested if types is None else np.where(types, types, requested)
    if not by_column:
        return Validated(read_matrix(rows, X, types), y)
    table = read_frame(X, types)
    if has_y:
        rows, y = check_X_y(numbers_of(table), y, estimator=estimator, **options)
    else:
        rows = check_array(
            numbers_of(table), estimator=estimator, input_name="X", **options
        )
    return Validated(table if isinstance(table, Table) else rows, y)


def _is_plainly_valid(estimator: Any, X: Any, types: np.ndarray | None) -> bool:
    """Tell whether X needs no checks, which take longer than predicting a row does."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float64, np.float32)
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X) > 0
        and not hasattr(estimator, "feature_names_in_")
        and types is not None
        and not (types & ColumnType.CATEGORIES).any()
        and math.isfinite(X.sum())
    )


def _requested_types(estimator: Any, X: Any) -> np.ndarray:
    """Return the types that `categorical_features` gives the columns."""
    requested, n_columns = (
        getattr(estimator, "categorical_features", None),
        estimator.n_features_in_,
    )
    if isinstance(requested, str):
        return np.full(n_columns, ColumnType.UNDECIDED, np.int8)
    types = np.full(n_columns, ColumnType.NUMBERS, np.int8)
    if requested is not None:
        listed = _positions(requested, column_names(X), n_columns)
        types[listed] = ColumnType.CATEGORIES | ColumnType.DECLARED
    return types


def validate_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    reset: bool,
    types: np.ndarray | None,
    training: bool = False,
) -> LocalRunner:
    """Return rows to train or validate on. An estimator without targets ignores y."""
    tags = get_tags(estimator)
    y = y if tags.target_tags.required else "no_validation"
    X, y = validate_X(estimator, X, y, reset=reset, types=types, training=training)
    if tags.input_tags.positive_only:
        whom = f"{type(estimator).__name__} (loss={estimator.loss!r})"
        columns = {j: vocabulary for j, (vocabulary, _) in coded_columns(X).items()}
        if coded := [
            j for j, v in columns.items() if v.words or v.type & ColumnType.DECLARED
        ]:
            raise ValueError(
                f"{whom} models counts, but the columns {coded} are "
                "categorical. Drop them, or choose another loss."
            )
        check_non_negative(X := numbers_of(X), whom)
    weight = check_sample_weight(sample_weight, X.shape[0], allow_all_zero=True)
    return LocalRunner(X, y, weight, np.arange(len(weight)))


def validate_once(
    template: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[ValidatedX, LocalRunner]:
    """Validate training rows for all the clones of an estimator."""
    reader = clone(template)
    data = validate_rows(reader, X, y, sample_weight, reset=True, types=None)
    if counts := data.level_counts():  # Every clone must read a column alike.
        types = {j: column_type(count, streaming=False) for j, count in counts.items()}
        data = replace(data, X=data.X.with_types(types))
    names = getattr(reader, "feature_names_in_", None)
    return ValidatedX(data.X, sample_shape(X), names), data


def check_no_missing_label(y: Any, takes_unlabeled: bool = True) -> None:
    """Raise an error that names the first row of y that has no label."""
    labels = np.ravel(np.asarray([] if y is None else y))
    if labels.dtype.kind != "O":  # scikit-learn names a numeric NaN.
        return
    if missing := [i for i, label in enumerate(labels) if is_missing(label)]:
        raise ValueError(
            f"y has a missing label, {labels[missing[0]]!r}, in {len(missing)} rows, "
            f"the first of which is row {missing[0]}. Drop those rows."
            + " Or, to learn from them too, label them -1 and set unlabeled=-1."
            * takes_unlabeled
        )


def read_numeric_y(y: Any) -> np.ndarray:
    """Return the targets of a regression as finite float64 numbers."""
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y has {values.shape[1]} columns, but the regressor predicts one target. "
            "Wrap it in sklearn.multioutput.MultiOutputRegressor."
        )
    values = column_or_1d(values, warn=True)
    if values.dtype.kind in "OSU":
        texts = [None if is_missing(v) else v for v in values.tolist()]
        values = np.array([_target_number(v) for v in texts])
    if values.dtype.kind not in "biuf":
        raise ValueError(f"y has the type {values.dtype}. Convert it to real numbers.")
    if len(bad := np.flatnonzero(~np.isfinite(values := values.astype(float)))):
        what = "a missing target (NaN)" if np.isnan(values[bad[0]]) else "infinity"
        raise ValueError(
            f"Input y contains {what} in row {bad[0]}, and {len(bad)} such rows in "
            "all. Drop those rows."
        )
    return values


def _target_number(value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise ValueError(
            f"y holds {value!r}, which is not a number. Convert it, or for labels use "
            "GatedSoftmaxClassifier."
        ) from None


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
    may_be_listed = np.flatnonzero(layout.types != ColumnType.NUMBERS).tolist()
    if not set(layout.levels) <= listed <= set(may_be_listed):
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
