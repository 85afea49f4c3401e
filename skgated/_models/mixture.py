"""The head for regression: a mixture of two logistic distributions, between bounds.

Less a reference score, five scores give the mixture's location m, its log spread, the
log odds of its upper component, the log of the gap between the two, and half the log
ratio of their scales. The components lie so that their mean is m.

Values beyond a bound count as the bound, which gives exact zeros and caps a probability
of their own. Logistic components have that mean in closed form, and longer tails than
Gaussian ones. All of this is in standardised units.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from .._data.numeric_targets import NumericTargets, signed_power
from .._utils.arrays import Array, Constant, Weights, namespace
from .heads import N_SEGMENTS, Head

# The five parameters are OFFSETS + GAINS * outputs. Small gains keep the shape of the
# distribution from following noise.
GAINS = np.array([0.3, 0.2, 0.2, 0.2, 0.1])
OFFSETS = np.array([0.0, -0.7, 0.0, 0.0, 0.0])
# A log scale is at most 10, so that wild inputs cannot overflow.
MAX_LOG_SCALE = 10.0
# The likelihood alone neglects the mean of noisy or long-tailed rows. So the loss adds
# a Gaussian log loss of the mean, whose one variance is a learned weight with a floor.
# A batch's own squared error would give least weight to the batches with large targets.
LOG_ERROR = "log_error"
ERROR_WEIGHT = 0.5
MIN_SQUARED_ERROR = 1e-4
# A scale is at least 1e-4, plus a fifth of the least difference between two targets.
_MIN_SCALE, _SCALE_PER_STEP = 1e-4, 0.2
# A standard logistic variable as 65 weighted points, for what has no closed form.
NODES = np.linspace(-16, 16, 65)
NODE_WEIGHTS = expit(NODES) * expit(-NODES) / np.sum(expit(NODES) * expit(-NODES))
_GAINS, _OFFSETS, _SIDES = map(Constant, (GAINS, OFFSETS, np.array([-1.0, 1.0])))


def softplus(z: Array) -> Array:
    """Return log(1 + exp(z))."""
    xp = namespace(z)
    return xp.logaddexp(z, xp.zeros_like(z))


def sigmoid(z: Array) -> Array:
    """Return 1 / (1 + exp(-z)), without overwriting z."""
    return namespace(z).exp(-softplus(-z))


class Components(NamedTuple):
    """The two components of each row, along the last axis of each array."""

    log_shares: Array
    locations: Array
    scales: Array
    gap: Array


@dataclass(frozen=True)
class Mixture(Head):
    """`low` and `high` are the bounds, and `min_scale` is added to both scales.

    If the targets are a `root`, training is on that scale. Predictions are means of
    `untransform`, which is ``gain * (target + offset) ** root``.
    """

    low: float = -np.inf
    high: float = np.inf
    min_scale: float = _MIN_SCALE
    root: int = 1
    offset: float = 0.0
    gain: float = 1.0
    has_temperature = False
    own_weights = (LOG_ERROR,)

    @classmethod
    def of(cls, targets: NumericTargets) -> Self:
        """Take the targets' bounds. No peak may be much narrower than their step."""
        low, high = targets.standardize(targets.bounds).tolist()
        head = cls(
            low, high, _MIN_SCALE + _SCALE_PER_STEP * targets.step / targets.scale
        )
        if targets.root == 1:
            return head
        gain = targets.scale**targets.root / targets.tail_scale
        return replace(
            head, root=targets.root, offset=targets.center / targets.scale, gain=gain
        )

    @property
    def n_scores(self) -> int:
        return 1 + len(GAINS)

    @property
    def n_segments(self) -> int:
        return N_SEGMENTS

    def normalize(self, scores: Array) -> Array:
        return scores - scores[:, :1]

    def has_target(self, y: Array) -> Array:
        return namespace(y).isfinite(y)

    def components(self, outputs: Array) -> Components:
        """Return each row's distribution, before the bounds."""
        xp, sides = namespace(outputs), _SIDES.like(outputs)
        parameters = outputs[..., 1:] * _GAINS.like(outputs) + _OFFSETS.like(outputs)
        location, spread, odds, gap, ratio = (
            parameters[..., i : i + 1] for i in range(5)
        )
        log_shares = -softplus(-sides * odds)
        gap = xp.exp(xp.clip(spread + gap, max=MAX_LOG_SCALE))
        scales = xp.exp(xp.clip(spread + sides * ratio, max=MAX_LOG_SCALE))
        locations = location + sides * (1 - xp.exp(log_shares)) * gap
        return Components(log_shares, locations, scales + self.min_scale, gap)

    def means(self, parts: Components) -> tuple[Array, Array, Array]:
        """Return each component's mean, and its derivatives by location and scale."""
        means, by_location, by_scale = parts.locations, 1.0, 0.0
        for bound, side in (self.low, 1), (self.high, -1):
            if np.isfinite(bound):
                z = side * (bound - parts.locations) / parts.scales
                excess, beyond = softplus(z), sigmoid(z)
                means = means + side * parts.scales * excess
                by_location = by_location - beyond
                by_scale = by_scale + side * (excess - z * beyond)
        return means, by_location, by_scale

    def mean(self, parts: Components) -> Array:
        """Return the mixture's mean."""
        xp = namespace(parts.scales)
        return xp.sum(xp.exp(parts.log_shares) * self.means(parts)[0], axis=-1)

    def untransform(self, targets: np.ndarray) -> np.ndarray:
        """Undo any root, which gives values in the targets' `mean_units`."""
        return self.gain * signed_power(targets + self.offset, self.root)

    def at_nodes(self, parts: Components) -> np.ndarray:
        """Return each component's targets at the `NODES`, along a new last axis."""
        values = parts.locations[..., None] + parts.scales[..., None] * NODES
        return np.clip(values, self.low, self.high)

    def prediction(self, parts: Components) -> np.ndarray:
        """Return the mixture's mean, with any root undone."""
        if self.root == 1:
            return self.mean(parts)
        means = self.untransform(self.at_nodes(parts)) @ NODE_WEIGHTS
        return np.sum(np.exp(parts.log_shares) * means, axis=-1)

    def log_densities(self, parts: Components, y: Array) -> tuple[Array, Array, Array]:
        """Return each component's log density, and derivatives by location and scale.

        At a bound, it is the log probability instead.
        """
        xp = namespace(y)
        above, below = (
            xp.astype(a[..., None], y.dtype) for a in (y > self.low, y < self.high)
        )
        z = (y[..., None] - parts.locations) / parts.scales
        values = (
            -above * softplus(z)
            - below * softplus(-z)
            - above * below * xp.log(parts.scales)
        )
        slope = (above + below) * sigmoid(z) - below
        return values, slope / parts.scales, (slope * z - above * below) / parts.scales

    def validation_loss(self, outputs: Array, y: Array, weight: Array) -> Array:
        xp, parts = namespace(outputs), self.components(outputs)
        y, weight = (xp.astype(a, outputs.dtype) for a in (y, weight))
        joint = self.log_densities(parts, y)[0] + parts.log_shares
        total, likelihood = xp.sum(weight), xp.logaddexp(joint[:, 0], joint[:, 1])
        squared = weight @ (y - self.mean(parts)) ** 2 / total + MIN_SQUARED_ERROR
        return ERROR_WEIGHT * total * xp.log(squared) - weight @ likelihood

    def loss(
        self, weights: Weights, outputs: Array, y: Array, weight: Array
    ) -> tuple[Array, Array, Weights]:
        xp, parts = namespace(outputs), self.components(outputs)
        y, weight = (xp.astype(a, outputs.dtype) for a in (y, weight))
        shares = xp.exp(parts.log_shares)
        joint, *density_slopes = self.log_densities(parts, y)
        joint = joint + parts.log_shares
        likelihood = xp.logaddexp(joint[:, 0], joint[:, 1])
        posterior = xp.exp(joint - likelihood[:, None])

        means, *mean_slopes = self.means(parts)
        error = y - xp.sum(shares * means, axis=1)
        growth = xp.exp(xp.astype(weights[LOG_ERROR], outputs.dtype))
        squared, total = growth[0] + MIN_SQUARED_ERROR, xp.sum(weight)
        excess = weight @ error**2 / squared - total
        loss = ERROR_WEIGHT * (excess + total * xp.log(squared)) - weight @ likelihood
        own = xp.astype(
            -ERROR_WEIGHT * excess * growth / squared, weights[LOG_ERROR].dtype
        )
        pull = (2 * ERROR_WEIGHT * error / squared)[:, None] * shares
        by_location, by_scale = (
            posterior * a + pull * b
            for a, b in zip(density_slopes, mean_slopes, strict=True)
        )
        by_log_share = posterior + pull * means
        residuals = self._to_scores(parts, by_log_share, by_location, by_scale)
        return loss, residuals, {LOG_ERROR: own}

    def _to_scores(
        self,
        parts: Components,
        by_log_share: Array,
        by_location: Array,
        by_scale: Array,
    ) -> Array:
        """Turn derivatives by the components' three values into those by the scores."""
        xp, sides = namespace(by_location), _SIDES.like(by_location)
        others, gap = 1 - xp.exp(parts.log_shares), parts.gap[:, 0]
        by_log_scale = by_scale * (parts.scales - self.min_scale)
        by_mean = xp.sum(by_location, axis=1)
        by_gap = (by_location * others) @ sides * gap
        through_locations = by_mean * gap * others[:, 0] * others[:, 1]
        by_odds = (by_log_share * others) @ sides - through_locations
        by_spread = by_gap + xp.sum(by_log_scale, axis=1)
        each = by_mean, by_spread, by_odds, by_gap, by_log_scale @ sides
        slopes = xp.stack(each, axis=1) * _GAINS.like(by_mean)
        return xp.concat([-xp.sum(slopes, axis=1, keepdims=True), slopes], axis=1)

    def score(self, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
        """Return R², against the variance of all the targets, which is 1."""
        errors = self.untransform(y) - self.explained(outputs)[:, 0]
        return 1 - float(np.average(errors**2, weights=weight))

    def blend_loss(
        self, outputs: np.ndarray, shares: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Take the log of the squared error of the weighted mean of the means."""
        errors = self.prediction(self.components(outputs)) - self.untransform(y)
        total = shares.sum() + 1e-300
        error = shares @ errors / total
        squared = weight @ error**2 + 1e-12
        gradient = (errors - error) @ (weight * error) / (total * squared)
        return np.log(squared) / 2, gradient

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """Return the mean."""
        return self.prediction(self.components(outputs))[:, None]

    def mean_gradient(self, outputs: np.ndarray) -> np.ndarray:
        """Return the derivatives of the mean by the scores."""
        parts = self.components(outputs)
        shares = np.exp(parts.log_shares)
        if self.root == 1:
            return self._to_scores(parts, *(shares * a for a in self.means(parts)))
        targets = self.at_nodes(parts)
        slopes = self.gain * self.root * abs(targets + self.offset) ** (self.root - 1)
        slopes *= (self.low < targets) & (targets < self.high)
        terms = self.untransform(targets), slopes, slopes * NODES
        return self._to_scores(parts, *(shares * (a @ NODE_WEIGHTS) for a in terms))

    def secants(self, path: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """Take the gradient at a segment's middle, and correct it along the segment."""
        n_rows, _, n_scores = path.shape
        steps, middles = np.diff(path, axis=1), (path[:, 1:] + path[:, :-1]) / 2
        slopes = self.mean_gradient(middles.reshape(-1, n_scores)).reshape(steps.shape)
        changes = np.diff(
            self.explained(path.reshape(-1, n_scores)).reshape(n_rows, -1)
        )
        missing = changes - np.sum(slopes * steps, axis=2)
        slopes += (missing / (np.sum(steps**2, axis=2) + 1e-20))[..., None] * steps
        slopes[..., 0] = -slopes[..., 1:].sum(axis=2)
        return slopes

    def second_derivatives(
        self, outputs: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """Apply the chain rule, with differences of the mean's exact gradient."""
        outputs, step = self.normalize(outputs), 1e-6
        first = first[:, 1:] - first[:, :1]
        changes = [
            self.mean_gradient(outputs + move) - self.mean_gradient(outputs - move)
            for move in step * np.eye(self.n_scores)[1:]
        ]
        curvature = np.stack(changes, axis=1)[:, :, 1:] / (2 * step)
        direct = np.einsum("nc,ncij->nij", self.mean_gradient(outputs), second)
        return (direct + first.mT @ curvature @ first)[:, None]
