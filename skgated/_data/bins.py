"""The piecewise-linear code of a numeric column.

It is that of "On Embeddings for Numerical Features in Tabular Deep Learning", by
Gorishniy, Rubachev and Babenko: an input for each bin, which rises from 0 at the bin's
lower edge to 1 at its upper one. A filter can then respond to a column along any curve.
"""

import numpy as np


def choose_bins(
    rows: np.ndarray, weight: np.ndarray, columns: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column of each bin, and the lower and upper edges as two rows.

    `rows` holds values of the `columns`, with NaN for those that do not count.
    """
    binned, edges = [np.empty(0, np.int64)], [np.empty((2, 0))]
    for column, values in zip(columns, rows.T, strict=True):
        present = ~np.isnan(values)
        points = _quantiles(values[present], weight[present], n_bins)
        if len(points) > 2:  # A single bin would only repeat the column.
            binned.append(np.full(len(points) - 1, column))
            edges.append(np.stack([points[:-1], points[1:]]))
    return np.concatenate(binned), np.hstack(edges)


@np.errstate(over="ignore")
def bin_code(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return how far each value is through its bin, from 0 to 1. NaN stays NaN."""
    return np.clip((values - edges[0]) / (edges[1] - edges[0]), 0, 1)


@np.errstate(over="ignore")
def bin_gradient(
    gradient: np.ndarray, values: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Turn a gradient by `bin_code` into one by the values. At an edge, look right."""
    is_inside = (edges[0] <= values) & (values < edges[1])
    return np.where(is_inside, gradient / (edges[1] - edges[0]), 0)


def _quantiles(values: np.ndarray, weight: np.ndarray, n_bins: int) -> np.ndarray:
    """Return distinct edges, between which the rows have about equal weight.

    No value counts for more than one bin, or a frequent zero would take them all.
    """
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) <= n_bins + 1:
        return distinct
    totals = np.minimum(np.bincount(inverse, weight), weight.sum() / n_bins)
    # Rounding breaks ties alike, in whatever order the weights were added.
    levels = np.round(np.cumsum(totals) / totals.sum() * n_bins, 9)
    inner = distinct[np.searchsorted(levels, np.arange(1, n_bins))]
    return np.unique([distinct[0], *inner, distinct[-1]])
