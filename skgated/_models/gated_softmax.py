"""The gated softmax model (Memisevic, Zach, Hinton and Pollefeys, section 2).

A class scores ``a[c] = class_bias[c] + sum_k softplus(z[c, k])``, where
``z[c, k] = hidden_bias[c, k] + sum_i W[c, k, i] x[i]``, and p(c | x) = softmax(a).
The two forms differ only in how they hold W. A *pair* is a row with a class: index
arrays `rows` and `classes` list pairs, and hidden values come one line a pair.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from .. import _ops
from .._data.inputs import Inputs
from .._data.random import Corruption, Noise
from .._utils.arrays import Array, Weights, log_softmax, namespace
from .base import Batch, Objective


@dataclass(frozen=True)
class GatedSoftmax(Objective):
    """What the two forms share: all but the products with W.

    The backward pass may leave out pairs whose residual, one-hot label minus
    probability, is under `skip_below` in size. At 0 the gradient is exact.
    """

    inputs: Inputs
    n_classes: int
    n_hidden: int
    bernoulli: bool
    corruption: Corruption
    generative_weight: float
    skip_below: float

    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the arrays that hold W."""

    @abstractmethod
    def tensor(self, weights: Weights) -> Array:
        """Return W, of shape (C, K, d)."""

    @abstractmethod
    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        """Draw the arrays that hold W."""

    @abstractmethod
    def _project(self, weights: Weights, x: Array) -> Array:
        """Do the work on rows that all classes share."""

    @abstractmethod
    def _up_all(self, weights: Weights, projected: Array) -> Array:
        """Return W x for every class, of shape (n, C, K)."""

    @abstractmethod
    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        """Return W x for one class a row, of shape (n, K)."""

    @abstractmethod
    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        """Return h W for one class a row, of shape (n, d)."""

    @abstractmethod
    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        """Turn the pairs' gradients of z into the gradients of the arrays of W."""

    @property
    def tensor_shape(self) -> tuple[int, int, int]:
        """The shape of W."""
        return self.n_classes, self.n_hidden, len(self.inputs)

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Draw a start at which all classes have nearly the same hidden units.

        Class scores then start level. Filter responses and biases are large enough to
        reach the bend of the softplus: small ones leave a linear model stuck.
        """
        hidden_bias = rng.normal(-1, 1, self.n_hidden)
        blank = np.zeros(len(self.inputs))
        return {
            **self._initial_tensor(rng),
            "hidden_bias": np.tile(hidden_bias, (self.n_classes, 1)),
            "class_bias": np.zeros(self.n_classes),
            "visible_bias": self.inputs.log_odds() if self.bernoulli else blank,
        }

    def _initial_filters(self, n_filters: int, rng: np.random.Generator) -> Array:
        return rng.normal(0, 1.5 / self.inputs.spread, (n_filters, len(self.inputs)))

    def log_proba(self, weights: Weights, x: Array) -> Array:
        """Return log p(c | x), of shape (n, C), in float64."""
        return self._forward(weights, self._project(weights, x))[0]

    def hidden_proba(self, weights: Weights, x: Array, classes: Array) -> Array:
        """Return p(h = 1 | x, c) for one class a row, of shape (n, K)."""
        return self._hidden(weights, self._project(weights, x), classes)

    def input_gradient(self, weights: Weights, x: Array, classes: Array) -> Array:
        """Return d log p(c | x) / dx for one class a row, of shape (n, d)."""
        xp = namespace(x)
        log_proba, hidden = self._forward(weights, self._project(weights, x))
        residual = xp.astype(self._residual(log_proba, classes), x.dtype)
        hidden *= residual[:, :, None]
        return sum(
            self._down(weights, hidden[:, c], xp.full_like(classes, c))
            for c in range(self.n_classes)
        )

    def validation_loss(self, weights: Weights, batch: Batch, noise: Noise) -> Array:
        """Return the log loss of clean rows."""
        return _log_loss(self.log_proba(weights, batch.x), batch)

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        """Return the log loss of corrupted rows, and the hybrid objective's gradient.

        The paper's equation 11 is misprinted. As its erratum says, the gradient of
        log p(y | x) with respect to z[c, k] is (delta(c, y) - p(c | x)) sigmoid(z).
        """
        xp = namespace(batch.x)
        x = self.corruption(batch.x, self.inputs, noise)
        projected = self._project(weights, x)
        log_proba, hidden = self._forward(weights, projected)
        residual = self._residual(log_proba, batch.y)
        d_score = xp.astype(-residual * batch.weight[:, None], x.dtype)

        rows, classes = _ops.select_entries(residual, self.skip_below)
        shares = self._pair_shares(d_score, batch.y, rows, classes)
        d_z = _ops.take_entries(hidden, rows, classes, shares)
        gradient = self._pair_gradient(weights, x, projected, rows, classes, d_z)
        gradient["class_bias"] = xp.sum(d_score, axis=0)

        # The generative term is gone by half-way: the fit ends on the true loss.
        if (share := self.generative_weight * (1 - 2 * progress)) > 0:
            shrunk = batch._replace(weight=share * batch.weight)
            for name, value in self.contrast(weights, shrunk, noise)[1].items():
                gradient[name] = gradient.get(name, 0) + value
        return _log_loss(log_proba, batch), gradient

    def contrast(
        self, weights: Weights, batch: Batch, noise: Noise
    ) -> tuple[Array, Weights]:
        """Estimate the gradient of -log p(x | y) by contrastive divergence.

        Given its class, the model is a restricted Boltzmann machine. Its likelihood is
        intractable, so the loss returned is the squared error of the reconstruction.
        """
        xp = namespace(batch.x)
        hidden = noise.bernoulli(self.hidden_proba(weights, batch.x, batch.y))
        mean = self._down(weights, hidden, batch.y) + weights["visible_bias"]
        if self.bernoulli:
            low = self.inputs.floor.like(mean)
            proba = _ops.sigmoid(mean)
            mean, fantasy = proba + low, noise.bernoulli(proba) + low
        else:
            fantasy = mean + noise.normal(mean)
        both = Batch(
            xp.concat([batch.x, fantasy]),
            xp.concat([batch.y, batch.y]),
            xp.concat([batch.weight, -batch.weight]),
        )
        error = xp.vecdot(batch.x - mean, batch.x - mean)
        return error @ batch.weight, self.free_energy_gradient(weights, both)

    def free_energy_gradient(self, weights: Weights, batch: Batch) -> Weights:
        """Differentiate the weighted sum of ``-visible_bias x - softplus(z[y])``."""
        xp = namespace(batch.x)
        x, classes, weight = batch
        projected = self._project(weights, x)
        d_z = self._hidden(weights, projected, classes) * -weight[:, None]
        rows = xp.arange(x.shape[0], device=x.device)
        gradient = self._pair_gradient(weights, x, projected, rows, classes, d_z)
        return {**gradient, "visible_bias": -weight @ x}

    def class_offsets(self, weights: Weights, batches: Iterable[Batch]) -> Array:
        """Return what maximum likelihood would add to the class biases, on the host.

        Contrastive divergence leaves each class's machine with an unknown normalising
        constant, and these can differ by hundreds of nats.
        """
        parts = [(self.log_proba(weights, x), y, weight) for x, y, weight in batches]
        scores, classes, weight = map(np.concatenate, zip(*parts, strict=True))

        def loss(bias: Array) -> tuple[Array, Array]:
            log_proba = log_softmax(scores + bias)
            gradient = -weight @ self._residual(log_proba, classes)
            return _log_loss(log_proba, Batch(None, classes, weight)), gradient

        start = -scores.mean(axis=0)
        bias = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x
        return bias - bias.mean()

    def hidden_bias(self, weights: Weights) -> Array:
        """Return the bias of every hidden unit, of shape (C, K)."""
        return weights["hidden_bias"]

    def _forward(self, weights: Weights, projected: Array) -> tuple[Array, Array]:
        z = self._up_all(weights, projected)
        scores, hidden = _ops.softplus_sum(z, self.hidden_bias(weights))
        return log_softmax(scores + weights["class_bias"]), hidden

    def _hidden(self, weights: Weights, projected: Array, classes: Array) -> Array:
        z = self._up(weights, projected, classes)
        return _ops.sigmoid(z + self.hidden_bias(weights)[classes])

    def _one_hot(self, classes: Array, dtype: Any) -> Array:
        xp = namespace(classes)
        labels = xp.arange(self.n_classes, device=classes.device)
        return xp.astype(classes[:, None] == labels, dtype)

    def _residual(self, log_proba: Array, classes: Array) -> Array:
        proba = namespace(log_proba).exp(log_proba)
        return self._one_hot(classes, proba.dtype) - proba

    def _pair_shares(
        self, d_score: Array, labels: Array, rows: Array, classes: Array
    ) -> Array:
        """Return the gradient of the score of each pair that is not left out."""
        return d_score[rows, classes]

    def _pair_gradient(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        return {
            **self._backward(weights, x, projected, rows, classes, d_z),
            "hidden_bias": self._one_hot(classes, d_z.dtype).T @ d_z,
        }


def _log_loss(log_proba: Array, batch: Batch) -> Array:
    xp = namespace(log_proba)
    picked = log_proba[xp.arange(log_proba.shape[0], device=log_proba.device), batch.y]
    return -xp.sum(picked * batch.weight)


@dataclass(frozen=True)
class Unfactored(GatedSoftmax):
    """W is stored whole (equation 6)."""

    @property
    def row_size(self) -> int:
        return len(self.inputs) + self.n_classes * self.n_hidden

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"tensor": self.tensor_shape}

    def tensor(self, weights: Weights) -> Array:
        return namespace(weights["tensor"]).asarray(weights["tensor"], copy=True)

    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        shared = self._initial_filters(self.n_hidden, rng)
        return {"tensor": np.tile(shared, (self.n_classes, 1, 1))}

    def step_size(self, name: str) -> float:
        return 2 / self.inputs.spread if name == "tensor" else 1.0

    def class_matrices(self, weights: Weights) -> Array:
        """Return, for each class, the matrix that turns a projected row into W x."""
        return weights["tensor"]

    def backward_from_matrices(
        self,
        weights: Weights,
        x: Array,
        d_matrices: Array,
        d_projected: Callable[[], Array],
    ) -> Weights:
        """Finish a backward pass, given the gradients of both sides of that product."""
        return {"tensor": d_matrices}

    def _project(self, weights: Weights, x: Array) -> Array:
        return x

    def _up_all(self, weights: Weights, projected: Array) -> Array:
        z = projected @ weights["tensor"].reshape(-1, len(self.inputs)).T
        return z.reshape(-1, self.n_classes, self.n_hidden)

    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        return _ops.product_by_class(projected, weights["tensor"].mT, classes)

    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        return _ops.product_by_class(hidden, weights["tensor"], classes)

    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        return {"tensor": _ops.outer_by_class(d_z, x, rows, classes, self.n_classes)}


@dataclass(frozen=True)
class Factored(GatedSoftmax):
    """W[c, k, i] = sum_f class_factors[c, f] hidden_factors[k, f] filters[f, i].

    This is equation 7. W is never built: filter responses are multiplied by a class's
    factors, and then meet the hidden factors in one product.
    """

    n_factors: int

    @property
    def row_size(self) -> int:
        return len(self.inputs) + self.n_classes * (self.n_hidden + self.n_factors)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "filters": (self.n_factors, len(self.inputs)),
            "class_factors": (self.n_classes, self.n_factors),
            "hidden_factors": (self.n_hidden, self.n_factors),
        }

    def tensor(self, weights: Weights) -> Array:
        return self.class_matrices(weights) @ weights["filters"]

    def class_matrices(self, weights: Weights) -> Array:
        """Return, for each class, the matrix that turns a projected row into W x."""
        return weights["class_factors"][:, None] * weights["hidden_factors"]

    def backward_from_matrices(
        self,
        weights: Weights,
        x: Array,
        d_matrices: Array,
        d_projected: Callable[[], Array],
    ) -> Weights:
        """Finish a backward pass, given the gradients of both sides of that product."""
        xp, class_factors = namespace(x), weights["class_factors"][:, None]
        return {
            "filters": d_projected().T @ x,
            "class_factors": xp.sum(d_matrices * weights["hidden_factors"], axis=1),
            "hidden_factors": xp.sum(d_matrices * class_factors, axis=0),
        }

    def step_size(self, name: str) -> float:
        return {
            "filters": 7 / self.inputs.spread,
            "hidden_factors": 2 / self.n_factors**0.5,
        }.get(name, 1.0)

    def _initial_tensor(self, rng: np.random.Generator) -> Weights:
        # Each factor feeds one unit, so that K = F starts at the identity. Units
        # beyond F read random blends of the factors. Every unit has length one.
        n_hidden, n_factors = self.n_hidden, self.n_factors
        hidden = rng.normal(0, n_factors**-0.5, (n_hidden, n_factors))
        hidden[:n_factors] *= 0.1
        hidden[np.arange(n_factors) % n_hidden, np.arange(n_factors)] = 1
        return {
            "filters": self._initial_filters(n_factors, rng),
            "class_factors": rng.normal(1, 0.1, (self.n_classes, n_factors)),
            "hidden_factors": hidden / np.linalg.norm(hidden, axis=1, keepdims=True),
        }

    def _project(self, weights: Weights, x: Array) -> Array:
        return x @ weights["filters"].T

    def _up_all(self, weights: Weights, projected: Array) -> Array:
        left, right = projected, weights["hidden_factors"]
        if left.shape[0] > self.n_hidden:  # The class factors go into the smaller one.
            right = self.class_matrices(weights)
        else:
            left = left[:, None] * weights["class_factors"]
        z = left.reshape(-1, self.n_factors) @ right.reshape(-1, self.n_factors).T
        return z.reshape(-1, self.n_classes, self.n_hidden)

    def _up(self, weights: Weights, projected: Array, classes: Array) -> Array:
        gated = projected * weights["class_factors"][classes]
        return gated @ weights["hidden_factors"].T

    def _down(self, weights: Weights, hidden: Array, classes: Array) -> Array:
        gated = (hidden @ weights["hidden_factors"]) * weights["class_factors"][classes]
        return gated @ weights["filters"]

    def _backward(
        self,
        weights: Weights,
        x: Array,
        projected: Array,
        rows: Array,
        classes: Array,
        d_z: Array,
    ) -> Weights:
        class_factors = weights["class_factors"]
        d_projected, d_class_factors = _ops.split_product_gradient(
            d_z @ weights["hidden_factors"], projected, class_factors, rows, classes
        )
        xp = namespace(x)
        gated = xp.take(projected, rows, axis=0)
        gated *= xp.take(class_factors, classes, axis=0)
        return {
            "filters": d_projected.T @ x,
            "class_factors": d_class_factors,
            "hidden_factors": d_z.T @ gated,
        }


@dataclass(frozen=True)
class Pretraining(Objective):
    """The generative objective alone (section 2.6)."""

    model: GatedSoftmax

    @property
    def row_size(self) -> int:
        return self.model.row_size

    def step_size(self, name: str) -> float:
        # Left free, the factors pull the classes apart before the filters have formed.
        pace = {"class_factors": 0.1, "hidden_factors": 0.0}
        if "tensor" in self.model.shapes():
            pace = {"tensor": 5.0, "hidden_bias": 5.0}
        return pace.get(name, 1.0) * self.model.step_size(name)

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, noise: Noise, progress: float
    ) -> tuple[Array, Weights]:
        return self.model.contrast(weights, batch, noise)
