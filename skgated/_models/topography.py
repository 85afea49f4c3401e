"""Starting mappings that tie each unit to a neighbourhood of factors."""

import math

import numpy as np

from .._utils.arrays import Array


def neighborhoods(n_hidden: int, n_factors: int, n_dimensions: int) -> Array:
    """Return ones where a unit reads a factor, in a matrix of shape (K, F).

    Units and factors are spread evenly over the same ring or torus. A unit reads the
    factors within one spacing of the units on each axis, about 2F/K on a ring, so that
    neighbours overlap by half. No unit or factor is left out, whatever K and F are.
    """
    units, unit_spacing = _lattice(n_hidden, n_dimensions)
    factors, factor_spacing = _lattice(n_factors, n_dimensions)
    reach = np.maximum(unit_spacing, factor_spacing)
    linked = np.ones((n_hidden, n_factors), dtype=bool)
    for axis in range(n_dimensions):
        # Windows are half-open; the nudge keeps rounding from deciding at their edges.
        ahead = factors[:, axis] - units[:, axis, None] + reach[axis] + 1e-9
        linked &= ahead % 1 < 2 * reach[axis]
    return linked.astype(float)


def _lattice(n_points: int, n_dimensions: int) -> tuple[Array, Array]:
    """Return points in the unit square or interval, row by row, and their spacing."""
    n_rows = 1 if n_dimensions == 1 else math.isqrt(n_points)
    rows = np.array_split(np.arange(n_points), n_rows)
    points = [
        (j / len(r), i / n_rows) for i, r in enumerate(rows) for j in range(len(r))
    ]
    return np.array(points), np.array([1 / len(rows[-1]), 1 / n_rows])
