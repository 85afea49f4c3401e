"""The fused operations for NumPy arrays. `plain` documents what each one does."""

import math
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .fastmath import cos_sin_pi, exp_tail, log
from .jit import inlined, kernel

# float32 constants keep float32 loops in float32, and are exact in float64 ones.
_ZERO, _ONE = np.float32(0), np.float32(1)
# Flush smaller values to zero: moments of unused weights decay into slow denormals.
_TINY = np.float32(1e-30)
# The number of factors in (1, 2] whose product is sure not to overflow float64.
_BLOCK = 1000


def rescale(x: Array, offset: Array, scale: Array, dtype: Any) -> Array:
    out = np.empty(x.shape, dtype)
    _rescale(_usual(x), offset, scale, out)
    return out


@kernel
def _rescale(x: Array, offset: Array, scale: Array, out: Array) -> None:
    for n in range(x.shape[0]):
        for i in range(x.shape[1]):
            out[n, i] = (x[n, i] - offset[i]) * scale[i]


@kernel
def limit(x: Array, limits: Array, fill: float) -> None:
    """Clip, and fill in NaN."""
    lower, upper = limits[0], limits[1]
    for n in range(x.shape[0]):
        row = x[n]
        for i in range(row.size):
            value = lower[i] if row[i] < lower[i] else row[i]
            value = upper[i] if value > upper[i] else value
            row[i] = fill if np.isnan(value) else value


def bin_positions(x: Array, edges: Array, runs: Array) -> Array:
    out = np.empty(x.shape)
    _bin_positions(np.ascontiguousarray(x, float), *np.array(edges), runs, out)
    return out


@kernel
def _bin_positions(x: Array, low: Array, high: Array, runs: Array, out: Array) -> None:
    for n in range(x.shape[0]):
        for j in range(x.shape[1]):
            value, start, n_passed = x[n, j], runs[j, 0], 0
            for i in range(np.uintp(start), np.uintp(runs[j, 1] - 1)):
                n_passed += value >= high[i]
            last = start + n_passed
            part = (value - low[last]) / (high[last] - low[last])
            out[n, j] = n_passed + (0.0 if part < 0 else 1.0 if part > 1 else part)


def column_sums(x: Array, low: Array, high: Array, weights: Array) -> Array:
    sums = np.zeros((5, x.shape[1]))
    span = np.where(high > low, high - low, 1)
    _column_sums(_usual(x), low, high, span, weights, sums)
    return sums


@kernel
def _column_sums(
    x: Array, low: Array, high: Array, span: Array, weights: Array, sums: Array
) -> None:
    for n in range(x.shape[0]):
        weight = weights[n]
        for i in range(x.shape[1]):
            u = (x[n, i] - low[i]) / span[i]
            sums[0, i] += weight * u
            sums[1, i] += weight * u * u
        for i in range(x.shape[1]):
            sums[2, i] += weight if x[n, i] == low[i] else 0.0
            sums[3, i] += weight if x[n, i] == high[i] else 0.0
            sums[4, i] += weight if x[n, i] == 0 else 0.0


def _usual(x: Array) -> Array:
    """Keep uint8 and float32, and cast the rest to float64 to limit compilations."""
    return np.ascontiguousarray(x, None if x.dtype in (np.uint8, np.float32) else float)


def mask(x: Array, draws: Array, threshold: int, gain: float) -> Array:
    out = np.empty(x.size, x.dtype)
    _mask(x.ravel(), draws.ravel(), np.int32(threshold), x.dtype.type(gain), out)
    return out.reshape(x.shape)


@kernel
def _mask(x: Array, draws: Array, threshold: Any, gain: float, out: Array) -> None:
    for i in range(x.size):
        kept = gain * x[i]
        out[i] = _ZERO if np.int32(draws[i]) < threshold else kept


def box_muller(integers: Array) -> Array:
    out = np.empty(integers.shape, np.float32)
    _box_muller(integers, out)
    return out


@kernel
def _box_muller(integers: Array, out: Array) -> None:
    scale = np.float32(2.0**-31)
    for i in range(integers.shape[1]):
        uniform = abs(np.float32(integers[0, i]) * scale) + np.float32(2.0**-32)
        radius = np.sqrt(np.float32(-2) * log(uniform))
        cos, sin = cos_sin_pi(np.float32(integers[1, i]) * scale)
        out[0, i], out[1, i] = radius * cos, radius * sin


