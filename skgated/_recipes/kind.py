"""Guessing the kind of data: a table, pixels or sparse rows.

A table's columns have separate meanings, such as age and income, and many are useless.
Pixels are many and redundant. Sparse rows, such as word counts, have many rare columns.
The evidence is ranks and ties, which no change of a column's unit or origin affects.
Where it is weak, the data is a table: that recipe loses little on images, whereas the
recipe for pixels fails on a table with many useless columns.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.column_stats import DISTRIBUTIONS
from .._data.survey import Survey
from .correlations import MIN_SIDE, Correlations

KINDS = {"table", "pixels", "sparse"}

# Data is sparse if it has at least 128 columns, and two rows differ in at most 10 % of
# them. About 95 % of the values are then zero.
_MAX_SPARSE_CHANGES = 0.1
_MIN_SPARSE_COLUMNS = 128
# In under 40 rows, many columns of sparse data are constant by chance.
_FEW_ROWS = 40
# A column is rare if it differs in under a quarter of all pairs of rows, and dense if
# it differs in nine tenths.
_MAX_RARE_CHANGES = 0.25
_MIN_DENSE_CHANGES = 0.9
# Sparse data also has a fifth of the differences between rows in rare columns, and 5 %
# of those in counts or amounts. Binary or one-hot columns alone suggest a table.
_MIN_RARE_SHARE = 0.2
_MIN_AMOUNTS_SHARE = 0.05
# Mostly zero data with a dense column, such as an age, is a table. From 1,000 columns
# on, that column is more likely a frequent word. From 5,000 columns on, mostly zero
# data is always treated as sparse, because a table's dense batches take too long.
_MAX_COLUMNS_BESIDE_DENSE = 1000
MAX_TABLE_COLUMNS = 5000
# Shuffled pixels are recognised from 128 columns on, if they are nearly black and white
# and a pixel's fourth largest correlation is 0.3. MNIST has 0.6.
_MIN_SHUFFLED_PIXELS = 128
_MIN_FOURTH_PARTNER = 0.3
# The sum of a row's pixels, its "ink", must vary by over 10 % between rows. That rules
# out one-hot codes, which have the same sum in every row.
_MIN_INK_VARIATION = 0.1
# Nearly black and white: a quarter of the values are at an end of their column's range,
# and the variance is 0.45 of a binary column's. A uniform column has a third of it.
_MIN_AT_ENDS = 0.25
_MIN_VARIANCE_RATIO = 0.45


@dataclass(frozen=True)
class DataTraits:
    """All that a recipe may know of the columns. A fitted model keeps it.

    `n_columns` counts the columns with values, except a table's constant ones.
    `n_continuous` counts those with over two numeric values. `is_binary` says that all
    columns have two values, or are nearly black and white pixels. `is_complete` says
    that there are no categories or missing values. `rare_share` is the share of the
    differences between rows that lies in rare columns. `row_norms` has the typical norm
    of a scaled row, by input distribution.
    """

    kind: str
    n_columns: int
    n_continuous: int
    is_binary: bool
    is_complete: bool
    rare_share: float
    row_norms: dict[str, float]

    @classmethod
    def of(cls, survey: Survey, kind: str) -> Self:
        """Describe the training rows. `kind` is the user's, or "auto" to guess it."""
        stats = survey.stats[survey.numeric]
        kind = guess_kind(survey) if kind == "auto" else kind
        n_continuous = int(np.sum(stats.varies & ~stats.is_two_valued))
        # In two rows every column has two values, which shows nothing.
        all_flags = n_continuous == 0 and stats.varies.any() and survey.n_rows > 2
        n_coded = len(survey.levels)
        sizes = {d: stats.typical_size(d, kind == "table") for d in DISTRIBUTIONS}
        n_numeric = stats.varies.sum() if kind == "table" else len(stats.mean)
        changes = _changes(survey)
        rare = changes[changes < _MAX_RARE_CHANGES].sum()
        return cls(
            kind,
            n_columns=max(1, int(n_numeric) + n_coded),
            n_continuous=n_continuous,
            is_binary=bool(all_flags) or (kind == "pixels" and _is_ink(survey)),
            is_complete=not (n_coded or survey.missing[survey.numeric].any()),
            rare_share=round(float(rare / (changes.sum() + n_coded or 1)), 2),
            row_norms={
                name: max(1.0, float(np.sum((stats.std / size) ** 2) + n_coded) ** 0.5)
                for name, size in sizes.items()
            },
        )


