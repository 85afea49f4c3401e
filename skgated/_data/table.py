"""Data frames and arrays of objects as a matrix of numbers, and back.

A missing value becomes NaN. A category becomes a *key* that depends on its value alone:
a number is its own key, and text has a hash. So any two tables can be compared or
joined, whatever library made them and however that library codes its categories.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe

from .._utils.warnings import warn

# For each categorical column, the text of each key, or "" if the key is a number.
Labels: TypeAlias = dict[int, dict[float, str]]

# The key of a text is minus the sum of this and its hash, which is exact in float64.
TEXT_KEY_OFFSET = 2**50
_NUMBERS = Real, Decimal, np.bool_
# Text with this many distinct numbers, and ten for every other word, is probably a
# numeric column with markers such as "?".
_MANY_NUMBERS = 30


class ColumnError(TypeError, ValueError):
    """A column holds values that a model cannot use."""


class _Column(NamedTuple):
    name: Any
    values: np.ndarray | list[Any]  # An array holds numbers, and a list any objects.
    declared: list[Any] | None = None  # The categories of a categorical type.


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a data frame's columns, and None for anything else."""
    if is_pandas_dataframe(X):  # narwhals would refuse repeated names.
        return list(X.columns)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Pass X.collect() or X.compute() instead.")
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def needs_reading_by_column(X: Any) -> bool:
    """Tell whether X must be read column by column."""
    if is_pandas_dataframe(X):
        return not all(_is_plain_number(dtype) for dtype in set(X.dtypes))
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind in "OUT"
    return column_names(X) is not None


def read_table(
    X: Any, categorical: Collection[int], detect: bool
) -> tuple[np.ndarray, Labels]:
    """Return a table as numbers, with the labels of its categorical columns.

    Those are the columns `categorical` and, with `detect`, any others that have a
    categorical type or hold text that is not a number.
    """
    columns, labels = [], {}
    for position, (name, values, declared) in enumerate(_columns(X)):
        is_categorical = position in categorical or (detect and declared is not None)
        keys: dict[Any, float] = {}
        if isinstance(values, list):
            distinct = _distinct(name, values)
            keys = {} if is_categorical else _as_numbers(name, distinct, detect)
            if is_categorical := is_categorical or len(keys) < len(distinct):
                distinct += _distinct(name, declared or [])
                keys = {value: _category_key(value) for value in distinct}
            values = np.array([keys.get(value, np.nan) for value in values])
        if is_categorical:
            labels[position] = {
                key: "" if isinstance(value, _NUMBERS) else str(value)
                for value, key in keys.items()
            }
        columns.append(values)
    if not columns:
        return np.empty((len(X), 0)), labels
    return np.column_stack(columns), labels


def write_table(columns: list[np.ndarray], like: Any) -> Any:
    """Return columns as a data frame of the kind of `like`, or else as an array."""
    if is_pandas_dataframe(like):
        typed = map(_as_pandas_values, columns, like.dtypes)
        frame = type(like)(dict(enumerate(typed)), index=like.index)
        return frame.set_axis(like.columns, axis=1)
    if (names := column_names(like)) is None:
        return np.column_stack(columns)
    data = {name: column.tolist() for name, column in zip(names, columns, strict=True)}
    return nw.from_dict(data, backend=nw.get_native_namespace(like)).to_native()


def _as_pandas_values(values: np.ndarray, dtype: Any) -> Any:
    """Return values that a pandas column of this type can hold, as `fillna` needs."""
    if hasattr(dtype, "categories"):
        own = {_category_key(category): category for category in dtype.categories}
        return [own.get(_category_key(value), value) for value in values.tolist()]
    if values.dtype.kind != "f" or isinstance(dtype, np.dtype):
        return values
    if dtype.kind == "b":
        return values > 0.5
    return values.round() if dtype.kind in "iu" else values


