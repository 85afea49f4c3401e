"""Array types and namespaces, for code that is written once for every device."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Array: TypeAlias = Any
Weights: TypeAlias = dict[str, Array]

# Numbers of working memory for one chunk of rows: enough rows for BLAS to reach its
# rate, few enough to stay near the cache.
CHUNK_SIZE = 2**21


def namespace(array: Array) -> Any:
    """Return the array API namespace of `array`."""
    return array.__array_namespace__()


def chunks(n_rows: int, row_size: int) -> Iterator[slice]:
    """Cut `n_rows` into slices, given how many numbers the work on one row takes."""
    step = max(1, CHUNK_SIZE // row_size)
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))
