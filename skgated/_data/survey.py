"""Statistics and a sample of the training rows, for choosing settings and inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .column_stats import ColumnStats
from .column_types import ColumnType, check_words, decide_type, with_lookalikes
from .fences import column_fences, no_fences
from .levels import Counts, Levels
from .sparse_encoder import values_per_row
from .spelling import to_number
from .table import numbers_of, read_rows

# The sample has about 500,000 values, in 8 to 2,000 rows.
_SAMPLE_VALUES = 2**19
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 8, 2000


@dataclass(frozen=True)
class Survey:
    """The columns' types, levels and statistics, over all `n_rows` so far.

    `sample` has the numbers in some random rows of `data`. `rows` is as much of it as
    fits when dense, or a stream's quantiles, and `weight` has their weights. `stats`
    leaves out the values beyond the `fences`, as `measure` does. `raw_stats` has all.
    """

    data: Any
    n_rows: int
    n_classes: int
    types: np.ndarray
    levels: dict[int, Levels]
    sample: Any
    rows: np.ndarray
    weight: np.ndarray
    raw_stats: ColumnStats
    stats: ColumnStats
    fences: np.ndarray
    measure: Callable[[np.ndarray], ColumnStats]

    @classmethod
    def of(cls, data: Any, n_classes: int = 0) -> Self:
        """Survey a `Dataset`, or its counterpart on a Dask cluster."""
        return cls.unfenced(data, n_classes, None).with_column_fences()

    @classmethod
    def unfenced(
        cls,
        data: Any,
        n_classes: int,
        earlier: tuple[np.ndarray | None, dict[int, Levels]] | None,
    ) -> Self:
        """Survey the rows, extreme values included.

        A stream passes its `earlier` types and levels.
        """
        stats, counts = data.column_stats(), data.level_counts()
        types = np.where(stats.weight > 0, ColumnType.NUMBERS, 0).astype(np.int8)
        earlier_types, levels = earlier or (None, {})
        levels = dict(levels)
        for j, count in counts.items():
            types[j] = column_type(count, streaming=earlier is not None)
            if earlier_types is not None:
                types[j] |= earlier_types[j]
            if types[j] & ColumnType.CATEGORIES:
                levels[j] = levels.get(j, Levels()).add(count, earlier is not None)
                if earlier_types is not None:
                    kind = _widen_type(ColumnType(int(types[j])), count, levels[j])
                    types[j] = with_lookalikes(kind, count.vocabulary.words)
            _check_column(count, types[j], levels.get(j))
        if earlier_types is not None:
            types |= earlier_types

        n_rows = _SAMPLE_VALUES // values_per_row(data.sample(1, seed=0).X)
        n_rows = int(np.clip(n_rows, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
        sample = data.sample(n_rows, seed=0)
        numbers = numbers_of(sample.X)[sample.index]
        dense = slice(max(1, _SAMPLE_VALUES // len(types)))
        return cls(
            data,
            len(data),
            n_classes,
            types,
            dict(sorted(levels.items())),
            numbers,
            rows=read_rows(numbers, dense).astype(float),
            weight=sample.weight[sample.index[dense]],
            raw_stats=stats,
            stats=stats,
            fences=no_fences(len(types)),
            measure=data.column_stats,
        )

    def with_column_fences(self) -> Self:
        """Leave out each column's extreme values."""
        numeric = self.numeric
        return self.with_fences(
            column_fences(self.rows[:, numeric], self.raw_stats[numeric])
        )

    def with_fences(self, numeric_fences: np.ndarray) -> Self:
        """Measure the columns again if some values lie beyond these fences."""
        fences = no_fences(len(self.types))
        fences[:, self.numeric] = numeric_fences
        fenced = replace(self, fences=fences, stats=self.raw_stats)
        if fenced.has_extreme.any():
            return replace(fenced, stats=self.measure(fences))
        return fenced

    @property
    def has_extreme(self) -> np.ndarray:
        """Which columns have values below their fences, and which above."""
        (lower, upper), raw = self.fences, self.raw_stats
        return np.stack([raw.low < lower, raw.high > upper])

    @cached_property
    def numeric_columns(self) -> np.ndarray:
        """The columns that are read as numbers, and have some."""
        has_numbers = (self.types & ColumnType.NUMBERS) > 0
        return np.flatnonzero(has_numbers & (self.raw_stats.missing < 1))

    @property
    def numeric(self) -> Any:
        """An index of the numeric columns. If all are numeric, it is a slice."""
        is_all = len(self.numeric_columns) == len(self.types)
        return slice(None) if is_all else self.numeric_columns

    @cached_property
    def missing(self) -> np.ndarray:
        """The fraction of rows that lack a value, for each column."""
        missing = self.raw_stats.missing
        for j, levels in self.levels.items():
            total = levels.weight.sum() + levels.rest + levels.missing
            missing[j] = levels.missing / (total or 1)
        return missing

    def ordinary_rows(self) -> np.ndarray:
        """Return the numeric columns of `rows`, with NaN for each extreme value."""
        rows, stats = self.rows[:, self.numeric], self.stats[self.numeric]
        return np.where((stats.low <= rows) & (rows <= stats.high), rows, np.nan)

    def class_totals(self, column: int, splits_copies: bool) -> np.ndarray:
        """Return the weight in `data` of a column's levels, by fold and class."""
        levels = self.levels[column]
        return self.data.level_totals(column, levels, self.n_classes, splits_copies)


def column_type(counts: Counts, streaming: bool) -> ColumnType:
    """Return a column's type if it is already fixed, and otherwise infer it."""
    vocabulary = counts.vocabulary
    if len(counts.n_rows) and not vocabulary.type & ColumnType.UNDECIDED:
        return vocabulary.type
    kind = decide_type(vocabulary.numbers, counts.n_rows, streaming)
    return with_lookalikes(kind, vocabulary.words)


def _widen_type(kind: ColumnType, batch: Counts, levels: Levels) -> ColumnType:
    """Return the type of a stream's column of categories, given all its values."""
    numbers = batch.vocabulary.numbers
    if kind & ColumnType.NUMBERS:
        return kind | ColumnType.WORDS if np.isnan(numbers).any() else kind
    if kind & ColumnType.DECLARED or np.isnan(numbers).all():
        return kind
    # The text of single values is not kept, so they are taken to be like this batch's.
    singles = np.resize(numbers, len(levels.singles))
    numbers = np.append([to_number(text) for text in levels.texts], singles)
    if decide_type(numbers, np.empty(0), streaming=True) & ColumnType.NUMBERS:
        return kind | ColumnType.NUMBERS | ColumnType.WORDS
    return kind


def _check_column(counts: Counts, kind: int, levels: Levels | None) -> None:
    n_rows = counts.n_rows
    if levels is not None and len(levels.singles):  # Judge all of a stream's values.
        n_rows = np.append(levels.n_rows, np.ones(len(levels.singles)))
    check_words(counts.vocabulary.name, counts.vocabulary.words, kind, n_rows)
