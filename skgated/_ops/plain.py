"""The fused operations in plain array code: the reference implementation.

The index arrays `rows` and `classes` list row-class entries: entry p is row ``rows[p]``
together with class ``classes[p]``.
"""

from typing import Any

import numpy as np

from .._utils.arrays import Array, namespace, one_hot, widest_float


def rescale(x: Array, offset: Array, scale: Array, dtype: Any) -> Array:
    """Return ``(x - offset) * scale``, computed in float64 and rounded to `dtype`."""
    xp = namespace(x)
    with np.errstate(over="ignore"):  # `limit` deals with infinities.
        return xp.astype((xp.astype(x, xp.float64) - offset) * scale, dtype)


def limit(x: Array, limits: Array, fill: float) -> None:
    """Clip each column to its lower and upper limit, and fill in NaN, in place."""
    xp = namespace(x)
    x[...] = xp.where(xp.isnan(x), fill, xp.clip(x, limits[0], limits[1]))


@np.errstate(over="ignore")
def bin_positions(x: Array, edges: Array, runs: Array) -> Array:
    """Return how many bins lie below each value, counting a part of its own bin.

    Column j has the adjacent bins from ``runs[j, 0]`` to ``runs[j, 1]``.
    """
    (low, high), values = edges, x.repeat(runs[:, 1] - runs[:, 0], axis=1)
    return np.add.reduceat(np.clip((values - low) / (high - low), 0, 1), runs[:, 0], 1)


def column_sums(x: Array, low: Array, high: Array, weights: Array) -> Array:
    """Return five weighted sums for each column, as rows.

    With u the value scaled from [`low`, `high`] to [0, 1], they are the sums of u, of
    its square, and of the indicators that the value equals `low`, `high` and zero.
    """
    xp = namespace(x)
    u = (x - low) / xp.where(high > low, high - low, 1.0)
    return xp.stack([weights @ a for a in (u, u * u, x == low, x == high, x == 0)])


def mask(x: Array, draws: Array, threshold: int, gain: float) -> Array:
    """Return `gain` times `x`, or zero wherever `draws` is below `threshold`."""
    return namespace(x).where(draws < threshold, 0.0, gain * x)


def box_muller(integers: Array) -> Array:
    """Turn two rows of uniform int32 into two rows of standard normal float32."""
    xp = namespace(integers)
    signed = xp.astype(integers, xp.float32) * 2**-31
    radius = xp.sqrt(-2 * xp.log(xp.abs(signed[0]) + 2**-32))  # Avoids log(0).
    angle = np.pi * signed[1]
    return radius * xp.stack([xp.cos(angle), xp.sin(angle)])


