"""The filters' responses to compact rows, and their gradient.

`_data.compact` describes the rows and their `codes`. A table has a row of filter
weights for each dense input, and then the responses to each whole position of each
coded column. A category reads one row, and a binned number interpolates between two.
Here `filters` has a row for each input.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._utils.arrays import Array
from ..jit import helper, inlined, kernel
from .simd import add_scaled, add_two

_ZERO, _ONE = np.float32(0), np.float32(1)
# Rows take turns, so that no sum waits for the one before, and 32 stay in the cache.
_BLOCK_ROWS = 32


def make_responder(codes: Any, filters: Array) -> Callable[[Array], Array]:
    """Return the function that gives fixed filters' responses to compact rows."""
    filters, n_dense = np.array(filters, order="C"), len(codes.dense)
    if not len(filters) == len(codes.offset) == len(codes.scale):
        raise ValueError(
            f"filters_ has {len(filters)} columns for {len(codes.offset)} inputs."
        )
    table = np.zeros((codes.n_rows, filters.shape[1]), filters.dtype)
    fill_table(codes, filters, np.ones(len(filters), filters.dtype), table)

    def respond(x: Array) -> Array:
        responses = x[:, :n_dense] @ table[:n_dense]
        gains = np.ones((len(x), len(codes.starts)), x.dtype)
        add_lookups(codes, x, gains, table, responses)
        return responses

    return respond


@kernel
def fill_table(codes: Any, filters: Array, scales: Array, table: Array) -> None:
    """Fill a table of zeros, for filters whose inputs are multiplied by `scales`."""
    for row, i in enumerate(codes.dense):
        add_scaled(table, row, scales[i], filters, i)
    for j, first in enumerate(codes.first_rows):
        inputs = range(codes.starts[j], codes.stops[j])
        for i in inputs:
            gain = -codes.offset[i] * codes.scale[i] * scales[i]
            add_scaled(table, first, gain, filters, i)
        row = first
        for i in inputs:
            add_scaled(
                table, row + 1, _ONE, table, row if j < codes.n_binned else first
            )
            add_scaled(table, row + 1, codes.scale[i] * scales[i], filters, i)
            row += 1


@helper
def backward_from_table(codes: Any, d_table: Array, d_filters: Array) -> None:
    """Set the gradient of the scaled filters. This overwrites `d_table`."""
    d_filters.fill(0)
    for row, i in enumerate(codes.dense):
        add_scaled(d_filters, i, _ONE, d_table, row)
    for j, first in enumerate(codes.first_rows):
        start, stop = codes.starts[j], codes.stops[j]
        for row in range(first + stop - start, first, -1):
            source = row - 1 if j < codes.n_binned else first
            add_scaled(d_table, source, _ONE, d_table, row)
        for i in range(start, stop):
            add_scaled(d_filters, i, codes.scale[i], d_table, first + 1 + i - start)
            add_scaled(d_filters, i, -codes.offset[i] * codes.scale[i], d_table, first)


@kernel
def add_lookups(
    codes: Any, x: Array, gains: Array, table: Array, responses: Array
) -> None:
    """Add the responses to the coded columns, each times its gain."""
    for start in range(0, len(x), _BLOCK_ROWS):
        for j, first in enumerate(codes.first_rows):
            column, is_binned = len(codes.dense) + j, j < codes.n_binned
            for n in range(start, min(start + _BLOCK_ROWS, len(x))):
                whole, lower, upper = _split(x[n, column], gains[n, j])
                if is_binned:
                    add_two(responses, n, lower, upper, table, first + whole)
                else:
                    add_scaled(responses, n, lower, table, first + whole)


@helper
def backward_from_lookups(
    codes: Any, x: Array, gains: Array, rows: Array, d_responses: Array, d_table: Array
) -> None:
    """Add to the table's gradient what comes from some `rows` of x."""
    n_dense, first_rows, n_binned = len(codes.dense), codes.first_rows, codes.n_binned
    for n in rows:
        for j, first in enumerate(first_rows):
            whole, lower, upper = _split(x[n, n_dense + j], gains[n, j])
            add_scaled(d_table, first + whole, lower, d_responses, n)
            if j < n_binned:
                add_scaled(d_table, first + whole + 1, upper, d_responses, n)


@inlined
def _split(position: Any, gain: Any) -> tuple[Any, Any, Any]:
    """Return a position's whole part, and the gains of that row and of the next."""
    is_known = position >= 0
    position, gain = (position, gain) if is_known else (_ZERO, _ZERO)
    whole = np.floor(position)
    upper = gain * (position - whole)
    return np.intp(whole), gain - upper, upper
