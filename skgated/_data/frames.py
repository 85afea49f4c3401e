"""Reading data frames and arrays of objects as a `Table`, and writing frames."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe

from .._utils.arrays import chunks
from .column_types import ColumnError, ColumnType, check_words
from .spelling import NUMBER_TYPES, spell
from .table import NO_CODE, Table, Vocabulary, coded_columns, numbers_of, read_rows

_DECLARED = ColumnType.CATEGORIES | ColumnType.DECLARED


class _Column(NamedTuple):
    name: Any
    series: Any  # Of narwhals, or an array.
    is_numeric: bool = False
    is_categorical: bool = False


def as_frame(X: Any) -> Any:
    """Return an Arrow record batch as a table, and anything else as it is."""
    arrow = get_pyarrow()
    is_batch = arrow and isinstance(X, arrow.RecordBatch)
    return arrow.Table.from_batches([X]) if is_batch else X


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a data frame's columns, and None for anything else."""
    if isinstance(X, np.ndarray):
        return None
    if is_pandas_dataframe(X):  # narwhals would refuse repeated names.
        return list(X.columns)
    frame = nw.from_native(as_frame(X), pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Pass X.collect() or X.compute() instead.")
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def needs_reading_by_column(X: Any) -> bool:
    """Tell whether X must be read column by column."""
    if is_pandas_dataframe(X):
        return not all(_is_plain_number(dtype) for dtype in set(X.dtypes))
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind in "OSUT"
    return column_names(X) is not None


def read_frame(X: Any, types: np.ndarray) -> Any:
    """Return a frame as a `Table`, or as a matrix if no column has to keep its text."""
    columns, coded = [], {}
    for j, (name, series, is_numeric, is_categorical) in enumerate(_columns(X)):
        kind = ColumnType(int(types[j]))
        if is_categorical and kind & ColumnType.UNDECIDED:
            kind = _DECLARED
        if is_numeric and not kind & ColumnType.CATEGORIES:
            columns.append(_to_numbers(series))
            continue
        values = series.tolist() if isinstance(series, np.ndarray) else series.to_list()
        vocabulary, codes = _encode(name, values, kind)
        if vocabulary.are_numbers:
            columns.append(
                np.array([np.nan if is_missing(v) else v for v in values], float)
            )
        else:
            columns.append(np.append(vocabulary.numbers, np.nan)[codes])
        if kind & ColumnType.CATEGORIES or (
            kind & ColumnType.UNDECIDED and not vocabulary.are_numbers
        ):
            coded[j] = vocabulary, codes
        if kind & ColumnType.NUMBERS and not vocabulary.are_numbers:
            check_words(name, vocabulary.words, kind, np.empty(0))
    numbers = np.column_stack(columns) if columns else np.empty((len(X), 0))
    return _table(numbers, coded)


def read_matrix(numbers: Any, X: Any, types: np.ndarray) -> Any:
    """Add the codes of categorical columns to `numbers`, the validated form of X."""
    coded, names = {}, column_names(X) if types.any() else None
    for j in np.flatnonzero(types & ColumnType.CATEGORIES).tolist():
        if names:  # Beside floats, a column of large integers has been rounded.
            values = np.asarray(X.iloc[:, j])
        else:
            parts = chunks(numbers.shape[0], 1)
            values = np.concatenate(
                [read_rows(numbers[p, [j]], slice(None)) for p in parts]
            )
        distinct, inverse = np.unique(values.ravel(), return_inverse=True)
        kind = ColumnType(int(types[j]))
        vocabulary, codes = _encode(names[j] if names else j, list(distinct), kind)
        coded[j] = vocabulary, codes[inverse]
    return _table(numbers, coded)


def text_or_numbers(X: Any) -> np.ndarray:
    """Return a row of the type that holds all of a frame's columns as one matrix."""
    columns = list(_columns(X))
    types = np.full(len(columns), ColumnType.UNDECIDED)
    table = read_frame(X, types)
    has_text = any(not v.are_numbers for v, _ in coded_columns(table).values())
    # A column of text may hold only nulls in these rows.
    has_text |= any(
        not c.is_numeric
        and c.series.null_count() == len(c.series)
        and c.series.dtype != nw.Unknown
        for c in columns
    )
    return np.full((1, len(columns)), "") if has_text else numbers_of(table)[:1]


def write_frame(columns: list[np.ndarray], like: Any) -> Any:
    """Return columns as a data frame of the kind of `like`, or else as an array."""
    if is_pandas_dataframe(like):
        typed = map(_as_pandas_values, columns, like.dtypes)
        frame = type(like)(dict(enumerate(typed)), index=like.index)
        return frame.set_axis(like.columns, axis=1)
    if (names := column_names(like)) is None:
        return np.column_stack(columns)
    data = {name: column.tolist() for name, column in zip(names, columns, strict=True)}
    backend = nw.get_native_namespace(as_frame(like))
    return nw.from_dict(data, backend=backend).to_native()


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN or pandas.NA."""
    pandas = get_pandas()
    return value is None or (bool(pandas) and value is pandas.NA) or value != value


def _as_pandas_values(values: np.ndarray, dtype: Any) -> Any:
    """Return values that a pandas column of this type can hold, as `fillna` needs."""
    if hasattr(dtype, "categories"):
        own = {spell(category): category for category in dtype.categories}
        return [own.get(spell(value), value) for value in values.tolist()]
    if values.dtype.kind != "f" or isinstance(dtype, np.dtype):
        return values
    if dtype.kind == "b":
        return values > 0.5
    return values.round() if dtype.kind in "iu" else values


def _is_plain_number(dtype: Any) -> bool:
    is_sparse = hasattr(dtype, "fill_value")
    return is_sparse or (isinstance(dtype, np.dtype) and dtype.kind in "biufc")


def _columns(X: Any) -> Iterator[_Column]:
    if isinstance(X, np.ndarray):
        yield from (_Column(j, column) for j, column in enumerate(X.T))
        return
    names = column_names(X) or []
    if is_pandas_dataframe(X):
        X = X.set_axis([str(j) for j in range(len(names))], axis=1)
    frame = nw.from_native(as_frame(X), eager_only=True)
    for name, series in zip(names, frame.iter_columns(), strict=True):
        dtype = series.dtype
        if dtype.is_temporal():
            raise _unusable(name, dtype)
        is_numeric = dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean
        yield _Column(name, series, is_numeric, dtype in (nw.Categorical, nw.Enum))


def _to_numbers(series: Any) -> np.ndarray:
    """Return a numeric column as an array, with NaN for null."""
    if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type.
        series = series.cast(nw.Float64)
    if not series.null_count():
        return series.to_numpy()
    # Arrow refuses to cast an integer that a float cannot hold exactly.
    numbers = np.full(len(series), np.nan, "f4" if series.dtype == nw.Float32 else "f8")
    numbers[~series.is_null().to_numpy()] = series.drop_nulls().to_numpy()
    return numbers


def _encode(name: Any, values: list[Any], kind: ColumnType) -> tuple[Vocabulary, Any]:
    """Return the distinct spellings of some values, and the position of each value."""
    pandas, types = get_pandas(), set(map(type, values)) - {type(None)}
    texts: tuple[type, ...] = (str, bytes)
    if pandas:  # pandas.cut gives intervals.
        types, texts = (
            types - {type(pandas.NA), type(pandas.NaT)},
            (*texts, pandas.Interval),
        )
    for other in (t for t in types if not issubclass(t, (*texts, *NUMBER_TYPES))):
        raise _unusable(name, other.__name__)
    positions, codes = {"": NO_CODE}, {}
    for value in dict.fromkeys(values):
        text = "" if is_missing(value) else spell(value)
        codes[value] = positions.setdefault(text, len(positions) - 1)
    are_numbers = not any(issubclass(t, texts) for t in types)
    has_floats = any(isinstance(v, float) and not is_missing(v) for v in codes)
    vocabulary = Vocabulary(name, kind, list(positions)[1:], are_numbers, has_floats)
    return vocabulary, np.fromiter(map(codes.get, values), np.int32, len(values))


def _table(numbers: Any, coded: dict[int, tuple[Vocabulary, np.ndarray]]) -> Any:
    if not coded:
        return numbers
    vocabularies, codes = zip(*coded.values(), strict=True)
    by_column = dict(zip(coded, vocabularies, strict=True))
    return Table(numbers, np.column_stack(codes), by_column)


def _unusable(name: Any, kind: Any) -> ColumnError:
    return ColumnError(
        f"Column {name!r} holds values of type {kind}, but each value of this argument "
        "must be a string or a number. Drop the column, or derive such columns from "
        "it: the year and the month of a date, or the length of a list."
    )
