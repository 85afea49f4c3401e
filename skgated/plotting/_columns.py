"""The model inside a wrapper, and the names and values of the columns that reach it."""

from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_series
from sklearn.utils.validation import check_is_fitted

from .._data.column_types import ColumnType
from .._data.frames import column_names
from .._data.table import NO_CODE, coded_columns, numbers_of, read_rows
from .._estimators.validation import validate_X
from .._utils.pipelines import Threshold, explained_steps, names_after


class Explained(NamedTuple):
    """A model, the rows as they reach it, their columns' names, and any threshold."""

    model: Any
    X: Any
    names: Any
    threshold: Threshold | None


def find_explained(estimator: Any, X: Any, method: str) -> Explained:
    """Look through pipelines, searches and threshold wrappers for a `method`."""
    steps, threshold = explained_steps(estimator)
    *steps, model = steps or [estimator]
    check_is_fitted(model)
    if not hasattr(model, method):
        raise TypeError(
            f"This plot needs a gated model with {method}, which "
            f"{type(model).__name__} lacks. Pass one, alone or in a fitted pipeline, "
            "search or threshold wrapper."
        )
    if is_pandas_series(X):
        X = X.to_frame().T.infer_objects()
    for step in steps:
        X = step.transform(X)
    if (names := names_after(steps)) is None:
        names = column_names(X) or [f"x{j}" for j in range(model.n_features_in_)]
    return Explained(model, X, names, threshold)


def column_values(
    X: Any, model: Any, columns: np.ndarray
) -> tuple[np.ndarray, list[dict[float, str]], np.ndarray]:
    """Return columns as numbers, their category names, and which are categorical."""
    member = getattr(model, "estimators_", [getattr(model, "estimator_", model)])[0]
    types = member._fitted_model().state.encoder.layout.types
    rows = validate_X(model, X, reset=False, types=types).X
    numbers = read_rows(numbers_of(rows)[:, columns], slice(None)).astype(float)
    is_category = (types[columns] & ColumnType.NUMBERS) == 0
    categories: list[dict[float, str]] = [{} for _ in columns]
    for i, j in enumerate(columns.tolist()):
        if is_category[i] and j in (coded := coded_columns(rows)):
            vocabulary, codes = coded[j]
            numbers[:, i] = np.where(codes == NO_CODE, np.nan, codes)
            categories[i] = dict(enumerate(vocabulary.texts))
    return numbers, categories, is_category
