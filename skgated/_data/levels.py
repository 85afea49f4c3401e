"""The categories of a column: counting them, choosing those to keep, and finding them.

A *level* is a category that the model knows, and a *digest* or *key* is a 64-bit hash.
A model stores the text of a category only once two rows have had it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .column_types import ColumnError
from .spelling import digests, loosen, spell, to_number
from .table import NO_CODE, Vocabulary

# The positions that `Levels.find` gives to values that are not among the levels. They
# index the two rows that follow the levels' own in a table.
UNKNOWN, MISSING = -2, -1
# A category needs 5 rows for an input of its own, or its weights would only memorise
# them.
MIN_ROWS = 5
# Up to 64 levels are one-hot encoded. A column with more is target encoded.
MAX_NARROW = 64
# These bound the memory of a stream. Beyond them, the rarest levels and the oldest
# single values are forgotten.
_MAX_LEVELS = 100_000
_MAX_SINGLES = 20_000
_EXACT_IN_FLOAT64 = 2**53


@dataclass(frozen=True)
class Counts:
    """A column's distinct values, with the rows and the weight of each.

    `rows` has the hash of one row that holds each value, and `missing` is the weight of
    the rows without a value.
    """

    vocabulary: Vocabulary
    n_rows: np.ndarray
    weight: np.ndarray
    rows: np.ndarray
    missing: float

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        codes: np.ndarray,
        weight: np.ndarray,
        rows: np.ndarray,
    ) -> Self:
        """Count the codes of some rows, whose digests are `rows`."""
        is_present = codes != NO_CODE
        used, first, inverse, n_rows = np.unique(
            codes[is_present],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        return cls(
            replace(vocabulary, texts=[vocabulary.texts[i] for i in used.tolist()]),
            n_rows,
            np.bincount(inverse, weight[is_present], len(used)),
            rows[is_present][first],
            float(weight[~is_present].sum()),
        )

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Add up the counts of several sets of rows."""
        parts = list(parts)
        texts = [text for part in parts for text in part.vocabulary.texts]
        keys, n_rows, weight, rows = map(
            np.concatenate,
            zip(
                *((p.vocabulary.keys, p.n_rows, p.weight, p.rows) for p in parts),
                strict=True,
            ),
        )
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        vocabulary = replace(
            parts[0].vocabulary,
            texts=[texts[i] for i in first.tolist()],
            are_numbers=all(part.vocabulary.are_numbers for part in parts),
        )
        n_rows, weight = (np.bincount(inverse, a, len(first)) for a in (n_rows, weight))
        return cls(
            vocabulary, n_rows, weight, rows[first], sum(p.missing for p in parts)
        )


def _no_keys() -> np.ndarray:
    return np.empty(0, np.uint64)


