"""Whether a value is missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..levels import MISSING, Levels
from .base import Block, Moments, Rows

if TYPE_CHECKING:
    from ..survey import Survey


@dataclass(frozen=True)
class Flags(Block):
    """A missing-value indicator for each column that had missing training values."""

    columns: np.ndarray

    @classmethod
    def fit(cls, survey: Survey, n_bins: int | None, old: Sequence[Self]) -> list[Self]:
        has_gaps = np.flatnonzero((survey.missing > 0) & (survey.types > 0))
        columns = np.unique(np.concatenate([has_gaps, *(b.columns for b in old)]))
        return [cls(columns)] if len(columns) else []

    @property
    def sources(self) -> np.ndarray:
        return self.columns

    def moments(self, survey: Survey) -> Moments:
        return Moments.of_indicators(survey.missing[self.columns])

    def expand(self, rows: Rows) -> np.ndarray:
        is_missing = np.isnan(rows.numbers[:, self.columns])
        for i in np.flatnonzero(np.isin(self.columns, list(rows.positions))):
            is_missing[:, i] = rows.positions[self.columns[i]] == MISSING
        return is_missing

    def names(self, columns: Sequence[Any], levels: dict[int, Levels]) -> list[str]:
        return [f"{columns[j]} missing" for j in self.columns]
