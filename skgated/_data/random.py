"""Random numbers for training, on the host or on a device."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .. import _ops
from .._utils.arrays import Array, namespace

# Probabilities are rounded to multiples of one over this.
N_LEVELS = 2**16


class RandomStream:
    """A random stream that is fixed by a few integers, so none has to be stored.

    Numbers are drawn where they are needed, so a device has a stream of its own.
    """

    def __init__(self, *key: int) -> None:
        self._key = key
        self._device_generator: Any = None

    @cached_property
    def generator(self) -> np.random.Generator:
        """The stream on the host."""
        return np.random.Generator(np.random.SFC64(self._key))

    def spawn(self, n_streams: int) -> list["RandomStream"]:
        """Return independent streams, for work that may be done in any order."""
        return [
            RandomStream(key) for key in self.generator.integers(2**63, size=n_streams)
        ]

    def integers(self, like: Array) -> Array:
        """Draw uniform 16-bit integers, several times as fast as floats."""
        if (xp := namespace(like)) is not np:
            return xp.randint(
                N_LEVELS, like.shape, **self._device_options(like, xp.int32)
            )
        size = math.prod(like.shape)
        words = self.generator.bit_generator.random_raw(size // 4 + 1)
        return words.view(np.uint16)[:size].reshape(like.shape)

    def bernoulli(self, probability: Array) -> Array:
        """Draw zeros and ones."""
        hits = self.integers(probability) < probability * N_LEVELS
        return namespace(probability).astype(hits, probability.dtype)

    def normal(self, like: Array) -> Array:
        """Draw standard normal numbers."""
        if (xp := namespace(like)) is not np:
            return xp.randn(like.shape, **self._device_options(like, like.dtype))
        if like.dtype != np.float32:
            return self.generator.standard_normal(like.shape)
        # Several times as fast as the generator's own method, which is not vectorised.
        # Each 64-bit word gives two uniform numbers, and so two normal ones.
        words = self.generator.bit_generator.random_raw(like.size // 2 + 1)
        pairs = _ops.box_muller(words.view(np.int32).reshape(2, -1))
        return pairs.reshape(-1)[: like.size].reshape(like.shape)

    def uniform(self, like: Array) -> Array:
        """Draw numbers between -1 and 1."""
        integers = namespace(like).astype(self.integers(like), like.dtype)
        return (integers + 0.5) * (2 / N_LEVELS) - 1

    def _device_options(self, like: Array, dtype: Any) -> dict[str, Any]:
        if self._device_generator is None:
            self._device_generator = namespace(like).Generator(like.device)
            self._device_generator.manual_seed(int(self.generator.integers(2**63)))
        return {
            "generator": self._device_generator,
            "device": like.device,
            "dtype": dtype,
        }
