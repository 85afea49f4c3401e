"""Finding extreme values, such as -999999 for "no data", from robust statistics.

A column's *fences* lie far outside the range of its ordinary values, and a value beyond
them is extreme. They come as an array of shape (2, n_columns): lower, then upper.
"""

import numpy as np

from .column_stats import ColumnStats

# A fence lies 5 times the ordinary values' range beyond them. Under 10 distinct values
# say little about the range, so their margin is 100 times.
MARGIN = 5
WIDE_MARGIN = 100
_FEW_VALUES = 10
# Up to 8 distinct values at each end may be extreme, or a thirtieth of them if that is
# more. Any larger group is a second mode of the data.
_MAX_SENTINELS = 8
# Each round widens the range by up to the margin, so few rounds span any real tail.
_MAX_ROUNDS = 8


def column_fences(rows: np.ndarray, stats: ColumnStats) -> np.ndarray:
    """Return each column's fences, from a sample of the rows and statistics of all."""
    if len(rows) < _FEW_VALUES or rows.shape[1] == 0:
        return no_fences(rows.shape[1])
    return _fences(np.vstack([rows, stats.low, stats.high]))


def pooled_fences(
    rows: np.ndarray, stats: ColumnStats, index: np.ndarray
) -> np.ndarray:
    """Return the same fences for all the columns that each column of `index` lists."""
    values = np.vstack([rows, stats.low, stats.high])[:, index]
    fences = np.empty((2, rows.shape[1]))
    fences[:, index] = _fences(values.reshape(-1, index.shape[1]))[:, None]
    return fences


def no_fences(n_columns: int) -> np.ndarray:
    """Return fences that let every value through."""
    return np.repeat([[-np.inf], [np.inf]], n_columns, axis=1)


@np.errstate(over="ignore", invalid="ignore")
def _fences(values: np.ndarray) -> np.ndarray:
    """Return each column's fences, which are infinite if its values are too few.

    Start with the middle values as the ordinary ones, and repeatedly add all values
    within their fences. A heavy tail is thus ordinary, and only a wide gap stops the
    growth. Each distinct value counts once, or a frequent sentinel would be among the
    middle ones.
    """
    sample, values = values, np.sort(values, axis=0)  # NaN goes last.
    median = _pick(values, (_count(values) - 1) // 2)
    values[1:][values[1:] == values[:-1]] = np.nan
    values.sort(axis=0)
    n_distinct = _count(values)
    values = values[: max(1, n_distinct.max())]

    n_trimmed = np.maximum(
        np.minimum(_MAX_SENTINELS, n_distinct // 3), n_distinct // 30
    )
    middle = _pick(values, n_trimmed), _pick(values, n_distinct - 1 - n_trimmed)
    distance = np.where(
        np.isnan(values) | (values == median), np.inf, abs(values - median)
    )
    nearest = _pick(values, distance.argmin(axis=0))
    has_few = n_distinct < _FEW_VALUES
    is_sparse = 2 * np.sum(sample == median, axis=0) >= _count(sample)
    # A sparse column's usual value is ordinary however far it is from the others.
    start = np.where(has_few, [median, nearest], middle)
    start = np.vstack([start, np.where(is_sparse, median, start[0])])
    low, high = start.min(axis=0), start.max(axis=0)

    for _ in range(_MAX_ROUNDS):
        margin = (high - low) * np.where(has_few, WIDE_MARGIN, MARGIN)
        fences = np.stack([low - margin, high + margin])
        inside = (fences[0] <= values) & (values <= fences[1])
        if not np.any(inside & ((values < low) | (values > high))):
            break
        low = values.min(axis=0, where=inside, initial=np.inf)
        high = values.max(axis=0, where=inside, initial=-np.inf)
    # The step to one stray value says nothing of a sparse column's range.
    is_stray = has_few & is_sparse & (np.sum(sample == nearest, axis=0) < 3)
    return np.where((n_distinct < 3) | is_stray, no_fences(values.shape[1]), fences)


def _count(values: np.ndarray) -> np.ndarray:
    return np.count_nonzero(~np.isnan(values), axis=0)


def _pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return values[np.maximum(rows, 0), np.arange(values.shape[1])]
