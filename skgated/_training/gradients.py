"""The gradient of a batch, as a sum over pieces that threads work on side by side."""

import math
from collections.abc import Iterable

import numpy as np

from .._arrays import Array, Weights, chunks
from .._models.noise import Noise
from .._models.protocol import Batch, Objective
from .._threads import in_threads

# The most numbers of working memory in a piece, unless the weights are many.
PIECE_SIZE = 2**21
# A piece reads all weights and writes a whole gradient, so its rows must outweigh them.
_TIMES_THE_WEIGHTS = 16


def add_up(parts: Iterable[tuple[Array, Weights]]) -> tuple[Array, Weights]:
    """Sum losses and gradients, into the first gradient."""
    parts = iter(parts)
    total, gradient = next(parts)
    for loss, part in parts:
        total = total + loss
        for name, value in part.items():
            gradient[name] += value
    return total, gradient


def batch_gradient(
    objective: Objective, weights: Weights, batch: Batch, noise: Noise, progress: float
) -> tuple[Array, Weights]:
    """Return the loss and gradient of a batch, whatever its size.

    The cut depends on sizes alone, so every number of threads gives the same model.
    """

    def work(piece: tuple[slice, Noise]) -> tuple[Array, Weights]:
        rows, stream = piece
        return objective.loss_and_gradient(weights, batch.part(rows), stream, progress)

    n_rows, row_size = len(batch.y), objective.row_size
    if not isinstance(batch.x, np.ndarray):
        cuts = chunks(n_rows, row_size // 2 + 1, str(batch.x.device))
        return add_up(work((rows, noise)) for rows in cuts)
    n_weights = sum(value.size for value in weights.values())
    room = max(PIECE_SIZE, _TIMES_THE_WEIGHTS * n_weights)
    if n_rows * row_size <= room:
        return objective.loss_and_gradient(weights, batch, noise, progress)
    # A power of two shares out evenly among the usual numbers of cores.
    n = min(n_rows, 2 ** math.ceil(math.log2(n_rows * row_size / room)))
    even = [slice(i * n_rows // n, (i + 1) * n_rows // n) for i in range(n)]
    with in_threads(work, list(zip(even, noise.spawn(n), strict=True))) as parts:
        return add_up(parts)
