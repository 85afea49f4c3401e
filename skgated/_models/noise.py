"""Random draws for training, and the corruption of inputs."""

import math
from dataclasses import dataclass

import numpy as np

from .. import _ops
from .._arrays import Array, namespace
from .inputs import Inputs

_RESOLUTION = 2**16


class Noise:
    """A random stream that is fixed by a few integers, so none has to be stored."""

    def __init__(self, *key: int) -> None:
        self.generator = np.random.Generator(np.random.SFC64(key))

    def draws(self, like: Array) -> Array:
        """Draw uniform 16-bit integers, several times as fast as floats."""
        size = math.prod(like.shape)
        words = self.generator.bit_generator.random_raw(size // 4 + 1)
        return words.view(np.uint16)[:size].reshape(like.shape)

    def bernoulli(self, probability: Array) -> Array:
        """Draw zeros and ones."""
        hits = self.draws(probability) < probability * _RESOLUTION
        return namespace(probability).astype(hits, probability.dtype)

    def normal(self, like: Array) -> Array:
        """Draw standard normal numbers."""
        return self.generator.standard_normal(like.shape, dtype=like.dtype)


@dataclass(frozen=True)
class Corruption:
    """A noise process over centred rows.

    "mask" sets a share `level` of the entries to zero, their mean. Unlike the papers it
    enlarges the others to keep the expected row, so that clean rows do not look louder
    than training ones. "flip" mirrors that share of the entries within their range,
    which swaps binary values. "gaussian" adds noise with standard deviation `level`.
    """

    kind: str | None
    level: float

    def __call__(self, x: Array, inputs: Inputs, noise: Noise) -> Array:
        """Return a corrupted copy of `x`, or `x` itself if there is no corruption."""
        if self.kind is None or self.level == 0:
            return x
        if self.kind == "gaussian":
            return x + self.level * noise.normal(x)
        xp = namespace(x)
        draws, threshold = noise.draws(x), int(self.level * _RESOLUTION)
        if self.kind == "flip":
            mirrored = xp.astype(inputs.low + inputs.high, x.dtype) - x
            return xp.where(draws < threshold, mirrored, x)
        return _ops.mask(x, draws, threshold, 1 / (1 - self.level))
