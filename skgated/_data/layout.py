"""Which model inputs a table's columns become: a list of blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from .. import _ops
from .blocks import KINDS, Block, Lookup, Numbers, OneHot, Rows
from .blocks.lookup import row_folds
from .column_types import ColumnType
from .levels import Levels
from .table import coded_columns, read_rows, row_digests

if TYPE_CHECKING:
    from .survey import Survey

BlockT = TypeVar("BlockT", bound=Block)


@dataclass(frozen=True)
class ColumnLayout:
    """The columns' `types`, the `levels` of those with categories, and the blocks.

    The first block is always the `Numbers`. A column without values has no input.
    """

    types: np.ndarray
    blocks: tuple[Block, ...]
    levels: dict[int, Levels] = field(default_factory=dict)

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        """Make each column one input."""
        types = np.full(n_columns, ColumnType.NUMBERS, np.int8)
        return cls(types, (Numbers(np.arange(n_columns)),))

    @classmethod
    def fit(
        cls, survey: "Survey", n_bins: int | None, old: Sequence[Block] = ()
    ) -> Self:
        """Return the layout for the rows so far, given any blocks that a stream had."""
        blocks = [
            block
            for kind in KINDS
            for block in kind.fit(survey, n_bins, [b for b in old if type(b) is kind])
        ]
        if not any(len(block.sources) for block in blocks):
            raise ValueError("Every value of X is missing. Give rows that have some.")
        return cls(survey.types, tuple(blocks), survey.levels)

    def update(self, survey: "Survey") -> Self:
        """Take in a stream's next batch, and keep the inputs."""
        blocks = tuple(block.update(self.levels, survey) for block in self.blocks)
        return replace(self, types=survey.types, blocks=blocks, levels=survey.levels)

    def to_stored(self) -> dict[str, Any]:
        """Return the layout as arrays, lists and scalars."""
        return {
            "types": self.types,
            "blocks": [[type(block).__name__, _fields(block)] for block in self.blocks],
            "levels": [[j, _fields(levels)] for j, levels in self.levels.items()],
        }

    @classmethod
    def from_stored(
        cls, types: np.ndarray, blocks: list[Any], levels: list[Any]
    ) -> Self:
        """Undo `to_stored`."""
        kinds = {kind.__name__: kind for kind in KINDS}
        built = tuple(kinds[name](**values) for name, values in blocks)
        return cls(types, built, {j: Levels(**values) for j, values in levels})

    @property
    def n_columns(self) -> int:
        """The number of the user's columns."""
        return len(self.types)

    @property
    def numeric(self) -> np.ndarray:
        """The numeric columns, which are the first inputs."""
        return self.blocks[0].sources

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each input comes from."""
        return np.concatenate([block.sources for block in self.blocks])

    @property
    def is_identity(self) -> bool:
        """Whether each column is one input."""
        return len(self.blocks) == 1 and len(self.numeric) == self.n_columns

    def each(self, kind: type[BlockT]) -> Iterator[tuple[BlockT, slice]]:
        """Yield the blocks of a kind, each with the slice of its inputs."""
        start = 0
        for block in self.blocks:
            inputs = slice(start, start + len(block.sources))
            start = inputs.stop
            if isinstance(block, kind):
                yield block, inputs

    def read(
        self, X: Any, index: np.ndarray | slice, is_training: bool = False
    ) -> Rows:
        """Return some rows of a table or a matrix, with each category looked up."""
        if not self.levels:
            return Rows(read_rows(X, index), {}, {})
        part = X[index]
        coded = coded_columns(part)
        positions = {j: levels.find(*coded[j]) for j, levels in self.levels.items()}
        folds = None
        if is_training and any(self.each(Lookup)):
            if isinstance(index, slice):
                index = np.arange(*index.indices(X.shape[0]))
            folds = row_folds(row_digests(X, index), index)
        return Rows(read_rows(part, slice(None)), positions, self.levels, folds)

    def expand(self, rows: Rows) -> np.ndarray:
        """Return the inputs before scaling. They are NaN where they are unknown."""
        if self.is_identity:
            return rows.numbers
        return np.hstack([block.expand(rows) for block in self.blocks], dtype=float)

    def numbers(self, x: np.ndarray) -> np.ndarray:
        """Put the numeric inputs in their columns, and zeros in all other columns."""
        if self.is_identity:
            return x
        columns = np.zeros((len(x), self.n_columns), x.dtype)
        columns[:, self.numeric] = x[:, : len(self.numeric)]
        return columns

    def chain_gradient(self, gradient: np.ndarray, rows: Rows) -> np.ndarray:
        """Apply the chain rule through `expand`, giving a gradient for the columns."""
        if self.is_identity:
            return gradient
        for block, inputs in self.each(Block):  # type: ignore[type-abstract]
            gradient[:, inputs] *= np.nan_to_num(block.slopes(rows.numbers))
        return self.sum_by_column(np.nan_to_num(gradient))

    def sum_by_column(self, values: np.ndarray) -> np.ndarray:
        """Sum the values of each column's inputs."""
        return _ops.add_columns(values, self.sources, self.n_columns)

    def categories(self, x: np.ndarray) -> dict[int, np.ndarray]:
        """Return the likeliest category in each column that has no numbers."""
        return {
            block.column: block.decode(x[:, inputs], self.levels[block.column])
            for block, inputs in self.each(OneHot)
            if not self.types[block.column] & ColumnType.NUMBERS
        }

    def names(self, columns: Sequence[Any]) -> np.ndarray:
        """Return a name for each input, given those of the columns."""
        names = (block.names(columns, self.levels) for block in self.blocks)
        return np.array([name for part in names for name in part], object)


def _fields(instance: Any) -> dict[str, Any]:
    """Return a dataclass's fields, without copies or cached values."""
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}
