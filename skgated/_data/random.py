"""Random draws for training, and the corruption of inputs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _ops
from .._utils.arrays import Array, namespace
from .inputs import Inputs

_RESOLUTION = 2**16


class Noise:
    """A random stream that is fixed by a few integers, so none has to be stored.

    Numbers are drawn where they are needed, so a device has a stream of its own.
    """

    def __init__(self, *key: int) -> None:
        self._key = key
        self._on_device: Any = None

    @cached_property
    def generator(self) -> np.random.Generator:
        """The stream on the host."""
        return np.random.Generator(np.random.SFC64(self._key))

    def spawn(self, n_streams: int) -> list["Noise"]:
        """Return independent streams, for work that may be done in any order."""
        return [Noise(key) for key in self.generator.integers(2**63, size=n_streams)]

    def draws(self, like: Array) -> Array:
        """Draw uniform 16-bit integers, several times as fast as floats."""
        if (xp := namespace(like)) is not np:
            return xp.randint(_RESOLUTION, like.shape, **self._placing(like, xp.int32))
        size = math.prod(like.shape)
        words = self.generator.bit_generator.random_raw(size // 4 + 1)
        return words.view(np.uint16)[:size].reshape(like.shape)

    def bernoulli(self, probability: Array) -> Array:
        """Draw zeros and ones."""
        hits = self.draws(probability) < probability * _RESOLUTION
        return namespace(probability).astype(hits, probability.dtype)

    def normal(self, like: Array) -> Array:
        """Draw standard normal numbers."""
        if (xp := namespace(like)) is not np:
            return xp.randn(like.shape, **self._placing(like, like.dtype))
        if like.dtype != np.float32:
            return self.generator.standard_normal(like.shape)
        # Several times as fast as the generator's own method, which is not vectorised.
        # Each 64-bit word gives two uniform numbers, and so two normal ones.
        words = self.generator.bit_generator.random_raw(like.size // 2 + 1)
        pairs = _ops.box_muller(words.view(np.int32).reshape(2, -1))
        return pairs.reshape(-1)[: like.size].reshape(like.shape)

    def uniform(self, like: Array) -> Array:
        """Draw numbers between -1 and 1."""
        draws = namespace(like).astype(self.draws(like), like.dtype)
        return (draws + 0.5) * (2 / _RESOLUTION) - 1

    def _placing(self, like: Array, dtype: Any) -> dict[str, Any]:
        if self._on_device is None:
            self._on_device = namespace(like).Generator(like.device)
            self._on_device.manual_seed(int(self.generator.integers(2**63)))
        return {"generator": self._on_device, "device": like.device, "dtype": dtype}


@dataclass(frozen=True)
class Corruption:
    """A noise process over centred rows.

    "mask" sets a share `level` of the entries to zero, their mean. Unlike the papers it
    enlarges the others to keep the expected row, so that clean rows do not look louder
    than training ones. "flip" mirrors that share of the entries within their range,
    which swaps binary values. "gaussian" adds noise with standard deviation `level`.
    """

    kind: str | None = None
    level: float = 0.0

    def __call__(self, x: Array, inputs: Inputs, noise: Noise) -> Array:
        """Return a corrupted copy of `x`, or `x` itself if there is no corruption."""
        if self.kind is None or self.level == 0:
            return x
        if self.kind == "gaussian":
            return x + self.level * noise.normal(x)
        draws, threshold = noise.draws(x), int(self.level * _RESOLUTION)
        if self.kind == "flip":
            return namespace(x).where(draws < threshold, inputs.mirror.like(x) - x, x)
        return _ops.mask(x, draws, threshold, 1 / (1 - self.level))
