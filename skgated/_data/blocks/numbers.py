"""A numeric column as it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..levels import Levels
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey


@dataclass(frozen=True)
class Numbers(Block):
    """An input for each of some columns. The model's structure chooses their scales."""

    columns: np.ndarray

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        return [cls(survey.numeric_columns)]

    @property
    def sources(self) -> np.ndarray:
        return self.columns

    def moments(self, survey: Survey) -> Moments:
        stats = survey.stats[self.columns]
        return Moments(stats.mean, stats.std, stats.low, stats.high)

    def expand(self, rows: Rows) -> np.ndarray:
        return rows.numbers[:, self.columns]

    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        return [f"{columns[j]}" for j in self.columns]

    def slopes(self, numbers: np.ndarray) -> float:
        return 1.0