def multiply_add(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Add two products. It is fastest on matrices stored column by column."""
    out = np.empty(a.shape, a.dtype, order="F")
    _multiply_add(*(matrix.ravel("F") for matrix in (a, b, c, d, out)))
    return out


@kernel
def _multiply_add(a: Array, b: Array, c: Array, d: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = a[i] * b[i] + c[i] * d[i]


@kernel
def equalize_lengths(matrix: Array) -> None:
    n_rows, n_columns = matrix.shape
    norms, total = np.empty(n_rows, matrix.dtype), 0.0
    for n in range(n_rows):
        square = _ZERO
        for i in range(n_columns):
            square += matrix[n, i] * matrix[n, i]
        norms[n] = math.sqrt(square) + 1e-12
        total += norms[n]
    for n in range(n_rows):
        norms[n] = total / n_rows / norms[n]
        gain = norms[n]
        for i in range(n_columns):
            matrix[n, i] *= gain


def sigmoid(z: Array) -> Array:
    """Apply the logistic function in place."""
    _sigmoid(z)
    return z


@kernel
def _sigmoid(z: Array) -> None:
    for n in range(z.shape[0]):
        for k in range(z.shape[1]):
            tail = exp_tail(z[n, k])
            z[n, k] = (tail if z[n, k] < 0 else _ONE) / (_ONE + tail)


def softplus_sum(z: Array, bias: Array) -> tuple[Array, Array]:
    """Sum softplus terms, and leave their sigmoids in `z`."""
    z, bias = np.ascontiguousarray(z), np.ascontiguousarray(bias)
    sums = np.zeros(z.shape[:2])
    _softplus_sum(z, bias, sums, np.empty_like(bias), np.empty_like(bias))
    return sums, z


@kernel
def _softplus_sum(
    z: Array, bias: Array, sums: Array, relus: Array, tails: Array
) -> None:
    # sum softplus(z) = sum max(z, 0) + log prod (1 + exp(-|z|)): one exp per hidden
    # unit, which gives the sigmoid too, and one log per _BLOCK of them. The first loop
    # runs over all groups at once, so that it vectorises even with few hidden units.
    n_rows, n_groups, n_units = z.shape
    flat_z, flat_bias = z.reshape(n_rows, bias.size), bias.reshape(bias.size)
    flat_relus, flat_tails = relus.reshape(bias.size), tails.reshape(bias.size)
    for n in range(n_rows):
        for j in range(bias.size):
            value = flat_z[n, j] + flat_bias[j]
            tail = exp_tail(value)
            flat_relus[j] = _ZERO if value < 0 else value
            flat_tails[j] = tail
            flat_z[n, j] = (tail if value < 0 else _ONE) / (_ONE + tail)
        for c in range(n_groups):
            for start in range(0, n_units, _BLOCK):
                total, product = 0.0, 1.0
                # Unsigned indices avoid the wraparound check, which blocks SIMD.
                for k in range(np.uintp(start), np.uintp(min(start + _BLOCK, n_units))):
                    total += relus[c, k]
                    product *= 1.0 + tails[c, k]
                sums[n, c] += total + math.log(product)


def thin_residuals(
    residual: Array, classes: Array, draws: Array, cutoff: float
) -> Array:
    out = np.zeros_like(residual)
    _thin_residuals(residual, classes, draws, cutoff, out)
    return out


@kernel
def _thin_residuals(
    residual: Array, classes: Array, draws: Array, cutoff: float, out: Array
) -> None:
    for n in range(residual.shape[0]):
        position, total = draws[n] * cutoff, 0.0
        for c in range(residual.shape[1]):
            value = 0.0 if c == classes[n] else residual[n, c]
            if abs(value) < cutoff:
                position += abs(value)
                if position < cutoff:
                    continue
                position -= cutoff
                value = math.copysign(cutoff, value)
            out[n, c] = value
            total += value
        out[n, classes[n]] = -total


def add_rows(values: Array, rows: Array, n_rows: int) -> Array:
    """Sum by row. Here `values` may have further axes."""
    out = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    _add_rows(values.reshape(-1, out[0].size), rows, out.reshape(n_rows, -1))
    return out


def sum_outer_products(left: Array, right: Array, rows: Array) -> Array:
    """Multiply only the rows that count, if that saves more than it copies."""
    used = np.flatnonzero(np.bincount(rows))
    if 4 * len(used) > 3 * len(left):
        return left.T @ right
    return left[used].T @ right[used]


def select_entries(residual: Array, threshold: float) -> tuple[Array, Array]:
    """Select only the row-class entries whose residual reaches the threshold."""
    classes, rows = np.nonzero(abs(residual.T) >= threshold)
    return rows, classes


def take_entries(values: Array, rows: Array, classes: Array, scales: Array) -> Array:
    out = np.empty((len(rows), values.shape[2]), values.dtype)
    _take_entries(values, rows, classes, scales, out)
    return out


@kernel
def _take_entries(
    values: Array, rows: Array, classes: Array, scales: Array, out: Array
) -> None:
    for p in range(out.shape[0]):
        source, target, scale = values[rows[p], classes[p]], out[p], scales[p]
        for j in range(target.size):
            target[j] = scale * source[j]


def add_columns(values: Array, columns: Array, n_columns: int) -> Array:
    out = np.zeros((len(values), n_columns), values.dtype)
    _add_columns(values, columns, out)
    return out


@kernel
def _add_columns(values: Array, columns: Array, out: Array) -> None:
    for n in range(values.shape[0]):
        for j in range(values.shape[1]):
            out[n, columns[j]] += values[n, j]


def product_by_class(x: Array, matrices: Array, classes: Array) -> Array:
    """Multiply each row by its class's matrix, with one product per class."""
    out = np.empty((len(x), matrices.shape[2]), x.dtype)
    for c in np.unique(classes):
        chosen = np.flatnonzero(classes == c)
        out[chosen] = _take(x, chosen) @ matrices[c]
    return out


def outer_by_class(
    left: Array, right: Array, rows: Array, classes: Array, n_classes: int
) -> Array:
    """Sum outer products, with one product per row-class entry or per class."""
    if _use_one_product(left, right):
        return add_rows(left.mT @ right[rows], classes, n_classes)
    out = np.empty((n_classes, left.shape[-1], right.shape[-1]), left.dtype)
    for c in range(n_classes):
        chosen = np.flatnonzero(classes == c)
        operands = _take(left, chosen), _take(right, rows[chosen])
        np.matmul(_lines(operands[0]).T, _lines(operands[1]), out=out[c])
    return out


def add_products_by_row(
    left: Array, matrices: Array, rows: Array, classes: Array, n_rows: int
) -> Array:
    """Sum matrix products, with one product per row-class entry or per class."""
    if _use_one_product(left, matrices):
        return add_rows(left @ matrices[classes], rows, n_rows)
    out = np.zeros((n_rows, left.shape[1], matrices.shape[2]), left.dtype)
    for c in np.unique(classes):
        chosen = np.flatnonzero(classes == c)
        products = _lines(_take(left, chosen)) @ matrices[c]
        _add_rows(
            products.reshape(len(chosen), -1), rows[chosen], out.reshape(n_rows, -1)
        )
    return out


def _use_one_product(left: Array, right: Array) -> bool:
    """Return whether to multiply all entries in one call instead of class by class.

    A loop's many short calls make threads contend for the GIL. One call needs a copy of
    `right` and a product per entry, so is chosen only if neither is larger than `left`.
    """
    return left.ndim == 3 and right.shape[2] <= min(left.shape[1:])


@kernel
def _add_rows(values: Array, rows: Array, out: Array) -> None:
    for p in range(values.shape[0]):
        target = out[rows[p]]
        for j in range(values.shape[1]):
            target[j] += values[p, j]


def _lines(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _take(array: Array, index: Array) -> Array:
    """Return ``array[index]`` for an increasing index, as a view if it has no gap."""
    if len(index) and index[-1] - index[0] == len(index) - 1:
        return array[index[0] : index[-1] + 1]
    return array[index]


def split_product_gradient(
    gradient: Array, left: Array, right: Array, rows: Array, classes: Array
) -> tuple[Array, Array]:
    d_left, d_right = np.zeros_like(left), np.zeros_like(right)
    _scatter_product(gradient, right, classes, d_left, rows)
    _scatter_product(gradient, left, rows, d_right, classes)
    return d_left, d_right


@kernel
def _scatter_product(
    gradient: Array, other: Array, sources: Array, out: Array, targets: Array
) -> None:
    for p in range(gradient.shape[0]):
        source, target = other[sources[p]], out[targets[p]]
        for f in range(gradient.shape[1]):
            target[f] += gradient[p, f] * source[f]


def split_gain_gradient(
    gradient: Array, values: Array, gains: Array, rows: Array, classes: Array
) -> tuple[Array, Array, Array]:
    """Backpropagate to the values, in place, and to their gains and biases."""
    d_gains, d_bias = np.zeros_like(gains), np.zeros_like(gains)
    _split_gain_gradient(gradient, values, gains, rows, classes, d_gains, d_bias)
    return gradient, d_gains, d_bias


@kernel
def _split_gain_gradient(
    gradient: Array,
    values: Array,
    gains: Array,
    rows: Array,
    classes: Array,
    d_gains: Array,
    d_bias: Array,
) -> None:
    for p in range(gradient.shape[0]):
        row, c = gradient[p], classes[p]
        value, gain = values[rows[p], c], gains[c]
        gain_sum, bias_sum = d_gains[c], d_bias[c]
        for j in range(row.size):
            gain_sum[j] += row[j] * value[j]
            bias_sum[j] += row[j]
            row[j] *= gain[j]


def adam_step(
    weight: Array, gradient: Array, mean: Array, square: Array, *scalars: float
) -> None:
    _adam_step(*_flat(weight, mean, square), gradient.ravel(), *_like(weight, scalars))


@kernel
def _adam_step(
    weight: Array,
    mean: Array,
    square: Array,
    gradient: Array,
    decay: float,
    rate: float,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    for i in range(weight.size):
        g = _flush(gradient[i] + decay * weight[i])
        m = _flush(mean[i] + (_ONE - beta_1) * (g - mean[i]))
        v = _flush(square[i] + (_ONE - beta_2) * (g * g - square[i]))
        mean[i], square[i] = m, v
        weight[i] = _flush(weight[i] - rate * m / (np.sqrt(v) + epsilon))


def lazy_adam_step(
    weight: Array,
    rows: Array,
    gradient: Array,
    square: Array,
    elapsed: Array,
    *scalars: float,
) -> None:
    _lazy_adam_step(weight, rows, gradient, square, elapsed, *_like(weight, scalars))


@kernel
def _lazy_adam_step(
    weight: Array,
    rows: Array,
    gradient: Array,
    square: Array,
    elapsed: Array,
    decay: float,
    rate: float,
    beta_2: float,
    epsilon: float,
) -> None:
    for p in range(len(rows)):
        row, g, size = weight[rows[p]], gradient[p], _ZERO
        for i in range(row.size):
            size += (g[i] + decay * row[i]) ** 2
        size *= (_ONE - beta_2) / np.float32(row.size)
        size += beta_2 ** elapsed[p] * square[rows[p]]
        square[rows[p]] = _flush(size)
        step = rate / (np.sqrt(size) + epsilon)
        shrink = _ONE / (_ONE + step * elapsed[p] * decay)
        for i in range(row.size):
            row[i] = _flush((row[i] - step * g[i]) * shrink)


def momentum_step(
    weight: Array, gradient: Array, velocity: Array, *scalars: float
) -> None:
    _momentum_step(*_flat(weight, velocity), gradient.ravel(), *_like(weight, scalars))


@kernel
def _momentum_step(
    weight: Array,
    velocity: Array,
    gradient: Array,
    decay: float,
    rate: float,
    momentum: float,
) -> None:
    for i in range(weight.size):
        velocity[i] = _flush(momentum * velocity[i] + gradient[i] + decay * weight[i])
        weight[i] -= rate * velocity[i]


@inlined
def _flush(value: Any) -> Any:
    return _ZERO if abs(value) < _TINY else value


def _flat(*arrays: Array) -> list[Array]:
    return [array.reshape(-1, copy=False) for array in arrays]


def _like(array: Array, numbers: tuple[float, ...]) -> list[Any]:
    return [array.dtype.type(number) for number in numbers]
