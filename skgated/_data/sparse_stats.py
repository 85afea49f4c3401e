"""The statistics of sparse columns, from their stored values alone."""

import numpy as np
from scipy import sparse

from .column_stats import LARGEST, ColumnStats


def measure_sparse(
    rows: sparse.csr_array, weight: np.ndarray, fences: np.ndarray | None
) -> ColumnStats:
    """Return what `ColumnStats.measure` would for the rows made dense."""
    (n_rows, n_columns), total = rows.shape, weight.sum()
    used, column = np.unique(rows.indices, return_inverse=True)
    entry_weight = np.repeat(weight, np.diff(rows.indptr))
    # All the zeros that a column leaves out become one entry, of their total weight.
    with_zeros = np.flatnonzero(np.bincount(column) < n_rows)
    zero_weight = total - np.bincount(column, entry_weight)[with_zeros]
    zero_weight = np.maximum(zero_weight, 1e-16 * total)
    values = np.append(rows.data, np.zeros(len(with_zeros)))
    column = np.append(column, with_zeros)
    lower, upper = -LARGEST, LARGEST
    if fences is not None:
        lower, upper = np.clip(fences[:, used[column]], -LARGEST, LARGEST)
    is_kept = (lower <= values) & (values <= upper)
    of_used = _measure(values, column, np.append(entry_weight, zero_weight), is_kept)

    zeros = ColumnStats.measure(np.zeros((1, 1)), np.array([total]))
    stats = zeros[np.zeros(n_columns, int)]
    for name, array in vars(stats).items():
        array[used] = getattr(of_used, name)
    return stats


def _measure(
    values: np.ndarray, column: np.ndarray, weight: np.ndarray, is_kept: np.ndarray
) -> ColumnStats:
    """Describe columns that are given as a list of weighted values."""
    missing = np.bincount(column, weight * np.isnan(values))
    values, column, weight = values[is_kept], column[is_kept], weight[is_kept]
    total = np.bincount(column, weight, len(missing))
    low, high = np.where(total > 0, np.inf, 0), np.where(total > 0, -np.inf, 0)
    np.minimum.at(low, column, values)
    np.maximum.at(high, column, values)
    u = (values - low[column]) / np.where(high > low, high - low, 1)[column]
    terms = u, u * u, values == low[column], values == high[column], values == 0
    shares = weight / total[column]
    sums = [np.bincount(column, shares * term, len(total)) for term in terms]
    return ColumnStats.from_sums(low, high, sums, total, missing)
