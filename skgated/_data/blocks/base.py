"""What every kind of model input has to define."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..levels import Levels

if TYPE_CHECKING:
    from ..survey import Survey


class Rows(NamedTuple):
    """Rows as blocks read them: all columns as numbers, and positions among levels.

    Training rows have the `folds` of `lookup.row_folds`.
    """

    numbers: np.ndarray
    positions: dict[int, np.ndarray]
    levels: dict[int, Levels]
    folds: np.ndarray | None = None

    def take(self, rows: slice) -> "Rows":
        """Return some of the rows."""
        positions = {j: column[rows] for j, column in self.positions.items()}
        folds = None if self.folds is None else self.folds[rows]
        return Rows(self.numbers[rows], positions, self.levels, folds)


class Moments(NamedTuple):
    """The training mean, deviation and range of some inputs, and the scale to give."""

    mean: np.ndarray
    std: np.ndarray
    low: Any = 0.0
    high: Any = 1.0
    scale: Any = 1.0

    @classmethod
    def of_indicators(cls, mean: np.ndarray) -> Self:
        """Describe inputs that are 0 or 1."""
        return cls(mean, np.sqrt(np.clip(mean * (1 - mean), 0, 1)))


class Block(ABC):
    """Some inputs of one kind, as a dataclass whose fields a model stores."""

    @classmethod
    @abstractmethod
    def fit(
        cls, survey: "Survey", n_bins: int | None, old: Sequence[Self]
    ) -> list[Self]:
        """Return the blocks of this kind for the rows so far.

        `old` are those that a stream had before, which the new ones should stay near.
        """

    @property
    @abstractmethod
    def sources(self) -> np.ndarray:
        """The column that each input comes from."""

    @abstractmethod
    def moments(self, survey: "Survey") -> Moments:
        """Describe the inputs on the training rows."""

    @abstractmethod
    def expand(self, rows: Rows) -> np.ndarray:
        """Return the inputs before scaling. They are NaN where they are unknown."""

    @abstractmethod
    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        """Return a name for each input, given those of the columns."""

    def slopes(self, numbers: np.ndarray) -> np.ndarray | float:
        """Return the derivative of each input by its column."""
        return 0.0

    def update(self, before: dict[int, Levels], survey: "Survey") -> Self:
        """Take in a stream's next batch, without changing what the inputs mean."""
        return self
