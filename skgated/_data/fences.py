"""Finding wild values, such as -999999 for "no data", from robust statistics.

A column's *fences* lie far outside the bulk of its distinct values. Counting each value
once keeps a frequent sentinel from joining the bulk, and a frequent zero from shrinking
it to nothing. Fences come as an array of shape (2, n_columns): lower, then upper.
"""

import numpy as np

from .column_stats import ColumnStats

# How many widths of the bulk lie between it and a fence. A width that is estimated from
# under ten distinct values is unreliable, and gets a wider margin.
MARGIN = 10
WIDE_MARGIN = 100
_FEW_VALUES = 10
# Values that are out of line with all other pixels are a sentinel only if they are
# rare.
_MAX_WILD_FRACTION = 0.05


def column_fences(rows: np.ndarray, stats: ColumnStats) -> np.ndarray:
    """Return fences from a sample of the rows, and statistics of all of them.

    Columns that share a range, as pixels do, share their fences too: a pixel that is
    nearly always blank says too little about its own range.
    """
    if len(rows) < _FEW_VALUES:
        return no_fences(rows.shape[1])
    values = np.vstack([rows, stats.low, stats.high])
    own = _fences(values, stats.at_zero > 0.5)
    joint = np.repeat(_fences(np.unique(values)[:, None], False), rows.shape[1], axis=1)
    is_rare = (
        np.mean((rows < joint[0]) | (rows > joint[1]), axis=0) < _MAX_WILD_FRACTION
    )
    tame = ColumnStats.measure(rows, np.ones(len(rows)), joint)
    shared = np.all(is_rare | np.isfinite(own[0])) and tame.common_range() is not None
    return joint if shared else own


def pooled_fences(
    rows: np.ndarray, stats: ColumnStats, index: np.ndarray
) -> np.ndarray:
    """Return the same fences for all the columns that each column of `index` lists."""
    values = np.vstack([rows, stats.low, stats.high])[:, index]
    fences = np.empty((2, rows.shape[1]))
    is_sparse = stats.at_zero[index].mean(axis=0) > 0.5
    fences[:, index] = _fences(values.reshape(-1, index.shape[1]), is_sparse)[:, None]
    return fences


def no_fences(n_columns: int) -> np.ndarray:
    """Return fences that let every value through."""
    return np.repeat([[-np.inf], [np.inf]], n_columns, axis=1)


def _fences(values: np.ndarray, mostly_zero: np.ndarray | bool) -> np.ndarray:
    """Return each column's fences, which are infinite if it has under three values."""
    values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
    values[1:][values[1:] == values[:-1]] = np.nan
    values.sort(axis=0)  # The distinct values now come first.
    n_distinct = np.count_nonzero(~np.isnan(values), axis=0)
    if n_distinct.max(initial=0) < 3:
        return no_fences(values.shape[1])

    def pick(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, np.maximum(ranks, 0)[None], axis=0)[0]

    # The bulk leaves out a tenth of the values at each end, and at least one.
    n_trimmed = np.maximum(1, n_distinct // 10)
    low, high = pick(values, n_trimmed), pick(values, n_distinct - 1 - n_trimmed)
    low, high = (
        np.where(mostly_zero, f(end, 0), end)
        for f, end in [(np.minimum, low), (np.maximum, high)]
    )
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.sort(np.diff(values[: n_distinct.max()], axis=0), axis=0)
        width = np.maximum(
            high - low, pick(gaps, (n_distinct - 2) // 2) * (n_distinct - 1)
        )
        margin = width * np.where(n_distinct < _FEW_VALUES, WIDE_MARGIN, MARGIN)
        fences = np.stack([low - margin, high + margin])
    return np.where(n_distinct < 3, no_fences(values.shape[1]), fences)
