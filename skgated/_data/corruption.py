"""Noise on the training rows: a regulariser, and what an autoencoder learns to undo."""

from dataclasses import dataclass

from .. import _ops
from .._utils.arrays import Array, namespace
from .inputs import InputStats
from .random import N_LEVELS, RandomStream


@dataclass(frozen=True)
class Corruption:
    """A noise process over centred rows.

    "mask" is input dropout: it sets a fraction `level` of the entries to zero, their
    mean. Unlike the papers, it scales up the others to keep the expected value, so that
    clean rows are no larger than training rows. "flip" mirrors that fraction within the
    range, which swaps binary values. "gaussian" adds noise of standard deviation
    `level`.
    Masks and flips take all the inputs of one of the user's columns together.
    """

    kind: str | None = None
    level: float = 0.0

    def __post_init__(self) -> None:
        if self.kind in ("mask", "flip") and self.level >= 1:
            raise ValueError(
                f"With corruption={self.kind!r}, corruption_level is a share of the "
                f"entries and must be under 1, but it is {self.level}."
            )

    def __call__(self, x: Array, inputs: InputStats, stream: RandomStream) -> Array:
        """Return a corrupted copy of `x`, or `x` itself if there is no corruption."""
        if self.is_idle:
            return x
        if self.kind == "gaussian":
            return x + self.level * stream.normal(x)
        draws = inputs.by_input(stream.integers(x[:, : inputs.n_columns]))
        if self.kind == "flip":
            return namespace(x).where(draws < self.threshold, inputs.flip(x), x)
        return self.mask(x, draws)

    def mask(self, x: Array, draws: Array) -> Array:
        """Apply input dropout, given a random 16-bit integer for each entry."""
        return _ops.mask(x, draws, self.threshold, 1 / (1 - self.level))

    @property
    def is_idle(self) -> bool:
        """Whether the rows stay as they are."""
        return self.kind is None or self.level == 0

    @property
    def threshold(self) -> int:
        """An entry is corrupted if its random 16-bit integer is below this."""
        return int(self.level * N_LEVELS)
