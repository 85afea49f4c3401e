"""The match score of a pair: the log odds of a true pair against a random one.

It is a weighted sum of the gated score, the ungated one and a constant. The weights are
those of logistic regression on held-out pairs, against all their mismatches.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit

from .._utils.arrays import Array, Constant, Weights, chunks, namespace
from .relational import Relational
from .ungated import Expansion, Variates

# The gated score of all pairs is computed in tiles that take a quarter of a chunk's
# memory, so that they stay in the cache.
_TILES_PER_CHUNK = 4
_TINY_LOSS = 1e-6
# Beyond 10 nats, the ungated score grows only logarithmically.
_LINEAR_RANGE = 10.0


class Projected(NamedTuple):
    """All that the scores need of some x, or of some y.

    `image` is at the usual contrast. `baseline` is a y's log loss given unrelated x.
    """

    image: Array
    responses: Array
    baseline: Array
    embedding: Array

    def take(self, rows: Array) -> "Projected":
        """Return some of the rows."""
        return Projected(*(array[rows] for array in self))


@dataclass(frozen=True)
class Matcher:
    """Scores pairs. Without `variates`, it has the gated score alone.

    `references` are the unrelated images with which the gated score compares an x.
    """

    model: Relational
    references: Constant
    sides: list[Expansion]
    variates: Variates | None = None
    coefficients: tuple[float, ...] = (1.0, 0.0, 0.0)

    def project(self, weights: Weights, rows: Array, side: int) -> Projected:
        """Do the work that depends on x alone (side 0), or on y alone (side 1)."""
        xp, model, embedding = namespace(rows), self.model, rows[:, :0]
        if self.variates is not None:
            embedding = self.variates.embed(self.sides[side](rows), side)
        image = model.at_usual_contrast(rows, side)
        responses = model.gating.respond(weights, image, side)
        own = Projected(image, responses, xp.zeros_like(rows[:, 0]), embedding)
        if side == 0:
            return own
        others = model.at_usual_contrast(self.references.like(rows), 0)
        others = model.gating.respond(weights, others, 0)
        total = sum(self._loss(weights, other[None], own) for other in others)
        return own._replace(baseline=xp.log(total / len(others) + _TINY_LOSS))

    def score_pairs(self, weights: Weights, rows: Array) -> Array:
        """Return the score of each row [x | y]."""
        halves = enumerate(self.model.split(rows))
        x, y = (self.project(weights, half, side) for side, half in halves)
        ungated = _damp_tails(namespace(rows).vecdot(x.embedding, y.embedding))
        return self._combine(self._gated(weights, x.responses, y), ungated)

    def score_all(self, weights: Weights, x: Projected, y: Projected) -> Array:
        """Return the score of every x with every y."""
        return self._combine(*self.parts_for_all(weights, x, y))

    def parts_for_all(
        self, weights: Weights, x: Projected, y: Projected
    ) -> tuple[Array, Array]:
        """Return the gated and the ungated score of every x with every y."""
        xp, n_x, n_y = namespace(x.image), len(x.image), len(y.image)
        device, row_size = x.image.device, _TILES_PER_CHUNK * self.model.row_size
        scores = xp.empty(n_x * n_y, dtype=x.image.dtype, device=device)
        for tile in chunks(n_x * n_y, row_size, str(device)):
            pairs = xp.arange(tile.start, tile.stop, device=device)
            responses = x.responses[pairs // n_y]
            scores[tile] = self._gated(weights, responses, y.take(pairs % n_y))
        return scores.reshape(n_x, n_y), _damp_tails(x.embedding @ y.embedding.T)

    def _combine(self, gated: Array, ungated: Array) -> Array:
        a, b, constant = self.coefficients
        return a * gated + b * ungated + constant

    def _gated(self, weights: Weights, x_responses: Array, y: Projected) -> Array:
        """Return the log of y's mean loss given a reference over its loss given x."""
        loss = self._loss(weights, x_responses, y)
        return y.baseline - namespace(loss).log(loss + _TINY_LOSS)

    def _loss(self, weights: Weights, x_responses: Array, y: Projected) -> Array:
        output = self.model.output_from_responses(weights, x_responses, y.responses)
        return self.model.losses[1].by_row(output, y.image)[0]


def _damp_tails(log_ratio: Array) -> Array:
    """Damp large log likelihood ratios, since real tails are longer than Gaussian."""
    return _LINEAR_RANGE * namespace(log_ratio).asinh(log_ratio / _LINEAR_RANGE)


def calibrate(gated: np.ndarray, ungated: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the three coefficients, given the scores of held-out pairs.

    Each matrix of scores has the true pairs on its diagonal. The mix of the two scores
    is fitted with the mismatches at their full number, as when ranking candidates. Its
    slope and constant are then fitted with true and wrong pairs equally likely.
    """
    is_true, weight = np.eye(len(weight), dtype=bool).ravel(), weight / weight.mean()
    pair_weight = np.outer(weight, weight).ravel()
    pair_weight[is_true] = weight
    scores = np.column_stack([gated.ravel(), ungated.ravel()])
    mix = _logistic(scores, is_true, pair_weight)[:2]
    pair_weight[~is_true] *= len(weight) / pair_weight[~is_true].sum()
    slope, constant = _logistic(scores @ mix[:, None], is_true, pair_weight)
    return np.append(slope * mix, constant)


def _logistic(
    scores: np.ndarray, is_true: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the coefficients of logistic regression, with the constant last.

    No slope is negative. A penalty keeps them finite if no pair is in doubt.
    """
    mean, std = scores[is_true].mean(axis=0), scores[is_true].std(axis=0) + 1e-9
    signs = np.where(is_true, 1.0, -1.0)[:, None]
    design = signs * np.column_stack([(scores - mean) / std, np.ones(len(scores))])
    is_slope = np.append(np.ones(len(mean)), 0)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        margins = design @ w
        value = weight @ np.logaddexp(0, -margins) + is_slope @ w**2 / 2
        return value, is_slope * w - (weight * expit(-margins)) @ design

    bounds = [(0, None)] * len(mean) + [(None, None)]
    found = optimize.minimize(loss, is_slope, jac=True, bounds=bounds)
    slopes = found.x[:-1] / std
    return np.append(slopes, found.x[-1] - slopes @ mean)
