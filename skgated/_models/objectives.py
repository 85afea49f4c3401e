"""What supervised training minimises: a head's loss, with noise and shortcuts."""

from dataclasses import dataclass

import numpy as np

from .. import _ops
from .._data.augmentation import Augmentation
from .._data.corruption import Corruption
from .._data.dataset import Batch
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights, namespace, one_hot
from .base import Objective
from .consistency import Consistency
from .contrastive import ContrastiveDivergence
from .gated_softmax import GatedSoftmax
from .losses import kl_divergence
from .tensors import Entries

# The fraction of a convolutional filter's mean gradient that is removed. A patch's
# brightness varies far more than its pattern, and would dominate the updates.
_MEAN_DAMPING = 0.9
# Sampled residuals are at least this large, or they would be skipped as too small.
MIN_CUTOFF = 1e-4


@dataclass(frozen=True)
class Supervised(Objective):
    """The head's loss on corrupted rows. The other settings are for classifiers.

    A generative term is added early in the fit. The backward pass may skip row-class
    entries whose residual, one-hot label minus probability, is under `skip_below` in
    size. With `classes_per_row`, it first samples that number of negative classes per
    row on average, without bias. Without either, the gradient is exact.
    `consistency` makes targets for rows without a label.
    """

    model: GatedSoftmax
    corruption: Corruption
    generative_weight: float = 0.0
    skip_below: float = 0.0
    classes_per_row: float | None = None
    consistency: Consistency | None = None

    def validation_loss(
        self, weights: Weights, batch: Batch, stream: RandomStream
    ) -> Array:
        """Return the loss of clean rows."""
        outputs = self.model.outputs(weights, batch.x)
        return self.model.head.validation_loss(outputs, batch.y, batch.weight)

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, stream: RandomStream, progress: float
    ) -> tuple[Array, Weights]:
        """Return the loss, and the gradient of the hybrid objective.

        The paper's equation 11 is misprinted. As its erratum says, the gradient of
        log p(y | x) with respect to z[c, k] is (delta(c, y) - p(c | x)) sigmoid(z).
        """
        xp, model, targets = namespace(batch.weight), self.model, None
        if self.consistency is not None:
            batch, targets = self.consistency(model, weights, batch, progress)
        batch = self._augment(batch, stream)
        x = self._corrupt(batch.x, stream)
        projected = model.layer.project(weights, x)
        outputs, hidden = model.forward(weights, projected)
        if targets is None:
            loss, residual, own = model.head.loss(
                weights, outputs, batch.y, batch.weight
            )
        else:
            loss = kl_divergence(outputs, targets, batch.weight)
            residual, own = targets - xp.exp(outputs), {}
        if self.classes_per_row and xp is np:  # A device computes all entries anyway.
            residual = _sample_classes(residual, batch.y, self.classes_per_row, stream)
        d_scores = xp.astype(-residual * batch.weight[:, None], x.dtype)

        entries = Entries(*_ops.select_entries(residual, self.skip_below))
        d_entries = self._entry_gradients(d_scores, batch.y, entries)
        d_z = _ops.take_entries(hidden, *entries, d_entries)
        gradient = model.layer.backward(weights, x, projected, entries, d_z) | own
        gradient["class_bias"] = xp.sum(d_scores, axis=0)

        # The generative term is gone by half-way, so the fit ends on the log loss.
        if (strength := self.generative_weight * (1 - 2 * progress)) > 0:
            _, generative = ContrastiveDivergence(model).loss_and_gradient(
                weights,
                batch._replace(weight=strength * batch.weight),
                stream,
                progress,
            )
            for name, value in generative.items():
                gradient[name] = gradient.get(name, 0) + value
        return loss, gradient

    def _augment(self, batch: Batch, stream: RandomStream) -> Batch:
        return batch

    def _corrupt(self, x: Array, stream: RandomStream) -> Array:
        return self.corruption(x, self.model.inputs, stream)

    def _entry_gradients(self, d_scores: Array, y: Array, entries: Entries) -> Array:
        """Return the gradient of the score of each entry that is not skipped."""
        return d_scores[entries.rows, entries.classes]


def _sample_classes(
    residual: Array, y: Array, per_row: float, stream: RandomStream
) -> Array:
    total = abs(residual).sum() - abs(residual[np.arange(len(y)), y]).sum()
    cutoff = max(total / (per_row * len(y)), MIN_CUTOFF)
    return _ops.thin_residuals(residual, y, stream.generator.random(len(y)), cutoff)


@dataclass(frozen=True, kw_only=True)
class ConvolutionalClassification(Supervised):
    """The same, with augmented images and the adjustments that shared filters need."""

    augmentation: Augmentation
    damp_filter_means: bool

    def _augment(self, batch: Batch, stream: RandomStream) -> Batch:
        return batch._replace(x=self.augmentation(batch.x, stream))

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        if name != self.model.layer.tensor.filter_name or not self.damp_filter_means:
            return gradient
        total = gradient + decay * weight
        mean = namespace(total).mean(total, axis=-1, keepdims=True)
        return gradient - _MEAN_DAMPING * mean

    def _entry_gradients(self, d_scores: Array, y: Array, entries: Entries) -> Array:
        """Add what is skipped in a row to its label's entry, so that the row sums to 0.

        The classes have nearly the same units, so a row's entries nearly cancel. A tiny
        unbalanced remainder would be as large as the true gradient.
        """
        xp, (rows, classes) = namespace(d_scores), entries
        kept = xp.zeros_like(d_scores)
        kept[rows, classes] = d_scores[rows, classes]
        remainder = xp.sum(kept, axis=1, keepdims=True)
        kept -= one_hot(y, self.model.n_classes, kept.dtype) * remainder
        return kept[rows, classes]