def _category_key(value: Any) -> float:
    """Return a category's key. The text "7" and the number 7 are the same category."""
    if isinstance(value, _NUMBERS):
        return float(value)
    value = str(value)
    with suppress(ValueError):
        number = float({"False": "0", "True": "1"}.get(value, value))
        if abs(number) < TEXT_KEY_OFFSET and value in (
            repr(number),
            f"{number:.0f}",
            "False",
            "True",
        ):
            return number
    digest = blake2b(value.encode(errors="surrogatepass"), digest_size=8).digest()
    # The half keeps a key from ever equalling an integer code.
    return -(TEXT_KEY_OFFSET + (int.from_bytes(digest) >> 14) + 0.5)


def _is_plain_number(dtype: Any) -> bool:
    is_sparse = hasattr(dtype, "fill_value")
    return is_sparse or (isinstance(dtype, np.dtype) and dtype.kind in "biufc")


def _columns(X: Any) -> Iterator[_Column]:
    if isinstance(X, np.ndarray):
        yield from (_Column(j, column.tolist()) for j, column in enumerate(X.T))
        return
    names = column_names(X) or []
    if is_pandas_dataframe(X):
        X = X.set_axis([str(j) for j in range(len(names))], axis=1)
    frame = nw.from_native(X, eager_only=True)
    for name, series in zip(names, frame.iter_columns(), strict=True):
        dtype = series.dtype
        if dtype.is_temporal():
            raise _unusable(name, dtype)
        if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
            if series.null_count():
                series = series.cast(nw.Float32 if dtype == nw.Float32 else nw.Float64)
            yield _Column(name, series.to_numpy())
        elif dtype in (nw.Categorical, nw.Enum):
            declared = []  # Those of polars's Categorical are shared by all columns.
            if dtype == nw.Enum or not frame.implementation.is_polars():
                with suppress(
                    AttributeError
                ):  # Arrow types in pandas cannot list them.
                    declared = series.cat.get_categories().to_list()
            yield _Column(name, series.to_list(), declared)
        else:
            yield _Column(name, series.to_list())


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN or pandas.NA."""
    pandas = get_pandas()
    return value is None or (bool(pandas) and value is pandas.NA) or value != value


def _distinct(name: Any, values: list[Any]) -> list[Any]:
    """Return the distinct values, without None, NaN, pandas.NA and blank text."""
    pandas = get_pandas()
    missing = (
        (type(None), type(pandas.NA), type(pandas.NaT)) if pandas else (type(None),)
    )
    labels = (str, pandas.Interval) if pandas else (str,)  # pandas.cut gives intervals.
    for kind in set(map(type, values)):
        if not issubclass(kind, (*missing, *labels, *_NUMBERS)):
            raise _unusable(name, kind.__name__)
    present = (
        value for value in dict.fromkeys(values) if not isinstance(value, missing)
    )
    return [value for value in present if value == value and str(value).strip()]


def _as_numbers(name: Any, values: list[Any], may_be_text: bool) -> dict[Any, float]:
    """Return the number for each value, or nothing if some value is other text."""
    numbers, words = {}, []
    for value in values:
        try:
            numbers[value] = float(value)
            if isinstance(value, str) and np.isinf(
                numbers[value]
            ):  # A code like "2E400".
                words.append(value)
        except (TypeError, ValueError):
            words.append(value)
    if words and not may_be_text:
        raise ColumnError(
            f"Column {name!r} holds the string {words[0]!r}, but the model reads it as "
            "numbers. Convert or drop that column. Or list it in categorical_features "
            "and fit again, if the model has that parameter."
        )
    if words and len(numbers) >= max(_MANY_NUMBERS, 10 * len(words)):
        warn(
            f"Column {name!r} is read as categories because of text such as "
            f"{words[0]!r}, but most of it is numbers. If that text marks a missing "
            "value, replace it with NaN. If not, list the column in "
            "categorical_features."
        )
    return {} if words else numbers


def _unusable(name: Any, kind: Any) -> ColumnError:
    return ColumnError(
        f"Column {name!r} holds values of type {kind}, but each value of this argument "
        "must be a string or a number. Drop the column, or derive such columns from "
        "it: the year and the month of a date, or the length of a list."
    )
