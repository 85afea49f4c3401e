"""Learned input scales with an L1 penalty, which switch useless inputs off."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from .._data.dataset import Batch
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights, namespace, one_hot
from .base import Objective, Parameter
from .denoising import DenoisingWithLabels
from .gated_softmax import GatedSoftmax
from .heads import Softmax

SCALES = "input_scales"
# The L1 penalty is 1.3 * sparsity / n_rows ** 0.75.
_L1_FACTOR = 1.3
_L1_POWER = 0.75
# The decay of the other weights is 0.05 * sqrt(sparsity). It is lower beyond 3,000
# rows, which get more updates, or its total would keep growing.
_DECAY = 0.05
_FULL_DECAY_ROWS = 3000
# A tuned multiple of the learning rate. The scales must move before the filters have
# memorised the noise in useless inputs.
_SCALE_RATE = 2.0
# At first the penalty pulls the scales towards this floor, which sinks to zero over
# this fraction of the fit. A product of two inputs takes time to find, and once both
# are switched off, neither has a gradient.
_FLOOR = 0.2
_FLOOR_FRACTION = 0.4
# Among a few columns even a product of many can be found, and noise is hard to
# memorise. So the penalty fades in while the fraction of the labels' entropy that the
# model explains rises from 5 % to 15 %. With d columns it starts at (d / 64) ** 4 of
# its strength.
FADE_IN = 0.05, 0.15
_FULL_PENALTY_COLUMNS = 64
# At least 0.3 % remains. The first gradient of the scales is otherwise rounding error,
# which Adam would turn into a full step.
_MIN_PENALTY_FRACTION = 0.003


def floor_at(progress: float) -> float:
    """Return the value towards which the penalty pulls the scales."""
    return _FLOOR * max(0, 1 - progress / _FLOOR_FRACTION)


def _strength_and_decay(sparsity: float, n_rows: int) -> tuple[float, float]:
    decay = _DECAY * (sparsity * min(1, _FULL_DECAY_ROWS / n_rows)) ** 0.5
    return _L1_FACTOR * sparsity / n_rows**_L1_POWER, decay


@dataclass(frozen=True)
class LearnedScales(Objective):
    """A supervised objective, with each input multiplied by a learned scale.

    `strength` times the scales' absolute values is added to the loss. They exist only
    during training: they start at one, and `canonicalize` folds them into the filters.
    The other weights decay, or they would grow to make up for small scales.
    """

    model: Any
    inner: Objective
    strength: float
    decay: float
    filter_names: tuple[str, ...]

    @classmethod
    def of(
        cls, model: GatedSoftmax, inner: Objective, sparsity: float, n_rows: int
    ) -> Self:
        """Choose the penalty and the decay for `n_rows` labelled rows."""
        names = (model.layer.tensor.filter_name,)
        return cls(model, inner, *_strength_and_decay(sparsity, n_rows), names)

    @classmethod
    def of_autoencoder(
        cls, inner: DenoisingWithLabels, sparsity: float, n_rows: int
    ) -> Self:
        """Do the same, with the penalty weighted as the head's loss is."""
        strength, decay = _strength_and_decay(sparsity, n_rows)
        names = "filters", "mean_filters"
        return cls(inner.model, inner, strength * inner.head_weight, decay, names)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        shape = (len(self.model.inputs),)
        scales = Parameter(shape, penalized=False, rate_scale=_SCALE_RATE)
        return {SCALES: scales} | {
            name: replace(p, decay=self.decay * p.penalized)
            for name, p in self.inner.parameters.items()
        }

    def prepare(self, weights: Weights) -> None:
        self.inner.prepare(weights)
        like = weights["visible_bias"]
        weights[SCALES] = namespace(like).ones_like(like)

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, stream: RandomStream, progress: float
    ) -> tuple[Array, Weights]:
        xp, scales = namespace(batch.x), weights[SCALES]
        loss, gradient = self.inner.loss_and_gradient(
            self._folded(weights), batch, stream, progress
        )
        # A batch may come in chunks, and each takes its share of the penalty.
        weight = batch.weight * self.model.head.has_target(batch.y)
        strength = self.strength * xp.sum(weight)
        d_penalty = xp.where(scales < floor_at(progress), -strength, strength)
        if self.least_fraction < 1:
            d_penalty *= self._fade_in(loss, batch.y, weight)
        gradient[SCALES] = d_penalty
        for name in self.filter_names:
            d_scales = (gradient[name] * weights[name]).reshape(-1, scales.shape[0])
            gradient[SCALES] = xp.sum(d_scales, axis=0) + gradient[SCALES]
            gradient[name] *= scales
        return loss + strength * xp.sum(xp.abs(scales)), gradient

    def validation_loss(
        self, weights: Weights, batch: Batch, stream: RandomStream
    ) -> Array:
        return self.inner.validation_loss(self._folded(weights), batch, stream)

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        if name == SCALES:
            return gradient
        return self.inner.precondition(name, gradient, weight, decay)

    def constrain(self, weights: Weights) -> None:
        self.inner.constrain(weights)

    def canonicalize(self, weights: Weights) -> None:
        weights.update(self._folded(weights))
        weights.pop(SCALES, None)
        self.inner.canonicalize(weights)

    def _fade_in(self, loss: Array, y: Array, weight: Array) -> Array:
        xp = namespace(weight)
        totals = weight @ one_hot(y, self.model.n_classes, weight.dtype)
        shares = (totals[y] + 1e-30) / (xp.sum(weight) + 1e-30)
        entropy = -weight @ xp.log(shares)
        # A batch of one class has no entropy, and counts as unexplained.
        explained = 1 - loss / xp.clip(entropy, 1e-12, None)
        start, end = FADE_IN
        return xp.clip((explained - start) / (end - start), self.least_fraction, 1)

    @cached_property
    def least_fraction(self) -> float:
        """The fraction of its strength at which the penalty starts."""
        # Only a classifier fades the penalty in. A numeric target is informative from
        # the start, and an autoencoder's loss includes the reconstruction.
        if not (
            isinstance(self.model, GatedSoftmax)
            and isinstance(self.model.head, Softmax)
        ):
            return 1.0
        n_columns = self.model.inputs.n_columns
        return max(_MIN_PENALTY_FRACTION, (n_columns / _FULL_PENALTY_COLUMNS) ** 4)

    def _folded(self, weights: Weights) -> Weights:
        scales = weights.get(SCALES, 1)
        return weights | {name: weights[name] * scales for name in self.filter_names}
