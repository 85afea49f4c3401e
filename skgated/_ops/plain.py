"""The fused operations in plain array code: their definition and their oracle."""

from typing import Any

from .._arrays import Array, namespace


def rescale(x: Array, offset: Array, scale: Array, dtype: Any) -> Array:
    """Return ``(x - offset) * scale``, computed in float64 and rounded to `dtype`."""
    xp = namespace(x)
    return xp.astype((xp.astype(x, xp.float64) - offset) * scale, dtype)


def mask(x: Array, draws: Array, threshold: int, gain: float) -> Array:
    """Return `gain` times `x`, or zero wherever a draw is under `threshold`."""
    return namespace(x).where(draws < threshold, 0.0, gain * x)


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
    return xp.sum(terms, axis=-1, dtype=xp.float64), sigmoid(z)


def split_product_gradient(
    gradient: Array, left: Array, right: Array, rows: Array, classes: Array
) -> tuple[Array, Array]:
    """Pass the gradient of ``left[rows] * right[classes]`` back to both factors."""
    xp = namespace(gradient)

    def add_up(terms: Array, index: Array, like: Array) -> Array:
        member = xp.arange(like.shape[0], device=like.device)[:, None] == index
        return xp.astype(member, like.dtype) @ terms

    return (
        add_up(gradient * right[classes], rows, left),
        add_up(gradient * left[rows], classes, right),
    )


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
