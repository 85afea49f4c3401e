"""Initial weights for the autoencoders: the plane search, and topographic mappings.

A shift rotates each Fourier pair of an image by some angle and keeps its length, and
any commuting family of rotations has such planes. They can be found without knowing one
transformation, by making the lengths of x and y in each plane agree. That needs far
fewer pairs than the denoising loss, which can fall by memorising images instead. The
search for these planes is not in the paper.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._utils.arrays import Array

# How much of the old basis a step keeps. Under 0.1, steps overshoot.
_INERTIA = 0.2


def search_planes(x: Array, y: Array, weight: Array, n_planes: int) -> Iterator[Array]:
    """Yield ever better orthonormal bases, of shape (d, 2 n_planes), without end.

    Each step ascends the covariance of the two norms, and orthonormalises. `weight`
    sums to one. The first basis holds the directions in which x and y agree most.
    """
    x, y = _whiten(x, y, weight)
    agreement = (x.T * weight) @ y
    basis = np.linalg.eigh(agreement + agreement.T)[1][:, ::-1][:, : 2 * n_planes]
    while True:
        yield basis
        (x_unit, x_length), (y_unit, y_length) = _polar(x @ basis), _polar(y @ basis)
        step = _INERTIA * basis
        for image, unit, other in (x, x_unit, y_length), (y, y_unit, x_length):
            residual = weight[:, None] * (other - weight @ other)
            step += image.T @ (unit * np.repeat(residual, 2, axis=1))
        left, _, right = np.linalg.svd(step, full_matrices=False)
        basis = left @ right


def quadrature_filters(basis: Array) -> tuple[Array, Array]:
    """Return x and y filters, four a plane, whose products give the plane's angle."""
    first = np.arange(0, basis.shape[1], 2)[:, None]
    x_order, y_order = first + np.array([0, 1, 0, 1]), first + np.array([0, 1, 1, 0])
    return basis.T[x_order.ravel()], basis.T[y_order.ravel()]


def _whiten(x: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """Whiten symmetrically, which leaves the planes where they are."""
    variances, axes = np.linalg.eigh(((x.T * weight) @ x + (y.T * weight) @ y) / 2)
    floor = 1e-3 * variances.mean() + 1e-12
    whitening = (axes / np.sqrt(np.maximum(variances, floor))) @ axes.T
    return x @ whitening, y @ whitening


def _polar(responses: Array) -> tuple[Array, Array]:
    """Split responses, two columns a plane, into directions and lengths."""
    length = np.sqrt(responses[:, ::2] ** 2 + responses[:, 1::2] ** 2 + 1e-12)
    return responses / np.repeat(length, 2, axis=1), length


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
