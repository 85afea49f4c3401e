"""The filters' responses to compact rows, and their gradient.

`_data.compact` describes the rows and their `codes`. A table has a row of filter
weights for each dense input, and then the responses to each whole position of each
coded column. A category reads one row, and a binned number interpolates between two.
Here `filters` has a row for each input.
"""

from typing import Any

import numpy as np

from ..._utils.arrays import Array
from ..jit import helper, kernel
from .simd import add_scaled

_ONE = np.float32(1)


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
            add_scaled(table, row + 1, _ONE, table, row if j < codes.n_binned else first)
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
    n_dense, first_rows, n_binned = len(codes.dense), codes.first_rows, codes.n_binned
    for n in range(len(x)):
        for j in range(len(first_rows)):
            position, gain = x[n, n_dense + j], gains[n, j]
            if position >= 0:
                whole = np.intp(position)
                row = first_rows[j] + whole
                if j < n_binned:
                    upper = gain * (position - np.float32(whole))
                    add_scaled(responses, n, upper, table, row + 1)
                    gain -= upper
                add_scaled(responses, n, gain, table, row)


@helper
def backward_from_lookups(
    codes: Any, x: Array, gains: Array, rows: Array, d_responses: Array, d_table: Array
) -> None:
    """Add to the table's gradient what comes from some `rows` of x."""
    n_dense, first_rows, n_binned = len(codes.dense), codes.first_rows, codes.n_binned
    for n in rows:
        for j in range(len(first_rows)):
            position, gain = x[n, n_dense + j], gains[n, j]
            if position >= 0:
                whole = np.intp(position)
                row = first_rows[j] + whole
                if j < n_binned:
                    upper = gain * (position - np.float32(whole))
                    add_scaled(d_table, row + 1, upper, d_responses, n)
                    gain -= upper
                add_scaled(d_table, row, gain, d_responses, n)
