"""Connections between x and y that are not gated, for a relation that is fixed.

Gates suit a relation that varies from pair to pair, such as a shift. Two views of one
object have a fixed relation, for which Memisevic suggests connections without gates.
Here each side has its inputs and some random cosine units, and regularised canonical
correlation analysis (CCA) connects the two sides in closed form. A pair's score is the
log likelihood ratio of its canonical variates under a Gaussian model.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.utils.extmath import randomized_svd

from .._utils.arrays import Array, Constant, namespace

# CCA's cost grows with the cube of the inputs, so a wider side has its units alone.
_MAX_DIRECT_INPUTS = 1024
# Held-out pairs choose the ridge and the number of variates. A tie goes to the first.
_RIDGES = 30, 2, 500, 10_000
_N_VARIATES = 32, 64, 16, 8, 3
USUAL_SETTINGS = _RIDGES[0], _N_VARIATES[0]


@dataclass(frozen=True)
class Expansion:
    """One side's features: its inputs, and ``cos(inputs @ filters.T + phases)``.

    The inputs are first multiplied by `gain` and moved by `shift`. In a stream, that
    restores the scales with which the first features were summed.
    """

    filters: np.ndarray
    phases: np.ndarray
    gain: np.ndarray
    shift: np.ndarray

    def __call__(self, x: Array) -> Array:
        xp, (n_units, n_inputs) = namespace(x), self.filters.shape
        filters, phases, gain, shift = (c.like(x) for c in self._constants)
        x = x * gain + shift
        # Together, the units have about the variance of the inputs.
        units = xp.cos(x @ filters.T + phases) * (2 * n_inputs / n_units) ** 0.5
        return xp.concat([x, units], axis=1) if self._is_direct else units

    @property
    def penalties(self) -> np.ndarray:
        """Each feature's share of the ridge, which treats all inputs alike."""
        direct = self.gain**2 if self._is_direct else []
        return np.append(direct, np.ones(len(self.phases)))

    @property
    def _is_direct(self) -> bool:
        return len(self.gain) <= _MAX_DIRECT_INPUTS

    @cached_property
    def _constants(self) -> list[Constant]:
        arrays = self.filters, self.phases, self.gain, self.shift
        return [Constant(array) for array in arrays]


class Moments(NamedTuple):
    """Weighted sums over pairs: of the features, of their outer products, and of 1."""

    x_sum: np.ndarray
    y_sum: np.ndarray
    xx_sum: np.ndarray
    yy_sum: np.ndarray
    xy_sum: np.ndarray
    pair_weight: np.ndarray

    @classmethod
    def zeros(cls, sides: list[Expansion]) -> Self:
        """Return the sums over no pairs."""
        m, n = (len(side.penalties) for side in sides)
        shapes: list[tuple[int, ...]] = [(m,), (n,), (m, m), (n, n), (m, n), ()]
        return cls(*(np.zeros(shape) for shape in shapes))

    def add(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """Add some pairs' features, in place."""
        roots = weight**0.5
        x, y = x * roots[:, None], y * roots[:, None]
        factors = (roots, x), (roots, y), (x, x), (y, y), (x, y), (roots, roots)
        for total, (left, right) in zip(self, factors, strict=True):
            total += left.T @ right


class Variates(NamedTuple):
    """The canonical directions of both sides' centred features, and correlations."""

    x_mean: np.ndarray
    y_mean: np.ndarray
    x_directions: np.ndarray
    y_directions: np.ndarray
    correlations: np.ndarray

    def first(self, n: int) -> "Variates":
        """Keep the `n` most correlated pairs of variates."""
        return Variates(*self[:2], *(array[..., :n].copy() for array in self[2:]))

    def embed(self, features: Array, side: int) -> Array:
        """Return vectors whose dot product, between an x and a y, is their score."""
        xp = namespace(features)
        mean, directions, r = (
            Constant(array).like(features)
            for array in (self[side], self[2 + side], self.correlations)
        )
        variates, gain = (features - mean) @ directions, r / (1 - r**2)
        own = -(variates**2 @ (r * gain) + xp.sum(xp.log(1 - r**2)) / 2)[:, None] / 2
        one = xp.ones_like(own)
        parts = (variates, one, own) if side else (variates * gain, own, one)
        return xp.concat(parts, axis=1)


def solve(sides: list[Expansion], moments: Moments, ridge: float) -> Variates:
    """Return the leading canonical variates, under a ridge of `ridge` pairs' weight."""
    means = [total / moments.pair_weight for total in moments[:2]]

    def scatter(total: np.ndarray, left: int, right: int) -> np.ndarray:
        return total - np.outer(moments[left], means[right])

    def root(total: np.ndarray, side: int) -> np.ndarray:
        matrix, penalties = scatter(total, side, side), sides[side].penalties
        variance = np.mean(matrix.diagonal() / penalties) / moments.pair_weight + 1e-6
        matrix[np.diag_indices_from(matrix)] += ridge * variance * penalties
        return cholesky(matrix.T, overwrite_a=True)

    x_root, y_root = root(moments.xx_sum, 0), root(moments.yy_sum, 1)
    whitened = solve_triangular(x_root, scatter(moments.xy_sum, 0, 1), trans="T")
    whitened = solve_triangular(y_root, whitened.T, trans="T").T
    left, r, right = randomized_svd(whitened, max(_N_VARIATES), random_state=0)
    gain = moments.pair_weight**0.5
    a, b = solve_triangular(x_root, left), solve_triangular(y_root, right.T)
    return Variates(means[0], means[1], gain * a, gain * b, r)


def choose(
    sides: list[Expansion], moments: Moments, pairs: tuple[Array, Array], weight: Array
) -> tuple[float, int]:
    """Return the ridge and the number of variates that rank held-out partners best."""
    features, mean_log_ranks = (sides[0](pairs[0]), sides[1](pairs[1])), {}
    for ridge in _RIDGES:
        variates = solve(sides, moments, ridge)
        for n in _N_VARIATES:
            a, b = map(variates.first(n).embed, features, (0, 1))
            scores = a @ b.T
            ranks = [(s >= s.diagonal()).sum(axis=0) for s in (scores, scores.T)]
            mean_log_ranks[ridge, n] = np.log(ranks).sum(axis=0) @ weight
    return min(mean_log_ranks, key=mean_log_ranks.__getitem__)
