"""The forward and backward pass of a factored gated softmax model."""

from typing import Any, NamedTuple

import numpy as np

from ..._utils.arrays import Array
from ..compiled import _softplus_sum
from ..jit import helper
from .lookups import (
    add_lookups,
    backward_from_lookups,
    backward_from_table,
    fill_table,
)
from .simd import add_product, add_scaled

_ZERO, _ONE = np.float32(0), np.float32(1)


class Network(NamedTuple):
    """The weights that training changes, or their gradient. `filters` is (d, F)."""

    filters: Array
    class_factors: Array
    hidden_factors: Array
    hidden_bias: Array
    class_bias: Array
    input_scales: Array
    log_error: Array


@helper
def zeros(n_rows: int, n_columns: int) -> Array:
    """Return a matrix of zeros, in the type of the weights."""
    return np.zeros((n_rows, n_columns), np.float32)


@helper
def drop_out(
    codes: Any, x: Array, draws: Array, threshold: int, gain: Any
) -> tuple[Array, Array]:
    """Return the dense inputs after dropout, and the gain of each coded column."""
    n_rows, n_dense, columns = len(x), len(codes.dense), codes.columns
    if threshold == 0:  # Nothing is dropped, and there may be no draws.
        draws = np.zeros(n_rows * codes.n_columns, np.uint16)
    dense, gains = zeros(n_rows, n_dense), zeros(n_rows, len(codes.starts))
    for n in range(n_rows):
        start = np.uintp(n * codes.n_columns)
        for j in range(n_dense):
            is_kept = np.float32(draws[start + columns[j]] >= threshold)
            dense[n, j] = is_kept * gain * x[n, j]
        for j in range(gains.shape[1]):
            is_kept = np.float32(draws[start + columns[n_dense + j]] >= threshold)
            gains[n, j] = is_kept * gain
    return dense, gains


@helper
def respond(net: Network, codes: Any, x: Array, dense: Array, gains: Array) -> Array:
    """Return the filters' responses."""
    n_factors = net.filters.shape[1]
    table, responses = zeros(codes.n_rows, n_factors), zeros(len(x), n_factors)
    fill_table(codes, net.filters, net.input_scales, table)
    if dense.shape[1] > 0:
        np.dot(dense, table[: dense.shape[1]], responses)
    add_lookups(codes, x, gains, table, responses)
    return responses


@helper
def backward_from_responses(
    codes: Any,
    x: Array,
    dense: Array,
    gains: Array,
    rows: Array,
    d_responses: Array,
    d_filters: Array,
) -> None:
    """Set the gradient of the scaled filters. Only `rows` have one of their own."""
    d_table = zeros(codes.n_rows, d_responses.shape[1])
    if dense.shape[1] > 0:
        np.dot(dense.T, d_responses, d_table[: dense.shape[1]])
    backward_from_lookups(codes, x, gains, rows, d_responses, d_table)
    backward_from_table(codes, d_table, d_filters)


@helper
def score(net: Network, responses: Array) -> tuple[Array, Array]:
    """Return the class scores, and p(h = 1 | x, c) with a row for each x and c."""
    n_rows, (n_classes, n_hidden) = len(responses), net.hidden_bias.shape
    class_factors, hidden_factors = net.class_factors, net.hidden_factors
    matrices = zeros(n_classes * n_hidden, responses.shape[1])
    for c in range(n_classes):
        for k in range(n_hidden):
            add_product(matrices, c * n_hidden + k, class_factors, c, hidden_factors, k)
    z = np.empty((n_rows, n_classes * n_hidden), np.float32)
    np.dot(responses, matrices.T, z)
    scores = np.zeros((n_rows, n_classes))
    for n in range(n_rows):
        for c in range(n_classes):
            scores[n, c] = net.class_bias[c]
    relus, tails = zeros(n_classes, n_hidden), zeros(n_classes, n_hidden)
    by_class = z.reshape(n_rows, n_classes, n_hidden)
    _softplus_sum(by_class, net.hidden_bias, scores, relus, tails)
    return scores, z.reshape(n_rows * n_classes, n_hidden)


@helper
def select_entries(residual: Array, skip_below: float) -> tuple[Array, Array, Array]:
    """Return the rows and classes of the large residuals, and the distinct rows."""
    rows, classes = np.empty(residual.size, np.intp), np.empty(residual.size, np.intp)
    distinct, n_entries, n_distinct = np.empty(len(residual), np.intp), 0, 0
    for n in range(len(residual)):  # A branch here would often be mispredicted.
        before = n_entries
        for c in range(residual.shape[1]):
            rows[n_entries], classes[n_entries] = n, c
            n_entries += abs(residual[n, c]) >= skip_below
        distinct[n_distinct] = n
        n_distinct += n_entries > before
    return rows[:n_entries], classes[:n_entries], distinct[:n_distinct]


@helper
def backward_from_scores(
    net: Network,
    responses: Array,
    hidden: Array,
    residual: Array,
    weight: Array,
    rows: Array,
    classes: Array,
    gradient: Network,
) -> Array:
    """Set the gradients of the factors and biases, and return that of the responses."""
    n_rows, n_factors = responses.shape
    (n_classes, n_hidden), class_factors = net.hidden_bias.shape, net.class_factors
    d_bias, d_class_factors = gradient.hidden_bias, gradient.class_factors
    for matrix in d_bias, d_class_factors, gradient.hidden_factors:
        matrix.fill(0)
    for c in range(n_classes):
        total = 0.0
        for n in range(n_rows):
            total -= residual[n, c] * weight[n]
        gradient.class_bias[c] = total
    d_z, gated = zeros(len(rows), n_hidden), zeros(len(rows), n_factors)
    for p in range(len(rows)):
        n, c = rows[p], classes[p]
        d_score = np.float32(-residual[n, c] * weight[n])
        add_scaled(d_z, p, d_score, hidden, n * n_classes + c)
        add_scaled(d_bias, c, _ONE, d_z, p)
        add_product(gated, p, responses, n, class_factors, c)
    d_gated, d_responses = gated, zeros(n_rows, n_factors)
    if len(rows):
        np.dot(d_z.T, gated, gradient.hidden_factors)
        np.dot(d_z, net.hidden_factors, d_gated)
    for p in range(len(rows)):
        add_product(d_responses, rows[p], d_gated, p, class_factors, classes[p])
        add_product(d_class_factors, classes[p], d_gated, p, responses, rows[p])
    return d_responses
