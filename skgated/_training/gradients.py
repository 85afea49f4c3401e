"""The gradient of a batch, as a sum over pieces that threads work on side by side."""

from collections.abc import Iterable

import numpy as np

from .._data.random import Noise
from .._models.base import Batch, Objective
from .._utils.arrays import Array, Weights, chunks, even_pieces, piece_room
from .._utils.parallel import in_threads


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
    """Return the loss and gradient of a batch, whatever its size."""

    def work(piece: tuple[slice, Noise]) -> tuple[Array, Weights]:
        rows, stream = piece
        return objective.loss_and_gradient(weights, batch.part(rows), stream, progress)

    n_rows, row_size = len(batch.y), objective.row_size
    if not isinstance(batch.x, np.ndarray):
        in_turn = chunks(n_rows, row_size // 2 + 1, str(batch.x.device))
        return add_up(work((rows, noise)) for rows in in_turn)
    room = piece_room(sum(value.size for value in weights.values()))
    if len(cuts := even_pieces(n_rows, row_size, room)) == 1:
        return objective.loss_and_gradient(weights, batch, noise, progress)
    with in_threads(work, [*zip(cuts, noise.spawn(len(cuts)), strict=True)]) as parts:
        return add_up(parts)
