"""A table with text or categories, as a matrix of numbers and a matrix of codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._utils.arrays import chunks
from .column_types import ColumnType
from .spelling import digests, loosen, to_number

# The code of a missing value.
NO_CODE = -1
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The distinct spellings in one column.

    `are_numbers` says that none was text, and `has_floats` that some were floats.
    """

    name: Any
    type: ColumnType
    texts: list[str]
    are_numbers: bool
    has_floats: bool = False

    @cached_property
    def numbers(self) -> np.ndarray:
        """The number that each spelling is, or NaN."""
        return np.array([to_number(text) for text in self.texts], float)

    @cached_property
    def keys(self) -> np.ndarray:
        """The digest of each spelling."""
        return digests(self.texts)

    @cached_property
    def loose_keys(self) -> np.ndarray:
        """The digest of each loosened spelling."""
        return digests(map(loosen, self.texts))

    @property
    def words(self) -> list[str]:
        """The spellings that are not numbers."""
        return [self.texts[i] for i in np.flatnonzero(np.isnan(self.numbers))]


@dataclass(frozen=True)
class Table:
    """Rows of which some columns may be categories. Other data is a plain matrix.

    `numbers` has every column, with NaN where a cell is not a number. `codes` has a
    column for each entry of `vocabularies`, with positions in that vocabulary.
    """

    numbers: Any
    codes: np.ndarray
    vocabularies: dict[int, Vocabulary]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.numbers.shape

    @property
    def dtype(self) -> Any:
        """The type of the numbers."""
        return self.numbers.dtype

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])

    def coded_columns(self) -> dict[int, tuple[Vocabulary, np.ndarray]]:
        """Return the vocabulary and the codes of each column that has them."""
        pairs = zip(self.vocabularies.values(), self.codes.T, strict=True)
        return dict(zip(self.vocabularies, pairs, strict=True))

    def with_types(self, types: dict[int, ColumnType]) -> Self:
        """Settle how the columns are read, for every fit on some of these rows."""
        settled = {
            j: replace(vocabulary, type=types[j])
            for j, vocabulary in self.vocabularies.items()
        }
        return replace(self, vocabularies=settled)


def numbers_of(X: Any) -> Any:
    """Return the dense or sparse matrix of numbers of a table, or X if it is one."""
    return X.numbers if isinstance(X, Table) else X


def read_rows(X: Any, index: np.ndarray | slice) -> np.ndarray:
    """Return the numbers in some rows of a table or matrix, as a dense array."""
    rows = numbers_of(X)[index]
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def coded_columns(X: Any) -> dict[int, tuple[Vocabulary, np.ndarray]]:
    """Return `Table.coded_columns`, of which a plain matrix has none."""
    return X.coded_columns() if isinstance(X, Table) else {}


def row_digests(X: Any, index: np.ndarray) -> np.ndarray:
    """Return a hash of some rows, whichever types their columns are read as.

    A category is hashed by its spelling, unless it is a number under 2**24, which
    float32 tells apart. All hashes are 0 in a table of one column, where equal rows do
    not suggest a copy.
    """
    result, numbers = np.zeros(len(index), np.uint64), numbers_of(X)
    if X.shape[1] == 1:
        return result
    width = X.shape[1]
    if is_sparse := sparse.issparse(X):
        width = 1 + numbers.nnz // X.shape[0]
    for part in chunks(len(index), 8 * width):
        result[part] = (_hash_sparse if is_sparse else _hash_dense)(X[index[part]])
    return result


def _hash_dense(X: Any) -> np.ndarray:
    numbers = read_rows(X, slice(None))
    cells = _bits(numbers)
    for j, (vocabulary, codes) in coded_columns(X).items():
        is_spelled = (codes != NO_CODE) & ~(abs(numbers[:, j]) < _EXACT_IN_FLOAT32)
        cells[is_spelled, j] = vocabulary.keys[codes[is_spelled]]
    return _hash_cells(cells, np.arange(X.shape[1])).sum(axis=1)


def _hash_sparse(X: Any) -> np.ndarray:
    """Add up the cells that are not zero."""
    cells = _hash_cells(_bits(X.data), X.indices) * (X.data != 0)
    return np.diff(np.cumulative_sum(cells, include_initial=True)[X.indptr])


@np.errstate(over="ignore")
def _bits(numbers: np.ndarray) -> np.ndarray:
    single = np.nan_to_num(numbers.astype(np.float32) + 0.0, nan=np.pi)
    return single.view(np.uint32).astype(np.uint64)


def _hash_cells(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return _mix(cells + _mix((1 + columns).astype(np.uint64)))


def stack_rows(parts: Sequence[Any]) -> Any:
    """Join tables or matrices. The vocabularies keep only the values that occur."""
    matrices = [numbers_of(part) for part in parts]
    if any(map(sparse.issparse, matrices)):
        numbers = sparse.vstack([sparse.csr_array(m) for m in matrices], format="csr")
    else:
        numbers = np.vstack(matrices)
    coded = [coded_columns(part) for part in parts]
    if not (columns := sorted({j for by_column in coded for j in by_column})):
        return numbers
    codes = np.full((numbers.shape[0], len(columns)), NO_CODE, np.int32)
    starts, vocabularies = np.cumsum([0, *(m.shape[0] for m in matrices)]), {}
    for i, j in enumerate(columns):
        pieces = [(s, *c[j]) for s, c in zip(starts, coded, strict=False) if j in c]
        positions: dict[str, int] = {}
        for start, vocabulary, own in pieces:
            recode = np.full(len(vocabulary.texts) + 1, NO_CODE)
            for code in np.unique(own[own != NO_CODE]).tolist():
                text = vocabulary.texts[code]
                recode[code] = positions.setdefault(text, len(positions))
            codes[start : start + len(own), i] = recode[own]
        are_numbers = all(vocabulary.are_numbers for _, vocabulary, _ in pieces)
        first = pieces[0][1]
        vocabularies[j] = replace(first, texts=list(positions), are_numbers=are_numbers)
    return Table(numbers, codes, vocabularies)


def _mix(bits: np.ndarray) -> np.ndarray:
    """Spread every bit of each integer over all 64."""
    for _ in range(2):
        bits = bits * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits
