"""What an autoencoder minimises: the loss of undoing noise, and any term for labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from .. import _ops
from .._data.corruption import Corruption
from .._data.dataset import Batch
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights, namespace
from .autoencoder import Autoencoder
from .base import Objective, Parameter
from .heads import Head
from .mean_covariance import MeanCovariance


@dataclass(frozen=True)
class Denoising(Objective):
    """The loss of reconstructing y, and if `symmetric` x, from corrupted copies.

    These are equations 6 and 9 of Memisevic's paper. A mean-covariance model has x = y,
    so both directions have the same expected loss, and one is enough. With `one_copy`,
    it even reads one corrupted copy twice, which saves two of seven large products.
    `rates` multiplies the learning rates of the weights that it names.
    """

    model: Autoencoder
    corruption: Corruption
    symmetric: bool = False
    normalize_filters: bool = False
    clip_gradient: bool = False
    one_copy: bool = False
    rates: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {
            name: replace(p, rate_scale=self.rates.get(name, 1.0) * p.rate_scale)
            for name, p in self.model.parameters.items()
        }

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, stream: RandomStream, progress: float
    ) -> tuple[Array, Weights]:
        rows, observed = self.model.fill_missing(batch.x)
        model, clean = self.model, self.model.split(rows)
        x = y = self.corruption(clean[0], model.losses[0].inputs, stream)
        if not self.one_copy:
            y = self.corruption(clean[1], model.losses[1].inputs, stream)
        trace = model.forward(weights, x, y)
        total, d_outputs = 0.0, {}
        for side in (0, 1) if self.symmetric else (1,):
            output, target = model.decode(weights, trace, side), clean[side]
            if observed is not None:
                output, target = model.losses[side].ignore(output, target, observed)
            loss, d_outputs[side] = model.losses[side].total(
                output, target, batch.weight
            )
            total += loss
        extra, gradient = self._backward(weights, batch, trace, d_outputs)
        return total + extra, gradient

    def _backward(
        self, weights: Weights, batch: Batch, trace: Any, d_outputs: dict[int, Array]
    ) -> tuple[Array, Weights]:
        """Return any further term of the loss, and the whole gradient."""
        return 0.0, self.model.backward(weights, trace, d_outputs)

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        """Clip the gradient if asked: it grows as a high power of a row's norm."""
        if not self.clip_gradient:
            return gradient
        xp = namespace(gradient)
        excess = xp.linalg.vector_norm(gradient) / self.model.losses[1].inputs.row_norm
        return gradient / xp.clip(excess, min=1)

    def constrain(self, weights: Weights) -> None:
        """Give all filters of a side their mean norm, so that they grow together."""
        self.model.gating.canonicalize(weights)
        for name in self.model.gating.filter_inputs if self.normalize_filters else ():
            _ops.equalize_lengths(weights[name])

    def canonicalize(self, weights: Weights) -> None:
        self.model.gating.canonicalize(weights)


@dataclass(frozen=True)
class DenoisingWithLabels(Denoising):
    """Adds the head's loss, read from the units of the same corrupted copies.

    Its weight is `label_weight` times the loss of the best constant reconstruction, so
    that the balance of the two terms does not depend on the width of a row.
    """

    model: MeanCovariance
    label_weight: float = 1.0

    def prepare(self, weights: Weights) -> None:
        """Add the head, which a model that has trained without labels lacks too."""
        like = weights["visible_bias"]
        for name, parameter in self.model.head_parameters.items():
            if name not in weights:
                weights[name] = namespace(like).zeros(
                    parameter.shape, dtype=like.dtype, device=like.device
                )

    def canonicalize(self, weights: Weights) -> None:
        """Equalise the filters' norms, and rescale the mappings to keep the outputs.

        Folding in input scales makes the norms unequal, and `constrain` would then
        change the features when training continues.
        """
        super().canonicalize(weights)
        if self.normalize_filters and "filters" in weights:
            xp = namespace(filters := weights["filters"])
            norms = xp.linalg.vector_norm(filters, axis=1) + 1e-12
            excess = norms / xp.mean(norms)
            weights["filters"] = filters / excess[:, None]
            for name in {"mappings", "decoder_mappings"} & weights.keys():
                weights[name] = weights[name] * excess**2

    def _backward(
        self, weights: Weights, batch: Batch, trace: Any, d_outputs: dict[int, Array]
    ) -> tuple[Array, Weights]:
        xp, head = namespace(batch.weight), cast(Head, self.model.head)
        units = xp.concat([trace[0].hidden, trace[1]], axis=1) - 0.5
        scores = units @ weights["head_weights"].T + weights["head_bias"]
        weight = self.head_weight * batch.weight
        loss, residual, own = head.loss(
            weights, head.normalize(scores), batch.y, weight
        )
        d_scores = xp.astype(-residual * weight[:, None], units.dtype)
        d_units = d_scores @ weights["head_weights"]
        own |= {
            "head_weights": d_scores.T @ units,
            "head_bias": xp.sum(d_scores, axis=0),
        }
        return loss, self.model.backward(weights, trace, d_outputs, d_units) | own

    @cached_property
    def head_weight(self) -> float:
        """The factor of the head's loss."""
        usual = float(self.model.losses[1].constant_losses().sum())
        return self.label_weight * (usual or 1.0)