@dataclass(frozen=True)
class Levels:
    """The categories that a model knows, in the order of their `keys`.

    A text is empty if only one row had it. `rest` is the weight of all other values,
    and `missing` that of missing values. A stream also keeps `singles`: for each value
    seen only once, its hash and that of its row.
    """

    keys: np.ndarray = field(default_factory=_no_keys)
    loose_keys: np.ndarray = field(default_factory=_no_keys)
    texts: list[str] = field(default_factory=list)
    n_rows: np.ndarray = field(default_factory=lambda: np.empty(0))
    weight: np.ndarray = field(default_factory=lambda: np.empty(0))
    are_numbers: bool = True
    rest: float = 0.0
    missing: float = 0.0
    singles: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.uint64))

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, texts: list[str], n_rows: np.ndarray, weight: np.ndarray) -> Self:
        """Return levels for distinct spellings."""
        spellings = [spell(text) for text in texts]
        keys, loose_keys = digests(spellings), digests(map(loosen, spellings))
        return cls(keys, loose_keys, texts, n_rows, weight).take(np.argsort(keys))

    @cached_property
    def gap(self) -> int:
        """The position of a missing value. Format 3 could make "nan" a level."""
        position = int(self.positions_of(digests([""]))[0])
        return MISSING if position == UNKNOWN else position

    def find(self, vocabulary: Vocabulary, codes: np.ndarray) -> np.ndarray:
        """Return the position of each value: as it is spelled, or else loosely."""
        positions, rows = (
            np.full(len(codes), self.gap),
            np.flatnonzero(codes != NO_CODE),
        )
        positions[rows] = _search(self.keys, vocabulary.keys[codes[rows]])
        if len(self) and len(rows := np.flatnonzero(positions == UNKNOWN)):
            positions[rows] = self.find_loosely(vocabulary.loose_keys[codes[rows]])
            if vocabulary.has_floats:
                self._check_not_rounded(vocabulary, codes[positions == UNKNOWN])
        return positions

    def _check_not_rounded(self, vocabulary: Vocabulary, unknown: np.ndarray) -> None:
        """Refuse unknown floats that are what rounding makes of known integers."""
        numbers = vocabulary.numbers[unknown]
        large = numbers[abs(numbers) >= _EXACT_IN_FLOAT64]
        if len(large) and np.isin(large, list(map(to_number, self.texts))).any():
            raise ColumnError(
                f"Column {vocabulary.name!r} holds floats such as {large[0]}, which "
                "have lost the last digits of its categories. One gap makes pandas do "
                'that. Read the column as integers, with dtype="Int64", or as text.'
            )

    def add(self, counts: Counts, streaming: bool) -> Self:
        """Return the levels after further rows."""
        vocabulary, grown = counts.vocabulary, self._with_new_levels(counts)
        positions = grown.find(vocabulary, np.arange(len(counts.n_rows)))
        # The last two entries count unknown and missing values.
        n_rows, weight = np.zeros((2, len(grown) + 2))
        np.add.at(n_rows, positions, counts.n_rows)
        np.add.at(weight, positions, counts.weight)
        weight[grown.gap] += counts.missing
        singles = self.singles
        if streaming:
            is_first = ~np.isin(vocabulary.keys, singles[:, 0])
            found = np.column_stack([vocabulary.keys, counts.rows])[is_first]
            singles = np.vstack([singles, found])
            singles = singles[grown.positions_of(singles[:, 0]) == UNKNOWN]
        grown = replace(
            grown,
            n_rows=grown.n_rows + n_rows[:UNKNOWN],
            weight=grown.weight + weight[:UNKNOWN],
            are_numbers=self.are_numbers and vocabulary.are_numbers,
            rest=self.rest + float(weight[UNKNOWN]),
            missing=self.missing + float(weight[MISSING]),
            singles=singles[-_MAX_SINGLES:],
        )
        if len(grown) <= _MAX_LEVELS:
            return grown
        commonest = np.argsort(-grown.weight, kind="stable")[:_MAX_LEVELS]
        return grown.take(np.sort(commonest))

    def _with_new_levels(self, counts: Counts) -> Self:
        """Add the values that have now had two rows, without counting those yet."""
        vocabulary, n_rows = counts.vocabulary, counts.n_rows
        # The same row in a second pass over a stream does not count as a repeat. With
        # only one column, all row hashes are 0, so it does count there.
        keys, rows = self.singles.T
        is_only_column = counts.rows == 0
        is_again = np.isin(vocabulary.keys ^ counts.rows, keys ^ rows) & ~is_only_column
        is_repeated = (n_rows > 1) | (np.isin(vocabulary.keys, keys) & ~is_again)
        # In a table of counts, most values occur once, and a weight stands for repeats.
        # Over 64 such values beside other columns are more likely identifiers.
        is_short = len(n_rows) + len(keys) <= MAX_NARROW
        is_tally = (is_short | is_only_column) & (2 * np.sum(n_rows == 1) > len(n_rows))
        is_kept = is_repeated | (is_tally & (counts.weight >= MIN_ROWS))

        positions, texts = self.positions_of(vocabulary.keys), list(self.texts)
        for i in np.flatnonzero(is_repeated & (positions != UNKNOWN)).tolist():
            texts[positions[i]] = vocabulary.texts[i]
        new = np.flatnonzero(is_kept & (positions == UNKNOWN)).tolist()
        loose_keys = digests(loosen(vocabulary.texts[i]) for i in new)
        grown = replace(
            self,
            keys=np.append(self.keys, vocabulary.keys[new]),
            loose_keys=np.append(self.loose_keys, loose_keys),
            texts=texts + [vocabulary.texts[i] if is_repeated[i] else "" for i in new],
            n_rows=np.append(self.n_rows, np.zeros(len(new))),
            weight=np.append(self.weight, np.zeros(len(new))),
        )
        return grown.take(np.argsort(grown.keys)) if new else grown

    def positions_of(self, keys: np.ndarray) -> np.ndarray:
        """Return the position of each key, or `UNKNOWN`."""
        return _search(self.keys, keys)

    def find_loosely(self, loose_keys: np.ndarray) -> np.ndarray:
        """Return the position of the commonest level with each loose key."""
        found = _search(self.loose_keys[self._loose_order], loose_keys)
        return np.append(self._loose_order, [UNKNOWN, MISSING])[found]

    @cached_property
    def _loose_order(self) -> np.ndarray:
        return np.lexsort([self.keys, -self.weight, self.loose_keys])

    def take(self, positions: np.ndarray) -> Self:
        """Return some of the levels."""
        arrays = "keys", "loose_keys", "n_rows", "weight"
        texts = [self.texts[i] for i in positions.tolist()]
        return replace(
            self, texts=texts, **{n: getattr(self, n)[positions] for n in arrays}
        )


def _search(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the first position of each key in a sorted array, or `UNKNOWN`."""
    if len(ordered) == 0:
        return np.full(len(keys), UNKNOWN)
    positions = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return np.where(ordered[positions] == keys, positions, UNKNOWN)
