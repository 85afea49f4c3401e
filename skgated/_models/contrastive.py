"""Contrastive divergence for a gated softmax model (section 2.6 of its paper)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize

from .. import _ops
from .._data.dataset import Batch
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights, log_softmax, namespace
from .base import Objective, Parameter
from .gated_softmax import GatedSoftmax
from .losses import log_loss, softmax_residual
from .tensors import Entries, FullTensor

# Multiples of the usual learning rates. At the full rate, the factors would separate
# the classes before the filters have formed. A full tensor has no such risk.
_FACTORED_RATES = {"class_factors": 0.1, "hidden_factors": 0.0}
_FULL_RATES = {"tensor": 5.0, "hidden_bias": 5.0}


@dataclass(frozen=True)
class ContrastiveDivergence(Objective):
    """Class-conditional CD-1, which estimates the gradient of -log p(x | y).

    That likelihood is intractable, so the loss is the squared reconstruction error.
    """

    model: GatedSoftmax

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        is_full = isinstance(self.model.layer.tensor, FullTensor)
        rates = _FULL_RATES if is_full else _FACTORED_RATES
        return {
            name: replace(p, rate_scale=rates.get(name, 1.0) * p.rate_scale)
            for name, p in self.model.parameters.items()
        }

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, stream: RandomStream, progress: float
    ) -> tuple[Array, Weights]:
        xp, model = namespace(batch.x), self.model
        hidden = stream.bernoulli(model.hidden_proba(weights, batch.x, batch.y))
        mean = (
            model.layer.to_visible(weights, hidden, batch.y) + weights["visible_bias"]
        )
        if model.bernoulli:
            low, proba = model.inputs.low_like(mean), _ops.sigmoid(mean)
            mean, sample = proba + low, stream.bernoulli(proba) + low
        else:
            sample = mean + stream.normal(mean)
        data_minus_sample = Batch(
            xp.concat([batch.x, sample]),
            xp.concat([batch.y, batch.y]),
            xp.concat([batch.weight, -batch.weight]),
        )
        loss = xp.vecdot(batch.x - mean, batch.x - mean) @ batch.weight
        return loss, free_energy_gradient(model, weights, data_minus_sample)


def free_energy_gradient(
    model: GatedSoftmax, weights: Weights, batch: Batch
) -> Weights:
    """Differentiate the weighted sum of ``-visible_bias x - sum softplus(z[y])``."""
    x, classes, weight = batch
    projected = model.layer.project(weights, x)
    d_z = model.activate(weights, projected, classes) * -weight[:, None]
    entries = Entries(namespace(x).arange(x.shape[0], device=x.device), classes)
    gradient = model.layer.backward(weights, x, projected, entries, d_z)
    return {**gradient, "visible_bias": -weight @ x}


def class_bias_correction(
    model: GatedSoftmax, weights: Weights, batches: Iterable[Batch]
) -> np.ndarray:
    """Return what maximum likelihood would add to the class biases, on the host.

    Contrastive divergence leaves each class's machine with an unknown normalising
    constant, and these can differ by hundreds of nats.
    """
    parts = [(model.outputs(weights, x), y, weight) for x, y, weight in batches]
    scores, classes, weight = map(np.concatenate, zip(*parts, strict=True))

    def loss(bias: np.ndarray) -> tuple[Array, Array]:
        log_proba = log_softmax(scores + bias)
        gradient = -weight @ softmax_residual(log_proba, classes)
        return log_loss(log_proba, classes, weight), gradient

    bias = optimize.minimize(loss, -scores.mean(axis=0), jac=True, method="L-BFGS-B").x
    return bias - bias.mean()
