"""The predictive distribution of one or several `Mixture` models, and its calibration.

The calibration multiplies the scales of each model's two components. They are then
moved until their mean is the models' weighted mean, and all are mixed. So calibration
changes no prediction, and models that disagree on the mean widen no interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, logsumexp

from .mixture import NODE_WEIGHTS, Components, Mixture

# Bisection finds the move. It starts 20 scales beyond both components.
N_HALVINGS, REACH = 30, 20.0
# A component beyond a bound still moves by this share of the other's move.
MIN_MOBILITY = 0.02
_N_BISECTIONS = 40
# The calibration makes the mean coverage of these intervals right, by a factor on the
# scales whose logarithm lies in this range.
_COVERAGES = np.array([0.8, 0.95])
WIDENINGS = -4.0, 4.0
_WIDENING_STEP = 0.125
# Rows at a bound say little of the scales, so they pull the widening towards zero. If
# all rows are, it reaches 1 only where the intervals miss 10 points too often.
_BOUND_PRIOR = 0.1


@dataclass(frozen=True)
class Distribution:
    """A distribution for each row, in standardised units.

    The arrays of `parts` have the shape (n, models, 2), and `mean` the shape (n,). The
    mean and the deviation have any root undone.
    """

    head: Mixture
    parts: Components
    mean: np.ndarray

    @classmethod
    def of(
        cls,
        head: Mixture,
        outputs: Sequence[np.ndarray],
        weights: Sequence[float],
        widening: float,
    ) -> Self:
        """Pool the outputs of models, given the log of the calibration's factor."""
        stacked, shares = np.stack(outputs, axis=1), np.divide(weights, sum(weights))
        parts, factor = head.components(stacked), np.exp(widening)
        mean, centre = (f(parts) @ shares for f in (head.prediction, head.mean))
        parts = parts._replace(scales=factor * parts.scales)
        # A component that lies beyond a bound hardly moves, so zeros stay zeros.
        inside = head.means(parts)[1] * np.ones_like(parts.scales) + 1e-12
        mobility = np.maximum(inside / inside.max(axis=2, keepdims=True), MIN_MOBILITY)
        reach = abs(parts.locations - centre[:, None, None]) + REACH * parts.scales
        step = np.max(reach / mobility, axis=2)
        for _ in range(N_HALVINGS):
            step = np.copysign(step / 2, mean[:, None] - head.prediction(parts))
            parts = parts._replace(
                locations=parts.locations + step[..., None] * mobility
            )
        log_shares = parts.log_shares + np.log(shares)[:, None]
        return cls(head, parts._replace(log_shares=log_shares), mean)

    def std(self) -> np.ndarray:
        """Return the standard deviations."""
        values = self.head.untransform(self.head.at_nodes(self.parts))
        squares = (values - self.mean[:, None, None, None]) ** 2 @ NODE_WEIGHTS
        return np.sum(np.exp(self.parts.log_shares) * squares, axis=(1, 2)) ** 0.5

    def below(self, values: np.ndarray) -> np.ndarray:
        """Return the probabilities under values of shape (n, q), without the bounds."""
        log_shares, locations, scales = self._flat()
        return np.sum(np.exp(log_shares) * expit((values - locations) / scales), axis=0)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles at some levels, which never cross."""
        _, locations, scales = self._flat()
        each = locations + scales * logit(levels)
        low, high = each.min(axis=0), each.max(axis=0)
        for _ in range(_N_BISECTIONS):
            is_low = self.below(middle := (low + high) / 2) < levels
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        low[:, np.argsort(levels)] = np.sort(high, axis=1)  # Against rounding.
        return self._clip(low)

    def sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws, of shape (n, n_samples)."""
        log_shares, locations, scales = self._flat()
        ends = np.cumsum(np.exp(log_shares), axis=0)[:-1]
        which = np.sum(rng.random((len(self.mean), n_samples)) > ends, axis=0)[None]
        location, scale = (
            np.take_along_axis(a, which, 0)[0] for a in (locations, scales)
        )
        return self._clip(rng.logistic(location, scale))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Return the log densities, or at a bound the log probability."""
        values = self.head.log_densities(self.parts, self._clip(y)[:, None])[0]
        return logsumexp(values + self.parts.log_shares, axis=(1, 2))

    def excess_misses(self, y: np.ndarray, weight: np.ndarray) -> float:
        """Return by how much more often than they should the intervals miss y.

        A value at a bound counts as spread evenly over the bound's probability.
        """
        level, tail = self.below(y[:, None]), (1 - _COVERAGES) / 2
        start = np.where(y[:, None] <= self.head.low, 0, level) - 1e-9
        stop = np.where(y[:, None] >= self.head.high, 1, level) + 1e-9
        inside = np.minimum(stop, 1 - tail) - np.maximum(start, tail)
        covered = np.average(inside.clip(0) / (stop - start), axis=0, weights=weight)
        return float(np.mean(_COVERAGES - covered))

    def _flat(self) -> list[np.ndarray]:
        """Return the log shares, locations and scales, as (components, n, 1)."""
        return [a.reshape(len(a), -1).T[..., None] for a in self.parts[:3]]

    def _clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.head.low, self.head.high)


def calibrate(
    head: Mixture,
    outputs: Sequence[np.ndarray],
    weights: Sequence[float],
    y: np.ndarray,
    weight: np.ndarray,
    allowance: float = 0.0,
) -> float:
    """Return the widening that gives intervals their coverage on held-out rows.

    New rows are expected to miss more often than these, by the share `allowance`.
    """
    at_bounds = np.average((y <= head.low) | (y >= head.high), weights=weight)

    def misses(widening: float) -> float:
        found = Distribution.of(head, outputs, weights, widening)
        excess = found.excess_misses(y, weight) + allowance
        return excess - _BOUND_PRIOR * at_bounds**2 * widening

    # Walk from zero, since near a bound a much wider distribution may cover less again.
    tried = [(misses(0.0), 0.0)]
    step = math.copysign(_WIDENING_STEP, tried[0][0])
    while tried[-1][0] * step > 0:
        if not WIDENINGS[0] <= (widening := 1.25 * tried[-1][1] + step) <= WIDENINGS[1]:
            return min(tried, key=lambda t: abs(t[0]) + 0.01 * abs(t[1]))[1]
        tried.append((misses(widening), widening))
    excesses, widenings = np.transpose(sorted(tried[-2:]))
    return float(np.interp(0, excesses, widenings))