def multiply_add(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return ``a * b + c * d``, for four matrices of one shape."""
    return a * b + c * d


def equalize_lengths(matrix: Array) -> None:
    """Scale all rows to their mean L2 norm, in place. A zero row stays zero."""
    xp = namespace(matrix)
    norms = xp.sqrt(xp.vecdot(matrix, matrix)) + 1e-12
    matrix *= (xp.mean(norms) / norms)[:, None]


def sigmoid(z: Array) -> Array:
    """Return the logistic function of a matrix. May overwrite `z`."""
    xp = namespace(z)
    tail = xp.exp(-xp.abs(z))
    return xp.where(z < 0, tail, 1.0) / (1 + tail)


def softplus_sum(z: Array, bias: Array) -> tuple[Array, Array]:
    """Sum softplus(z + bias) over the last axis, and also return its derivative.

    `z` has shape (n_rows, n_groups, n_hidden) and may be overwritten; `bias` has shape
    (n_groups, n_hidden). The sums are float64 because class scores are large and nearly
    equal: float32 sums over 1,000 hidden units change probabilities by 4e-4.
    """
    xp = namespace(z)
    z = z + bias
    terms = xp.clip(z, min=0) + xp.log1p(xp.exp(-xp.abs(z)))
    return xp.sum(terms, axis=-1, dtype=widest_float(z)), sigmoid(z)


def thin_residuals(
    residual: Array, classes: Array, draws: Array, cutoff: float
) -> Array:
    """Round each residual smaller than `cutoff` to that size or to 0, at random.

    Expected values stay as they are. The entry of a row's own class is then set so that
    the row sums to 0. `draws` has one uniform number from 0 to 1 for each row, which
    places a systematic sample along the row.
    """
    xp = namespace(residual)
    own = one_hot(classes, residual.shape[1], xp.bool)
    sizes = xp.where(own, 0.0, xp.abs(residual))
    ends = xp.cumulative_sum(sizes * (sizes < cutoff), axis=1, include_initial=True)
    is_drawn = xp.diff(xp.floor(ends / cutoff + draws[:, None]), axis=1) > 0
    kept = xp.where(sizes < cutoff, cutoff * xp.sign(residual) * is_drawn, residual)
    return kept - own * xp.sum(kept, axis=1, keepdims=True)


def add_rows(values: Array, rows: Array, n_rows: int) -> Array:
    """Add each row of `values` to the row of the result given by `rows`."""
    return add_columns(values.T, rows, n_rows).T


def sum_outer_products(left: Array, right: Array, rows: Array) -> Array:
    """Return ``left.T @ right``, where only the `rows` of `left` may be nonzero."""
    return left.T @ right


def select_entries(residual: Array, threshold: float) -> tuple[Array, Array]:
    """Return all entries with ``abs(residual) >= threshold``, sorted by class.

    This version returns the others too: filtering would synchronise with the device.
    """
    xp, (n_rows, n_classes) = namespace(residual), residual.shape
    entries = xp.arange(n_rows * n_classes, device=residual.device)
    return entries % n_rows, entries // n_rows


def take_entries(values: Array, rows: Array, classes: Array, scales: Array) -> Array:
    """Return ``values[rows[p], classes[p]] * scales[p]``, one row for each entry p."""
    return values[rows, classes] * scales[:, None]


def add_columns(values: Array, columns: Array, n_columns: int) -> Array:
    """Add each column of `values` to the column of the result given by `columns`."""
    xp, shape = namespace(values), (values.shape[0], n_columns)
    out = xp.zeros(shape, dtype=values.dtype, device=values.device)
    if xp is not np:  # The array API has no scatter-add.
        return out.index_add_(1, columns, values)
    np.add.at(out.T, columns, values.T)
    return out


def product_by_class(x: Array, matrices: Array, classes: Array) -> Array:
    """Multiply each row ``x[n]`` by ``matrices[classes[n]]``."""
    return (x @ matrices)[classes, namespace(x).arange(x.shape[0], device=x.device)]


def outer_by_class(
    left: Array, right: Array, rows: Array, classes: Array, n_classes: int
) -> Array:
    """Sum the outer products of ``left[p]`` and ``right[rows[p]]`` over each class.

    Both may be matrices, and then the products of their rows are summed too. Within a
    class, `rows` must be increasing.
    """
    dense = _scatter(left, (n_classes, right.shape[0]), (classes, rows))
    flat = right.reshape(-1, right.shape[-1])
    return dense.reshape(n_classes, flat.shape[0], left.shape[-1]).mT @ flat


def add_products_by_row(
    left: Array, matrices: Array, rows: Array, classes: Array, n_rows: int
) -> Array:
    """Sum the matrix products ``left[p] @ matrices[classes[p]]`` over each row.

    Within a class, `rows` must be increasing.
    """
    xp, (n_classes, depth, width) = namespace(left), matrices.shape
    dense = _scatter(left, (n_rows, n_classes), (rows, classes))
    flat = xp.permute_dims(dense, (0, 2, 1, 3)).reshape(-1, n_classes * depth)
    return (flat @ matrices.reshape(-1, width)).reshape(n_rows, -1, width)


def split_product_gradient(
    gradient: Array, left: Array, right: Array, rows: Array, classes: Array
) -> tuple[Array, Array]:
    """Backpropagate through ``left[rows] * right[classes]`` to both factors.

    The row-class entries must be unique.
    """
    xp = namespace(gradient)
    dense = _scatter(gradient, (left.shape[0], right.shape[0]), (rows, classes))
    return xp.sum(dense * right, axis=1), xp.sum(dense * left[:, None], axis=0)


def split_gain_gradient(
    gradient: Array, values: Array, gains: Array, rows: Array, classes: Array
) -> tuple[Array, Array, Array]:
    """Backpropagate through ``values[rows, classes] * gains[classes] + b[classes]``.

    Return the gradients of the selected values (one row per entry), of `gains` and of
    the bias b. The entries must be unique, and `gradient` may be overwritten.
    """
    xp = namespace(gradient)
    dense = _scatter(gradient, values.shape[:2], (rows, classes))
    d_gains, d_bias = xp.sum(dense * values, axis=0), xp.sum(dense, axis=0)
    return gradient * gains[classes], d_gains, d_bias


def _scatter(values: Array, grid: tuple[int, int], index: tuple[Array, Array]) -> Array:
    xp, shape = namespace(values), (*grid, *values.shape[1:])
    out = xp.zeros(shape, dtype=values.dtype, device=values.device)
    out[index] = values
    return out


def adam_step(
    weight: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    decay: float,
    rate: float,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    """Take one Adam step in place, on the gradient plus ``decay * weight``."""
    gradient = gradient + decay * weight
    mean += (1 - beta_1) * (gradient - mean)
    square += (1 - beta_2) * (gradient * gradient - square)
    weight -= rate * mean / (namespace(weight).sqrt(square) + epsilon)


def lazy_adam_step(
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
    """Update some distinct `rows` in place, given how many steps ago each last moved.

    There is no momentum, and `square` has one number for each row. The penalty of the
    steps in between is applied now, implicitly, so that it cannot overshoot zero.
    """
    xp, elapsed = namespace(weight), elapsed[:, None]
    total = gradient + decay * weight[rows]
    size = xp.mean(total * total, axis=1, keepdims=True)
    size = beta_2**elapsed * square[rows, None] + (1 - beta_2) * size
    step = rate / (xp.sqrt(size) + epsilon)
    weight[rows] = (weight[rows] - step * gradient) / (1 + step * elapsed * decay)
    square[rows] = size[:, 0]


def momentum_step(
    weight: Array,
    gradient: Array,
    velocity: Array,
    decay: float,
    rate: float,
    momentum: float,
) -> None:
    """Take one heavy-ball step in place, on the gradient plus ``decay * weight``."""
    velocity *= momentum
    velocity += gradient + decay * weight
    weight -= rate * velocity
