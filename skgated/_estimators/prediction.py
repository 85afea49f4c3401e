"""Applying a fitted model to rows, a chunk at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from .._data.encoder import InputEncoder, read_rows
from .._models.base import Model
from .._utils.arrays import (
    Array,
    Weights,
    chunks,
    even_chunks,
    result_dtype,
    thread_budget,
    to_numpy,
)
from .._utils.device import check_device, move, move_weights
from .._utils.memory import check_memory
from .._utils.parallel import in_threads
from .._utils.progress import Progress
from .state import FittedState, StructureT, TargetsT

ModelT = TypeVar("ModelT", bound=Model)

# The most working memory for one thread, in numbers, however large the model is.
_MAX_THREAD_BUDGET = 2**24


@dataclass(frozen=True)
class FittedModel(Generic[StructureT, TargetsT, ModelT]):
    """A network with its fitted state, and the estimator's settings for predictions."""

    model: ModelT
    state: FittedState[StructureT, TargetsT]
    name: str
    device: str | None
    verbose: bool

    def weights(self, dtype: Any = None, device: str | None = None) -> Weights:
        """Return copies of the weights, by default in their stored type."""
        dtype = self.state.dtype if dtype is None else dtype
        return move_weights(self.state.training.weights, dtype, device)

    def map_rows(
        self,
        function: Callable[..., Array],
        X: Any,
        *others: np.ndarray,
        encoder: InputEncoder | None = None,
        finish: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Apply ``function(weights, x, *others)`` to encoded chunks of X.

        `finish` then gets each result, along with those rows of X as they came.
        """
        check_device(device := self.device)
        n_rows, dtype = X.shape[0], result_dtype(X.dtype)
        weights, encoder = self.weights(dtype, device), encoder or self.state.encoder

        def apply(chunk: slice) -> np.ndarray:
            arrays = encoder.transform(X, chunk, dtype), *(a[chunk] for a in others)
            result = to_numpy(function(weights, *(move(a, device) for a in arrays)))
            return result if finish is None else finish(result, read_rows(X, chunk))

        if device is None:
            budget = min(thread_budget(weights), _MAX_THREAD_BUDGET)
            parts = even_chunks(n_rows, self.model.row_size, budget)
        else:
            parts = list(chunks(n_rows, self.model.row_size, device))
        with (
            Progress(self.name, enabled=self.verbose) as progress,
            in_threads(apply, parts, enabled=device is None) as results,
        ):
            for chunk, result in zip(parts, results, strict=True):
                if chunk.start == 0:
                    out = _allocate((n_rows, *result.shape[1:]), dtype)
                out[chunk] = result
                progress.advance(chunk.stop / n_rows)
        return out

    def check_tensor_fits(self, shape: tuple[int, ...], remedy: str) -> None:
        """Refuse to multiply out a weight tensor that is too large for memory."""
        n_bytes = math.prod(shape) * np.dtype(self.state.dtype).itemsize
        check_memory(n_bytes, what=f"A weight tensor of shape {shape}", remedy=remedy)


def _allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    check_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        what=f"An output of shape {shape}",
        remedy="Pass fewer rows at a time.",
    )
    return np.empty(shape, dtype)
