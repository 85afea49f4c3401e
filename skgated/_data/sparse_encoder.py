"""Model inputs for wide, sparse rows, at a cost that follows their nonzeros.

Centring makes every zero a small number, the same in all rows. So a row of inputs is a
sparse row plus one constant *background*, which a model can fold into its biases.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .. import _ops
from .encoder import InputEncoder
from .table import numbers_of

# With under 1,000 columns or over 10 % nonzeros, dense products are just as fast.
MIN_SPARSE_COLUMNS = 1000
_MAX_DENSITY = 0.1
# Encoding takes about 8 numbers of working memory for each stored value.
_WORK_PER_VALUE = 8
# A column is frequent if its scaled zero is over 0.25 from its mean. It is centred and
# stored in every row, because leaving it uncentred would slow down training.
_MAX_BACKGROUND = 0.25


def is_wide_and_sparse(X: Any) -> bool:
    """Tell whether X is a sparse matrix that should not be made dense."""
    is_wide = sparse.issparse(X) and X.shape[1] >= MIN_SPARSE_COLUMNS
    return is_wide and values_per_row(X) <= _MAX_DENSITY * X.shape[1]


def values_per_row(X: Any) -> int:
    """Return about how many values a row of a dense or sparse matrix stores."""
    X = numbers_of(X)
    return X.nnz // max(1, X.shape[0]) + 1 if sparse.issparse(X) else X.shape[1]


def read_sparse_rows(X: Any, index: np.ndarray | slice) -> sparse.csr_array:
    """Return a float64 copy of some rows, with at most one entry for each cell."""
    rows = sparse.csr_array(
        X[index].copy() if sparse.issparse(X) else X[index].astype(float)
    )
    rows.sum_duplicates()  # In their own type, as `toarray` does.
    return rows.astype(float, copy=False)


@dataclass(frozen=True)
class SparseEncoder:
    """Gives the inputs of `dense`, less `background`. Each column must be one input."""

    dense: InputEncoder

    @cached_property
    def background(self) -> sparse.csr_array:
        """The row that `transform` leaves out."""
        return sparse.csr_array(np.where(self._is_frequent, 0, self._zeros)[None])

    def row_size(self, X: Any) -> int:
        """Return about how many numbers of working memory encoding a row takes."""
        n_values = values_per_row(X) + self._frequent_zeros.nnz
        return _WORK_PER_VALUE * n_values if sparse.issparse(X) else n_values

    def transform(
        self, X: Any, index: np.ndarray | slice, dtype: Any
    ) -> sparse.csr_array:
        """Read some rows of a dense or sparse X."""
        rows, dense = read_sparse_rows(X, index), self.dense
        columns = rows.indices
        offset, scale = dense.offset[columns], dense.scale[columns]
        values = _ops.rescale(rows.data[None], offset, scale, np.float64)
        _ops.limit(values, dense.limits.take(columns, axis=1), dense.fill)
        rows.data = values[0] - self._zeros[columns]
        if self._frequent_zeros.nnz:
            rows += self._frequent_zeros[np.zeros(rows.shape[0], int)]
        return rows.astype(dtype, copy=False)

    @cached_property
    def _zeros(self) -> np.ndarray:
        """The inputs of a row of zeros."""
        blank = np.zeros((1, len(self.dense.offset)))
        return self.dense.transform(blank, slice(None), np.float64)[0]

    @cached_property
    def _is_frequent(self) -> np.ndarray:
        return abs(self._zeros) > _MAX_BACKGROUND

    @cached_property
    def _frequent_zeros(self) -> sparse.csr_array:
        return sparse.csr_array(np.where(self._is_frequent, self._zeros, 0)[None])
