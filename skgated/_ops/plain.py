"""The fused operations in plain array code: their definition and their oracle."""

from typing import Any

import numpy as np

from .._utils.arrays import Array, namespace, widest_float


def rescale(x: Array, offset: Array, scale: Array, dtype: Any) -> Array:
    """Return ``(x - offset) * scale``, computed in float64 and rounded to `dtype`."""
    xp = namespace(x)
    with np.errstate(over="ignore"):  # `limit` deals with infinities.
        return xp.astype((xp.astype(x, xp.float64) - offset) * scale, dtype)


def limit(x: Array, limits: Array, fill: float) -> None:
    """Replace NaN with `fill`, and values outside two limits with two others, in place.

    The rows of `limits` are the lower and the upper limit, and then their replacements.
    """
    xp = namespace(x)
    inside = xp.where(xp.isnan(x), fill, x)
    x[...] = xp.where(
        x < limits[0], limits[2], xp.where(x > limits[1], limits[3], inside)
    )


def column_sums(x: Array, low: Array, high: Array, share: Array) -> Array:
    """Return five weighted sums for each column, as rows.

    They are of u, the value's place between `low` and `high`, of its square, and of
    whether the value is at `low`, at `high` and at zero.
    """
    xp = namespace(x)
    u = (x - low) / xp.where(high > low, high - low, 1.0)
    return xp.stack([share @ a for a in (u, u * u, x == low, x == high, x == 0)])


def mask(x: Array, draws: Array, threshold: int, gain: float) -> Array:
    """Return `gain` times `x`, or zero wherever a draw is under `threshold`."""
    return namespace(x).where(draws < threshold, 0.0, gain * x)


def box_muller(words: Array) -> Array:
    """Turn two rows of uniform int32 into two rows of standard normal float32."""
    xp = namespace(words)
    signed = xp.astype(words, xp.float32) * 2**-31
    radius = xp.sqrt(-2 * xp.log(xp.abs(signed[0]) + 2**-32))  # Never of zero.
    angle = np.pi * signed[1]
    return radius * xp.stack([xp.cos(angle), xp.sin(angle)])


def multiply_add(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return ``a * b + c * d``, for four matrices of one shape."""
    return a * b + c * d


def equalize_lengths(matrix: Array) -> None:
    """Give all rows their mean length, in place. A blank row stays blank."""
    xp = namespace(matrix)
    lengths = xp.sqrt(xp.vecdot(matrix, matrix)) + 1e-12
    matrix *= (xp.mean(lengths) / lengths)[:, None]


def sigmoid(z: Array) -> Array:
    """Return the logistic function of a matrix. May overwrite `z`."""
    xp = namespace(z)
    tail = xp.exp(-xp.abs(z))
    return xp.where(z < 0, tail, 1.0) / (1 + tail)


def softplus_sum(z: Array, bias: Array) -> tuple[Array, Array]:
    """Sum softplus(z + bias) over the last axis, and give its derivative too.

    `z` has shape (rows, groups, units) and may be overwritten; `bias` has shape
    (groups, units). The sums are float64, because class scores are large and nearly
    equal: float32 sums of 1,000 units move probabilities by 4e-4.
    """
    xp = namespace(z)
    z = z + bias
    terms = xp.clip(z, min=0) + xp.log1p(xp.exp(-xp.abs(z)))
    return xp.sum(terms, axis=-1, dtype=widest_float(z)), sigmoid(z)


def select_entries(residual: Array, threshold: float) -> tuple[Array, Array]:
    """Return rows and classes, by class, with every residual as large as `threshold`.

    This version returns all pairs: picking some would make a device wait.
    """
    xp, (n_rows, n_classes) = namespace(residual), residual.shape
    pairs = xp.arange(n_rows * n_classes, device=residual.device)
    return pairs % n_rows, pairs // n_rows


def take_entries(values: Array, rows: Array, classes: Array, scales: Array) -> Array:
    """Return ``values[rows[p], classes[p]] * scales[p]``, a line for each p."""
    return values[rows, classes] * scales[:, None]


def add_columns(values: Array, columns: Array, n_columns: int) -> Array:
    """Add each column of `values` to the column of the result that `columns` names."""
    xp, shape = namespace(values), (values.shape[0], n_columns)
    out = xp.zeros(shape, dtype=values.dtype, device=values.device)
    if xp is not np:  # The array API has no sum by index.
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

    Both may be matrices, and then the products of their lines are summed too. Within a
    class, `rows` must rise.
    """
    spread = _scatter(left, (n_classes, right.shape[0]), (classes, rows))
    lines = right.reshape(-1, right.shape[-1])
    return spread.reshape(n_classes, lines.shape[0], left.shape[-1]).mT @ lines


def add_products_by_row(
    left: Array, matrices: Array, rows: Array, classes: Array, n_rows: int
) -> Array:
    """Sum the matrix products ``left[p] @ matrices[classes[p]]`` over each row.

    Within a class, `rows` must rise.
    """
    xp, (n_classes, depth, width) = namespace(left), matrices.shape
    spread = _scatter(left, (n_rows, n_classes), (rows, classes))
    lines = xp.permute_dims(spread, (0, 2, 1, 3)).reshape(-1, n_classes * depth)
    return (lines @ matrices.reshape(-1, width)).reshape(n_rows, -1, width)


def split_product_gradient(
    gradient: Array, left: Array, right: Array, rows: Array, classes: Array
) -> tuple[Array, Array]:
    """Pass the gradient of ``left[rows] * right[classes]`` back to both factors.

    No pair may come twice.
    """
    xp = namespace(gradient)
    spread = _scatter(gradient, (left.shape[0], right.shape[0]), (rows, classes))
    return xp.sum(spread * right, axis=1), xp.sum(spread * left[:, None], axis=0)


def split_gain_gradient(
    gradient: Array, values: Array, gains: Array, rows: Array, classes: Array
) -> tuple[Array, Array, Array]:
    """Pass on the gradient of ``values[rows, classes] * gains[classes] + b[classes]``.

    It goes to those values, a line a pair, to `gains` and to the bias b. No pair may
    come twice, and `gradient` may be overwritten.
    """
    xp = namespace(gradient)
    spread = _scatter(gradient, values.shape[:2], (rows, classes))
    to_gains, to_bias = xp.sum(spread * values, axis=0), xp.sum(spread, axis=0)
    return gradient * gains[classes], to_gains, to_bias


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
