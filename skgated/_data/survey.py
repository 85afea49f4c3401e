"""A first look at the training rows, from which the recipe and the encoder follow."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .column_stats import ColumnStats
from .encoder import read_rows
from .layout import ColumnLayout
from .sparse_encoder import values_per_row

# The sample has about 500,000 values, in 8 to 2,000 rows.
_SAMPLE_VALUES = 2**19
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 8, 2000


@dataclass(frozen=True)
class Survey:
    """Statistics of all the rows, and a random `sample` of them with its `weight`.

    The `layout` has no bins yet. `means` are those of its flags and one-hot codes.
    """

    stats: ColumnStats
    layout: ColumnLayout
    means: np.ndarray
    sample: Any
    weight: np.ndarray

    @classmethod
    def of(cls, data: Any, streaming: bool) -> Self:
        """Look at the rows of a `Dataset`, or of its likes on a cluster."""
        stats = data.column_stats()
        layout, means = ColumnLayout.choose(stats, data.category_counts(), streaming)
        n_rows = _SAMPLE_VALUES // values_per_row(data.sample(1, seed=0).X)
        n_rows = int(np.clip(n_rows, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
        sample = data.sample(n_rows, seed=0).compact()
        return cls(stats, layout, means, sample.X, sample.weight)

    @property
    def numeric(self) -> Any:
        """What indexes the numeric columns, without a copy if they are all."""
        is_all = len(self.layout.numeric) == self.layout.n_columns
        return slice(None) if is_all else self.layout.numeric

    @property
    def numeric_stats(self) -> ColumnStats:
        """The statistics of the numeric columns."""
        return self.stats[self.numeric]

    @property
    def numeric_sample(self) -> Any:
        """The numeric columns of the sample."""
        return self.sample[:, self.numeric]

    def dense_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the sample that fit when dense, and their weights."""
        rows = slice(max(1, _SAMPLE_VALUES // self.layout.n_columns))
        return read_rows(self.sample, rows).astype(float), self.weight[rows]
