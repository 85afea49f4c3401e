"""Finding copies of a row, which must not be split between training and validation.

Oversampling and careless joins make copies. But in a table of a few flags or
categories, equal rows are separate observations, and new rows will equal them too.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .table import coded_columns, numbers_of, row_digests

# Treat equal rows as separate observations, not copies, in any of these cases:
# - There are under 10 distinct rows.
# - With independent columns, half of all new rows would equal an existing one.
# - Equal rows disagree on the target at least a tenth as much as random pairs do.
_MIN_DISTINCT = 10
_BY_CHANCE = 0.5
_MIN_DISAGREEMENT = 0.1
# A default row, such as all zeros, is not a copy either. It makes up over 5 % of the
# rows, and is over 5 times as frequent as the third commonest row. Oversampling, in
# contrast, repeats several rows about equally often.
_DEFAULT_SHARE, _DEFAULT_RATIO = 0.05, 5
_SAMPLE_ROWS = 200


def copy_groups(X: Any, rows: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """Return, for each of `rows`, the position among them of its first copy."""
    _, first, inverse, counts = np.unique(
        row_digests(X, rows), return_index=True, return_inverse=True, return_counts=True
    )
    own = np.arange(len(rows))
    if not _MIN_DISTINCT <= len(first) < len(rows):
        return own
    most = max(_DEFAULT_SHARE * len(rows), _DEFAULT_RATIO * np.sort(counts)[-3])
    groups = np.where(counts[inverse] > most, own, first[inverse])
    if np.array_equal(groups, own):
        return own
    if len(first) * _chance_of_equal_rows(X, rows[first]) >= _BY_CHANCE:
        return own
    if y is not None and targets_disagree(y[rows], groups, groups != own):
        return own
    return groups


def deal(groups: np.ndarray, order_by: np.ndarray, n_folds: int) -> np.ndarray:
    """Sort the `copy_groups` by `order_by`, and assign them to folds round-robin."""
    firsts, folds = np.unique(groups), np.empty(len(groups), int)
    firsts = firsts[np.argsort(order_by[firsts], kind="stable")]
    folds[firsts] = np.arange(len(firsts)) % n_folds
    return folds[groups]


def targets_disagree(y: np.ndarray, partners: np.ndarray, is_copy: np.ndarray) -> bool:
    """Tell whether rows that equal their partners differ much in their targets."""
    if y.dtype.kind == "f":
        y = (y - y.min()) / (np.ptp(y) or 1)
        disagreement = np.mean((y - y[partners])[is_copy] ** 2)
        return bool(disagreement > _MIN_DISAGREEMENT * 2 * y.var())
    shares = np.unique(y, return_counts=True)[1] / len(y)
    disagreement = np.mean((y != y[partners])[is_copy])
    return bool(disagreement > _MIN_DISAGREEMENT * (1 - shares @ shares))


def _chance_of_equal_rows(X: Any, distinct: np.ndarray) -> float:
    """Estimate how often two rows would be equal if the columns were independent."""
    sample = X[np.sort(distinct[:_SAMPLE_ROWS])]  # They are in the order of digests.
    numbers = numbers_of(sample)
    coded = {j: codes for j, (_, codes) in coded_columns(sample).items()}
    columns = range(numbers.shape[1])
    if sparse.issparse(numbers):
        columns = np.union1d(numbers.indices, list(coded)).astype(int).tolist()
        numbers = numbers[:, columns].toarray()
    n_rows, chance = len(numbers), 1.0
    for j, values in zip(columns, numbers.T, strict=True):
        counts = np.unique(coded.get(j, values), return_counts=True)[1]
        agreement = counts @ (counts - 1) / (n_rows * (n_rows - 1))
        chance *= agreement + (1 - agreement) / len(distinct)
    return chance
