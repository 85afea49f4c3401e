"""Array types and namespaces, for code that is written once for every device."""

import math
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from .optional import import_extra

Array: TypeAlias = Any
Weights: TypeAlias = dict[str, Array]

# The working memory of one chunk of rows, in numbers: enough rows for BLAS to reach its
# full speed, and few enough to stay near the cache.
CHUNK_SIZE = 2**21
# An accelerator has no such cache, and has an overhead for every call.
DEVICE_CHUNK_SIZE = 2**26
# A thread's chunk may take 16 times the memory of the weights: see `chunk_budget`.
_BUDGET_PER_WEIGHT = 16
_CACHE_LINE = 64


def namespace(array: Array) -> Any:
    """Return the array API namespace of a NumPy array or a PyTorch tensor."""
    if isinstance(array, np.ndarray):
        return np
    return import_extra("array_api_compat.torch", extra="torch", purpose="A device")


def widest_float(array: Array) -> Any:
    """Return float64, unless the array is on Apple's GPU, which lacks it."""
    xp = namespace(array)
    return xp.float32 if str(array.device).startswith("mps") else xp.float64


def to_numpy(array: Array) -> Array:
    """Return the array in the host's memory, without a copy if it is there."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def project(rows: Array, matrix: Array) -> Array:
    """Return ``rows @ matrix.T``, stored column by column.

    BLAS parallelises a minibatch's product much better in that order.
    """
    return (matrix @ rows.T).T


def row_major(array: Array) -> Array:
    """Return the array stored row by row, as a copy if it is not so already."""
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array)
    return array.contiguous()


def log_softmax(scores: Array) -> Array:
    """Return the log of the softmax of each row."""
    xp = namespace(scores)
    scores = scores - xp.max(scores, axis=1, keepdims=True)
    return scores - xp.log(xp.sum(xp.exp(scores), axis=1, keepdims=True))


def one_hot(classes: Array, n_classes: int, dtype: Any) -> Array:
    """Return a row of zeros with a single one for each class index."""
    xp = namespace(classes)
    labels = xp.arange(n_classes, device=classes.device)
    return xp.astype(classes[:, None] == labels, dtype)


def result_dtype(dtype: Any) -> type:
    """Return the dtype of results: float32 for float32 input, otherwise float64."""
    return np.float32 if dtype == np.float32 else np.float64


def in_order(array: Array, order: Literal["C", "F"]) -> Array:
    """Return a NumPy array in that memory order. One on a device stays as it is."""
    return np.asarray(array, order=order) if isinstance(array, np.ndarray) else array


def flatten(array: Array) -> Array:
    """Return the values as a vector, in whichever order needs no copy."""
    return array.ravel("K") if isinstance(array, np.ndarray) else array.reshape(-1)


def aligned_copy(array: Array, dtype: Any) -> Array:
    """Copy a NumPy array to the start of a cache line, where kernels run faster.

    One that is stored column by column stays so.
    """
    if np.isfortran(array):
        return aligned_copy(array.T, dtype).T
    n_bytes = array.size * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    copy = memory[start : start + n_bytes].view(dtype).reshape(array.shape)
    copy[...] = array
    return copy


def zeros_like(array: Array) -> Array:
    """Return zeros, which on the host are aligned as by `aligned_copy`."""
    zeros = namespace(array).zeros_like(array)
    return aligned_copy(zeros, array.dtype) if isinstance(array, np.ndarray) else zeros


def chunks(n_rows: int, row_size: int, device: str | None = None) -> Iterator[slice]:
    """Cut `n_rows` into slices, given how many numbers the work on one row takes."""
    on_host = device in (None, "cpu")
    step = max(1, (CHUNK_SIZE if on_host else DEVICE_CHUNK_SIZE) // row_size)
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


def even_chunks(n_rows: int, row_size: int, memory_budget: int) -> list[slice]:
    """Cut `n_rows` into equal slices for threads, within the budget if one row fits.

    Where the rows allow, their count is a power of two or a multiple of 16, to suit the
    usual numbers of cores. It depends on sizes alone, so every number of threads gives
    the same result.
    """
    n = math.ceil(n_rows / max(1, memory_budget // row_size))
    n = min(n_rows, 2 ** (n - 1).bit_length(), 16 * math.ceil(n / 16))
    return [slice(i * n_rows // n, (i + 1) * n_rows // n) for i in range(n)]


def chunk_budget(n_weights: int) -> int:
    """Return the working memory for a thread's chunk, in numbers.

    For each chunk, BLAS repacks all weights and training writes a full gradient, so a
    chunk must hold enough rows to be worth that cost.
    """
    return max(CHUNK_SIZE, _BUDGET_PER_WEIGHT * n_weights)


class Constant:
    """A NumPy array that a model needs at every step, sent to each device once."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self._copies: dict[tuple[Any, Any], Array] = {}

    def like(self, array: Array) -> Array:
        """Return the values on the device of `array`, and floats in its type."""
        key = array.device, array.dtype
        if key not in self._copies:
            dtype = array.dtype if self.values.dtype.kind == "f" else None
            self._copies[key] = namespace(array).asarray(
                self.values.copy(), dtype=dtype, device=array.device
            )
        return self._copies[key]
