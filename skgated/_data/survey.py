"""A first look at the training rows, from which the recipe and the encoder follow."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .column_stats import ColumnStats
from .encoder import read_rows
from .fences import column_fences, no_fences
from .layout import ColumnLayout
from .sparse_encoder import values_per_row

# The sample has about 500,000 values, in 8 to 2,000 rows.
_SAMPLE_VALUES = 2**19
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 8, 2000


@dataclass(frozen=True)
class Survey:
    """Statistics of all the rows, and a random `sample` of them.

    `rows` is as much of the sample as fits when dense, and `weight` has its weights.
    The `layout` has no bins yet, and `means` are those of its flags and one-hot codes.
    `stats` leaves out the values beyond the `fences`, and `raw_stats` does not.
    """

    layout: ColumnLayout
    means: np.ndarray
    sample: Any
    rows: np.ndarray
    weight: np.ndarray
    fences: np.ndarray
    stats: ColumnStats
    raw_stats: ColumnStats

    @classmethod
    def of(cls, data: Any, streaming: bool) -> Self:
        """Look at the rows of a `Dataset`, or of its likes on a cluster."""
        stats = data.column_stats()
        layout, means = ColumnLayout.choose(stats, data.category_counts(), streaming)
        n_rows = _SAMPLE_VALUES // values_per_row(data.sample(1, seed=0).X)
        n_rows = int(np.clip(n_rows, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
        sample = data.sample(n_rows, seed=0).compact()
        dense = slice(max(1, _SAMPLE_VALUES // layout.n_columns))
        rows, weight = read_rows(sample.X, dense).astype(float), sample.weight[dense]
        fences = no_fences(layout.n_columns)
        survey = cls(layout, means, sample.X, rows, weight, fences, stats, stats)
        numeric = survey.numeric
        return survey.with_fences(column_fences(rows[:, numeric], stats[numeric]), data)

    def with_fences(self, numeric_fences: np.ndarray, data: Any) -> Self:
        """Measure the columns again if some values lie beyond these fences."""
        fences = no_fences(self.layout.n_columns)
        fences[:, self.numeric] = numeric_fences
        fenced = replace(self, fences=fences, stats=self.raw_stats)
        if fenced.has_extreme.any():
            return replace(fenced, stats=data.column_stats(fences))
        return fenced

    @property
    def has_extreme(self) -> np.ndarray:
        """Which columns have values below their fences, and which above."""
        (lower, upper), raw = self.fences, self.raw_stats
        return np.stack([raw.low < lower, raw.high > upper])

    @property
    def numeric(self) -> Any:
        """What indexes the numeric columns, without a copy if they are all."""
        is_all = len(self.layout.numeric) == self.layout.n_columns
        return slice(None) if is_all else self.layout.numeric

    def ordinary_rows(self) -> np.ndarray:
        """Return the numeric columns of `rows`, with NaN for each extreme value."""
        rows, stats = self.rows[:, self.numeric], self.stats[self.numeric]
        return np.where((stats.low <= rows) & (rows <= stats.high), rows, np.nan)
