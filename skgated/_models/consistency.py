"""Learning from rows without a label: a small change must not alter the prediction.

The change is input dropout, and a step towards the nearest other class, as in "Virtual
Adversarial Training" by Miyato, Maeda, Koyama and Ishii. That moves the boundaries
between classes to where rows are few.
"""

from dataclasses import dataclass

import numpy as np

from .._data.dataset import Batch
from .._data.targets import UNLABELED
from .._utils.arrays import Array, Constant, Weights, log_softmax, namespace, one_hot
from .gated_softmax import GatedSoftmax

# Logit adjustment moves the targets towards the labelled rows' class shares, or one
# class would take over its neighbours. It is limited to 0.2, since the unlabelled rows
# may have other shares.
_MAX_LOGIT_ADJUSTMENT = 0.2


@dataclass(frozen=True)
class Consistency:
    """Perturbs each unlabelled row, and uses its prediction before that as the target.

    `step` is the length of the perturbation, as a fraction of a typical row's norm. The
    weight of these rows rises from 0 to 1 between the two fractions of a fit in `ramp`.
    `shares` are the class frequencies of the labelled rows. In `partial_fit` they are
    None, which turns off both the logit adjustment and the ramp.
    """

    step: float
    ramp: tuple[float, float]
    shares: Constant | None = None

    def __call__(
        self, model: GatedSoftmax, weights: Weights, batch: Batch, progress: float
    ) -> tuple[Batch, Array]:
        """Return a batch with a class for every row, and the target probabilities."""
        xp, (x, y, weight) = namespace(batch.x), batch
        is_unlabeled = y == UNLABELED
        log_proba, hidden = model.forward(weights, model.layer.project(weights, x))
        direction = _towards_runner_up(model, weights, log_proba, hidden)
        x = xp.where(
            is_unlabeled[:, None], x + self.step * model.inputs.row_norm * direction, x
        )
        if self.shares is not None:
            counts = xp.astype(weight * is_unlabeled, log_proba.dtype)
            predicted = counts @ xp.exp(log_proba) / (xp.sum(counts) + 1e-12)
            shift = xp.log((self.shares.like(predicted) + 1e-6) / (predicted + 1e-6))
            shift = xp.clip(shift, -_MAX_LOGIT_ADJUSTMENT, _MAX_LOGIT_ADJUSTMENT)
            log_proba = log_softmax(log_proba + shift)
            strength = float(np.interp(progress, self.ramp, (0, 1)))
            weight = xp.where(is_unlabeled, weight * strength, weight)
        labels = one_hot(y, model.n_classes, log_proba.dtype)
        targets = xp.where(is_unlabeled[:, None], xp.exp(log_proba), labels)
        return Batch(x, xp.argmax(targets, axis=1), weight), targets


def _towards_runner_up(
    model: GatedSoftmax, weights: Weights, log_proba: Array, hidden: Array
) -> Array:
    """Return the unit vectors along which the second class gains most on the first."""
    xp = namespace(hidden)
    rows = xp.arange(hidden.shape[0], device=hidden.device)
    first = xp.argmax(log_proba, axis=1)
    is_first = one_hot(first, model.n_classes, xp.bool)
    second = xp.argmax(xp.where(is_first, -np.inf, log_proba), axis=1)
    gain, loss = (
        model.layer.to_visible(weights, hidden[rows, c], c) for c in (second, first)
    )
    norm = xp.linalg.vector_norm(gain - loss, axis=1, keepdims=True)
    return (gain - loss) / (norm + 1e-12)


# For pixels and signals.
FOR_IMAGES = Consistency(step=0.15, ramp=(0.0, 0.25))
# A table's classes overlap more, so the step is smaller. The ramp starts half-way, or
# the term would hold down weak columns' scales until sparsity had switched them off.
FOR_TABLES = Consistency(step=0.04, ramp=(0.5, 1.0))
