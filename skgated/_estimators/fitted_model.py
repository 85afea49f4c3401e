"""A fitted gated model: its stored weights, and how they are applied to rows."""

import math
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _ops
from .._data.dataset import read_rows
from .._utils.arrays import Array, Weights, chunks, even_pieces, piece_room, to_numpy
from .._utils.device import check_device, device_name, move, move_weights
from .._utils.memory import check_memory
from .._utils.parallel import in_threads
from .._utils.persistence import StoredEstimator
from .._utils.progress import Progress

# Types that batches are read from as they are. Others, such as object, become float64.
INPUT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]
# The most numbers of working memory in a piece of a prediction, whatever the model.
_MOST_ROOM = 2**24


def result_dtype(dtype: Any) -> type:
    """Return the type of what is computed from `dtype`: float32 only for float32."""
    return np.float32 if dtype == np.float32 else np.float64


class FittedModel(StoredEstimator, metaclass=ABCMeta):
    """The weight `name` of a model is stored as the attribute `name_`, and only so."""

    _state: dict[str, Any]

    @abstractmethod
    def _model(self) -> Any:
        """Build the mathematics from fitted state. It needs no valid parameter."""

    @property
    def _device(self) -> str | None:
        return device_name(self.device)

    def __getstate__(self) -> dict[str, Any]:
        # As a string, the device loads without PyTorch.
        return {**super().__getstate__(), "device": self._device}

    def _is_fitted(self) -> bool:
        return hasattr(self, "_state")

    def _weights(self, dtype: Any, device: str | None = None) -> Weights:
        """Return copies of the fitted weights, which may be read-only."""
        stored = {name: getattr(self, f"{name}_") for name in self._state["weights"]}
        return move_weights(stored, dtype, device)

    def _validate(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        return validate_data(
            self, X, y, reset=reset, accept_sparse="csr", dtype=INPUT_DTYPES
        )

    def _check_input(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._validate(X, reset=False)

    def _map_rows(
        self, function: Callable[..., Array], X: Array, *others: Array
    ) -> Array:
        """Apply ``function(weights, x, *others)`` to chunks of X, in internal units.

        X may hold just the first of the fitted columns, as the x half of pairs does.
        """
        check_device(device := self._device)
        (n_rows, width), dtype = X.shape, result_dtype(X.dtype)
        weights, out = self._weights(dtype, device), np.empty(0)
        offset, scale = (
            self.input_offset_[:width].copy(),
            self.input_scale_[:width].copy(),
        )

        def apply(chunk: slice) -> Array:
            x = _ops.rescale(read_rows(X, chunk), offset, scale, dtype)
            arrays = x, *(other[chunk] for other in others)
            return to_numpy(function(weights, *(move(a, device) for a in arrays)))

        row_size = self._model().row_size
        if device is None:
            room = piece_room(sum(value.size for value in weights.values()))
            pieces = even_pieces(n_rows, row_size, min(room, _MOST_ROOM))
        else:
            pieces = list(chunks(n_rows, row_size, device))
        with (
            Progress(type(self).__name__, enabled=bool(self.verbose)) as progress,
            in_threads(apply, pieces, enabled=device is None) as parts,
        ):
            for chunk, part in zip(pieces, parts, strict=True):
                if chunk.start == 0:
                    out = _allocate((n_rows, *part.shape[1:]), dtype)
                out[chunk] = part
                progress.advance(chunk.stop / n_rows)
        return out

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _allocate(shape: tuple[int, ...], dtype: Any) -> Array:
    check_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        what=f"An output of shape {shape}",
        remedy="Pass fewer rows at a time.",
    )
    return np.empty(shape, dtype)
