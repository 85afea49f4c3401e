"""What "auto" means in `GatedSoftmaxClassifier`: for tables, sparse rows and the rest.

A table's columns each mean something of their own, and many are useless. Pixels and the
like are many, alike and redundant, and want more units, more dropout and pre-training.
Sparse rows, such as word counts, have many rare columns, which need a strong penalty.
The numbers for tables are tuned on half of those of ``benchmarks/boosting.py``.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, cast

from .._data.sparse_encoder import MIN_SPARSE_COLUMNS
from .._data.targets import ClassTargets
from .._models.base import Objective
from .._models.gated_softmax import GatedSoftmax
from .._models.sparsity import LearnedScales
from .._utils.validation import resolve
from .base import auto_batch_size
from .base_classifier import SoftmaxStructure, auto_updates
from .state import DataSummary

# The range of the number of filters. There are as many hidden units, unless a row would
# take over so many products. Fewer units then cost less accuracy than fewer filters.
_MIN_WIDTH, _MAX_WIDTH = 16, 200
_MAX_PRODUCTS = 1_000_000
_SPARSE_WIDTH = 32
# So many columns are no table if they share a range, as pixels do, or are nearly all
# zero, as word counts are. Fewer suffice if they look like ink.
MIN_ALIKE_COLUMNS = 200
_MIN_INK_COLUMNS = 32
_MIN_ZEROS_IN_COUNTS = 0.9
# With more zeros than this, the products of sparse rows are the faster.
_MIN_SPARSE_ZEROS = 0.95
# Fewer columns have too little structure for pre-training to find.
_MIN_COLUMNS_TO_PRETRAIN = 10
# The L1 penalty at sparsity=1 is this factor over this power of the number of rows.
_L1_FACTOR = 1.3
_L1_POWER = 0.75
# The decay of the other weights. It is lower beyond so many rows, which get more
# updates, or its total would keep growing.
_DECAY = 0.05
_FULL_DECAY_ROWS = 3000


@dataclass(frozen=True, kw_only=True)
class PlainStructure(SoftmaxStructure):
    """The plain classifier's structure, and the kind of its first rows."""

    is_table: bool = field(default=False, compare=False)
    is_sparse: bool = field(default=False, compare=False)

    def resolve(self, data: DataSummary) -> Self:
        is_table, is_sparse = _is_table(data), _is_sparse(data)
        n_classes = len(cast(ClassTargets, data.targets).classes)
        if is_table:
            width = max_hidden = _table_width(data.n_rows, n_classes)
        elif is_sparse:
            width = max_hidden = max(_SPARSE_WIDTH, min(n_classes, _MAX_WIDTH))
        else:
            width = min(_MAX_WIDTH, max(_MAX_WIDTH // 2, 2 * len(data.stats.mean)))
            max_hidden = width if n_classes == 2 else min(width, _MAX_WIDTH // 2)
        affordable = max(_MIN_WIDTH, _MAX_PRODUCTS // (n_classes * width))
        n_hidden = resolve(self.n_hidden, min(max_hidden, affordable))
        n_factors = width if self.n_hidden == "auto" else n_hidden
        return replace(
            super().resolve(data),
            n_hidden=n_hidden,
            n_factors=resolve(self.n_factors, n_factors),
            is_table=is_table,
            is_sparse=is_sparse,
        )


class TrainingDefaults(NamedTuple):
    """The values of "auto" parameters. A `rate` of None is the solver's usual one."""

    alpha: float
    corruption_level: float
    pretrain_steps: int
    batch_size: int
    n_updates: int
    rate: float | None = None
    average: bool = False


def general_defaults(
    model: GatedSoftmax, n_rows: int, full_batch: bool
) -> TrainingDefaults:
    """Regularise by dropout, of more inputs the more redundant they are."""
    n_columns = model.inputs.n_columns
    limit = 0.4 if model.bernoulli else max(0.15, n_columns / 2000)
    is_wide = n_columns >= _MIN_COLUMNS_TO_PRETRAIN
    return TrainingDefaults(
        alpha=1e-4,
        # A full-batch solver uses one fixed draw, which would only lose information.
        corruption_level=0.0 if full_batch else min(limit, 0.4, n_columns / 200),
        pretrain_steps=auto_updates(n_rows) // 4 if is_wide else 0,
        batch_size=auto_batch_size(n_rows),
        n_updates=auto_updates(n_rows),
    )


def table_defaults(model: GatedSoftmax, n_rows: int) -> TrainingDefaults:
    """Leave most of the regularising to sparse inputs and averaged weights."""
    return TrainingDefaults(
        alpha=0.0,
        corruption_level=min(0.04, model.inputs.n_columns / 500),
        pretrain_steps=0,
        batch_size=auto_batch_size(n_rows, largest=256),
        n_updates=max(500, round(18 * n_rows**0.5)),
        rate=0.02,
        average=True,
    )


def sparse_defaults(n_rows: int, streaming: bool) -> TrainingDefaults:
    """Leave out pre-training, which would reconstruct every column of every row."""
    return TrainingDefaults(
        # A stream's length is unknown, and its rows may never be seen twice.
        alpha=1e-4 if streaming else min(12 / n_rows, 0.003),
        corruption_level=0.4,
        pretrain_steps=0,
        batch_size=auto_batch_size(n_rows),
        n_updates=max(400, round(10 * n_rows**0.5)),
        rate=0.003 if streaming else 0.001,  # A stream takes a third of it.
    )


def with_sparsity(objective: Objective, sparsity: float, n_rows: int) -> Objective:
    """Add learned input scales, with a penalty and a decay that suit so many rows."""
    if sparsity == 0:
        return objective
    strength = _L1_FACTOR * sparsity / n_rows**_L1_POWER
    decay = _DECAY * (sparsity * min(1, _FULL_DECAY_ROWS / n_rows)) ** 0.5
    return LearnedScales(
        cast(GatedSoftmax, objective.model), objective, strength, decay
    )


def _is_sparse(data: DataSummary) -> bool:
    stats = data.stats
    if len(stats.mean) < MIN_SPARSE_COLUMNS or stats.at_zero.mean() < _MIN_SPARSE_ZEROS:
        return False
    return data.is_sparse_matrix or not stats.looks_binary()  # Line drawings are dense.


def _is_table(data: DataSummary) -> bool:
    if data.streaming:  # Its length is unknown, and it cannot have learned scales.
        return False
    stats = data.stats
    fewest = _MIN_INK_COLUMNS if stats.looks_binary() else MIN_ALIKE_COLUMNS
    if len(stats.mean) < fewest:
        return True
    return stats.common_range() is None and stats.at_zero.mean() < _MIN_ZEROS_IN_COUNTS


def _table_width(n_rows: int, n_classes: int) -> int:
    """Return a multiple of eight: 24 for 1,000 rows of two classes."""
    size = 24 * (n_rows / 1000 * n_classes / 2) ** 0.25
    return min(_MAX_WIDTH, max(_MIN_WIDTH, 8 * round(size / 8)))
