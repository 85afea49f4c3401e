"""The interfaces between models, their objectives and the solvers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from .._data.dataset import Batch
from .._data.input_change import InputChange
from .._data.inputs import InputStats
from .._data.random import RandomStream
from .._utils.arrays import Array, Weights


@dataclass(frozen=True)
class Parameter:
    """A weight's shape, whether alpha applies to it, and its multiple of the rate.

    `decay` is decoupled weight decay: an update shrinks it by `decay` times the rate.
    A `lazy` weight has a `SparseGradient`, and only the columns in that are updated.
    """

    shape: tuple[int, ...]
    penalized: bool = True
    rate_scale: float = 1.0
    decay: float = 0.0
    lazy: bool = False


@dataclass(frozen=True)
class SparseGradient:
    """The gradient ``d_responses.T @ x`` of filters that read the sparse rows x."""

    x: sparse.csr_array
    d_responses: np.ndarray

    def __add__(self, other: "SparseGradient") -> "SparseGradient":
        x = sparse.vstack([self.x, other.x], format="csr")
        return SparseGradient(x, np.vstack([self.d_responses, other.d_responses]))

    def __mul__(self, factor: float) -> "SparseGradient":
        return SparseGradient(self.x, self.d_responses * factor)

    def by_column(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that occur in x, and the gradient of each as a row."""
        columns, positions = np.unique(self.x.indices, return_inverse=True)
        shape = len(columns), self.x.shape[0]
        transposed = sparse.csc_array((self.x.data, positions, self.x.indptr), shape)
        return columns.astype(np.intp), transposed @ self.d_responses


def bias(*shape: int) -> Parameter:
    """Declare a weight that is not penalised."""
    return Parameter(shape, penalized=False)


class Model(Protocol):
    """A network. It holds sizes, and never weights."""

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The declaration of every weight, by name."""

    @property
    def row_size(self) -> int:
        """About how many numbers of working memory one row takes."""

    def initialize(self, rng: np.random.Generator) -> Weights:
        """Draw initial weights."""


class StreamingModel(Model, Protocol):
    """A network whose weights can follow a change of its inputs."""

    @property
    def reads_inputs(self) -> tuple[str, ...]:
        """The weights whose last axis runs over all the inputs."""

    def change_inputs(
        self, weights: Weights, change: InputChange, inputs: InputStats
    ) -> Weights:
        """Return the weights that give the same outputs from the new `inputs`."""


class Objective(Protocol):
    """A loss of a model, with its training settings. Subclass it for the defaults."""

    model: Model

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The weights as the solver should treat them."""
        return self.model.parameters

    def prepare(self, weights: Weights) -> None:
        """Add or replace entries of `weights`, as training needs them."""
        return None

    def loss_and_gradient(
        self, weights: Weights, batch: Batch, stream: RandomStream, progress: float
    ) -> tuple[Array, Weights]:
        """Return the training loss, without the penalty, and its gradient.

        The loss stays an array, since reading it would wait for the device. `progress`
        runs from 0 to 1 during a fit. Weights that are missing from the gradient stay
        as they are. Threads call this concurrently, so it must modify no argument.
        """

    def validation_loss(
        self, weights: Weights, batch: Batch, stream: RandomStream
    ) -> Array:
        """Return the loss on held-out rows."""
        return self.loss_and_gradient(weights, batch, stream, 1.0)[0]

    def precondition(
        self, name: str, gradient: Array, weight: Array, decay: float
    ) -> Array:
        """Adjust a minibatch gradient. The optimiser then adds ``decay * weight``."""
        return gradient

    def constrain(self, weights: Weights) -> None:
        """Project the weights onto their constraints after a step, in place."""
        return None

    def canonicalize(self, weights: Weights) -> None:
        """Replace entries of `weights` by their stored form, changing no output."""
        return None
