"""The predictive distribution of a `Mixture` head, and its calibration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, logsumexp

from .mixture import GAINS, Components, Mixture

# A standard logistic variable as 129 weighted points, for the variance between bounds.
NODES = np.linspace(-16, 16, 129)
NODE_WEIGHTS = expit(NODES) * expit(-NODES) / np.sum(expit(NODES) * expit(-NODES))
_N_BISECTIONS = 45
# The intervals whose mean coverage the calibration makes right.
_COVERAGES = np.array([0.7, 0.8, 0.9, 0.95])
_SPREAD = 2  # The output that widens a distribution.
# The precisions of normal priors on the factors and the shifts of the outputs.
_FACTOR_PRECISION = np.array([1.0, 30.0, 10.0, 10.0, 10.0, 10.0])
_SHIFT_PRECISION = np.array([1.0, 30.0, 0.1, 0.3, 0.3, 1.0])


@dataclass(frozen=True)
class Distribution:
    """A distribution for each row of `outputs`, in standardised units."""

    head: Mixture
    outputs: np.ndarray

    @cached_property
    def _parts(self) -> Components:
        return self.head.components(self.outputs)

    def mean(self) -> np.ndarray:
        """Return the means."""
        return self.head.explained(self.outputs)[:, 0]

    def std(self) -> np.ndarray:
        """Return the standard deviations."""
        log_shares, locations, scales, _ = self._parts
        values = self._clip(locations[..., None] + scales[..., None] * NODES)
        squares = (values - self.mean()[:, None, None]) ** 2 @ NODE_WEIGHTS
        return np.sum(np.exp(log_shares) * squares, axis=1) ** 0.5

    def below(self, values: np.ndarray) -> np.ndarray:
        """Return the probabilities under values of shape (n, q), ignoring the bounds."""
        log_shares, locations, scales, _ = (a.T[..., None] for a in self._parts)
        return np.sum(np.exp(log_shares) * expit((values - locations) / scales), axis=0)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles at levels of shape (q,) or (n, q), which never cross."""
        locations, scales = (a.T[..., None] for a in self._parts[1:3])
        low, high = np.sort(locations + scales * logit(levels), axis=0)
        for _ in range(_N_BISECTIONS):
            is_low = self.below(middle := (low + high) / 2) < levels
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        order = np.argsort(np.broadcast_to(levels, high.shape), axis=1)
        np.put_along_axis(low, order, np.sort(high, axis=1), axis=1)
        return self._clip(low)

    def sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws, of shape (n, n_samples)."""
        log_shares, locations, scales, _ = self._parts
        shape = len(locations), n_samples
        which = (rng.random(shape) < np.exp(log_shares[:, 1:])).astype(int)
        location, scale = (np.take_along_axis(a, which, 1) for a in (locations, scales))
        return self._clip(rng.logistic(location, scale))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Return the log densities, or at a bound and beyond it the log probability."""
        values = self.head.log_densities(self._parts, self._clip(y))[0]
        return logsumexp(values + self._parts.log_shares, axis=1)

    def excess_misses(self, y: np.ndarray, weight: np.ndarray) -> float:
        """Return by how much more often than they should the intervals miss y.

        A value at a bound counts as spread evenly over the bound's probability.
        """
        level, tail = self.below(y[:, None]), (1 - _COVERAGES) / 2
        start = np.where(y[:, None] <= self.head.low, 0, level - 1e-9)
        stop = np.where(y[:, None] >= self.head.high, 1, level + 1e-9)
        inside = np.minimum(stop, 1 - tail) - np.maximum(start, tail)
        covered = np.average(inside.clip(0) / (stop - start), axis=0, weights=weight)
        return float(np.mean(_COVERAGES - covered))

    def _clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.head.low, self.head.high)


def calibrate(
    head: Mixture, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return a factor and a shift for each output, from rows that were held out.

    They minimise the loss under a prior. The spread is then set to give intervals their
    coverage, which the likelihood does only if the shape is right.
    """
    weight = weight / weight.mean()
    centre, error = (
        weight @ outputs / len(y),
        head.squared_error(outputs, y, weight) / GAINS[0] ** 2,
    )
    precision = np.stack([_FACTOR_PRECISION, _SHIFT_PRECISION])
    precision[:, 1] /= error + 1e-12  # The location moves in units of its error.
    root = np.sqrt(
        precision + len(y) * np.where(np.arange(6) == 1, 1 / (error + 1e-12), 0.2)
    )

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        change = vector.reshape(2, -1) / root
        moved = outputs + change[0] * (outputs - centre) + change[1]
        loss, residuals = head.loss(moved, y, weight)
        slopes = np.stack(
            [weight @ (residuals * (outputs - centre)), weight @ residuals]
        )
        slopes[:, 0] = 0
        gradient = (precision * change - slopes) / root
        return loss + np.sum(precision * change**2) / 2, gradient.ravel()

    options = {"maxiter": 20}
    found = optimize.minimize(
        objective, np.zeros(root.size), jac=True, method="L-BFGS-B", options=options
    )
    change = found.x.reshape(2, -1) / root
    calibration = np.stack([1 + change[0], change[1] - change[0] * centre])

    def misses(widening: float) -> float:
        factor, shift = widened(calibration, widening)
        return Distribution(head, outputs * factor + shift).excess_misses(y, weight)

    if misses(-0.7) > 0 > misses(0.7):
        return widened(calibration, optimize.brentq(misses, -0.7, 0.7, xtol=1e-3))
    return calibration


def widened(calibration: np.ndarray, log_factor: float) -> np.ndarray:
    """Return a calibration under which distributions are wider by a factor."""
    calibration = calibration.copy()
    calibration[1, _SPREAD] += log_factor / GAINS[_SPREAD - 1]
    return calibration