def guess_kind(survey: Survey) -> str:
    """Return the kind of data, judged by its numeric columns."""
    sample = survey.sample[:, survey.numeric]
    n_varying = int(survey.stats[survey.numeric].varies.sum())
    if sample.shape[1] < MIN_SIDE**2:
        return "table"
    correlations = Correlations.of(sample)
    if correlations.row_length() is not None:
        return "pixels"
    if _is_sparse(survey):
        return "sparse"
    is_shuffled_image = (
        n_varying >= _MIN_SHUFFLED_PIXELS
        and _is_ink(survey)
        and _ink_variation(survey) >= _MIN_INK_VARIATION
        and correlations.of_fourth_partner() >= _MIN_FOURTH_PARTNER
    )
    return "pixels" if is_shuffled_image else "table"


def _changes(survey: Survey) -> np.ndarray:
    """Return the fraction of pairs of rows that differ, for each numeric column."""
    sample = survey.sample[:, survey.numeric]
    if sample.shape[0] < survey.n_rows <= _FEW_ROWS:  # A stream of tiny batches.
        return 1 - (1 - survey.stats[survey.numeric].activity) ** 2
    n_changes = np.asarray((sample[1:] != sample[:-1]).sum(axis=0)).ravel()
    return n_changes / max(1, sample.shape[0] - 1)


def _is_sparse(survey: Survey) -> bool:
    stats, changes = survey.stats[survey.numeric], _changes(survey)
    n_varying = stats.varies.sum() * max(1, _FEW_ROWS / survey.n_rows)
    width = min(len(changes), n_varying)
    if changes.sum() > _MAX_SPARSE_CHANGES * width:
        return False
    rare = np.where(changes < _MAX_RARE_CHANGES, changes, 0)
    has_dense = changes.max() > _MIN_DENSE_CHANGES
    is_text = (
        width >= _MIN_SPARSE_COLUMNS
        and rare.sum() > _MIN_RARE_SHARE * changes.sum()
        and rare[~stats.is_two_valued].sum() > _MIN_AMOUNTS_SHARE * rare.sum()
        and not (has_dense and len(changes) < _MAX_COLUMNS_BESIDE_DENSE)
    )
    return bool(is_text or len(changes) >= MAX_TABLE_COLUMNS)


def _is_ink(survey: Survey) -> bool:
    """Tell whether values gather at the ends of their ranges, as in handwriting."""
    stats = survey.stats[survey.numeric]
    if not stats.varies.any():
        return False
    stats = stats[stats.varies]
    unit = stats.rescaled(stats.low, stats.high - stats.low)
    variance_ratio = np.sum(unit.std**2) / np.sum(unit.mean * (1 - unit.mean))
    # Any column has one row at each end.
    at_ends = np.mean(unit.at_low + unit.at_high) - 2 / survey.n_rows
    return bool(at_ends >= _MIN_AT_ENDS and variance_ratio > _MIN_VARIANCE_RATIO)


def _ink_variation(survey: Survey) -> float:
    """Return the coefficient of variation of the rows' sums of pixels."""
    stats = survey.stats[survey.numeric]
    ink = (survey.ordinary_rows() - stats.low) / stats.typical_size("bernoulli")
    totals = np.nansum(ink, axis=1)
    mean = min(totals.mean(), stats.varies.sum() - totals.mean())  # Ink may be 0 or 1.
    return float(totals.std() / max(mean, 1e-9))
